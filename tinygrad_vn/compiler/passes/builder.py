"""Making buffers: which axis of each lies along vectors, and when entries have to move."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ...engine.ops import Shape, inverse
from ..errors import TooLarge
from . import graph as g
from .buffers import Buffer, Kind, View
from .target import Target, dense_strides

_MOST_BUFFERS = 6000  # About two seconds of compiling.
_LONG_SUM = 2**12
_CHEAP = {"add", "subtract", "multiply", "negative", "where", "cast"}


class Builder:
    """Collects buffers, each after its inputs.

    Args:
        skips_zeros: Whether a product may take 0 · inf as 0.
    """

    def __init__(self, target: Target, skips_zeros: bool) -> None:
        self.target, self.skips_zeros = target, skips_zeros
        self.buffers: list[Buffer] = []
        self._known: dict[Any, Buffer] = {}
        self._computed = 0

    def add(
        self,
        kind: Kind,
        shape: Shape,
        dtype: Any,
        inputs: Sequence[View] = (),
        *,
        axis: int | None = None,
        dense: bool = False,
        key: Any = None,
        loop: Buffer | None = None,
        **fields: Any,
    ) -> View:
        """A buffer in the target's layout, or with `dense` in NumPy's.

        Asking twice for the same buffer gives the same one. `key` stands for `fields` in that.
        It is computed in `loop`, or else in as few loops as its inputs allow.
        """
        if axis is None:
            axis = len(shape) - 1 if dense else self.target.vector_axis(shape)
        dtype, inputs = np.dtype(dtype), tuple(inputs)
        key = kind, shape, dtype, inputs, axis, dense, (*fields.values(),) if key is None else key
        if key not in self._known:
            strides = dense_strides(shape) if dense else self.target.strides(shape, axis)
            buffer = Buffer(kind, shape, dtype, strides, axis, inputs, padded=not dense, **fields)
            loops = (x.buffer.loop for x in inputs if x.buffer.loop)
            buffer.loop = loop or max(loops, key=lambda x: g.depth_of(x.steps), default=None)
            buffer.varies = buffer.loop is not None or kind == "loop"
            self._computed += buffer.is_computed
            if self._computed > _MOST_BUFFERS:
                raise TooLarge(g.TOO_LONG)
            self._known[key] = buffer
            self.buffers.append(buffer)
        return self._known[key].view

    def literal(self, number: Any, dtype: Any) -> View:
        return self.add("constant", (), dtype, key=number, data=np.array(number, dtype))

    def map(self, name: str, inputs: Sequence[View], dtype: Any) -> View:
        """An elementwise function of inputs that broadcast together."""
        shape = np.broadcast_shapes(*(x.shape for x in inputs))
        inputs = [x.broadcast(shape) for x in inputs]
        for finer in (
            x.buffer
            for x in inputs
            if x.buffer.is_elementwise and len(x.buffer.shape) > max(4, len(shape))
        ):
            # What follows a pooling's gradient can share its kernel, if it takes its shape.
            split = [x.reshaped(finer.shape) if x.size == finer.view.size else None for x in inputs]
            if all(split) and finer.view in split:
                moved = [self._moved(x, partial(self.reshape, shape=finer.shape)) for x in inputs]
                return self.reshape(self.map(name, moved, dtype), shape)
        # Along an axis where no input changes, the result is computed once.
        axes = [i for i in range(len(shape)) if any(x.strides[i] for x in inputs)]
        core = tuple(shape[i] for i in axes)
        axis = self.target.vector_axis(core)
        picked = [self.along(x.pick(axes), axis) for x in inputs]
        out = self.add("map", core, dtype, picked, function=name)
        kept = tuple(n if i in axes else 1 for i, n in enumerate(shape))
        return self.reshape(out, kept).broadcast(shape)

    def copy(self, x: View, *, dense: bool = False, **options: Any) -> View:
        """The entries of `x` in a buffer of their own, without axes of length 1."""
        x = x.squeezed()
        axis = len(x.shape) - 1 if dense else self.target.vector_axis(x.shape)
        inputs = [self.along(x, axis)]
        return self.add("map", x.shape, x.dtype, inputs, function="cast", dense=dense, **options)

    def reshape(self, x: View, shape: Shape) -> View:
        if view := x.reshaped(shape):
            return view
        batched = x.shape[0] == shape[0] == self.target.images  # That axis stays along vectors.
        return (batched and self.copy(x).reshaped(shape)) or self.reshape(
            self.copy(x, dense=True), shape
        )

    def along(self, x: View, axis: int) -> View:
        """`x`, transposed in memory if that makes vectors along `axis` quick to load."""
        if len(x.shape) < 2 or x.strides[axis] in (0, 1) or 1 not in x.strides:
            return x
        near = x.strides.index(1)
        if near - 1 > axis and (merged := x.merged(near - 1)):
            return self.reshape(self.along(merged, axis), x.shape)
        if min(x.shape[axis], x.shape[near]) < 4 or not all(x.strides):
            return x
        order = (*(i for i in range(len(x.shape)) if i not in (axis, near)), *sorted([axis, near]))
        x = x.pick(order)
        turned = self.add("transpose", x.shape, x.dtype, [x], axis=order.index(axis))
        return turned.pick(inverse(order))

    def window(self, x: View, shape: Shape, corner: Shape) -> View:
        """Zeros of `shape`, with `x` placed so that its first entry is at `corner`."""
        x = x.broadcast(x.shape)
        if len(axes := [i for i, n in enumerate(shape) if n != 1]) > 2:
            x = self.along(x, axes[self.target.vector_axis(tuple(shape[i] for i in axes))])
        buffer = x.buffer
        if x == buffer.view and x.size >= _LONG_SUM and self._is_cheap(buffer):
            # Computing it again in its new place beats a trip to memory and back.
            moved = [
                self.window(y, shape, corner) if any(y.strides) else y.pick([])
                for y in buffer.inputs
            ]
            inside = self.window(self.literal(True, bool).broadcast(x.shape), shape, corner)
            return self.map(
                "where",
                [inside, self.map(buffer.function, moved, x.dtype), self.literal(0, x.dtype)],
                x.dtype,
            )
        start = x.start - sum(at * step for at, step in zip(corner, x.strides, strict=True))
        shifted = View(x.buffer, shape, x.strides, start).pick(axes)
        bounds = tuple((corner[i], corner[i] + x.shape[i]) for i in axes)
        return self.reshape(
            self.add("window", shifted.shape, x.dtype, [shifted], bounds=bounds), shape
        )

    def _is_cheap(self, buffer: Buffer) -> bool:
        """Whether a few simple instructions make `buffer` from arrays that are in memory anyway."""
        if buffer.kind != "map":
            return False
        work, pending = 0, [buffer]
        while pending and work < 40:
            buffer = pending.pop()
            if buffer.is_elementwise:
                whole = all(all(x.strides) or not any(x.strides) for x in buffer.inputs)
                work += 1 if whole and buffer.function in _CHEAP else 40
                pending += [x.buffer for x in buffer.inputs if x == x.buffer.view]
        return work < 40

    def reduce(self, name: str, factors: Sequence[View], axes: Shape) -> View:
        """Combine along `axes`, which disappear, the entries of one view or a product of two."""
        shape = factors[0].shape
        kept = [i for i in range(len(shape)) if i not in axes]
        outer, inner = ([i for i in group if shape[i] != 1] for group in (kept, axes))
        inner.sort(key=lambda i: -abs(factors[0].strides[i]))  # The nearest entries innermost.
        if len(shape) > 4 and len(factors) == 1 and 1 < math.prod(shape[i] for i in inner) <= 9:
            # As an elementwise function of its few terms, a pooling shares its kernel with others.
            places = itertools.product(
                *(range(n) if i in axes else [slice(None)] for i, n in enumerate(shape))
            )
            terms = (self._moved(factors[0], partial(View.sliced, index=at)) for at in places)
            return reduce(lambda *pair: self.map(name, pair, pair[0].dtype), terms)
        factors = [x.pick(outer + inner) for x in factors]
        if not inner:
            out = (
                factors[0] if len(factors) == 1 else self.map("multiply", factors, factors[0].dtype)
            )
        elif len(inner) > 1 and factors[0].size > 8 * _LONG_SUM > 64 * math.prod(
            shape[i] for i in outer
        ):
            # A few results of many terms: one row for each index along the outermost axis first.
            count, last = len(outer), len(outer) + len(inner)
            rows = [x.pick([count, *range(count), *range(count + 1, last)]) for x in factors]
            out = self.reduce(name, [self.reduce(name, rows, tuple(range(count + 1, last)))], (0,))
        elif shape[inner[-1]] > 4 * _LONG_SUM:
            out = self._reduce_in_parts(name, factors, len(outer))
        else:
            core = tuple(shape[i] for i in outer)
            out = self.add("reduce", core, factors[0].dtype, factors, function=name)
        return self.reshape(out, tuple(shape[i] for i in kept))

    def _moved(self, x: View, move: Callable[[View], View]) -> View:
        """`move(x)`. A comparison is made again in its new shape, so that it need not be stored."""
        buffer = x.buffer
        flags = buffer.kind == "map" and bool in (buffer.dtype, buffer.inputs[0].dtype)
        if not flags or x.squeezed() != buffer.view:
            return move(x)
        inputs = [self._moved(self.reshape(y, x.shape), move) for y in buffer.inputs]
        return self.map(buffer.function, inputs, buffer.dtype)

    def _reduce_in_parts(self, name: str, factors: Sequence[View], kept: int) -> View:
        """Parts keep the rounding error of a long sum small, and give threads rows to share."""
        *front, length = factors[0].shape
        parts, rest = divmod(length, _LONG_SUM)
        split = [
            x._replace(
                shape=(*front, parts, _LONG_SUM), strides=(*s[:-1], s[-1] * _LONG_SUM, s[-1])
            )
            for x in factors
            for s in [x.strides]
        ]
        axes = tuple(range(kept, len(front) + 1))
        out = self.reduce(name, [self.reduce(name, split, (len(front) + 1,))], axes)
        if not rest:
            return out
        tail = self.reduce(name, [x.sliced((..., slice(-rest, None))) for x in factors], axes)
        return self.map(name, [out, tail], out.dtype)
