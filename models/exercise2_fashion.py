"""Exercise 2: the lesson's network, unchanged, on Fashion-MNIST."""

from collections.abc import Sequence

import tinygrad_vn as tg

from .cs431 import practical
from .script import options


def main(argv: Sequence[str] | None = None) -> None:
    given = options(__doc__, argv, images=True)
    data = tg.datasets.fashion_mnist(given.data)
    practical(data, given.out / "exercise2", tg.datasets.FASHION_CLASSES)


if __name__ == "__main__":
    main()
