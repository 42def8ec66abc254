"""Exercise 3: find a better network for Fashion-MNIST."""

from collections.abc import Sequence

import tinygrad_vn as tg

from .recipe import Recipe, final_run
from .script import options

# The best on validation rows among the candidates in examples/parallel_search.py.
RECIPE = Recipe(activation="gelu", input_dropout=0.05, dropout=0.15, lr=0.001, epochs=35)


def main(argv: Sequence[str] | None = None) -> None:
    given = options(__doc__, argv, images=True)
    data = tg.datasets.fashion_mnist(given.data)
    final_run(RECIPE, data, given.out / "exercise3", tg.datasets.FASHION_CLASSES)


if __name__ == "__main__":
    main()
