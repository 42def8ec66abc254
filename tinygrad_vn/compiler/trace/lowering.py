"""The ops and NumPy functions that have nodes of their own. None of them holds a derivative.

Each takes the graph, an example of the result, and its inputs as nodes. It gives the result's
node, or None to leave the call to NumPy. Every other op is traced through its `forward`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...engine import ops, pieces
from ...engine.ops import Shape
from ..passes import graph as g
from ..passes.graph import Graph, Node, is_basic, literal, spelt_out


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
        shape = tuple(n for i, n in enumerate(x.shape) if i not in axis)
        node = graph.add(g.Reduce, shape, out.dtype, [graph.cast(x, out.dtype)], function, axis)
        return graph.reshape(node, out.shape)

    return lower


def _matmul(graph: Graph, out: Any, a: Node, b: Node) -> Node | None:
    if out.dtype.kind != "f" or len(b.shape) > 2:
        return None
    m, k, n = math.prod(a.shape[:-1]), b.shape[0], math.prod(b.shape[1:])
    pair = [graph.reshape(graph.cast(x, out.dtype), to) for x, to in ((a, (m, k)), (b, (k, n)))]
    return graph.reshape(graph.add(g.Product, (m, n), out.dtype, pair), out.shape)


def _slice(graph: Graph, out: Any, x: Node, index: tuple[Any, ...]) -> Node | None:
    return graph.add(g.Slice, out.shape, x.dtype, [x], index) if is_basic(index) else None


def _scatter(graph: Graph, out: Any, *parts: Node, indices: Any, shape: Shape) -> Node | None:
    placed: list[Node] = []
    for x, index in zip(parts, indices, strict=True):
        if not is_basic(index):
            return None
        picks = [pick for pick in spelt_out(index, len(shape)) if pick is not None]
        spans: list[Any] = [range(n)[pick] for n, pick in zip(shape, picks, strict=True)]
        spans = [span if isinstance(span, range) else range(span, span + 1) for span in spans]
        if any(span.step != 1 for span in spans):
            return None
        block = graph.reshape(graph.cast(x, out.dtype), tuple(map(len, spans)))
        placed.append(graph.add(g.Padded, shape, out.dtype, [block], tuple(s.start for s in spans)))
    return functools.reduce(lambda a, b: graph.map(np.add, [a, b], out.dtype), placed)


def _concatenate(graph: Graph, out: Any, *parts: Node, axis: int, edges: Shape) -> Node | None:
    if len(parts) > 8:  # Each part costs a pass over the whole result.
        return None
    placed: list[Node] = []
    for x, start in zip(parts, edges, strict=False):
        corner = tuple(start if i == axis else 0 for i in range(out.ndim))
        placed.append(graph.add(g.Padded, out.shape, out.dtype, [graph.cast(x, out.dtype)], corner))
    return functools.reduce(lambda a, b: graph.add(g.Merge, out.shape, out.dtype, [a, b]), placed)


def _stack(graph: Graph, out: Any, *parts: Node, axis: int) -> Node | None:
    slabs = [graph.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts]
    return _concatenate(graph, out, *slabs, axis=axis, edges=tuple(range(len(parts))))


OPS: dict[Any, Callable[..., Node | None]] = {
    ops.WHERE: _where,
    ops.SCALED: _scaled,
    ops.AS_FLOAT: lambda graph, out, x: graph.reshape(graph.cast(x, out.dtype), ()),
    ops.ASTYPE: lambda graph, out, x, dtype: graph.cast(x, dtype),
    ops.BROADCAST: lambda graph, out, x, shape: graph.broadcast(x, out.shape),
    ops.RESHAPE: lambda graph, out, x, shape: graph.reshape(x, out.shape),
    ops.TRANSPOSE: lambda graph, out, x, axes: graph.add(
        g.Transpose, out.shape, x.dtype, [x], axes
    ),
    ops.SUM: _reduction(np.add),
    ops.MAX: _reduction(np.maximum),
    ops.MIN: _reduction(np.minimum),
    ops.MATMUL: _matmul,
    pieces.INDEX: _slice,
    pieces.SCATTER: _scatter,
    pieces.STACK: _stack,
    pieces.CONCATENATE: _concatenate,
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
