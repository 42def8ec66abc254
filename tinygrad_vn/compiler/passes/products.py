"""Choosing how a product of matrices runs: in tiles, as dot products, or through NumPy."""

import itertools
import math
from typing import Any

import numpy as np

from ...engine.ops import inverse
from .buffers import View
from .builder import Builder
from .target import ceil_div

_LARGEST_COPY = 2**23  # Bytes of the caller's data that a product may lay out anew.
_FEWEST_STEPS, _MOST_PARTIAL_SUMS = 512, 2**18


def product(builder: Builder, a: View, b: View) -> View | None:
    """That of (m, k) and (k, n), or None where NumPy should compute it."""
    (m, k), n, target = a.shape, b.shape[1], builder.target
    if k == 1:
        return builder.map("multiply", [a, b], a.dtype)
    shape = tuple(length for length in (m, n) if length != 1)
    # Vectors run along the result's layout; the other operand is read one number at a time.
    by_columns = n == 1 or (m != 1 and target.vector_axis(shape) == 0)
    numbers, vectors = (b.turned(), a.turned()) if by_columns else (a, b)
    rows, length = numbers.shape[0], vectors.shape[1]
    width, ready = target.width(length), _is_ready(builder, vectors, 1)

    # Rough counts of vector instructions: by tiles, and by one dot product for each entry.
    steps = k * ceil_div(length, width)
    tiled = max(rows * steps, 8 * k) + (0 if ready else 6 * steps)
    dotted = m * n * (2 * ceil_div(k, target.lanes) + 12)
    if not shape or (a.strides[1] == b.strides[0] == 1 and dotted < tiled):
        pair = a.sliced((slice(None), None)), b.turned()
        return builder.reduce("add", [x.broadcast((m, n, k)) for x in pair], (2,))
    if not ready:
        if vectors.buffer.foreign and vectors.size * a.dtype.itemsize > _LARGEST_COPY:
            return None
        vectors = _laid_along(builder, vectors, 1)
    inputs, sparse, filled = [numbers, vectors], 1.0, _filled(a) if builder.skips_zeros else 1
    wide = n >= (3 if filled < 0.5 else 8) * width
    if filled < 1 and wide and not by_columns and min(m, k) >= 16 and 1 in a.strides:
        inputs.append(builder.add("nonzeros", (m, ceil_div(k, 64)), np.uint64, [a], axis=0))
        sparse = filled
    return builder.reshape(builder.add("matmul", shape, a.dtype, inputs, filled=sparse), (m, n))


def contraction(builder: Builder, a: View, b: View, kept: int) -> View:
    """The sum of `a` times `b` along all but their first `kept` axes."""
    shape = a.shape[:kept]
    a, b, kept = a.squeezed(), b.squeezed(), sum(n != 1 for n in shape)
    steps, size = math.prod(a.shape[kept:]), math.prod(shape)
    target, inner = builder.target, range(kept, len(a.shape))
    # A filter's gradient is a sum over the images, which may lie along vectors.
    if dots := len(inner) > 1 and kept > 1 and target.lies_across_images(a.shape[kept]):
        a, b = (x.pick([*range(kept), *inner[1:], kept]) for x in (a, b))
    most = min(steps // _FEWEST_STEPS, _MOST_PARTIAL_SUMS // size)
    parts = _divisor(a.shape[kept], most) if steps > 8 * _FEWEST_STEPS or dots else 1
    if parts > 1:  # They keep the operands in the cache and the rounding small, and can be shared.
        cut = (*a.shape[:kept], parts, a.shape[kept] // parts, *a.shape[kept + 1 :])
        order = [kept, *range(kept), *range(kept + 1, len(cut))]
        (a, b), kept = (builder.reshape(x, cut).pick(order).squeezed() for x in (a, b)), kept + 1
    axes = [target.vector_axis(a.shape[:kept])] * (parts == 1) + [kept - 1]
    out = (dots and _dots(builder, a, b, kept)) or _tiled(builder, a, b, kept=kept, axes=axes)
    return builder.reshape(builder.reduce("add", [out], (0,)) if parts > 1 else out, shape)


def _dots(builder: Builder, a: View, b: View, kept: int) -> View | None:
    """With vectors along the last axis, if only `a` has the result's rows and `b` its columns."""
    shape, last = a.shape[:kept], len(a.shape) - 1
    if a.strides[kept - 1] or b.strides[kept - 2]:
        return None
    pair = [x for x in (_as_vectors(builder, a, last), _as_vectors(builder, b, last)) if x]
    if len(pair) < 2:
        return None
    if kept > 2:
        pair = _merged(pair, kept - 3)
        kept -= len(pair[0].shape) <= last
    return builder.reshape(
        builder.add("dots", pair[0].shape[:kept], a.dtype, pair, axis=kept - 1), shape
    )


def _divisor(n: int, most: int) -> int:
    return max((d for d in range(1, min(n, most) + 1) if n % d == 0), default=1)


def _tiled(builder: Builder, *pair: View, kept: int, axes: list[int]) -> View:
    """A tile has vectors along one of `axes`, which only one factor has, and rows of the other."""
    shape = pair[0].shape[:kept]
    for axis, (numbers, vectors) in itertools.product(
        axes * (kept < len(pair[0].shape)) * bool(kept), (pair, pair[::-1])
    ):
        own = [i for i in range(kept) if not vectors.strides[i]]
        if numbers.strides[axis] or not own or not (ready := _as_vectors(builder, vectors, axis)):
            continue
        order = [*(i for i in range(kept) if i not in (own[-1], axis)), own[-1]]
        order.insert(axis, axis)
        both = [x.pick([*order, *range(kept, len(x.shape))]) for x in (numbers, ready)]
        whole = both[0].shape[:kept]
        for i in reversed(range(kept, len(numbers.shape) - 1)):
            both = _merged(both, i)
        if axis == kept - 1 > 1 and whole[-2] < 8:  # A tile needs more rows to hide latency.
            both = _merged(both, kept - 3)
        count = next(i for i in range(kept + 1) if math.prod(both[0].shape[:i]) == math.prod(shape))
        axis = min(axis, count - 1)
        *stack, rows = (i for i in range(count) if i != axis)
        inner = range(count, len(both[0].shape))
        inputs = both[0].pick([*stack, rows, *inner]), both[1].pick([*stack, *inner, axis])
        out = builder.add("matmul", both[0].shape[:count], numbers.dtype, inputs, axis=axis)
        return builder.reshape(out, whole).pick(inverse(tuple(order)))
    return builder.reduce("add", pair, tuple(range(kept, len(pair[0].shape))))


def _merged(views: list[View], i: int) -> list[View]:
    """With axes i and i + 1 as one, if that takes no copy."""
    merged = [x.merged(i) for x in views]
    return [x for x in merged if x] if all(merged) else views


def _is_ready(builder: Builder, x: View, axis: int) -> bool:
    """Whether whole vectors can be loaded along `axis`."""
    tail = x.shape[axis] % builder.target.width(x.shape[axis])
    return x.strides[axis] == 1 and not (x.buffer.foreign and tail)


def _laid_along(builder: Builder, x: View, axis: int) -> View:
    turned = builder.along(x, axis)
    return (
        builder.add("map", x.shape, x.dtype, [x], function="cast", axis=axis)
        if turned is x
        else turned
    )


def _as_vectors(builder: Builder, x: View, axis: int) -> View | None:
    """`x`, ready along `axis`. Where windows overlap, it is their image that is copied."""
    if _is_ready(builder, x, axis):
        return x
    own = [i for i, step in enumerate(x.strides) if step or i == axis]
    if x.pick(own).size <= x.buffer.view.size:
        copy = _laid_along(builder, x.pick(own), own.index(axis))
        return copy._replace(
            shape=x.shape,
            strides=tuple(
                copy.strides[own.index(i)] if i in own else 0 for i in range(len(x.shape))
            ),
        )
    image = x.buffer.view.squeezed()
    *moves, first = (_position(image, step) for step in (*x.strides, x.start))
    last = np.dot(np.subtract(x.shape, 1), moves) + first
    if min(*image.strides, *x.strides) < 0 or (last >= image.shape).any() or moves[axis].sum() != 1:
        return None
    if (np.dot([*moves, first], image.strides) != (*x.strides, x.start)).any():
        return None
    copy = _laid_along(builder, image, int(moves[axis].argmax()))
    *strides, start = np.dot([*moves, first], copy.strides).tolist()
    return View(copy.buffer, x.shape, tuple(strides), start)


def _position(x: View, offset: int) -> np.ndarray[Any, Any]:
    """The index of the entry of `x` that lies this far from its first."""
    index = np.zeros(len(x.shape), int)
    for i in np.argsort(x.strides)[::-1]:
        index[i], offset = divmod(offset, x.strides[i]) if x.strides[i] else (0, offset)
    return index


def _filled(x: View) -> float:
    """About what share of the entries is not zero."""
    buffer = x.buffer
    while buffer.kind == "gather" or buffer.function in ("cast", "multiply"):  # Zeros stay so.
        buffer = buffer.inputs[0].buffer
    if buffer.function in ("maximum", "where"):  # A relu, or its gradient.
        last = buffer.inputs[-1].buffer
        return 0.5 if last.is_literal and last.data == 0 else 1
    return buffer.filled if buffer.kind == "input" else 1
