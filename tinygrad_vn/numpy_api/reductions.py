"""Sums, products and extremes along an axis, whole or running."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine.activations import logsumexp
from ..engine.op import Op
from ..engine.operand import Axis, reduced_axes
from ..engine.ops import Shape, spread
from .helpers import along, array, as_rows
from .registry import implements

# Dividing a product by one factor would give its slope by that factor, but not at a zero. So the
# rules here only multiply.


def _shifted(x: Any, axis: int, steps: int, fill: float) -> Any:
    """`x` moved `steps` places up along `axis`, with `fill` in the places left behind."""
    length = x.shape[axis]
    gap = np.full_like(along(x, axis, slice(steps)), fill)
    return np.concatenate([gap, along(x, axis, slice(max(length - steps, 0)))], axis)


def _product_before(x: Any, axis: int) -> Any:
    """For each entry, the product of those before it: [a, b, c] gives [1, a, ab]."""
    return CUMPROD(_shifted(x, axis, 1, 1), axis=axis)


def product_of_others(x: Any) -> Any:
    """For each entry, the product of the others in its row: [a, b, c] gives [bc, ac, ab]."""
    last = x.ndim - 1
    product = _product_before(x, last) * _product_before(x[..., ::-1], last)[..., ::-1]
    # Among finite factors, NaN comes only from a zero that meets an overflow.
    zero = x == 0
    other_zeros = zero.sum(last, keepdims=True) > zero
    return KNOWN_ZERO(product, other_zeros & ((~np.isfinite(x)).sum(last, keepdims=True) == 0))


KNOWN_ZERO = Op("known_zero", lambda x, known: np.where(known, 0, x), 1, None)


def _prod_rule(g: Any, out: Any, x: Any, axis: Shape, keepdims: bool) -> Any:
    x = array(x)
    order = [i for i in range(x.ndim) if i not in axis] + list(axis)
    others = product_of_others(as_rows(x, axis)).reshape([x.shape[i] for i in order])
    return spread(g, x, axis) * others.transpose(np.argsort(order).tolist())


def _cumprod_rule(g: Any, out: Any, x: Any, axis: int) -> Any:
    """Entry i gets the product before it, times gᵢ + xᵢ₊₁·gᵢ₊₁ + xᵢ₊₁·xᵢ₊₂·gᵢ₊₂ + …

    Each round doubles how many terms of that sum `total` holds, so n entries take log₂ n rounds.
    """
    total, factor, terms = np.flip(g, axis), _shifted(np.flip(x, axis), axis, 1, 0), 1
    while terms < x.shape[axis]:
        total = total + factor * _shifted(total, axis, terms, 0)
        factor = factor * _shifted(factor, axis, terms, 0)
        terms *= 2
    return _shifted(out, axis, 1, 1) * np.flip(total, axis)


PROD = Op("prod", np.multiply.reduce, _prod_rule, kind="reduce")
CUMPROD: Op = Op("cumprod", np.multiply.accumulate, _cumprod_rule, kind="along")
CUMSUM: Op = Op(
    "cumsum",
    np.add.accumulate,
    lambda g, out, x, axis: np.flip(CUMSUM(np.flip(g, axis), axis=axis), axis),
    kind="along",
    linear=True,
)


@implements(np.sum)
def total(a: Any, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return array(array(a, dtype).sum(axis, keepdims=keepdims), dtype)


@implements(np.mean)
def mean(a: Any, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return array(array(a, dtype).mean(axis, keepdims=keepdims), dtype)


@implements(np.prod)
def prod(a: Any, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    axes = reduced_axes(a.shape, axis)
    return array(PROD(array(a, dtype), axis=axes, keepdims=keepdims), dtype)


@implements(np.max, np.amax)
def largest(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims)


@implements(np.min, np.amin)
def smallest(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return a.min(axis, keepdims=keepdims)


def _running(op: Op) -> Callable[..., Any]:
    def accumulate(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
        a = array(a.ravel() if axis is None or not a.ndim else a, dtype)
        return array(op(a, axis=normalize_axis_index(axis or 0, a.ndim)), dtype)

    return accumulate


implements(np.cumsum)(_running(CUMSUM))
implements(np.cumprod)(_running(CUMPROD))


# A ufunc's methods work along the first axis unless they are told otherwise.


def _reduce(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda array, axis=0, *, keepdims=False: function(
        array, reduced_axes(array.shape, axis), keepdims=keepdims
    )


def _accumulate(op: Op) -> Callable[..., Any]:
    return lambda array, axis=0: op(array, axis=normalize_axis_index(axis, array.ndim))


implements(np.add.reduce)(_reduce(total))
implements(np.multiply.reduce)(_reduce(prod))
implements(np.maximum.reduce)(_reduce(largest))
implements(np.minimum.reduce)(_reduce(smallest))
implements(np.logaddexp.reduce)(_reduce(logsumexp))
implements(np.add.accumulate)(_accumulate(CUMSUM))
implements(np.multiply.accumulate)(_accumulate(CUMPROD))
