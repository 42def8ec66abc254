"""One traced call of a function: its inputs, the leaves that it used, and its results."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...engine import tree
from ...engine.mode import Watch, is_recording, recording
from ...engine.payload import dtype_of
from ...engine.scan import Body
from ...engine.storage import store_data, store_grad, stored_data, stored_grad
from ...engine.value import Value
from ..errors import TraceError, Uncompilable
from ..passes.graph import Cell, Node
from . import scans, sweeps
from .bytecode import stopping_at
from .guards import guard, subject
from .inputs import SMALL
from .known import CONSTANTS
from .reads import Place, Reads
from .tracer import Trace, Tracer


@dataclass
class Field:
    """The data or the gradient of a leaf: its cell, and what the function did to it."""

    cell: Cell
    tracer: Tracer
    written: bool = False
    in_place: bool = False
    cleared: bool = False

    def finish(self, graph: Trace, final: Any) -> None:
        self.cleared, self.in_place = final is None, final is self.tracer
        self.written = not self.cleared and graph.node_of(final) is not self.cell
        if self.written:
            if dtype_of(final) != self.cell.dtype:
                raise Uncompilable("it changes the dtype of a value", "setup")
            graph.updates[self.cell] = graph.node_of(final)


class Leaf(NamedTuple):
    """A value from outside. The function works on `stand_in`, so other threads see no change."""

    stand_in: Value
    data: Field
    grad: Field


# What the function returned, item by item.


class Fixed(NamedTuple):
    item: Any
    copied: bool = False


class Computed(NamedTuple):
    cell: Cell | None  # None for the next output port.
    example: Any


class Given(NamedTuple):
    """One of the inputs, or with `is_value` one of the `Value` arguments."""

    position: int
    is_value: bool


class OfLeaf(NamedTuple):
    value: "Fixed | Given"
    attribute: str


class NewValue(NamedTuple):
    like: Value
    data: "Result"
    grad: "Result"


class Again(NamedTuple):
    position: int  # Of an earlier item that is the same object.


class ViewOf(NamedTuple):
    array: "Result"
    moves: Sequence[Callable[[Any], Any]]


Result = Fixed | Computed | Given | OfLeaf | NewValue | Again | ViewOf


class Recording(Watch):
    """Made with what a function reads and which of those places are inputs; then `run` once.

    Attributes:
        checks: What must hold for the recording to be true of a later call.
        inputs: The tracer of each input that is no `Value`.
        passed: What the function got in place of each `Value` argument that is an input.
    """

    def __init__(self, reads: Reads, live: Sequence[Place] = (), loops: bool = False) -> None:
        super().__init__()
        self.reads, self.live, self.graph = reads, live, Trace(loops)
        self.checks = guard(reads, live)
        self.holds = self.checks.function()
        self.inputs: list[Tracer] = []
        self.passed: list[Value] = []
        self.leaves: dict[Value, Leaf] = {}
        self.results: list[Result] = []
        self.steps_done: Cell | None = None  # A loop that can stop early counts its steps here.
        self._inside: set[Value] = set()

    def made(self, value: Value, call: Any) -> None:
        self._inside.add(value)
        data = stored_data(value)
        if call is None and value.tracked and type(data) is np.ndarray and data.size:
            # A weight made inside may be updated in place, with traced numbers.
            store_data(value, Tracer(self.graph, self.graph.constant(data), data), False)

    def stand_in(self, value: Value) -> Value:
        if value in self._inside or not value.size:
            return value
        if value not in self.leaves:
            if value.op is not None:
                raise Uncompilable("it uses a tracked value that was computed outside it")
            held, gradient = stored_data(value), stored_grad(value)
            gradient = np.zeros(value.shape, value.dtype)[()] if gradient is None else gradient
            data, grad = self._field(value, held), self._field(value, gradient)
            twin = Value.wrap(data.tracer).named(value.label)
            twin.serial = value.serial
            store_data(twin, data.tracer, exposed=bool(value.shape))
            store_grad(twin, grad.tracer, exposed=True)
            self.leaves[value] = Leaf(twin, data, grad)
        return self.leaves[value].stand_in

    def loop(self, body: Body, length: int) -> Any:
        return scans.traced_scan(self.graph, body, length, self._watch_values)

    def copied(self, copies: dict[Any, Any]) -> None:
        scans.close_circles(copies)

    def sweep(self, seeds: dict[Any, Any], since: int, record: bool) -> Any:
        return sweeps.sweep(self.graph, seeds, since, record)

    def _watch_values(self) -> Callable[[], bool]:
        def held(value: Value) -> list[Any]:
            both = map(scans.unbatched, (stored_data(value), stored_grad(value)))
            return [x.node if type(x) is Tracer else np.asarray(x).tobytes() for x in both]

        def unchanged() -> bool:
            first = {x.stand_in: [x.data.cell, x.grad.cell] for x in self.leaves.values()}
            return all(held(value) == was for value, was in (first | before).items())

        before = {value: held(value) for value in self._inside if value.op is None}
        return unchanged

    def differs_each_time(self, what: str) -> None:
        raise Uncompilable(f"it {what}", "setup")

    def _field(self, value: Value, example: Any) -> Field:
        cell = self.graph.cell(value.shape, value.dtype)
        return Field(cell, Tracer(self.graph, cell, example))

    def argument(self, x: Any, owner: str = "an argument") -> Tracer | Value:
        """What the function gets in place of a number, array or value that is an input."""
        if isinstance(x, Value):
            self.passed.append(Value(x.payload, x.label, x.requires_grad))
            return self.passed[-1]
        array = np.asarray(x)
        small = array.nbytes <= SMALL
        node = self.graph.cell(array.shape, array.dtype) if small else self.graph.port(array)
        self.inputs.append(tracer := Tracer(self.graph, node, x))
        tracer.owner = owner
        return tracer

    def run(self, function: Callable[[], Any]) -> None:
        """Call `function`. However that ends, all that it could reach is as it was before."""
        try:
            self._finish(self._call(function))
        except BaseException as error:
            self.graph.is_open = False
            self.reads.restore()
            if isinstance(error, Exception) and not isinstance(error, TraceError):
                reason = f"tracing it raised {type(error).__name__}: {error}"
                raise Uncompilable(reason) from None
            raise
        self.graph.is_open = False

    def _call(self, function: Callable[[], Any]) -> Any:
        with ExitStack() as undo:
            swapped = [
                (place, self.argument(place.content, f"`{place.name}`")) for place in self.live
            ]
            for place, tracer in swapped:
                undo.callback(place.set, place.content)
                place.set(tracer)
            undo.enter_context(np.errstate(all="ignore"))
            undo.enter_context(recording(is_recording(), self))
            with stopping_at(self.reads.unknown, self.reads.files):
                returned = function()
            written = [place.name for place, tracer in swapped if place.get() is not tracer]
        if written or not self.holds():
            changed = written or [*map(subject, self.checks.failures())]
            raise Uncompilable(f"it changes `{next(iter(changed), 'something outside')}`", "setup")
        if self.graph.error:
            raise Uncompilable(f"it catches an error that may not recur ({self.graph.error})")
        return returned

    def _finish(self, returned: Any) -> None:
        graph = self.graph
        items, self.like_result = tree.flatten(returned)
        if tree.nesting_of(self.like_result(items)) != tree.nesting_of(returned):
            raise Uncompilable("it returns a subclass of list, tuple or dict")
        if graph.loops:
            graph.outputs += map(graph.node_of, items)
        else:
            first: dict[int, int] = {}
            for i, x in enumerate(items):
                known = first.setdefault(id(x), i)
                self.results.append(self._result(x, items[:i]) if known == i else Again(known))
        for leaf in self.leaves.values():
            leaf.data.finish(graph, stored_data(leaf.stand_in))
            leaf.grad.finish(graph, stored_grad(leaf.stand_in))
        if graph.tape:
            graph.tape.end_part(graph.add_alarm)
        if graph.alarms:
            graph.alarm = graph.cell((), bool)
            alarms = graph.alarms + [graph.alarm] * graph.loops  # In a loop it has to stay on.
            graph.updates[graph.alarm] = functools.reduce(
                lambda a, b: graph.map(np.logical_or, [a, b], bool), alarms
            )
        if graph.loops and (graph.alarms or graph.must_run):
            self.steps_done = count = graph.cell((), np.int64)
            graph.updates[count] = graph.map(np.add, [count, graph.constant(1, np.int64)], np.int64)

    def _result(self, x: Any, before: Sequence[Any] = ()) -> Result:
        """How to make the item `x` anew, given the items `before` it."""
        if isinstance(x, Value):
            if x in self._inside:
                data, grad = (
                    y.copy() if type(y) is Tracer else y for y in (stored_data(x), stored_grad(x))
                )
                return NewValue(x, self._result(data), self._result(grad))
            return next((Given(i, True) for i, y in enumerate(self.passed) if y is x), Fixed(x))
        if type(x) is Tracer:
            node = self.graph.node_of(x)
            if x.source and x.shape:
                earlier = (Again(i) for i, y in enumerate(before) if y is x.source.array)
                if array := self._known_array(x.source.array) or next(earlier, None):
                    return ViewOf(array, x.source.moves)
            return self._known_array(x) or self._output(node, x.example)
        if type(x) is np.ndarray and not x.dtype.hasobject:
            outside = [array for _, array in self.reads.arrays if np.may_share_memory(array, x)]
            return Fixed(x) if outside else Fixed(x.copy(), copied=True)
        if not isinstance(x, CONSTANTS):
            raise Uncompilable(f"it returns a {type(x).__name__}")
        return Fixed(x)

    def _known_array(self, x: Tracer) -> Result | None:
        """Where the caller can find `x`, if it is an input, or the data or gradient of a leaf."""
        for i, tracer in enumerate(self.inputs):
            if tracer is x:
                return Given(i, False)
        for value, leaf in self.leaves.items() if x.shape else ():
            for attribute, stored in (("data", stored_data), ("grad", stored_grad)):
                if stored(leaf.stand_in) is x:
                    return OfLeaf(self._result(value), attribute)  # type: ignore[arg-type]
        return None

    def _output(self, node: Node, example: Any) -> Computed:
        if np.asarray(example).nbytes > SMALL:
            self.graph.outputs.append(node)
            return Computed(None, example)
        self.graph.updates[cell := self.graph.cell(node.shape, node.dtype)] = node
        return Computed(cell, example)
