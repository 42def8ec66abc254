"""Functions that change the shape or the order of the axes, and keep every entry."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.dispatch import NotHonoured
from ..engine.operand import Axis, axes_of
from .helpers import array, blank
from .registry import implements


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C") -> Any:
    if order == "F":
        return a.T.reshape(np.ravel(shape)[::-1]).T
    if order != "C":  # The other orders depend on the layout in memory, which a value hides.
        raise NotHonoured(f"order={order!r}")
    return a.reshape(shape)


@implements(np.ravel)
def ravel(a: Any, order: str = "C") -> Any:
    return reshape(a, -1, order)


@implements(np.squeeze)
def squeeze(a: Any, axis: Axis = None) -> Any:
    return a.squeeze(axis)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    return a.reshape(np.expand_dims(blank(a), axis).shape)


def _at_least(function: Callable[..., Any]) -> Callable[..., Any]:
    def widen(*arys: Any) -> Any:
        wide = tuple(x.reshape(function(blank(x)).shape) for x in map(array, arys))
        return wide[0] if len(wide) == 1 else wide

    return widen


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    implements(_function)(_at_least(_function))


@implements(np.copy)
def copy(a: Any) -> Any:
    return ops.IDENTITY(a)


@implements(np.astype)
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return x.astype(dtype, copy=copy)


# The order of the axes


@implements(np.transpose)
def transpose(a: Any, axes: Axis = None) -> Any:
    return a.transpose(axes)


@implements(np.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    return a.transpose(np.swapaxes(_axis_numbers(a), axis1, axis2).shape)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    return a.transpose(np.moveaxis(_axis_numbers(a), source, destination).shape)


@implements(np.rollaxis)
def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    return a.transpose(np.rollaxis(_axis_numbers(a), axis, start).shape)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any) -> Any:
    return x.mT


def _axis_numbers(a: Any) -> Any:
    """An empty array of shape (0, 1, 2, …). After a move, its shape says where each axis went."""
    return np.empty(range(a.ndim))


# Mirrors and turns


@implements(np.flip)
def flip(m: Any, axis: Axis = None) -> Any:
    axes = axes_of(m.shape, axis)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


@implements(np.flipud)
def flipud(m: Any) -> Any:
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Any) -> Any:
    return flip(m, 1)


# Broadcasting


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    return ops.BROADCAST(array, shape=np.broadcast_shapes(shape))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    parts = [array(x) for x in args]
    shape = np.broadcast_shapes(*(x.shape for x in parts))
    return tuple(broadcast_to(x, shape) for x in parts)


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    zeros = np.zeros_like(a, dtype, shape=shape)
    fill = array(fill_value, zeros.dtype)
    return broadcast_to(fill, zeros.shape).copy()


@implements(np.meshgrid)
def meshgrid(*xi: Any, sparse: bool = False, indexing: Any = "xy") -> tuple[Any, ...]:
    lines = [array(x) for x in xi]
    grids = np.meshgrid(*map(blank, lines), sparse=True, indexing=indexing)
    lines = [x.reshape(grid.shape) for x, grid in zip(lines, grids, strict=True)]
    return tuple(lines) if sparse else tuple(x.copy() for x in broadcast_arrays(*lines))
