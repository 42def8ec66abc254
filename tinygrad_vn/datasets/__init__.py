"""The lessons' data sets, a reader for your own tables, and a hold-out split."""

from tinygrad_vn.datasets.holdout import split
from tinygrad_vn.datasets.images import FASHION_CLASSES, fashion_mnist, mnist, mnist_sample
from tinygrad_vn.datasets.lesson_tables import advertising, house_prices
from tinygrad_vn.datasets.sheet import TableError
from tinygrad_vn.datasets.table import Table, read_table

__all__ = [
    "FASHION_CLASSES",
    "Table",
    "TableError",
    "advertising",
    "fashion_mnist",
    "house_prices",
    "mnist",
    "mnist_sample",
    "read_table",
    "split",
]
