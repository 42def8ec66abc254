"""Exercise 1: do better on MNIST than the lesson's network."""

from collections.abc import Sequence

import tinygrad_vn as tg

from .recipe import Recipe, final_run
from .script import options

# The best on validation rows among the candidates in examples/parallel_search.py.
RECIPE = Recipe(input_dropout=0.15, dropout=0.1, epochs=30)


def main(argv: Sequence[str] | None = None) -> None:
    given = options(__doc__, argv, images=True)
    final_run(RECIPE, tg.datasets.mnist(given.data), given.out / "exercise1")


if __name__ == "__main__":
    main()
