"""NumPy's own functions on values. Importing this package registers them."""

from . import elementwise, plain, products, reductions, shapes

__all__ = ["elementwise", "plain", "products", "reductions", "shapes"]
