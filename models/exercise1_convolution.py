"""Exercise 1 with convolution: a better network still for MNIST."""

from collections.abc import Sequence

import tinygrad_vn as tg

from .recipe import Recipe, final_run
from .script import options

# The best on validation rows among the convolutions in examples/parallel_search.py.
RECIPE = Recipe(
    (128,), filters=((16,), (32,), (64,)), dropout=0.2, lr=0.003, epochs=11, batch_size=64
)


def main(argv: Sequence[str] | None = None) -> None:
    given = options(__doc__, argv, images=True)
    final_run(RECIPE, tg.datasets.mnist(given.data), given.out / "exercise1_convolution")


if __name__ == "__main__":
    main()
