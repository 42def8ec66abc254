"""Averages, spreads and ranks."""

import math
from typing import Any

import numpy as np

from ..engine.dispatch import NotHonoured
from ..engine.errors import anywhere
from ..engine.operand import Axis, Operand, axes_of
from ..engine.value import payload_of
from .helpers import array, as_rows, with_ones
from .registry import implements


@implements(np.average)
def average(
    a: Any,
    axis: Axis = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = array(a)
    axes = axes_of(a.shape, axis)
    if weights is None:
        mean = a.mean(axes, keepdims=keepdims)
        total = np.array(math.prod(a.shape[i] for i in axes), mean.dtype)
    else:
        weights = array(weights)
        if weights.shape != a.shape:
            if axis is None or weights.shape != tuple(a.shape[i] for i in axes):
                raise ValueError(
                    f"np.average of shape {a.shape} needs weights of that shape, or of the shape "
                    f"along `axis`, but got shape {weights.shape} and axis={axis}"
                )
            others = tuple(i for i in range(a.ndim) if i not in axes)
            weights = weights.transpose(np.argsort(axes)).reshape(with_ones(a.shape, others))
        if a.dtype.kind != "f":
            a = a.astype(np.float64)
        weights = array(weights, np.result_type(a.dtype, weights.dtype))
        total = weights.sum(axes, keepdims=keepdims)
        if anywhere(total == 0):
            raise ZeroDivisionError("the weights of np.average add up to zero")
        mean = (a * weights).sum(axes, keepdims=keepdims) / total
    return (mean, np.broadcast_to(total, np.shape(mean)).copy()) if returned else mean


@implements(np.var)
def var(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Any:
    if ddof and correction is not None:
        raise ValueError("give ddof or correction, but not both")
    a, axes = array(a, dtype), axes_of(a.shape, axis)
    freedom = math.prod(a.shape[i] for i in axes) - (correction or ddof)
    deviations = a - a.mean(axes, keepdims=True)
    return (deviations**2).sum(axes, keepdims=keepdims) / max(float(freedom), 0)


@implements(np.std)
def std(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Any:
    return np.sqrt(var(a, axis, dtype, ddof=ddof, keepdims=keepdims, correction=correction))


@implements(np.ptp)
def ptp(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    tables = [array(x, np.float64) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in tables):
        raise ValueError(f"np.cov takes vectors or matrices, not {[x.shape for x in tables]}")

    rows = [
        np.atleast_2d(x if rowvar or _is_one_variable(x, i) else x.T) for i, x in enumerate(tables)
    ]
    table = np.concatenate(rows) if len(rows) > 1 else rows[0]
    deviations = table - table.mean(1, keepdims=True)
    freedom = table.shape[1] - ((0 if bias else 1) if ddof is None else ddof)
    return (deviations @ deviations.T / max(float(freedom), 0)).squeeze()


def _is_one_variable(x: Any, position: int) -> bool:
    """Whatever `rowvar` says, NumPy reads one row of `y` so, and before 2.2 one row of `m`."""
    one_row = x.ndim == 2 and len(x) == 1
    return one_row and (position == 1 or np.lib.NumpyVersion(np.__version__) < "2.2.0")


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    c = cov(x, y, rowvar)
    if not c.ndim:
        return c / c
    spreads = np.sqrt(np.diagonal(c))
    r = c / spreads[:, None] / spreads
    # Rounding may leave r just beyond ±1. Clipping r itself would cut its derivatives there.
    return r + (np.clip(payload_of(r), -1, 1) - payload_of(r))


# Ranks


@implements(np.median)
def median(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    axes = axes_of(a.shape, axis)
    rows = np.sort(as_rows(a, axes))
    n = rows.shape[-1]
    middle = rows[..., max(n - 1, 0) // 2 : n // 2 + 1].mean(-1)
    middle = _unless_nan(middle, rows[..., -1]) if n else middle
    return middle.reshape(with_ones(a.shape, axes)) if keepdims else middle


@implements(np.quantile)
def quantile(a: Any, q: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    if isinstance(q, Operand):
        raise NotHonoured("a Value as q=")
    if not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= 1)):
        raise ValueError(f"a quantile is from 0 to 1, and a percentile from 0 to 100; got {q}")
    axes = axes_of(a.shape, axis)
    ranked = np.moveaxis(np.sort(as_rows(a, axes)), -1, 0)
    if ranked.dtype.kind != "f":
        ranked = ranked.astype(np.float64)
    place = np.multiply(q, len(ranked) - 1.0)
    low, high = ranked[np.floor(place).astype(int)], ranked[np.ceil(place).astype(int)]
    part: Any = np.reshape(place % 1, np.shape(q) + (1,) * (ranked.ndim - 1) * bool(np.ndim(q)))
    part = float(part) if type(q) in (int, float) else part  # Only those leave float32 as it is.
    out = _unless_nan(low + (high - low) * part, ranked[-1])
    return out.reshape(np.shape(q) + with_ones(a.shape, axes)) if keepdims else out


@implements(np.percentile)
def percentile(a: Any, q: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return quantile(
        a, q / 100 if type(q) in (int, float) else np.divide(q, 100), axis, keepdims=keepdims
    )


def _unless_nan(result: Any, last: Any) -> Any:
    """One NaN in a row makes its statistic NaN. Sorting has put it last."""
    return np.where(np.isnan(last), last, result)


# Leaving out NaN


@implements(np.nansum)
def nansum(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return np.where(np.isnan(a), 0, a).sum(axis, keepdims=keepdims)


@implements(np.nanmean)
def nanmean(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    count = np.sum(np.logical_not(np.isnan(a)), axis, keepdims=keepdims)
    dtype = a.dtype if a.dtype.kind == "f" else np.float64
    return nansum(a, axis, keepdims=keepdims) / count.astype(dtype)
