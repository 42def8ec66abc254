"""How a function is declared to be the meaning of a NumPy function on values."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..engine.operand import NUMPY_FUNCTIONS, Operand

F = TypeVar("F", bound=Callable[..., Any])


def implements(*numpy_functions: Any) -> Callable[[F], F]:
    """Register the decorated function. It has NumPy's signature, less what it does not honour."""

    def register(function: F) -> F:
        NUMPY_FUNCTIONS.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def array(x: Any) -> Any:
    """An operand as it is, and anything else as a NumPy array."""
    return x if isinstance(x, Operand) else np.asarray(x)
