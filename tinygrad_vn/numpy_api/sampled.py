"""Functions known by samples or by coefficients: differences, integrals, filters, polynomials."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine.dispatch import NotHonoured
from ..engine.op import Op
from ..engine.operand import Axis, axes_of
from .choices import select
from .helpers import along, array
from .indexing import pick
from .registry import implements

_LATER, _EARLIER = slice(1, None), slice(None, -1)


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"np.diff needs an order from 0 up, not {n}")
    if n == 0:
        return a
    a = array(a)
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not None or append is not None:
        slab = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [array(x) for x in (prepend, a, append) if x is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, slab) for x in parts], axis)
    difference = operator.ne if a.dtype == bool else operator.sub
    for _ in range(n):
        a = difference(along(a, axis, _LATER), along(a, axis, _EARLIER))
    return a


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Axis = None, edge_order: int = 1) -> Any:
    if edge_order != 1 or any(np.ndim(step) for step in varargs):
        raise NotHonoured("edge_order=2 or uneven spacing")
    f = array(f)
    f, axes = f if f.dtype.kind == "f" else f.astype(np.float64), axes_of(f.shape, axis)
    steps = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)
    if len(steps) != len(axes):
        raise TypeError(f"np.gradient takes one spacing, or one for each of the axes {axes}")
    if any(f.shape[i] < 2 for i in axes):
        raise ValueError(f"np.gradient needs two samples along each of axes {axes} of {f.shape}")
    slopes = []
    for i, step in zip(axes, steps, strict=True):
        first, last = (diff(along(f, i, end), axis=i) for end in (slice(2), slice(-2, None)))
        middle = (along(f, i, slice(2, None)) - along(f, i, slice(-2))) / 2
        slopes.append(np.concatenate([first, middle, last], i) / step)
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = array(y)
    axis = normalize_axis_index(axis, y.ndim) - y.ndim
    if x is not None:
        x = array(x)
        dx = diff(x)[(..., *[None] * (-1 - axis))] if x.ndim == 1 else diff(x, axis=axis)
    return (dx * (along(y, axis, _LATER) + along(y, axis, _EARLIER)) / 2.0).sum(axis)


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    if operator.index(num) < 0:
        raise ValueError(f"np.linspace cannot make {num} samples")
    step = np.subtract(np.multiply(stop, 1.0), start) / max(num - endpoint, 1)
    counts = np.arange(num, dtype=step.dtype).reshape(num, *[1] * step.ndim)
    samples = counts * step + start
    return np.where(counts == num - 1, stop, samples) if endpoint and num > 1 else samples


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (array(y, np.float64) for y in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError(f"np.interp needs two equally long vectors, not {xp.shape}, {fp.shape}")
    if not xp.size:  # NumPy refuses this, except that new versions allow it for an empty x.
        return x + np.interp(np.zeros(x.shape), [], [])
    inside = fp[0]
    if len(xp) > 1:
        i = np.clip(np.searchsorted(xp, x, side="right"), 1, len(xp) - 1)
        x0, x1, f0, f1 = (pick(y, at) for y in (xp, fp) for at in (i - 1, i))
        upright = x0 == x1  # A repeated knot at either end.
        slope = (f1 - f0) / np.where(upright, 1, x1 - x0)
        inside = np.where(upright, f1, slope * (np.where(np.isinf(x), x0, x) - x0) + f0)
    ends = fp[0] if left is None else left, fp[-1] if right is None else right
    return select([x < xp[0], x > xp[-1]], ends, inside)


# Filters


def _convolve_rule(g: Any, other: Any, length: int) -> Any:
    """Pad `g` to the result of mode "full"; then each entry has met all of `other`, reversed."""
    missing = length + len(other) - 1 - len(g)
    full = np.pad(g, (missing // 2, missing - missing // 2))
    return CONVOLVE(full, other[::-1], mode="valid")


CONVOLVE: Op = Op(
    "convolve",
    np.convolve,
    lambda g, out, a, v, mode: _convolve_rule(g, v, len(a)),
    lambda g, out, a, v, mode: _convolve_rule(g, a, len(v)),
    kind="opaque",
)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = (x if x.ndim else x[None] for x in (array(a), array(v)))
    return CONVOLVE(a, v, mode=mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = array(a), array(v)
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError(f"np.correlate needs two vectors, not shapes {a.shape} and {v.shape}")
    # Mode "same" cannot always be centred, and leans towards the start of the longer input.
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]


# Polynomials


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    x = array(x)
    y = np.zeros_like(x)
    for coefficient in array(p):
        y = y * x + coefficient
    return y
