"""Products of vectors and matrices. The sums in all of them are matrix products."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine.operand import axes_of
from .helpers import array, as_rows
from .registry import implements


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = array(a), array(b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = axes_of(a.shape, left), axes_of(b.shape, right)
    if [a.shape[i] for i in left] != [b.shape[i] for i in right]:
        raise ValueError(
            f"cannot sum axes {left} of shape {a.shape} against axes {right} of shape {b.shape}: "
            "their lengths differ"
        )
    a, b = as_rows(a, left), as_rows(b, right)
    columns = b.reshape(math.prod(b.shape[:-1]), b.shape[-1]).T
    return (a @ columns).reshape(a.shape[:-1] + b.shape[:-1])


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = array(a), array(b)
    if not a.ndim or not b.ndim:
        return a * b
    # Unlike `@`, `dot` pairs every row of `a` with every matrix of `b`.
    return a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Any, b: Any) -> Any:
    a, b = array(a), array(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return array(a).ravel()[:, None] * array(b).ravel()


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    return array(a).ravel() @ array(b).ravel()


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    x1, x2 = (np.moveaxis(array(x), axis, -1) for x in (x1, x2))
    return (x1[..., None, :] @ x2[..., None])[..., 0, 0]


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = array(a), array(b)
    ndim = max(a.ndim, b.ndim)
    left, right = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    blocks = a.reshape([k for n in left for k in (n, 1)])
    within = b.reshape([k for n in right for k in (1, n)])
    return (blocks * within).reshape([m * n for m, n in zip(left, right, strict=True)])


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(array(a), axisa, -1), np.moveaxis(array(b), axisb, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(
            f"np.cross needs vectors of 3 entries, not {a.shape[-1]} and {b.shape[-1]}. "
            "In the plane, write a[0] * b[1] - a[1] * b[0]."
        )
    entries = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.stack(entries, axisc)


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Any]) -> Any:
    parts = [array(x) for x in arrays]
    if len(parts) < 2 or {x.ndim for x in parts} - {1, 2} or any(x.ndim < 2 for x in parts[1:-1]):
        shapes = [x.shape for x in parts]
        raise ValueError(f"np.linalg.multi_dot needs matrices, or vectors at the ends: {shapes}")
    return functools.reduce(dot, parts)
