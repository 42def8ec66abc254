"""The ops and NumPy functions that have nodes of their own. None of them holds a derivative.

Each takes the graph, an example of the result, and its inputs as views. It gives the result's
view, or None to leave the call to NumPy. Every other op is traced through its `forward`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.ops import Shape
from .elementwise import can_map
from .graph import Graph
from .view import View, is_basic, spelt_out


def _is_literal(x: View, number: float) -> bool:
    return x.node.is_literal and bool(x.node.detail == number)


def ufunc(graph: Graph, out: Any, name: str, inputs: list[View]) -> View | None:
    """A ufunc on inputs that have been cast to the types of its loop."""
    x, last = inputs[0], inputs[-1]
    if name == "power" and x.dtype.kind == "f" and last.node.is_literal:
        power = _small_power(graph, x, float(last.node.detail))
        if power is not None:
            return power.broadcast(out.shape)
    if name == "multiply" and (_is_literal(x, 1) or _is_literal(last, 1)):
        return (last if _is_literal(x, 1) else x).broadcast(out.shape)
    undoes = name == "negative" and x.node.kind == "map" and x.node.detail == "negative"
    if undoes and x.squeezed() == x.node.view:
        return graph.reshape(x.node.inputs[0], x.shape)
    if any(other.dtype != x.dtype for other in inputs) or not can_map(name, x.dtype, out.size):
        return None
    return graph.map(name, inputs, out.dtype)


def _small_power(graph: Graph, x: View, exponent: float) -> View | None:
    if exponent == 0.5:
        return graph.map("sqrt", [x], x.dtype)
    if exponent not in (-1, 0, 1, 2, 3, 4):
        return None
    one = graph.constant(1, x.dtype)
    if exponent <= 0:
        return graph.map("divide", [one, x], x.dtype) if exponent else one
    return functools.reduce(
        lambda a, b: graph.map("multiply", [a, b], x.dtype), [x] * int(exponent)
    )


def _where(graph: Graph, out: Any, condition: View, a: View, b: View) -> View:
    choices = graph.cast(a, out.dtype), graph.cast(b, out.dtype)
    return graph.map("where", [graph.cast(condition, bool), *choices], out.dtype)


def _chain(graph: Graph, out: Any, g: View, local: View) -> View | None:
    zero = graph.constant(0, out.dtype)
    if g.dtype == bool:
        return _where(graph, out, g, local, zero)
    g, local = graph.cast(g, out.dtype), graph.cast(local, out.dtype)
    product: Any = ufunc(graph, out, "multiply", [g, local])
    if g.node.is_literal and g.node.detail != 0:
        return product  # type: ignore[no-any-return]
    return _where(graph, out, g, product, zero)


def _reduction(name: str) -> Callable[..., View | None]:
    def lower(graph: Graph, out: Any, x: View, axis: Shape, keepdims: bool) -> View | None:
        return graph.reshape(graph.reduce(name, [graph.cast(x, out.dtype)], axis), out.shape)

    return lower


def _matmul(graph: Graph, out: Any, a: View, b: View) -> View | None:
    if out.dtype.kind != "f" or len(b.shape) > 2:
        return None
    k = b.shape[0]
    a, b = (graph.cast(x, out.dtype) for x in (a, b))
    product = graph.matmul(graph.reshape(a, (a.size // k, k)), graph.reshape(b, (k, b.size // k)))
    return product and graph.reshape(product, out.shape)


def _scatter(graph: Graph, out: Any, x: View, index: tuple[Any, ...], shape: Shape) -> View | None:
    if not is_basic(index):
        return None
    parts = [part for part in spelt_out(index, len(shape)) if part is not None]
    spans: list[Any] = [range(n)[part] for n, part in zip(shape, parts, strict=True)]
    spans = [span if isinstance(span, range) else range(span, span + 1) for span in spans]
    if any(span.step != 1 for span in spans):
        return None
    block = graph.reshape(x, tuple(map(len, spans)))
    return graph.window(block, shape, tuple(span.start for span in spans))


def _concatenate(graph: Graph, out: Any, *parts: View, axis: int, edges: Shape) -> View | None:
    if len(parts) > 8:  # Each part costs a pass over the whole result.
        return None
    placed = [
        graph.window(
            graph.cast(x, out.dtype), out.shape, (0,) * axis + (at,) + (0,) * (out.ndim - axis - 1)
        )
        for x, at in zip(parts, edges, strict=False)
    ]
    return functools.reduce(lambda a, b: graph.map("merge", [a, b], out.dtype), placed)


def _stack(graph: Graph, out: Any, *parts: View, axis: int) -> View | None:
    slabs = [x.sliced((*[slice(None)] * axis, None)) for x in parts]
    return _concatenate(graph, out, *slabs, axis=axis, edges=tuple(range(len(parts))))


OPS: dict[Any, Callable[..., View | None]] = {
    ops.WHERE: _where,
    ops.CHAIN: _chain,
    ops.ASTYPE: lambda graph, out, x, dtype: graph.cast(x, dtype),
    ops.BROADCAST: lambda graph, out, x, shape: x.broadcast(out.shape),
    ops.RESHAPE: lambda graph, out, x, shape: graph.reshape(x, out.shape),
    ops.TRANSPOSE: lambda graph, out, x, axes: x.pick(axes),
    ops.INDEX: lambda graph, out, x, index: x.sliced(index) if is_basic(index) else None,
    ops.SCATTER: _scatter,
    ops.STACK: _stack,
    ops.CONCATENATE: _concatenate,
    ops.SUM: _reduction("add"),
    ops.MAX: _reduction("maximum"),
    ops.MIN: _reduction("minimum"),
    ops.MATMUL: _matmul,
}


def argmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """`np.argmax` from operations that have nodes: the lowest position that holds the maximum."""
    if axis is None:
        return argmax(a.ravel(), 0).reshape((1,) * a.ndim if keepdims else ())
    count = a.shape[axis]
    positions = np.arange(count, dtype=np.int32 if count < 2**31 else np.int64)
    positions = positions.reshape(-1, *[1] * (a.ndim - 1 - axis % a.ndim))
    best = (a == a.max(axis, keepdims=True)) | (a != a)
    return np.where(best, positions, count).min(axis, keepdims=keepdims).astype(np.intp)
