"""Laying a graph out for a processor: each node becomes a view of a buffer.

Broadcasts, transposes, slices and most reshapes become strides, and cost nothing.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ...engine.ops import Shape
from ...engine.windows import window_strides
from . import graph as g
from .buffers import Buffer, View
from .builder import Builder
from .memory import FIRST_FOREIGN, STATE
from .products import contraction, product
from .target import Processor, Target

_LARGE = 2**15  # Entries. A product so large is summed as it is made, without being stored.
_FEW_NUMBERS = 32  # More updates of single numbers than this share one kernel.


class Layout(Builder):
    """The buffers of a graph, each after its inputs.

    Args:
        can_map: Whether a ufunc should be native code, given its dtypes and its size.

    Attributes:
        views: For each node.
        foreign: The buffers in the caller's memory: the ports, then the outputs.
        updates: For the buffer of a cell or a carry, the buffer that is written over it.
        state_bytes: The room that the cells take.
    """

    def __init__(self, graph: g.Graph, processor: Processor, can_map: Callable[..., bool]) -> None:
        nodes = graph.live()
        single = any(node.dtype == np.float32 and not node.inputs for node in nodes if node.shape)
        images = next((node.shape[0] for node in nodes if type(node) is g.Windows), 0)
        lanes = processor.vector_bytes // (4 if single else 8)
        super().__init__(Target(processor, lanes, images), graph.loops)
        self.views: dict[g.Node, View] = {}
        self.foreign: list[Buffer] = []
        self.updates: dict[Buffer, Buffer] = {}
        self.state_bytes, self._can_map = 0, can_map
        self._loops: dict[g.Steps, Buffer] = {}
        for node in nodes:
            self.views[node] = self._lay_out(node, *(self.views[x] for x in node.inputs))
        for node in graph.outputs:
            output = self.copy(self.views[node], dense=True, key=len(self.foreign))
            self._attach(output.buffer, each_step=graph.loops)
        following = {node: node.next for node in nodes if isinstance(node, g.Carry)}
        self._overwrite(graph.updates | following)
        self.must_run = [self.views[node].buffer for node in graph.must_run]

    def needed(self) -> list[Buffer]:
        """The buffers without those that were made on the way to others, and then not used.

        Each follows its inputs. Those of a loop are what its steps read from outside.
        """
        live, waiting = set(), [*self.foreign, *self.updates.values(), *self.must_run]
        waiting += [buffer for buffer in self.buffers if buffer.within and buffer.loop]
        while waiting:
            if (buffer := waiting.pop()) not in live:
                live.add(buffer)
                waiting += [x.buffer for x in buffer.inputs] + [buffer.within or buffer]
        found, stages = [buffer for buffer in self.buffers if buffer in live], dict[Buffer, int]()
        for buffer in found:
            beside = (x.buffer for x in buffer.inputs if x.buffer.loop is buffer.loop)
            stage = max((stages[x] + (x.kind == "loop") for x in beside), default=0)
            stages[buffer] = buffer.steps.stage if buffer.steps else stage
        for loop in reversed(self._loops.values()):  # Inner ones first.
            read = (x for buffer in found if buffer.loop is loop for x in buffer.inputs)
            loop.inputs = tuple(x for x in read if x.buffer.loop is not loop)
        return sorted(found, key=lambda buffer: (stages[buffer], buffer.kind == "loop"))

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
            case g.Tape():
                return self.tape(node, inputs)
        assert x is not None
        match node:
            case g.Map():
                if self._can_map(node.ufunc, [y.dtype for y in inputs], node.size):
                    return self.map(node.ufunc.__name__, inputs, dtype)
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
            case g.Reduce(inputs=[g.Map(ufunc=np.multiply) as terms], ufunc=np.add) if (
                terms.size > _LARGE and dtype.kind == "f"
            ):
                factors = [self.views[y].broadcast(terms.shape) for y in terms.inputs]
                return self.reduce("add", factors, node.axes)
            case g.Reduce():
                return self.reduce(node.ufunc.__name__, [x], node.axes)
            case g.Product():
                return product(self, *inputs) or self.call(np.matmul, inputs, node)
            case g.Contraction():
                return contraction(self, x, inputs[1], len(shape))
            case g.Windows():
                return x._replace(
                    shape=shape, strides=window_strides(x.strides, node.axis, node.slides)
                )
            case g.Gather():
                return self.gather(x, inputs[1:], node.ahead)
            case g.Scatter():
                return self.scatter(x, inputs[1], shape)
            case g.Enters():
                return self.entering(node, x, self._loop(node.scan))
            case g.Leaves():
                return self.leaving(node, x, self._loop(node.inputs[0].steps))
        assert type(node) is g.Broadcast
        return x.broadcast(shape)

    def _attach(self, buffer: Buffer, each_step: bool) -> None:
        buffer.slot, buffer.foreign = FIRST_FOREIGN + len(self.foreign), True
        buffer.varies = each_step
        self.foreign.append(buffer)

    def _overwrite(self, updates: dict[g.Node, g.Node]) -> None:
        changes = {}
        for node, following in updates.items():
            cell, new = self.views[node].buffer, self.views[following].squeezed()
            if new != cell.view:
                # It may be overwritten too, as when two values swap.
                changes[cell] = self.copy(new) if new.buffer.kind == "input" else new
        numbers = [
            cell for cell in changes if not (cell.shape or cell.loop) and cell.dtype == float
        ]
        if len(numbers) > _FEW_NUMBERS:
            moves = self.moves([*map(changes.pop, numbers)], [cell.view for cell in numbers])
            self.updates |= dict.fromkeys(numbers, moves.buffer)
        for cell, new in changes.items():
            self.updates[cell] = self.copy(new, key=cell, loop=cell.loop, within=cell).buffer

    def gather(self, source: View, positions: Sequence[View], ahead: bool) -> View:
        """`source[i, j, …]`. Several positions are first added up to one, counted in entries."""
        count, (place, *others), stride = len(positions), positions, source.strides[0]
        if others:
            strides = (self.literal(step, np.int64) for step in source.strides)
            terms = (
                self.map("multiply", x, np.int64) for x in zip(positions, strides, strict=False)
            )
            place, stride = reduce(lambda *pair: self.map("add", pair, np.int64), terms), 1
        rest = source.pick(range(count, len(source.shape)))
        if len(rest.shape) > 1 and (flat := rest.reshaped((rest.size,))):  # Long rows copy best.
            rows = flat._replace(shape=(1, rest.size), strides=(stride, *flat.strides))
            return self.reshape(self.gather(rows, [place], ahead), place.shape + rest.shape)
        shape = place.shape + rest.shape
        axes = [i for i, n in enumerate(shape) if n != 1]
        rest = rest.broadcast(shape).pick(axes)
        place = place.sliced((..., *[None] * (len(source.shape) - count))).broadcast(shape)
        source = rest._replace(shape=(1, *rest.shape), strides=(stride, *rest.strides))
        inputs = source, place.pick(axes)
        return self.reshape(
            self.add("gather", rest.shape, rest.dtype, inputs, function="ahead" * ahead), shape
        )

    def scatter(self, part: View, rows: View, shape: Shape) -> View:
        """Zeros of `shape`, with `part[i]` added at row `rows[i]`."""
        if shape[0] == 1:
            return self.reshape(self.reduce("add", [part], tuple(range(len(rows.shape)))), shape)
        core = tuple(n for n in shape if n != 1)
        rows = rows.squeezed()
        part = part.squeezed()
        part = self.along(part, len(part.shape) - 1) if len(core) > 1 else part
        return self.reshape(
            self.add("scatter", core, part.dtype, [part, rows], axis=len(core) - 1), shape
        )

    def _loop(self, steps: g.Steps | None) -> Buffer:
        assert steps
        if steps not in self._loops:
            outer = self._loop(steps.outer) if steps.outer else None
            self._loops[steps] = self.add("loop", (), np.int64, loop=outer, steps=steps).buffer
        return self._loops[steps]

    def entering(self, node: g.Enters, x: View, loop: Buffer) -> View:
        if type(node) is g.Carry:  # Its memory lasts from before the loop until after it.
            first = self.copy(x, key=node, loop=loop.loop)
            first.buffer.varies = True
            cell = self.add("input", first.shape, x.dtype, [first], loop=loop, within=first.buffer)
            return self.reshape(cell, node.shape)
        if type(node) is g.Each:
            return x
        row = x.sliced((0,))
        if x.strides[0]:
            options: dict[str, Any] = {
                "key": node,
                "loop": loop,
                "within": x.buffer,
                "stride": x.strides[0],
            }
            moving = self.add("input", row.shape, x.dtype, [x], foreign=x.buffer.foreign, **options)
            return row._replace(buffer=moving.buffer)
        return row

    def leaving(self, node: g.Leaves, x: View, loop: Buffer) -> View:
        core = x.squeezed().shape
        if type(node) is g.Last:
            out = self.add("result", core, x.dtype, [loop.view], within=x.buffer.within)
        else:
            shape, axis = (node.shape[0], *core), self.target.vector_axis(core) + 1
            out = self.add("result", shape, x.dtype, [loop.view], axis=axis, key=node)
            self.copy(x, key=node, loop=loop, within=out.buffer, stride=out.strides[0])
        return self.reshape(out, node.shape)

    def moves(self, sources: Sequence[View], targets: Sequence[View]) -> View:
        """Copies of single float64 numbers, by a table of addresses that the plan fills in."""
        sources = [self.copy(x) if x.buffer.foreign else x for x in sources]
        table = self.add("constant", (2 * len(targets),), np.int64, key=tuple(targets))
        return self.add("moves", (), np.int64, [table, *sources], targets=tuple(targets))

    def tape(self, node: g.Tape, inputs: Sequence[View]) -> View:
        machine, count = node.machine, len(node.loaded)
        slots = self.add("constant", (len(machine.slots),), np.float64, key=machine)
        if slots.buffer.data is None:
            slots.buffer.data = np.array(machine.slots)
        code = self.add("constant", node.code.shape, node.code.dtype, key=node, data=node.code)
        before = [*inputs[count:]]
        if count:
            before.append(self.moves(inputs[:count], [slots.sliced((i,)) for i in node.loaded]))
        run = self.add("tape", (), np.int64, [slots, code, *before], machine=machine)
        return self.add("result", node.shape, np.float64, [run], within=slots.buffer)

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
