"""Tools for testing derivatives. Only `strategies` needs Hypothesis, and loads it on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .differences import GradientError, gradcheck

if TYPE_CHECKING:
    from . import strategies as strategies
else:

    def __getattr__(name: str) -> Any:
        if name == "strategies":
            return import_module(".strategies", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["GradientError", "gradcheck"]
