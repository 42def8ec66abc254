"""The activations, written so that no input overflows them or rounds their slope to 0."""

import math
from typing import Any

import numpy as np

from .op import Op
from .operand import Axis, Operand, axes_of
from .ops import EXP, SUM, WHERE, Shape, shape_of, spread
from .payload import dtype_of


@np.errstate(over="ignore")  # Far below zero, 1 / (1 + inf) is the right answer.
def _sigmoid(x: Any) -> Any:
    return np.reciprocal(1.0 + np.exp(-x))


def _shift(x: Any, axis: Shape) -> Any:
    """The largest entry: subtracting it keeps `exp` in range and cancels in the result."""
    return np.maximum.reduce(x, axis, keepdims=True)


def _softmax(x: Any, axis: int) -> Any:
    weights = np.exp(x - _shift(x, (axis,)))
    return weights / _total(weights, axis)


def _log_softmax(x: Any, axis: int) -> Any:
    shifted = x - _shift(x, (axis,))
    return shifted - np.log(_total(np.exp(shifted), axis))


def _logsumexp(x: Any, axis: Shape, keepdims: bool) -> Any:
    shift = np.zeros((), x.dtype) if 0 in shape_of(x) else _shift(x, axis)
    shift = np.where(np.isfinite(shift), shift, 0)
    with np.errstate(divide="ignore"):
        out = np.log(SUM(np.exp(x - shift), axis=axis, keepdims=True)) + shift
    return out if keepdims else np.squeeze(out, axis)


def _total(x: Any, axis: int) -> Any:
    return np.add.reduce(x, axis, keepdims=True)


def _logsumexp_rule(g: Any, out: Any, x: Any, axis: Shape, keepdims: bool) -> Any:
    """The softmax of `x`. Equal infinities tie, as equal numbers do."""
    out = spread(out, x, axis)
    weights = EXP(WHERE(np.logical_and(x == out, np.isinf(out)), 0.0, x - out))
    return spread(g, x, axis) * weights / SUM(weights, axis=axis, keepdims=True)


def _gelu_gate(x: Any) -> Any:
    """(1 + tanh u) / 2 is the sigmoid of 2u, and this is 2u."""
    return _GELU_SCALE * (x + _GELU_CUBIC * x * x * x)


def _gelu_slope(out: Any, x: Any) -> Any:
    gate = _gelu_gate(x)
    return SIGMOID(gate) + out * SIGMOID(-gate) * _GELU_SCALE * (1 + 3 * _GELU_CUBIC * x * x)


_GELU_SCALE, _GELU_CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715

TANH: Op = Op(
    "tanh",
    np.tanh,
    lambda out, x: TANH_SLOPE(x),  # 1 − out² rounds to 0 long before the slope does.
    scalar=math.tanh,
    formulas=[lambda out, x: 1 - out**2],
)
TANH_SLOPE: Op = Op(
    "tanh_slope",
    lambda x: np.square(np.reciprocal(np.cosh(x))),
    lambda out, x: -2 * out * TANH(x),
    scalar=lambda x: math.cosh(x) ** -2,
)
SIGMOID: Op = Op(
    "sigmoid",
    _sigmoid,
    lambda out, x: SIGMOID_SLOPE(x, out),  # 1 − out rounds to 0 long before the slope does.
    scalar=lambda x: 1 / (1 + math.exp(-x)),
    formulas=[lambda out, x: out * (1 - out)],
    keeps_input=True,
)
SIGMOID_SLOPE: Op = Op(  # σ(x) is given only to save computing it again.
    "sigmoid_slope",
    lambda x, sigmoid: sigmoid / (1.0 + np.exp(x)),
    lambda out, x, sigmoid: -out * TANH(x / 2),
    None,
    scalar=lambda x, sigmoid: sigmoid / (1 + math.exp(x)),
)
RELU = Op(
    "relu",
    lambda x: np.maximum(x, 0.0),
    lambda out, x: out > 0,
    scalar=lambda x: 0.0 if x <= 0 else x,
    formulas=[lambda out, x: x > 0],
    selects=[0],
)
LEAKY_RELU = Op(
    "leaky_relu",
    lambda x, slope=0.2: np.where(x > 0, x, slope * x),
    lambda out, x, slope=0.2: np.where(x > 0, np.ones((), dtype_of(x)), slope),
    scalar=lambda x, slope=0.2: x if x > 0 else slope * x,
    formulas=[lambda out, x, slope=0.2: WHERE(x > 0, 1.0, slope)],
)
SOFTPLUS = Op(
    "softplus",
    lambda x: np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x))),
    lambda out, x: SIGMOID(x),
)
GELU = Op("gelu", lambda x: x * SIGMOID(_gelu_gate(x)), _gelu_slope)
SOFTMAX = Op(
    "softmax",
    _softmax,
    lambda g, out, x, axis: out * (g - _total(g * out, axis)),
    kind="along",
    keeps_input=True,
)
LOG_SOFTMAX = Op(
    "log_softmax",
    _log_softmax,
    lambda g, out, x, axis: g - EXP(out) * _total(g, axis),
    kind="along",
)
LOGSUMEXP = Op("logsumexp", _logsumexp, _logsumexp_rule, kind="reduce")


def _real(x: Any) -> Any:
    """Lists and integers as float64: `-x` would wrap around on uint8 pixels."""
    if type(x) is float:
        return x
    if isinstance(x, Operand):
        return x if x.dtype.kind == "f" else x.astype(np.float64)
    array = np.asarray(x)
    return array if array.dtype.kind == "f" else array.astype(np.float64, casting="safe")


def sigmoid(x: Any) -> Any:
    """σ(x) = 1 / (1 + e⁻ˣ) for each entry."""
    return SIGMOID(_real(x))


def relu(x: Any) -> Any:
    """max(x, 0) for each entry. The slope at 0 is 0."""
    return RELU(_real(x))


def leaky_relu(x: Any, negative_slope: float = 0.2) -> Any:
    """x where it is above 0, and `negative_slope` · x elsewhere."""
    return LEAKY_RELU(_real(x), slope=float(negative_slope))


def softplus(x: Any) -> Any:
    """log(1 + eˣ) for each entry."""
    return SOFTPLUS(_real(x))


def gelu(x: Any) -> Any:
    """The Gaussian error linear unit for each entry, in its tanh form."""
    return GELU(_real(x))


def softmax(x: Any, axis: int = -1) -> Any:
    """Probabilities of the shape of `x` that add up to 1 along `axis`."""
    x = _real(x)
    return SOFTMAX(x, axis=axes_of(shape_of(x), axis)[0])


def log_softmax(x: Any, axis: int = -1) -> Any:
    """log(softmax(x)), of the shape of `x`, and accurate where a probability rounds to 0."""
    x = _real(x)
    return LOG_SOFTMAX(x, axis=axes_of(shape_of(x), axis)[0])


def logsumexp(x: Any, axis: Axis = None, keepdims: bool = False) -> Any:
    """log(sum(exp(x))) along `axis`, by default over all entries."""
    x = _real(x)
    return LOGSUMEXP(x, axis=axes_of(shape_of(x), axis), keepdims=keepdims)
