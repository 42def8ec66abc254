"""How a function is declared to be the meaning of a NumPy function on values."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..engine.dispatch import NUMPY_FUNCTIONS

F = TypeVar("F", bound=Callable[..., Any])


def implements(*numpy_functions: Any) -> Callable[[F], F]:
    """Register the decorated function. It has NumPy's signature, less what it does not honour."""

    def register(function: F) -> F:
        NUMPY_FUNCTIONS.update(dict.fromkeys(numpy_functions, function))
        return function

    return register
