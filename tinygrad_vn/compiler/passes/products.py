"""Choosing how a product of matrices runs: in tiles, as dot products, or through NumPy."""

import math

import numpy as np

from .buffers import View
from .builder import Builder
from .target import ceil_div

_LARGEST_COPY = 2**23  # Bytes of the caller's data that a product may lay out anew.
_WHOLE = (slice(None),)


def product(builder: Builder, a: View, b: View) -> View | None:
    """That of (…, m, k) and (…, k, n), or None where NumPy should compute it."""
    *stack, m, k = a.shape
    n, count = b.shape[-1], math.prod(stack)
    if k == 1:
        return builder.map("multiply", [a, b], a.dtype)
    if stack and not any(b.broadcast(b.shape).strides[:-2]):  # One matrix serves all.
        out = product(builder, builder.reshape(a, (count * m, k)), b.pick((-2, -1)))
        return out and builder.reshape(out, (*stack, m, n))
    if stack and not any(a.broadcast(a.shape).strides[:-2]):
        out = product(builder, b.turned(), a.turned())
        return out and out.turned()
    shape = tuple(length for length in (*stack, m, n) if length != 1)
    axis = builder.target.vector_axis(shape)
    # Vectors run along the result's layout; the other operand is read one number at a time.
    by_columns = n == 1 or (m != 1 and axis == len(shape) - 2)
    numbers, vectors = (b.turned(), a.turned()) if by_columns else (a, b)
    rows, length = numbers.shape[-2], vectors.shape[-1]
    width = builder.target.width(length)
    ready = vectors.strides[-1] == 1 and not (vectors.buffer.foreign and length % width)

    # Rough counts of vector instructions: by tiles, and by one dot product for each entry.
    steps = k * ceil_div(length, width)
    tiled = max(rows * steps, 8 * k) + (0 if ready else 6 * steps)
    dotted = m * n * (2 * ceil_div(k, builder.target.lanes) + 12)
    small = stack and (1 in (m, n) or axis < len(shape) - 2)
    if not shape or small or (a.strides[-1] == b.strides[-2] == 1 and dotted < tiled):
        pair = a.sliced((..., None, slice(None))), b.turned().sliced((..., None, *_WHOLE * 2))
        return builder.reduce(
            "add", [x.broadcast((*stack, m, n, k)) for x in pair], (len(stack) + 2,)
        )
    kept = [*(i for i, size in enumerate(stack) if size != 1), -2, -1]
    numbers, vectors, last = numbers.pick(kept), vectors.pick(kept), len(kept) - 1
    if not ready:
        if vectors.buffer.foreign and vectors.size * a.dtype.itemsize > _LARGEST_COPY:
            return None
        turned = builder.along(vectors, last)
        if turned is vectors:
            turned = builder.add(
                "map", vectors.shape, a.dtype, [vectors], function="cast", axis=last
            )
        vectors = turned
    inputs, sparse, filled = (
        [numbers, vectors],
        1.0,
        _filled(a) if builder.skips_zeros and not stack else 1,
    )
    if (
        filled < 1
        and not by_columns
        and min(m, k) >= 16
        and n >= (3 if filled < 0.5 else 8) * width
        and 1 in a.strides
    ):
        inputs.append(builder.add("nonzeros", (m, ceil_div(k, 64)), np.uint64, [a], axis=0))
        sparse = filled
    out = builder.add("matmul", shape, a.dtype, inputs, filled=sparse)
    return builder.reshape(out, (*stack, m, n))


def _filled(x: View) -> float:
    """About what share of the entries is not zero."""
    buffer = x.buffer
    while buffer.kind == "gather" or buffer.function in ("cast", "multiply"):  # Zeros stay so.
        buffer = buffer.inputs[0].buffer
    if buffer.function in ("maximum", "where"):  # A relu, or its gradient.
        last = buffer.inputs[-1].buffer
        return 0.5 if last.is_literal and last.data == 0 else 1
    return buffer.filled if buffer.kind == "input" else 1
