"""Small steps that composites of several topics share."""

import math
from typing import Any

import numpy as np

from ..engine import pieces, tree
from ..engine.operand import Operand
from ..engine.ops import Shape
from ..engine.payload import constant


def array(x: Any, dtype: Any = None) -> Any:
    """Like `np.asarray`, but an operand stays one, and a list that holds operands becomes one."""
    if isinstance(x, list | tuple) and any(isinstance(y, Operand) for y in tree.flatten(x)[0]):
        x = pieces.STACK(*map(array, x), axis=0)
    if not isinstance(x, Operand):
        constant(x)  # Refuses complex numbers, which a cast would turn real.
        return np.asarray(x, dtype)
    return x if dtype is None else x.astype(dtype, copy=False)


def blank(x: Any) -> Any:
    """Zeros that take no memory, on which NumPy can work out a shape or raise its own error."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Operand) else x


def along(x: Any, axis: int, part: Any) -> Any:
    """`x[:, :, part]`, with `part` at position `axis`."""
    return x[(*[slice(None)] * (axis % x.ndim), part)]


def as_rows(x: Any, axes: Shape) -> Any:
    """`x` with `axes` merged into one, which comes last."""
    kept = [i for i in range(x.ndim) if i not in axes]
    length = math.prod(x.shape[i] for i in axes)
    return x.transpose((*kept, *axes)).reshape((*(x.shape[i] for i in kept), length))


def with_ones(shape: Shape, axes: Shape) -> Shape:
    """The shape that reducing along `axes` leaves with `keepdims=True`."""
    return tuple(1 if i in axes else n for i, n in enumerate(shape))
