"""A compiled program: native segments and NumPy calls, run in order on a table of addresses."""

import itertools
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...threads import get_num_threads
from ..errors import Uncompilable
from ..llvm.codegen import BAR, YIELD, Module, control_bytes
from ..llvm.elementwise import can_map
from ..passes import target
from ..passes.buffers import Buffer, View
from ..passes.fusion import Kernel, fuse
from ..passes.graph import Cell, Graph, Node
from ..passes.layout import Layout
from ..passes.loops import form_loops
from ..passes.memory import (
    CONTROL,
    FIRST_FOREIGN,
    SCRATCH,
    STATE,
    Array,
    aligned_zeros,
    array_at,
    place_in_scratch,
)
from ..passes.scalars import split_small_scans
from . import helpers
from .tuner import NEVER, Tuner

_WORTH_WAKING = 300_000  # Cycles. A helper takes about a third of this to wake up.


class Plan:
    """Takes a graph through all the passes. One plan must not run in two threads at once.

    Attributes:
        kernels, calls: How many native loops and NumPy calls it has.
        state: The memory of its cells. It is that of `sibling`, if the two use it alike.
    """

    state: Array

    def __init__(self, graph: Graph, sibling: "Plan | None" = None) -> None:
        split_small_scans(graph)
        form_loops(graph)
        layout, threads = Layout(graph, target.host(), can_map), get_num_threads()
        buffers, updates = layout.needed(), layout.updates
        advance = {x.slot or 0: x.view.size * x.dtype.itemsize for x in layout.foreign if x.varies}
        changing = {*updates, *updates.values()}
        for buffer in buffers:
            inherited = any(x.buffer.varies for x in buffer.inputs) or buffer in changing
            buffer.varies |= inherited or (not graph.loops and buffer.kind != "constant")
        alarm = layout.views[graph.alarm].buffer if graph.alarm else None
        kernels = fuse(buffers, [*layout.foreign, *layout.must_run], updates, alarm)
        constants = [buffer for buffer in buffers if buffer.kind == "constant"]
        self.calls = sum(kernel.calls for kernel in kernels)
        self.kernels = sum(kernel.count for kernel in kernels) - self.calls

        self._cells: dict[Node, View] = {n: x for n, x in layout.views.items() if type(n) is Cell}
        self._read = {x.buffer for buffer in buffers for x in buffer.inputs}
        self._use = [
            (x[1:], x.dtype, x.buffer.offset, x.buffer in self._read, x.buffer in updates)
            for x in self._cells.values()
        ]
        if sibling and sibling._use == self._use:
            state: Array = sibling.state
        else:
            state = aligned_zeros(layout.state_bytes)
        self.state = state
        self._memory = [aligned_zeros(place_in_scratch(kernels, constants)), state]
        self._memory.append(aligned_zeros(control_bytes(threads)))
        self._table = np.zeros(FIRST_FOREIGN + len(layout.foreign), np.uint64)
        self._table[[SCRATCH, STATE, CONTROL]] = [block.ctypes.data for block in self._memory]
        self._control = self._memory[CONTROL][: control_bytes(threads)].view(np.uint64)
        self._control[[YIELD, BAR]] = helpers.yield_address(), NEVER
        self._address = self._table.ctypes.data
        for moves in (buffer for buffer in buffers if buffer.targets):
            pairs = zip(moves.inputs[1:], moves.targets, strict=True)
            addresses = [_address(self._table, x) for pair in pairs for x in pair]
            moves.inputs[0].buffer.data = np.array(addresses)
        for buffer in constants:
            _array(self._table, buffer.view)[...] = buffer.data

        from ..llvm import native  # Not before it is needed, since llvmlite may be absent.

        module = Module(layout.target, threads, alarm and updates[alarm], self.kernels)
        once = _segments(module, "once", [k for k in kernels if not k.head.varies], {})
        each = _segments(module, "each", [k for k in kernels if k.head.varies], advance)
        self._library = native.load(module.text(), layout.target.processor)
        self._once, self._each = ([self._runner(x) for x in part] for part in (once, each))
        self._cycles, self._helpers = module.all_cycles, min(threads, module.most_blocks) - 1
        self._help = self._library.function("help") if self._helpers else None
        self._tuner = Tuner(module.cycles, module.all_cycles)
        self.running = False
        flag = array_at(state, alarm.view) if alarm else np.zeros((), bool)
        self.alarm = flag.item  # Whether the latest step stopped at a failed check.
        self._reset_alarm = partial(flag.fill, False)
        # A small plan with no ports can take a step with no Python in between.
        self.once: Callable[[], None] | None = None
        if (
            len(kernels)
            and not self.calls
            and not once
            and not layout.foreign
            and self._cycles <= _WORTH_WAKING
        ):
            self.once = partial(self._library.function(str(each[0])), self._address, 1)

    def array_of(self, cell: Node) -> Array:
        """The memory of a cell."""
        return array_at(self.state, self._cells[cell])

    def reads(self, cell: Node) -> bool:
        """Whether a step depends on what the cell holds."""
        return self._cells[cell].buffer in self._read

    def _runner(self, segment: "Segment") -> Callable[[int], None]:
        if isinstance(segment, str):
            return partial(self._library.function(segment), self._address)
        head, body = segment
        if head.steps:
            order = range(head.steps.length)[:: -1 if head.steps.backwards else 1]
            return partial(_loop, _array(self._table, head.view), order, [*map(self._runner, body)])
        return partial(_call_numpy, self._table, head)

    def run(self, addresses: Sequence[int], steps: int = 1) -> None:
        """Take `steps` steps, given the address of each port's array."""
        self._table[FIRST_FOREIGN:] = addresses
        self._reset_alarm()
        for run in self._once:
            run(1)
        if self._cycles * steps <= _WORTH_WAKING:
            return self._take(steps)
        try:
            while steps:
                bar, count = self._tuner.next(steps)
                start = time.perf_counter()
                self._control[BAR], was_running, self.running = bar, self.running, bar != NEVER
                if self.running and not was_running:
                    helpers.invite(self, self._helpers)
                self._take(count)
                self._tuner.report(bar, count, time.perf_counter() - start)
                steps -= count
        finally:
            self._control[BAR], self.running = NEVER, False

    def _take(self, steps: int) -> None:
        if len(self._each) == 1:
            return self._each[0](steps)
        for _, run in itertools.product(range(steps), self._each):
            run(1)
            if self.alarm():
                break

    def help(self, thread: int) -> None:
        """Take blocks of shared kernels until there have been none for a while."""
        if self._help:
            self._help(self._address, thread)


# The name of a native function, or what Python has to run: a NumPy call, or a loop with its step.
Segment = str | tuple[Buffer, list["Segment"]]


def _segments(
    module: Module, prefix: str, kernels: list[Kernel], advance: dict[int, int], times: int = 1
) -> list[Segment]:
    found: list[Segment] = []
    for in_python, run in itertools.groupby(kernels, lambda kernel: kernel.calls > 0):
        group = list(run)
        for kernel in group if in_python else ():
            often = times * (steps.length if (steps := kernel.head.steps) else 1)
            body = _segments(module, f"{prefix}{len(found)}.", kernel.body, {}, often)
            found.append((kernel.head, body))
        if not in_python:
            # A step of `fit` ends by storing its results, so its last segment is native.
            found.append(name := f"{prefix}{len(found)}")
            module.add_segment(name, group, advance if group[-1] is kernels[-1] else {}, times)
    return found


def _address(table: Array, x: View) -> int:
    owner = x.buffer.owner
    return int(table[owner.slot]) + owner.offset + x.start * x.dtype.itemsize


def _array(table: Array, x: View) -> Array:
    """`x` as it is now, at the current step of each loop."""
    for loop, stride in x.buffer.shifts():
        x = x._replace(start=x.start + stride * int(_array(table, loop.view)))
    return array_at(int(table[x.buffer.owner.slot]), x)


def _loop(count: Array, order: range, body: list[Callable[[int], None]], _: int) -> None:
    for step in order:
        count[...] = step
        for run in body:
            run(1)


def _call_numpy(table: Array, buffer: Buffer, _: int) -> None:
    inputs = [_array(table, x) for x in buffer.inputs]
    for array in inputs:
        array.flags.writeable = False
    assert buffer.call is not None
    try:
        with np.errstate(all="ignore"):
            _array(table, buffer.view)[...] = buffer.call(*inputs)
    except Exception as error:  # Python will raise it again, where the function may catch it.
        raise Uncompilable(f"a NumPy call failed ({error})", "call") from None
