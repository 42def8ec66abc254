"""Lowering matrix products and windows, so that a convolution never copies its windows.

A product of reshaped windows becomes a contraction over the windows' own axes. The gradient by
the image, a product that is then folded, becomes one over windows of the other gradient.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine.ops import Shape
from ...engine.windows import Slide, window_shape
from ..passes import graph as g
from ..passes.graph import Graph, Node


def matmul(graph: Graph, out: Any, a: Node, b: Node) -> Node | None:
    if out.dtype.kind != "f":
        return None
    a, b = graph.cast(a, out.dtype), graph.cast(b, out.dtype)
    if len(b.shape) > 2:
        a = graph.reshape(a, (*(a.shape[:-1] or (1,)), 1, a.shape[-1]))
        b = graph.slice(_moved(graph, b, [-2]), ..., None, slice(None), slice(None))
        return graph.reshape(_contraction(graph, a, b, 1), out.shape)
    k = b.shape[0]
    a, b = (graph.reshape(x, to) for x, to in ((a, (a.size // k, k)), (b, (k, b.size // k))))
    if axes := _window_axes(a):
        (rows, inner), columns = axes, b.shape[1:]
    elif axes := _window_axes(b):
        rows, (inner, columns) = a.shape[:1], axes
    else:
        return graph.reshape(
            graph.add(g.Product, (a.shape[0], b.shape[1]), a.dtype, [a, b]), out.shape
        )
    factors = _factors(graph, a, b, rows, inner, columns)
    return graph.reshape(_contraction(graph, *factors, len(inner)), out.shape)


def _contraction(graph: Graph, a: Node, b: Node, summed: int) -> Node:
    shape = np.broadcast_shapes(a.shape, b.shape)
    pair = graph.broadcast(a, shape), graph.broadcast(b, shape)
    return graph.add(g.Contraction, shape[:-summed], a.dtype, pair)


def _moved(graph: Graph, x: Node, axes: Sequence[int]) -> Node:
    """`x` with these axes last."""
    last = [axis % len(x.shape) for axis in axes]
    return graph.transpose(x, (*(i for i in range(len(x.shape)) if i not in last), *last))


def _halves(shape: Shape, rows: int) -> tuple[Shape, Shape] | None:
    """The axes that make up the rows of a matrix, and those that make up its columns."""
    cuts = (i for i in range(len(shape) + 1) if math.prod(shape[:i]) == rows)
    return next(((shape[:i], shape[i:]) for i in cuts), None)


def _window_axes(x: Node) -> tuple[Shape, Shape] | None:
    """`_halves` of a matrix that is reshaped windows."""
    if type(x) is g.Transpose and (turned := _window_axes(x.inputs[0])):
        return turned[1], turned[0]
    if type(x) is not g.Reshape:
        return None
    source = x.inputs[0]
    inner = source.inputs[0] if type(source) is g.Transpose else source
    return _halves(source.shape, x.shape[0]) if type(inner) is g.Windows else None


def _split(graph: Graph, x: Node, rows: Shape, columns: Shape) -> Node:
    if type(x) is g.Transpose:
        return _moved(graph, _split(graph, x.inputs[0], columns, rows), range(len(columns)))
    return graph.reshape(x, rows + columns)


def _factors(
    graph: Graph, a: Node, b: Node, rows: Shape, inner: Shape, columns: Shape
) -> tuple[Node, Node]:
    """Those of a product of matrices, in shapes that broadcast to `rows + columns + inner`."""
    a = graph.slice(
        _split(graph, a, rows, inner), *[slice(None)] * len(rows), *[None] * len(columns)
    )
    b = _moved(graph, _split(graph, b, inner, columns), range(len(inner)))
    return a, graph.slice(b, *[None] * len(rows))


def windows(
    graph: Graph, out: Any, x: Node, axis: int, slides: Sequence[Slide], fill: float = 0
) -> Node:
    back = x.shape[axis + len(slides) :]
    if (shape := (*x.shape[:axis], *(s.padded for s in slides), *back)) != x.shape:
        corner = (*[0] * axis, *(slide.before for slide in slides), *[0] * len(back))
        inside = graph.broadcast(graph.constant(True), x.shape)
        inside, x = (graph.add(g.Padded, shape, y.dtype, [y], corner) for y in (inside, x))
        if fill:
            x = graph.add(g.Where, shape, x.dtype, [inside, x, graph.constant(fill, x.dtype)])
    return graph.add(g.Windows, window_shape(shape, axis, slides), x.dtype, [x], axis, (*slides,))


def fold(graph: Graph, out: Any, x: Node, axis: int, slides: Sequence[Slide]) -> Node:
    if all(slide.stride == 1 and max(slide[3:]) < slide.size for slide in slides) and (
        product := _fold_product(graph, x, axis, slides)
    ):
        return product
    for at, slide in enumerate(slides, axis):
        x = _fold_axis(graph, x, at, slide)
    reached = x.shape[axis : axis + len(slides)]  # No window may reach the last entries.
    lengths = (max(n, slide.inside.stop) for n, slide in zip(reached, slides, strict=True))
    if (shape := (*x.shape[:axis], *lengths, *x.shape[axis + len(slides) :])) != x.shape:
        x = graph.add(g.Padded, shape, x.dtype, [x], (0,) * len(shape))
    return graph.slice(x, *[slice(None)] * axis, *(slide.inside for slide in slides))


def _fold_axis(graph: Graph, x: Node, axis: int, slide: Slide) -> Node:
    """Cut each window into pieces of one stride. The j-th pieces of all do not overlap."""
    front, back, whole = x.shape[:axis], x.shape[axis + 2 :], [slice(None)] * axis
    starts = range(0, slide.size, slide.stride)
    rows = slide.number + len(starts) - 1
    shape, placed = (*front, rows, slide.stride, *back), []
    for j, start in enumerate(starts):
        piece = graph.slice(x, *whole, slice(None), slice(start, start + slide.stride))
        corner = tuple(j * (i == axis) for i in range(len(shape)))
        placed.append(
            piece if piece.shape == shape else graph.add(g.Padded, shape, x.dtype, [piece], corner)
        )
    total = functools.reduce(lambda a, b: graph.map(np.add, [a, b], x.dtype), placed)
    return graph.reshape(total, (*front, rows * slide.stride, *back))


def _fold_product(graph: Graph, x: Node, axis: int, slides: Sequence[Slide]) -> Node | None:
    """Entry i is Σⱼ a[i − j] · b[j], if `x` is a product with x[i, j] = a[i] · b[j]."""
    order = x.axes if isinstance(x, g.Transpose) else tuple(range(len(x.shape)))
    source = x.inputs[0] if isinstance(x, g.Transpose) else x
    if type(source) is not g.Reshape or type(product := source.inputs[0]) is not g.Product:
        return None
    if not (halves := _halves(source.shape, product.shape[0])):
        return None
    left, right = product.inputs
    factors = _factors(graph, left, right, halves[0], left.shape[1:], halves[1])
    pair = [graph.transpose(y, (*order, len(order))) for y in factors]
    within, whole = range(axis + 1, axis + 2 * len(slides), 2), [slice(None)] * axis
    for a, b in (pair, pair[::-1]):
        if all(a.shape[i] == b.shape[i - 1] == 1 for i in within):
            a = graph.slice(a, *whole, *(slice(None), 0) * len(slides))
            b = graph.slice(b, *whole, *(slice(None), slice(None, None, -1)) * len(slides))
            back = [
                Slide(s.number, s.size, 1, s.size - 1 - s.before, s.size - 1 - s.after)
                for s in slides
            ]
            a, b = (
                _moved(graph, y, [*within, -1]) for y in (windows(graph, None, a, axis, back), b)
            )
            return _contraction(graph, a, b, len(slides) + 1)
    return None
