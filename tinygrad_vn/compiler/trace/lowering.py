"""The ops and NumPy functions that have nodes of their own. None of them holds a derivative.

Each takes the graph, an example of the result, and its inputs as nodes. It gives the result's
node, or None to leave the call to NumPy. Every other op is traced through its `forward`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any

import numpy as np

from ...engine import ops, pieces
from ...engine.operand import Operand
from ...engine.ops import Shape
from ...engine.windows import FOLD, WINDOWS
from ..passes import graph as g
from ..passes.graph import Graph, Node, is_basic, literal, spelt_out
from . import contractions

_FEW_PARTS = 16  # In native code, each part of a result costs a pass over all of it.


def ufunc(graph: Graph, out: Any, function: np.ufunc, inputs: list[Node]) -> Node:
    """A ufunc on inputs that have been cast to the types of its loop."""
    x, last = inputs[0], inputs[-1]
    if function is np.power and x.dtype.kind == "f" and (power := _power(graph, x, literal(last))):
        return graph.broadcast(power, out.shape)
    if function is np.multiply and 1 in (literal(x), literal(last)):
        return graph.broadcast(last if literal(x) == 1 else x, out.shape)
    if function is np.negative and type(x) is g.Map and x.ufunc is np.negative:
        return x.inputs[0]
    return graph.map(function, inputs, out.dtype)


def _power(graph: Graph, x: Node, exponent: float | None) -> Node | None:
    if exponent == 0.5:
        return graph.map(np.sqrt, [x], x.dtype)
    if exponent is None or exponent not in (-1, 0, 1, 2, 3, 4):
        return None
    one = graph.constant(1, x.dtype)
    if exponent <= 0:
        return graph.map(np.divide, [one, x], x.dtype) if exponent else one
    return functools.reduce(
        lambda a, b: graph.map(np.multiply, [a, b], x.dtype), [x] * int(exponent)
    )


def _where(graph: Graph, out: Any, condition: Node, a: Node, b: Node) -> Node:
    a, b = graph.cast(a, out.dtype), graph.cast(b, out.dtype)
    if (known := literal(condition)) is not None:
        return graph.broadcast(a if known else b, out.shape)
    return graph.add(g.Where, out.shape, out.dtype, [graph.cast(condition, bool), a, b])


def _scaled(graph: Graph, out: Any, factor: Node, x: Node) -> Node:
    product = ufunc(graph, out, np.multiply, [graph.cast(y, out.dtype) for y in (factor, x)])
    return _where(graph, out, factor, product, graph.constant(0, out.dtype))


def _reduction(function: np.ufunc) -> Callable[..., Node]:
    def lower(graph: Graph, out: Any, x: Node, axis: Shape, keepdims: bool) -> Node:
        if not axis:
            return graph.cast(x, out.dtype)
        shape = tuple(n for i, n in enumerate(x.shape) if i not in axis)
        node = graph.add(g.Reduce, shape, out.dtype, [graph.cast(x, out.dtype)], function, axis)
        return graph.reshape(node, out.shape)

    return lower


class _Picks:
    """An index with arrays, as a basic index followed by a `Gather` from the first axes.

    Attributes:
        front: The order of axes that puts first those that the arrays pick along.
    """

    def __init__(self, graph: Any, index: tuple[Any, ...], shape: Shape) -> None:
        picking = pieces.Picking(index, len(shape))
        picks = [i for i, part in enumerate(picking.index) if type(part) not in (slice, NoneType)]
        self.basic = tuple(slice(None) if i in picks else p for i, p in enumerate(picking.index))
        self.sliced = np.broadcast_to(0, shape)[self.basic].shape
        self.front = (*picks, *(i for i in range(len(self.basic)) if i not in picks))
        self.positions = [_in_range(graph, picking.index[i], self.sliced[i]) for i in picks]
        self.shape = np.broadcast_shapes(*(x.shape for x in self.positions))
        self.rest, self.axes = tuple(self.sliced[i] for i in self.front[len(picks) :]), picking.axes


def _in_range(graph: Any, index: Any, length: int) -> Node:
    """Positions from 0 up. If one is out of range, it reads as 0 and Python takes the call."""
    if not isinstance(index, Operand):
        return graph.constant(np.asarray(index, np.int64) % length)  # type: ignore[no-any-return]
    index = index.astype(np.int64)
    wrong = (index < -length) | (index >= length)
    wrong.sound_alarm()
    return np.where(wrong, 0, np.where(index < 0, index + length, index)).node  # type: ignore[attr-defined, no-any-return]


def _can_pick(index: tuple[Any, ...]) -> bool:
    arrays = [part for part in index if pieces.is_array(part)]
    lone_flag = any(np.result_type(part).kind == "b" and not np.ndim(part) for part in arrays)
    return not lone_flag and is_basic(tuple(part for part in index if not pieces.is_array(part)))


def _index(graph: Graph, out: Any, x: Node, index: tuple[Any, ...]) -> Node | None:
    if is_basic(index):
        return graph.add(g.Slice, out.shape, x.dtype, [x], index)
    if not _can_pick(index):
        return None
    picks = _Picks(graph, index, x.shape)
    source = graph.transpose(graph.slice(x, *picks.basic), picks.front)
    picked = graph.add(g.Gather, picks.shape + picks.rest, x.dtype, [source, *picks.positions])
    return graph.transpose(picked, picks.axes)


def _scatter(graph: Graph, out: Any, *parts: Node, indices: Any, shape: Shape) -> Node | None:
    if not all(map(_can_pick, indices)) or (len(parts) > _FEW_PARTS and out.size > 2**10):
        return None
    placed = []
    for x, index in zip(parts, indices, strict=True):
        x = graph.cast(x, out.dtype)
        if not is_basic(index):
            picks = _Picks(graph, index, shape)
            x, index = _scatter_picks(graph, x, picks), picks.basic
        placed.append(_place(graph, x, index, shape))
    return functools.reduce(lambda a, b: graph.map(np.add, [a, b], out.dtype), placed)


def _scatter_picks(graph: Graph, x: Node, picks: _Picks) -> Node:
    lengths = tuple(picks.sliced[i] for i in picks.front[: len(picks.positions)])
    rows, *others = picks.positions
    for position, length in zip(others, lengths[1:], strict=True):
        rows = graph.map(np.multiply, [rows, graph.constant(length, np.int64)], np.int64)
        rows = graph.map(np.add, [rows, position], np.int64)
    inputs = graph.transpose(x, ops.inverse(picks.axes)), rows
    x = graph.add(g.Scatter, (math.prod(lengths), *picks.rest), x.dtype, inputs)
    return graph.transpose(graph.reshape(x, lengths + picks.rest), ops.inverse(picks.front))


def _place(graph: Graph, x: Node, index: tuple[Any, ...], shape: Shape) -> Node:
    """Zeros, with `x` at a basic index."""
    picks = [pick for pick in spelt_out(index, len(shape)) if pick is not None]
    spans: list[Any] = [range(n)[pick] for n, pick in zip(shape, picks, strict=True)]
    spans = [span if isinstance(span, range) else range(span, span + 1) for span in spans]
    x = graph.reshape(x, tuple(map(len, spans)))
    for axis, span in enumerate(spans):
        before, step = [slice(None)] * axis, abs(span.step)
        if span.step < 0:
            x = graph.slice(x, *before, slice(None, None, -1))
        if step > 1 and len(span) > 1:  # Each entry gains zeros along a new axis, which is merged.
            front, back = x.shape[:axis], x.shape[axis + 1 :]
            x = graph.reshape(x, (*front, len(span), 1, *back))
            x = graph.add(
                g.Padded, (*front, len(span), step, *back), x.dtype, [x], (0,) * len(x.shape)
            )
            x = graph.reshape(x, (*front, len(span) * step, *back))
            x = graph.slice(x, *before, slice((len(span) - 1) * step + 1))
    corner = tuple(min(span[0], span[-1]) for span in spans)
    return x if x.shape == shape else graph.add(g.Padded, shape, x.dtype, [x], corner)


def _joining(join: Callable[..., Node]) -> Callable[..., Node | None]:
    def lower(graph: Graph, out: Any, *parts: Node, axis: int, **_: Any) -> Node | None:
        few = len(parts) <= _FEW_PARTS
        return join(graph, [graph.cast(x, out.dtype) for x in parts], axis) if few else None

    return lower


OPS: dict[Any, Callable[..., Node | None]] = {
    ops.WHERE: _where,
    ops.SCALED: _scaled,
    ops.AS_FLOAT: lambda graph, out, x: graph.reshape(graph.cast(x, out.dtype), ()),
    ops.ASTYPE: lambda graph, out, x, dtype: graph.cast(x, dtype),
    ops.BROADCAST: lambda graph, out, x, shape: graph.broadcast(x, out.shape),
    ops.RESHAPE: lambda graph, out, x, shape: graph.reshape(x, out.shape),
    ops.TRANSPOSE: lambda graph, out, x, axes: graph.transpose(x, axes),
    ops.SUM: _reduction(np.add),
    ops.MAX: _reduction(np.maximum),
    ops.MIN: _reduction(np.minimum),
    ops.MATMUL: contractions.matmul,
    WINDOWS: contractions.windows,
    FOLD: contractions.fold,
    pieces.INDEX: _index,
    pieces.SCATTER: _scatter,
    pieces.STACK: _joining(Graph.stack),
    pieces.CONCATENATE: _joining(Graph.join),
}


def _argmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The lowest position that holds the maximum."""
    if axis is None:
        return _argmax(a.ravel(), 0).reshape((1,) * a.ndim if keepdims else ())[()]
    count = a.shape[axis]
    positions = np.arange(count, dtype=np.int32 if count < 2**31 else np.int64)
    positions = positions.reshape(-1, *[1] * (a.ndim - 1 - axis % a.ndim))
    best = (a == a.max(axis, keepdims=True)) | (a != a)
    return np.where(best, positions, count).min(axis, keepdims=keepdims).astype(np.intp)


# NumPy functions of a bare tracer, written in terms of operations that have nodes.
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.add.reduce: lambda a, axis=0, *, keepdims=False: a.sum(axis, keepdims=keepdims),
    np.maximum.reduce: lambda a, axis=0, *, keepdims=False: a.max(axis, keepdims=keepdims),
    np.minimum.reduce: lambda a, axis=0, *, keepdims=False: a.min(axis, keepdims=keepdims),
    np.argmax: _argmax,
    np.count_nonzero: lambda a, axis=None, *, keepdims=False: a.astype(bool).sum(
        axis, keepdims=keepdims
    ),
    np.any: lambda a, axis=None, *, keepdims=False: a.astype(bool).max(axis, keepdims=keepdims),
    np.all: lambda a, axis=None, *, keepdims=False: a.astype(bool).min(axis, keepdims=keepdims),
}


def has_form(function: Any, args: Sequence[Any], options: dict[str, Any]) -> bool:
    """Whether `FUNCTIONS` can take this call."""
    return function in FUNCTIONS and len(args) < 3 and {"a", "axis", "keepdims"} >= {*options}
