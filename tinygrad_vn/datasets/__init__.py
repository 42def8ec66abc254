"""The lessons' data sets, and a hold-out split for any other."""

from tinygrad_vn.datasets.holdout import split
from tinygrad_vn.datasets.images import fashion_mnist, mnist, mnist_sample
from tinygrad_vn.datasets.lesson_tables import advertising, house_prices

__all__ = ["advertising", "fashion_mnist", "house_prices", "mnist", "mnist_sample", "split"]
