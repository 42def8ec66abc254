"""Lengths of vectors and matrices. At 0, where a norm has a kink, its gradient is 0."""

from typing import Any

import numpy as np

from ..engine.dispatch import NotHonoured
from ..engine.operand import Axis, axes_of
from .helpers import blank
from .registry import implements


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Any:
    axes = axes_of(x.shape, axis)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"np.linalg.norm works along one axis or two, not {axes} of {x.shape}")
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        raise NotHonoured(f"ord={ord!r} on a matrix")
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"a matrix has no norm of order {ord!r}")
    sums = vector_norm(x, axis=axes[0 if abs(ord) == 1 else 1], keepdims=True, ord=1)
    return vector_norm(sums, axis=axes, keepdims=keepdims, ord=ord * np.inf)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"a vector has no norm of order {ord!r}")
    x = x if x.dtype.kind == "f" else x.astype(np.float64)
    if ord == 0:
        return (x != 0).astype(x.dtype).sum(axis, keepdims=keepdims)
    if not x.size:  # Whether nothing has a largest entry depends on NumPy's version.
        np.linalg.vector_norm(blank(x), axis=axis, ord=ord)
    if ord == 1 or (abs(ord) == np.inf and not x.size):
        return abs(x).sum(axis, keepdims=keepdims)
    if abs(ord) == np.inf:
        return (np.max if ord > 0 else np.min)(abs(x), axis, keepdims=keepdims)
    if ord == 2:
        return np.sqrt((x**2).sum(axis, keepdims=keepdims))
    powers = abs(x) ** float(ord)
    if ord < 0:
        return powers.sum(axis, keepdims=keepdims) ** (1 / float(ord))
    # An entry of 0 is a kink below order 1, and has no slope or curvature above order 2.
    total = (powers if 1 < ord < 2 else np.where(x == 0, 0, powers)).sum(axis, keepdims=keepdims)
    return np.where(total == 0, abs(x).sum(axis, keepdims=keepdims), total ** (1 / float(ord)))


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)
