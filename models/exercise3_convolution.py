"""Exercise 3 with convolution: a better network still for Fashion-MNIST."""

from collections.abc import Sequence

import tinygrad_vn as tg

from .recipe import Recipe, final_run
from .script import options

# The best on validation rows among the convolutions in examples/parallel_search.py.
RECIPE = Recipe((128,), filters=((16,), (32, 32)), dropout=0.25, lr=0.003, epochs=9, batch_size=64)


def main(argv: Sequence[str] | None = None) -> None:
    given = options(__doc__, argv, images=True)
    data = tg.datasets.fashion_mnist(given.data)
    final_run(RECIPE, data, given.out / "exercise3_convolution", tg.datasets.FASHION_CLASSES)


if __name__ == "__main__":
    main()
