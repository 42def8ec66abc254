"""Laying a graph out for a processor: each node becomes a view of a buffer.

Here it is decided which axis lies along vectors, how rows are padded, and how a product runs.
Broadcasts, transposes, slices and most reshapes become strides, and cost nothing.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...engine.ops import Shape
from ..errors import TooLarge
from . import graph as g
from .buffers import Buffer, Kind, View
from .memory import FIRST_FOREIGN, STATE
from .target import Processor, Target, ceil_div, dense_strides

_MOST_BUFFERS = 6000  # About two seconds of compiling.
_LARGEST_COPY = 2**23  # Bytes of the caller's data that a product may lay out anew.
_LONG_SUM = 2**12
_CHEAP = {"add", "subtract", "multiply", "negative", "where", "cast"}


class Layout:
    """The buffers of a graph, each after its inputs.

    Args:
        can_map: Whether a ufunc, by its name, should be native code for a dtype and a size.

    Attributes:
        views: For each node.
        foreign: The buffers in the caller's memory: the ports, then the outputs.
        updates: For the buffer of a cell, the buffer that is written over it.
        state_bytes: The room that the cells take.
    """

    def __init__(self, graph: g.Graph, processor: Processor, can_map: Callable[..., bool]) -> None:
        nodes = graph.live()
        single = any(node.dtype == np.float32 and not node.inputs for node in nodes if node.shape)
        self.target = Target(processor, processor.vector_bytes // (4 if single else 8))
        self.buffers: list[Buffer] = []
        self.views: dict[g.Node, View] = {}
        self.foreign: list[Buffer] = []
        self.updates: dict[Buffer, Buffer] = {}
        self.state_bytes, self._can_map = 0, can_map
        self._known: dict[Any, Buffer] = {}
        for node in nodes:
            self.views[node] = self._lay_out(node, *(self.views[x] for x in node.inputs))
        for node in graph.outputs:
            output = self.copy(self.views[node], dense=True, key=len(self.foreign))
            self._attach(output.buffer, each_step=graph.loops)
        for cell, node in graph.updates.items():
            self._overwrite(self.views[cell].buffer, self.views[node])
        self.must_run = [self.views[node].buffer for node in graph.must_run]

    def needed(self) -> list[Buffer]:
        """The buffers without those that were made on the way to others, and then not used."""
        live = {*self.foreign, *self.updates.values(), *self.must_run}
        for buffer in reversed(self.buffers):
            if buffer in live:
                live.update(x.buffer for x in buffer.inputs)
        return [buffer for buffer in self.buffers if buffer in live]

    def _lay_out(self, node: g.Node, *inputs: View) -> View:
        shape, dtype, x = node.shape, node.dtype, next(iter(inputs), None)
        core = tuple(n for n in shape if n != 1)
        match node:
            case g.Cell():
                view = self.add("input", core, dtype, key=node)
                view.buffer.slot, view.buffer.offset = STATE, self.state_bytes
                self.state_bytes += view.buffer.nbytes
                return self.reshape(view, shape)
            case g.Port():
                buffer = self.add("input", shape, dtype, key=node, filled=node.filled).buffer
                buffer.strides = node.strides
                self._attach(buffer, node.each_step)
                return buffer.view
            case g.Constant():
                view = self.add("constant", core, dtype, key=node, data=node.data.reshape(core))
                return self.reshape(view, shape)
            case g.NumpyCall():
                return self.call(node.function, inputs, node)
        assert x is not None
        match node:
            case g.Map():
                name, alike = node.ufunc.__name__, all(y.dtype == x.dtype for y in inputs)
                ours = getattr(np, name, None) is node.ufunc
                if ours and alike and self._can_map(name, x.dtype, x.broadcast(shape).size):
                    return self.map(name, inputs, dtype)
                return self.call(node.ufunc, inputs, node)
            case g.Cast() | g.Where() | g.Merge():
                return self.map(type(node).__name__.lower(), inputs, dtype)
            case g.Reshape():
                return self.reshape(x, shape)
            case g.Transpose():
                return x.pick(node.axes)
            case g.Slice():
                return x.sliced(node.index)
            case g.Padded():
                return self.window(x, shape, node.corner)
            case g.Reduce():
                return self.reduce(node.ufunc.__name__, [x], node.axes)
            case g.Product():
                return self.matmul(*inputs) or self.call(np.matmul, inputs, node)
            case g.Rows():
                return self.rows(*inputs)
        assert type(node) is g.Broadcast
        return x.broadcast(shape)

    def _attach(self, buffer: Buffer, each_step: bool) -> None:
        buffer.slot, buffer.foreign = FIRST_FOREIGN + len(self.foreign), True
        buffer.varies = each_step
        self.foreign.append(buffer)

    def _overwrite(self, cell: Buffer, new: View) -> None:
        if new.squeezed() == cell.view:
            return
        if new.buffer.kind == "input":  # It may be overwritten too, as when two values swap.
            new = self.copy(new)
        update = self.updates[cell] = self.copy(new, key=cell).buffer
        update.slot, update.offset = STATE, cell.offset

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
        **fields: Any,
    ) -> View:
        """A buffer in the target's layout, or with `dense` in NumPy's.

        Asking twice for the same buffer gives the same one. `key` stands for `fields` in that.
        """
        if axis is None:
            axis = len(shape) - 1 if dense else self.target.vector_axis(shape)
        dtype, inputs = np.dtype(dtype), tuple(inputs)
        key = kind, shape, dtype, inputs, axis, dense, (*fields.values(),) if key is None else key
        if key not in self._known:
            if len(self.buffers) >= _MOST_BUFFERS:
                raise TooLarge(g.TOO_LONG)
            strides = dense_strides(shape) if dense else self.target.strides(shape, axis)
            buffer = Buffer(kind, shape, dtype, strides, axis, inputs, padded=not dense, **fields)
            self._known[key] = buffer
            self.buffers.append(buffer)
        return self._known[key].view

    def literal(self, number: Any, dtype: Any) -> View:
        return self.add("constant", (), dtype, key=number, data=np.array(number, dtype))

    def map(self, name: str, inputs: Sequence[View], dtype: Any) -> View:
        """An elementwise function of inputs that broadcast together."""
        shape = np.broadcast_shapes(*(x.shape for x in inputs))
        inputs = [x.broadcast(shape) for x in inputs]
        # Along an axis where no input changes, the result is computed once.
        axes = [i for i in range(len(shape)) if any(x.strides[i] for x in inputs)]
        core = tuple(shape[i] for i in axes)
        axis = self.target.vector_axis(core)
        picked = [self.along(x.pick(axes), axis) for x in inputs]
        out = self.add("map", core, dtype, picked, function=name)
        kept = tuple(n if i in axes else 1 for i, n in enumerate(shape))
        return self.reshape(out, kept).broadcast(shape)

    def copy(self, x: View, *, dense: bool = False, key: Any = None) -> View:
        """The entries of `x` in a buffer of their own, without axes of length 1."""
        x = x.squeezed()
        axis = len(x.shape) - 1 if dense else self.target.vector_axis(x.shape)
        return self.add(
            "map", x.shape, x.dtype, [self.along(x, axis)], function="cast", dense=dense, key=key
        )

    def reshape(self, x: View, shape: Shape) -> View:
        return x.reshaped(shape) or self.reshape(self.copy(x, dense=True), shape)

    def along(self, x: View, axis: int) -> View:
        """`x`, transposed in memory if that makes vectors along `axis` quick to load."""
        if len(x.shape) != 2 or x.strides[axis] in (0, 1) or x.strides[1 - axis] != 1:
            return x
        if min(x.shape) < 4:
            return x
        return self.add("transpose", x.shape, x.dtype, [x], axis=axis)

    def window(self, x: View, shape: Shape, corner: Shape) -> View:
        """Zeros of `shape`, with `x` placed so that its first entry is at `corner`."""
        x, buffer = x.broadcast(x.shape), x.buffer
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
        axes = [i for i, n in enumerate(shape) if n != 1]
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
        factors = [x.pick(outer + inner) for x in factors]
        if not inner:
            out = (
                factors[0] if len(factors) == 1 else self.map("multiply", factors, factors[0].dtype)
            )
        elif shape[inner[-1]] > 4 * _LONG_SUM:
            out = self._reduce_in_parts(name, factors, len(outer))
        else:
            core = tuple(shape[i] for i in outer)
            out = self.add("reduce", core, factors[0].dtype, factors, function=name)
        return self.reshape(out, tuple(shape[i] for i in kept))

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

    def matmul(self, a: View, b: View) -> View | None:
        """The product of (m, k) and (k, n), or None where NumPy should compute it."""
        (m, k), n = a.shape, b.shape[1]
        if k == 1:
            return self.map("multiply", [a, b], a.dtype)
        shape = tuple(length for length in (m, n) if length != 1)
        axis = self.target.vector_axis(shape)
        # Vectors run along the result's layout; the other operand is read one number at a time.
        by_columns = n == 1 or (m != 1 and axis == 0)
        numbers, vectors = (b.pick((1, 0)), a.pick((1, 0))) if by_columns else (a, b)
        rows, length = numbers.shape[0], vectors.shape[1]
        width = self.target.width(length)
        ready = vectors.strides[1] == 1 and not (vectors.buffer.foreign and length % width)

        # Rough counts of vector instructions: by tiles, and by one dot product for each entry.
        steps = k * ceil_div(length, width)
        tiled = max(rows * steps, 8 * k) + (0 if ready else 6 * steps)
        dotted = m * n * (2 * ceil_div(k, self.target.lanes) + 12)
        if not shape or (a.strides[1] == b.strides[0] == 1 and dotted < tiled):
            pair = a.sliced((slice(None), None)), b.pick((1, 0))
            return self.reduce("add", [x.broadcast((m, n, k)) for x in pair], (2,))
        if not ready:
            if vectors.buffer.foreign and vectors.size * a.dtype.itemsize > _LARGEST_COPY:
                return None
            turned = self.along(vectors, 1)
            if turned is vectors:
                turned = self.add("map", vectors.shape, a.dtype, [vectors], function="cast", axis=1)
            vectors = turned
        inputs, sparse, filled = [numbers, vectors], 1.0, self._filled(a)
        if filled < 1 and not by_columns and min(m, k) >= 16 and n >= 3 * width and 1 in a.strides:
            inputs.append(self.add("nonzeros", (m, ceil_div(k, 64)), np.uint64, [a], axis=0))
            sparse = filled
        return self.reshape(self.add("matmul", shape, a.dtype, inputs, filled=sparse), (m, n))

    def _filled(self, x: View) -> float:
        buffer = x.buffer
        while buffer.kind == "rows" or buffer.function in ("cast", "multiply"):  # Zeros stay zeros.
            buffer = buffer.inputs[0].buffer
        return buffer.filled if buffer.kind == "input" else 1

    def rows(self, source: View, order: View) -> View:
        """`source[order]`, for row numbers that are known to be in range."""
        shape = (*order.shape, *source.shape[1:])
        axes = [i for i, n in enumerate(shape) if n != 1 or i == 0]
        picked = source._replace(shape=shape).pick(axes)
        out = self.add("rows", picked.shape, source.dtype, [picked, order])
        return self.reshape(out, shape)

    def call(self, function: Callable[..., Any], inputs: Sequence[View], node: g.Node) -> View:
        """A function that the plan runs between native kernels."""
        core = tuple(n for n in node.shape if n != 1)
        out = self.add(
            "call",
            core,
            node.dtype,
            inputs,
            key=node,
            call=partial(_checked, function, node.shape, node.dtype),
        )
        return self.reshape(out, node.shape)


def _checked(function: Callable[..., Any], shape: Shape, dtype: Any, *arrays: Any) -> Any:
    result = np.asarray(function(*arrays))
    if (result.shape, result.dtype) != (shape, dtype):
        raise ValueError(f"it gave {result.dtype} {result.shape}, and not {dtype} {shape} again")
    return result.squeeze()
