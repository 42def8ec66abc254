"""Functions that combine the entries along an axis."""

from typing import Any

import numpy as np

from ..engine.operand import Axis
from .registry import implements


def _method(name: str) -> Any:
    def reduce(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
        return getattr(a, name)(axis, keepdims=keepdims)

    return reduce


implements(np.sum)(_method("sum"))
implements(np.mean)(_method("mean"))
implements(np.max, np.amax)(_method("max"))
implements(np.min, np.amin)(_method("min"))
