"""A compiled program: native segments and NumPy calls, run in order on a table of addresses."""

import itertools
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..threads import get_num_threads
from . import helpers
from .codegen import BAR, YIELD, Module, control_bytes
from .fusion import Kernel, fuse
from .graph import Graph, live_nodes
from .memory import (
    CONTROL,
    FIRST_FOREIGN,
    SCRATCH,
    STATE,
    Array,
    aligned_zeros,
    array_at,
    place_in_scratch,
)
from .tracer import TraceError
from .tuner import NEVER, Tuner
from .view import Node, View

_WORTH_WAKING = 300_000  # Cycles. A helper takes about a third of this to wake up.


class Ports:
    """The caller's arrays that a program reads and writes in place, each in a slot of its own."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes: list[Node] = []
        self.outputs: list[Node] = []
        self.advance: dict[int, int] = {}  # For some slots, the bytes from one step to the next.

    def _attach(self, node: Node, each_step: bool) -> None:
        node.slot, node.foreign = FIRST_FOREIGN + len(self.nodes), True
        self.nodes.append(node)
        if each_step:
            node.varies, self.advance[node.slot] = True, node.view.size * node.dtype.itemsize

    def input(self, like: Array, each_step: bool = False) -> View:
        """An array with the shape, strides and dtype of `like`; a new one for `each_step`."""
        node = self.graph.add("input", like.shape, like.dtype, key=("port", len(self.nodes))).node
        node.strides = tuple(step // like.itemsize for step in like.strides)
        self._attach(node, each_step)
        return node.view

    def output(self, x: View, each_step: bool = False) -> None:
        """Write `x` to an array in NumPy's usual order; to a new one for `each_step`."""
        self.outputs.append(self.graph.copy(x, dense=True, key=("port", len(self.nodes))).node)
        self._attach(self.outputs[-1], each_step)


class Plan:
    """Compiles a traced graph. One plan must not run in two threads at once."""

    def __init__(
        self,
        ports: Ports,
        updates: dict[Node, Node],
        state: Array,
        looping: bool,
        alarm: Node | None = None,
    ) -> None:
        graph, threads = ports.graph, get_num_threads()
        nodes = live_nodes(graph.nodes, [*ports.outputs, *updates.values()])
        changing = {*updates, *updates.values()}
        for node in nodes:
            inherited = any(x.node.varies for x in node.inputs) or node in changing
            node.varies |= inherited or (not looping and node.kind != "constant")
        kernels = fuse(nodes, ports.outputs, updates, alarm)
        constants = [node for node in nodes if node.kind == "constant"]

        self._memory = [aligned_zeros(place_in_scratch(kernels, constants)), state]
        self._memory.append(aligned_zeros(control_bytes(threads)))
        self._table = np.zeros(FIRST_FOREIGN + len(ports.nodes), np.uint64)
        self._table[[SCRATCH, STATE, CONTROL]] = [block.ctypes.data for block in self._memory]
        self._control = self._memory[CONTROL][: control_bytes(threads)].view(np.uint64)
        self._control[[YIELD, BAR]] = helpers.yield_address(), NEVER
        self._address = self._table.ctypes.data
        for node in constants:
            _array(self._table, node.view)[...] = node.detail

        from . import native  # Not before it is needed, since llvmlite may be absent.

        module = Module(graph.target, threads, alarm and updates[alarm])
        once = _segments(module, "once", [k for k in kernels if not k.head.varies], {})
        each = _segments(module, "each", [k for k in kernels if k.head.varies], ports.advance)
        self._library = native.load(module.text(), graph.target.processor)
        self._once, self._each = ([self._runner(x) for x in part] for part in (once, each))
        self._cycles, self._helpers = sum(module.cycles), min(threads, module.most_blocks) - 1
        self._help = self._library.function("help") if self._helpers else None
        self._tuner = Tuner(module.cycles)
        self.running = False
        flag = array_at(state, alarm.view) if alarm else np.zeros((), bool)
        self.alarm = flag.item  # Whether the latest step stopped at a failed check.
        self._reset_alarm = partial(flag.fill, False)
        self.reads = {x.node for node in nodes for x in node.inputs}
        # A small plan with no ports can take a step with no Python in between.
        self.once: Callable[[], None] | None = None
        if len(each) == 1 and not once and not ports.nodes and self._cycles <= _WORTH_WAKING:
            self.once = partial(self._library.function(str(each[0])), self._address, 1)

    def _runner(self, segment: str | Node) -> Callable[[int], None]:
        if isinstance(segment, str):
            return partial(self._library.function(segment), self._address)
        return partial(_call_numpy, self._table, segment)

    def run(self, addresses: Sequence[int], steps: int = 1) -> None:
        """Take `steps` steps, given the address of each port's array."""
        self._table[FIRST_FOREIGN:] = addresses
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
        self._reset_alarm()
        for _, run in itertools.product(range(steps), self._each):
            run(1)
            if self.alarm():
                break

    def help(self, thread: int) -> None:
        """Take blocks of shared kernels until there have been none for a while."""
        if self._help:
            self._help(self._address, thread)


def _segments(
    module: Module, prefix: str, kernels: list[Kernel], advance: dict[int, int]
) -> list[str | Node]:
    """The names of native functions, with the nodes of NumPy calls between them."""
    found: list[str | Node] = []
    for is_call, run in itertools.groupby(kernels, lambda kernel: kernel.head.kind == "call"):
        group = list(run)
        if is_call:
            found += [kernel.head for kernel in group]
        else:
            # A call's result is always read by a later kernel, so the last segment is native.
            found.append(name := f"{prefix}{len(found)}")
            module.add_segment(name, group, advance if group[-1] is kernels[-1] else {})
    return found


def _array(table: Array, x: View) -> Array:
    return array_at(int(table[x.node.slot]), x)


def _call_numpy(table: Array, node: Node, _: int) -> None:
    inputs = [_array(table, x) for x in node.inputs]
    for array in inputs:
        array.flags.writeable = False
    with np.errstate(all="ignore"):
        result: Any = np.squeeze(node.detail(*inputs))
    if result.shape != node.shape:
        raise TraceError(
            f"a NumPy call gave shape {result.shape}, but {node.shape} when it was compiled. "
            "Compiled code needs shapes that do not depend on the data."
        )
    _array(table, node.view)[...] = result
