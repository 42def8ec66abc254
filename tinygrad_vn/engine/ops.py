"""The primitive operations, each with its derivative beside it."""

import math
import operator
from typing import Any

import numpy as np

from .op import Op

Shape = tuple[int, ...]


def shape_of(x: Any) -> Shape:
    """The shape of an array, a `Value` or a plain number."""
    return getattr(x, "shape", ())


_NUMBERS = {float, np.float32, np.float64}


def _chain(g: Any, local: Any) -> Any:
    product = g * local
    if (type(g) in _NUMBERS and g) or (type(local) in _NUMBERS and math.isfinite(local)):
        return product
    # One fast pass finds that there is no NaN to mend, which is nearly always so.
    return np.where(g == 0, 0, product) if math.isnan(np.vdot(product, product)) else product


# One link of the chain rule: g · local, except that 0 · inf and 0 · NaN are 0. What has no
# effect on the loss, like the branch that `where` did not take, adds nothing to a gradient.
CHAIN = Op("chain", _chain, lambda out, g, local: local, lambda out, g, local: g, selects=[1])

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
POWER = Op(
    "power",
    np.power,
    lambda out, a, b: CHAIN(b, a ** (b - 1)),
    lambda out, a, b: CHAIN(out, LOG(a)),
    scalar=math.pow,
    formulas=[lambda out, a, b: b * a ** (b - 1), lambda out, a, b: out * LOG(a)],
)
EXP = Op("exp", np.exp, lambda out, x: out, scalar=math.exp)
LOG: Op = Op("log", np.log, lambda out, x: 1 / x, scalar=math.log)
SQRT = Op("sqrt", np.sqrt, lambda out, x: 0.5 / out, scalar=math.sqrt)
TANH = Op("tanh", np.tanh, lambda out, x: 1 - out**2, scalar=math.tanh)
ABSOLUTE = Op("absolute", np.absolute, lambda out, x: SIGN(x), scalar=abs, selects=[0])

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
    if math.prod(shape) > 2048 or len(shape_of(x)) > len(shape):
        return np.broadcast_to(x, shape)
    out = np.empty(shape, np.asarray(x).dtype)  # A small copy is quicker to make than a view.
    out[...] = x
    return out


IDENTITY = Op("identity", lambda x: x, lambda g, out, x: g, kind="move")
ASTYPE = Op(
    "astype", lambda x, dtype: np.asarray(x, dtype), lambda g, out, x, dtype: g, kind="move"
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
    lambda g, out, x, axes: TRANSPOSE(g, axes=tuple(map(axes.index, range(len(axes))))),
    kind="move",
)


def _index(x: Any, index: tuple[Any, ...]) -> Any:
    for part in index:
        if hasattr(part, "_apply"):  # A traced index applies the op, as a traced input would.
            return part._apply(INDEX, (x,), {"index": index})
    return np.asarray(x)[index]


INDEX: Op = Op(
    "index",
    _index,
    lambda g, out, x, index: SCATTER(g, index=index, shape=shape_of(x)),
    kind="move",
)


def _scatter(x: Any, index: tuple[Any, ...], shape: Shape) -> Any:
    for part in index:
        if hasattr(part, "_apply"):
            return part._apply(SCATTER, (x,), {"index": index, "shape": shape})
    out = np.zeros(shape, np.asarray(x).dtype)
    if np.ndarray in map(type, index):
        np.add.at(out, index, x)  # An entry that was picked twice gets both shares.
    else:
        out[index] = x
    return out


SCATTER: Op = Op(
    "scatter_add", _scatter, lambda g, out, x, index, shape: INDEX(g, index=index), kind="opaque"
)
STACK = Op(
    "stack",
    lambda *parts, axis: np.stack(parts, axis),
    lambda i, g, out, *parts, axis: INDEX(g, index=(*[slice(None)] * axis, i)),
    kind="move",
    variadic=True,
)
CONCATENATE = Op(
    "concatenate",
    lambda *parts, axis, edges: np.concatenate(parts, axis),
    lambda i, g, out, *parts, axis, edges: INDEX(
        g, index=(*[slice(None)] * axis, slice(edges[i], edges[i + 1]))
    ),
    kind="move",
    variadic=True,
)

# Reductions. `axis` is always a tuple of axes counted from 0.


def spread(reduced: Any, x: Any, axis: Shape) -> Any:
    """Repeat the result of reducing `x` along `axis`, back to the shape of `x`."""
    shape = shape_of(x)
    if 0 < len(shape_of(reduced)) < len(shape):
        reduced = RESHAPE(
            reduced, shape=tuple([1 if i in axis else n for i, n in enumerate(shape)])
        )
    return BROADCAST(reduced, shape=shape)


def _count(x: Any, axis: Shape) -> int:
    return math.prod(map(shape_of(x).__getitem__, axis))


def _share_among_winners(g: Any, out: Any, x: Any, axis: Shape, keepdims: bool) -> Any:
    won = ASTYPE(x == spread(out, x, axis), dtype=x.dtype)
    return CHAIN(won / SUM(won, axis=axis, keepdims=True), spread(g, x, axis))


SUM = Op("sum", np.add.reduce, lambda g, out, x, axis, keepdims: spread(g, x, axis), kind="reduce")
MEAN = Op(
    "mean",
    lambda x, axis, keepdims: SUM(x, axis=axis, keepdims=keepdims) / _count(x, axis),
    lambda g, out, x, axis, keepdims: spread(g / _count(x, axis), x, axis),
    kind="reduce",
)
MAX = Op("max", np.maximum.reduce, _share_among_winners, kind="reduce")
MIN = Op("min", np.minimum.reduce, _share_among_winners, kind="reduce")

# The matrix product. A vector stands for one row on the left, and for one column on the right.


def _flip(x: Any) -> Any:
    if x.ndim == 2:
        return x.T
    *stack, rows, columns = range(x.ndim)
    return TRANSPOSE(x, axes=(*stack, columns, rows))


def _matmul_left(g: Any, out: Any, a: Any, b: Any) -> Any:
    if b.ndim == 1:
        return RESHAPE(g, shape=(*shape_of(g), 1)) * b
    return (g[..., None, :] if a.ndim == 1 else g) @ _flip(b)


def _matmul_right(g: Any, out: Any, a: Any, b: Any) -> Any:
    if a.ndim == 1:
        return a * g if b.ndim == 1 else a[:, None] * g[..., None, :]
    return g[..., None, :] @ a if b.ndim == 1 else _flip(a) @ g


MATMUL = Op("matmul", np.matmul, _matmul_left, _matmul_right, kind="contract")
