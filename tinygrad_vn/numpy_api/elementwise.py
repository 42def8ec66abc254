"""Mathematical functions that work entry by entry. A rule is the local derivative."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.activations import SIGMOID, TANH
from ..engine.dispatch import NUMPY_FUNCTIONS
from ..engine.op import Op, Rule
from ..engine.ops import EXP, SIGN, SQRT, WHERE
from .helpers import array
from .registry import implements

_LN2, _LN10 = math.log(2), math.log(10)


def _ufunc(ufunc: np.ufunc, *rules: Rule, **options: Any) -> Op:
    return implements(ufunc)(Op(ufunc.__name__, ufunc, *rules, **options))


for _op in vars(ops).values():
    if isinstance(_op, Op) and isinstance(_op.forward, np.ufunc):
        implements(_op.forward)(_op)
implements(np.fabs)(ops.ABSOLUTE)
implements(np.tanh)(TANH)

# Angles

SIN: Op = _ufunc(np.sin, lambda out, x: COS(x), scalar=math.sin)
COS: Op = _ufunc(np.cos, lambda out, x: -SIN(x), scalar=math.cos)
TAN = _ufunc(np.tan, lambda out, x: 1 + out**2, scalar=math.tan)
# Near ±1, (1 − x)(1 + x) keeps the digits that 1 − x² loses.
ARCSIN = _ufunc(np.arcsin, lambda out, x: 1 / SQRT((1 - x) * (1 + x)), scalar=math.asin)
ARCCOS = _ufunc(np.arccos, lambda out, x: -1 / SQRT((1 - x) * (1 + x)), scalar=math.acos)
ARCTAN = _ufunc(np.arctan, lambda out, x: 1 / (1 + x**2), scalar=math.atan)
ARCTAN2 = _ufunc(
    np.arctan2,
    lambda out, y, x: x / HYPOT(y, x) / HYPOT(y, x),  # x² + y² would overflow or vanish first.
    lambda out, y, x: -y / HYPOT(y, x) / HYPOT(y, x),
    scalar=math.atan2,
)
HYPOT: Op = _ufunc(
    np.hypot,
    lambda out, a, b: WHERE(out == 0, 0, a / out),
    lambda out, a, b: WHERE(out == 0, 0, b / out),
)
DEG2RAD = implements(np.radians)(_ufunc(np.deg2rad, math.pi / 180))
RAD2DEG = implements(np.degrees)(_ufunc(np.rad2deg, 180 / math.pi))

SINH: Op = _ufunc(np.sinh, lambda out, x: COSH(x), scalar=math.sinh)
COSH: Op = _ufunc(np.cosh, lambda out, x: SINH(x), scalar=math.cosh)
ARCSINH = _ufunc(np.arcsinh, lambda out, x: 1 / HYPOT(x, 1), scalar=math.asinh)
ARCCOSH = _ufunc(np.arccosh, lambda out, x: 1 / (SQRT(x - 1) * SQRT(x + 1)), scalar=math.acosh)
ARCTANH = _ufunc(np.arctanh, lambda out, x: 1 / ((1 - x) * (1 + x)), scalar=math.atanh)


def _sinc_slope(out: Any, x: Any) -> Any:
    """(cos πx − sinc x) / x. Near 0 that is 0 / 0, so there its Taylor series takes over."""
    u, series = math.pi * x, 0.0
    for k in range(10, 0, -1):
        series = series * u * u + (-1) ** k * 2 * k / math.factorial(2 * k + 1)
    return WHERE(abs(u) < 1, math.pi * u * series, (COS(u) - out) / x)


SINC = Op("sinc", np.sinc, _sinc_slope)

# Powers and logarithms


def _gap(a: Any, b: Any) -> Any:
    """a − b, where two equal infinities tie as two equal numbers do."""
    return WHERE(np.logical_and(a == b, np.isinf(a)), 0, a - b)


EXP2 = _ufunc(np.exp2, lambda out, x: out * _LN2, scalar=math.exp2)
EXPM1 = _ufunc(np.expm1, lambda out, x: EXP(x), scalar=math.expm1)
LOG2 = _ufunc(np.log2, lambda out, x: 1 / (x * _LN2), scalar=math.log2)
LOG10 = _ufunc(np.log10, lambda out, x: 1 / (x * _LN10), scalar=math.log10)
LOG1P = _ufunc(np.log1p, lambda out, x: 1 / (1 + x), scalar=math.log1p)
CBRT = _ufunc(np.cbrt, lambda out, x: 1 / (3 * out**2))
LOGADDEXP = _ufunc(
    np.logaddexp, lambda out, a, b: SIGMOID(_gap(a, b)), lambda out, a, b: SIGMOID(_gap(b, a))
)
LOGADDEXP2 = _ufunc(
    np.logaddexp2,
    lambda out, a, b: SIGMOID(_gap(a, b) * _LN2),
    lambda out, a, b: SIGMOID(_gap(b, a) * _LN2),
)

# Remainders, signs and steps

REMAINDER = _ufunc(np.remainder, 1, lambda out, a, b: -np.floor_divide(a, b))
FMOD = _ufunc(np.fmod, 1, lambda out, a, b: np.rint((out - a) / b))
COPYSIGN = _ufunc(np.copysign, lambda out, a, b: SIGN(a) * SIGN(out), None)
HEAVISIDE = _ufunc(np.heaviside, None, lambda out, x, at_zero: x == 0, selects=[1])


@implements(np.sinc)
def sinc(x: Any) -> Any:
    return SINC(x)


@implements(np.square)
def square(x: Any) -> Any:
    return x**2


@implements(np.reciprocal)
def reciprocal(x: Any) -> Any:
    return 1 / x


@implements(np.float_power)
def float_power(x1: Any, x2: Any) -> Any:
    return array(x1, np.float64) ** array(x2, np.float64)


@implements(np.divmod)
def quotient_and_remainder(x1: Any, x2: Any) -> Any:
    return np.floor_divide(x1, x2), REMAINDER(x1, x2)


@implements(np.positive, np.conjugate, np.real)
def unchanged(val: Any) -> Any:
    return val


def _outer(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    """`ufunc.outer`: every entry of `a` with every entry of `b`."""
    return lambda a, b: ufunc(array(a)[(..., *[None] * array(b).ndim)], array(b))


def register_outer_methods() -> None:
    """Give each elementwise ufunc of two inputs its `.outer`."""
    for ufunc in list(NUMPY_FUNCTIONS):
        if isinstance(ufunc, np.ufunc) and ufunc.nin == 2 and not ufunc.signature:
            implements(ufunc.outer)(_outer(ufunc))
