"""The primitive operations, each with its derivative beside it."""

import math
import operator
from typing import Any

import numpy as np

from .op import Op

Shape = tuple[int, ...]
_NUMBER = float | np.floating


def shape_of(x: Any) -> Shape:
    """The shape of an array, a `Value` or a plain number."""
    return getattr(x, "shape", ())


# Arithmetic. A rule is the local derivative, given the result and the inputs.

ADD = Op("add", np.add, 1, 1, scalar=operator.add)
SUBTRACT = Op("subtract", np.subtract, 1, -1, scalar=operator.sub)
NEGATIVE = Op("negative", np.negative, -1, scalar=operator.neg)
MULTIPLY = Op(
    "multiply", np.multiply, lambda out, a, b: b, lambda out, a, b: a, scalar=operator.mul
)
DIVIDE = Op(
    "divide",
    np.divide,
    lambda out, a, b: 1 / b,
    lambda out, a, b: -out / b,
    scalar=operator.truediv,
)
EXP = Op("exp", np.exp, lambda out, x: out, scalar=math.exp)
LOG: Op = Op("log", np.log, lambda out, x: 1 / x, scalar=math.log)
SQRT = Op("sqrt", np.sqrt, lambda out, x: 0.5 / out, scalar=math.sqrt)
ABSOLUTE = Op("absolute", np.absolute, lambda out, x: SIGN(x), scalar=abs)

# Powers. At a = 0 the textbook's b·aᵇ⁻¹ and aᵇ·log a can be 0 · inf, where the slope is really 0.


def _scaled(factor: Any, x: Any) -> Any:
    product = factor * x
    if isinstance(product, np.ndarray) and not math.isnan(np.vdot(product, product)):
        return product  # One quick pass found no NaN, so there was no 0 · inf.
    return np.where(factor == 0, 0, product)[()]  # [()] makes a scalar of a 0-d array.


def _slope_by_base(out: Any, a: Any, b: Any) -> Any:
    if isinstance(b, _NUMBER) and b != 0:  # The usual case: one fixed exponent.
        return b * (a if b == 2 else POWER(a, b - 1))
    return SCALED(b, POWER(a, b - 1))


def _power_log(a: Any, b: Any, k: int) -> Any:
    return POWER_LOG(a, b, k=k) if k else POWER(a, b)


SCALED = Op(  # factor · x, which is 0 where the factor is 0, even if x is inf.
    "scaled", _scaled, lambda out, factor, x: x, lambda out, factor, x: factor, selects=[1]
)
POWER: Op = Op(
    "power",
    np.power,
    _slope_by_base,
    lambda out, a, b: POWER_LOG(a, b, k=1),
    scalar=math.pow,
    formulas=[lambda out, a, b: b * a ** (b - 1), lambda out, a, b: out * LOG(a)],
)
POWER_LOG: Op = Op(  # aᵇ · (log a)ᵏ, the k-th derivative of aᵇ by b.
    "power_log",
    lambda a, b, k: SCALED(POWER(a, b), LOG(a) ** k),
    lambda out, a, b, k: SCALED(b, POWER_LOG(a, b - 1, k=k)) + k * _power_log(a, b - 1, k - 1),
    lambda out, a, b, k: POWER_LOG(a, b, k=k + 1),
)

# Choices. Where two inputs tie, each gets half.

WHERE = Op(
    "where",
    np.where,
    None,
    lambda out, condition, a, b: condition != 0,
    lambda out, condition, a, b: condition == 0,
    selects=[1, 2],
)
MAXIMUM = Op(
    "maximum",
    np.maximum,
    lambda out, a, b: WHERE(a == b, 0.5, a > b),
    lambda out, a, b: WHERE(a == b, 0.5, a < b),
    selects=[0, 1],
)
MINIMUM = Op("minimum", np.minimum, *reversed(MAXIMUM.rules), selects=[0, 1])

# With no derivative to record, these give plain results.

SIGN: Op = Op("sign", np.sign, None)
LESS = Op("less", np.less, None, None, scalar=operator.lt)
LESS_EQUAL = Op("less_equal", np.less_equal, None, None, scalar=operator.le)
GREATER = Op("greater", np.greater, None, None, scalar=operator.gt)
GREATER_EQUAL = Op("greater_equal", np.greater_equal, None, None, scalar=operator.ge)
EQUAL = Op("equal", np.equal, None, None, scalar=operator.eq)
NOT_EQUAL = Op("not_equal", np.not_equal, None, None, scalar=operator.ne)

# Moves. From here on a rule turns g, the gradient of the result, into the gradient of an input.


def _broadcast(x: Any, shape: Shape) -> Any:
    x = np.asarray(x)
    if math.prod(shape) > 2048 or x.ndim > len(shape):
        return np.broadcast_to(x, shape)
    out = np.empty(shape, x.dtype)  # A small copy is quicker to make than a view.
    out[...] = x
    return out


def inverse(axes: Shape) -> Shape:
    """The order of axes that undoes this one."""
    return tuple(map(axes.index, range(len(axes))))


IDENTITY = Op("identity", lambda x: x, lambda g, out, x: g, kind="move", scalar=float)
# Unlike float(x), this also takes a symbol that stands for a number.
AS_FLOAT = Op("float", float, lambda g, out, x: g, kind="move")
ASTYPE = Op(
    "astype", lambda x, dtype: np.asarray(x, dtype)[()], lambda g, out, x, dtype: g, kind="move"
)
BROADCAST = Op("broadcast_to", _broadcast, lambda g, out, x, shape: g, kind="move")
RESHAPE: Op = Op(
    "reshape",
    lambda x, shape: np.asarray(x).reshape(shape),
    lambda g, out, x, shape: RESHAPE(g, shape=shape_of(x)),
    kind="move",
)
TRANSPOSE: Op = Op(
    "transpose",
    lambda x, axes: np.asarray(x).transpose(axes),
    lambda g, out, x, axes: TRANSPOSE(g, axes=inverse(axes)),
    kind="move",
)

# Reductions. `axis` is always a tuple of axes counted from 0.


def spread(reduced: Any, x: Any, axis: Shape) -> Any:
    """Repeat the result of reducing `x` along `axis`, back to the shape of `x`."""
    shape = shape_of(x)
    if 0 < len(shape_of(reduced)) < len(shape):
        reduced = reduced.reshape([1 if i in axis else n for i, n in enumerate(shape)])
    return BROADCAST(reduced, shape=shape)


def unbroadcast(share: Any, shape: Shape, op: Op) -> Any:
    """Sum `share` down to an input's `shape`: an entry that `op` used n times gets n shares."""
    wide = shape_of(share)
    if wide == shape:
        return share
    if wide[1:] == shape:  # As for a bias, which is added to every row.
        return np.add.reduce(share, 0)
    extra = len(wide) - len(shape)
    if extra < 0 or any(n not in (1, m) for n, m in zip(shape, wide[extra:], strict=True)):
        raise ValueError(f"a rule of {op.name} gave shape {wide} for an input of shape {shape}")
    if extra > 1 and type(share) is np.ndarray:  # NumPy is quickest along one axis at a time.
        return unbroadcast(np.add.reduce(share, 0), shape, op)
    repeated = [i for i, n in enumerate((1,) * extra + shape) if n == 1]
    return SUM(share, axis=tuple(repeated), keepdims=False).reshape(shape)


def _count(x: Any, axis: Shape) -> int:
    return math.prod(map(shape_of(x).__getitem__, axis))


def _share_among_winners(g: Any, out: Any, x: Any, axis: Shape, keepdims: bool) -> Any:
    won = ASTYPE(x == spread(out, x, axis), dtype=x.dtype)
    return spread(g, x, axis) * (won / SUM(won, axis=axis, keepdims=True))


SUM = Op(
    "sum",
    np.add.reduce,
    lambda g, out, x, axis, keepdims: spread(g, x, axis),
    kind="reduce",
    linear=True,
)
MEAN = Op(
    "mean",
    lambda x, axis, keepdims: np.add.reduce(x, axis, keepdims=keepdims) / _count(x, axis),
    lambda g, out, x, axis, keepdims: spread(g / _count(x, axis), x, axis),
    kind="reduce",
    linear=True,
)
MAX = Op("max", np.maximum.reduce, _share_among_winners, kind="reduce", selects=[0])
MIN = Op("min", np.minimum.reduce, _share_among_winners, kind="reduce", selects=[0])

# The matrix product: for out = a @ b, the gradients are g @ bᵀ and aᵀ @ g. A vector stands for one
# row on the left, and for one column on the right.


def _matmul_left(g: Any, out: Any, a: Any, b: Any) -> Any:
    if b.ndim == 1:
        return RESHAPE(g, shape=(*shape_of(g), 1)) * b
    return (g[..., None, :] if a.ndim == 1 else g) @ b.mT


def _matmul_right(g: Any, out: Any, a: Any, b: Any) -> Any:
    if a.ndim == 1:
        return a * g if b.ndim == 1 else a[:, None] * g[..., None, :]
    return g[..., None, :] @ a if b.ndim == 1 else a.mT @ g


MATMUL = Op("matmul", np.matmul, _matmul_left, _matmul_right, kind="contract")
