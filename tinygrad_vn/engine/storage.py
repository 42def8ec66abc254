"""The data and the gradient of a leaf exactly as they are stored, for code that keeps copies.

Nothing here copies, checks or consults a watch.
"""

from operator import attrgetter
from typing import Any

from .value import Value

stored_data, stored_grad = attrgetter("_data"), attrgetter("_grad")  # A gradient may be None.
is_exposed, is_grad_exposed = attrgetter("_exposed"), attrgetter("_grad_exposed")


def store_data(value: Value, payload: Any, exposed: bool) -> None:
    """`exposed` says that the payload may still be written to, so that ops must copy it."""
    value._data, value._exposed = payload, exposed


def store_grad(value: Value, gradient: Any, exposed: bool) -> None:
    """`exposed` says that `.grad` may hand this array out as it is."""
    value._grad, value._grad_exposed = gradient, exposed
