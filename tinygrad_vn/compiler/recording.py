"""One traced call of a user's function: its inputs, the leaves that it used, and its results."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import tree
from ..engine.mode import Watch, is_recording, recording
from ..engine.node import Call
from ..engine.payload import copy_of
from ..engine.value import Value
from .arguments import nesting_of
from .closure import Place
from .graph import Graph
from .ir import is_native
from .plan import Ports
from .state import Cells
from .target import Target
from .tracer import Tracer, fingerprint_of, view_of
from .view import View

SMALL = 2**15  # Bytes. Up to this, copying an array in or out costs less than finding its address.


class Uncompilable(Exception):
    """This call is right only when it runs as plain Python."""


def is_traceable(x: Any) -> bool:
    """Whether a tracer can stand in for `x`."""
    if isinstance(x, np.ndarray):
        ordinary = type(x) in (np.ndarray, np.memmap) and x.flags.aligned
        return bool(
            ordinary
            and x.size
            and is_native(x.dtype)
            and not any(n % x.itemsize for n in x.strides)
        )
    return isinstance(x, float | np.floating | np.integer) or (type(x) is int and abs(x) < 2**62)


@dataclass
class Field:
    """The data or the gradient of a leaf: its cell, and what the function did to it."""

    cell: View
    tracer: Tracer
    held: Any
    written: bool = False
    in_place: bool = False
    cleared: bool = False

    def finish(self, cells: Cells, final: Any) -> None:
        self.cleared, self.in_place = final is None, final is self.tracer
        self.written = not self.cleared and cells.overwrite(self.cell, view_of(cells.graph, final))


@dataclass
class Leaf:
    value: Value
    data: Field
    grad: Field
    was_live: bool


class Recording(Watch):
    """While the function runs, each leaf from outside gets tracers the first time it is touched."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.graph = Graph(target)
        self.ports, self.cells = Ports(self.graph), Cells(self.graph)
        self.inputs: list[View | None] = []  # The cell of each, or None if it has a port.
        self.leaves: dict[Value, Leaf] = {}
        self.new: dict[Value, Any] = {}  # The values made inside, with their first payloads.
        self.stand_ins: list[Value] = []  # The leaves that stand for `Value` arguments.
        self.rebound: list[Place] = []  # The live places that the function assigned to.
        self.results: list[Result] = []
        self.alarm: View | None = None  # Set by a call that fails one of the library's checks.

    def created(self, node: Any) -> None:
        self.new[node] = node._data

    def touched(self, node: Any) -> None:
        if node in self.leaves or not node.size:
            return
        if node in self.new:
            if node._call is None and node._serial and type(node._data) is np.ndarray:
                # A weight made inside may be updated in place, which a plain array cannot be.
                self.new[node] = first = node._data.copy()
                node._data = Tracer(self.graph, self.graph.constant(first), first)
            return
        if node.op is not None:
            raise Uncompilable  # Its graph leads to leaves that may change unseen.
        data = self._field(node, node._data, node._data)
        zero = np.zeros(node.shape, node.dtype)
        grad = self._field(node, node._grad, zero if node._grad is None else node._grad)
        self.leaves[node] = Leaf(node, data, grad, getattr(node, "_live", False))
        node._data, node._grad, node._live = data.tracer, grad.tracer, True

    def _field(self, node: Value, held: Any, example: Any) -> Field:
        cell = self.cells.add(node.shape, node.dtype)
        return Field(cell, Tracer(self.graph, cell, example), held)

    def argument(self, x: Any) -> Tracer | Value:
        """What the function gets in place of an argument that is an input."""
        if not isinstance(x, Value):
            return self._input(x, "an argument")
        self.stand_ins.append(Value(x.payload, x.label, x.requires_grad))
        return self.stand_ins[-1]

    def _input(self, x: Any, owner: str) -> Tracer:
        """A tracer for a number or an array that may be another at each call."""
        array = np.asarray(x)
        cell = self.cells.add(array.shape, array.dtype) if array.nbytes <= SMALL else None
        self.inputs.append(cell)
        tracer = Tracer(self.graph, cell or self.ports.input(array), x)
        tracer.owner = owner
        return tracer

    def run(self, function: Callable[[], Any], live: Sequence[Place]) -> None:
        """Call `function`, with tracers in the `live` places, and then put everything back."""
        tracers = [self._input(place.content, f"`{place.name}`") for place in live]
        try:
            for place, tracer in zip(live, tracers, strict=True):
                place.set(tracer)
            with recording(is_recording(), self), np.errstate(all="ignore"):
                returned = function()
            results, self.like_result = tree.flatten(returned)
            if nesting_of(self.like_result(results)) != nesting_of(returned):
                raise Uncompilable  # A subclass of list or dict would become a plain one.
            self.rebound = [
                p for p, tracer in zip(live, tracers, strict=True) if p.get() is not tracer
            ]
            self.results = [self._result(x) for x in results]
            if self.graph.alarms:
                self.alarm = self.cells.add((), bool)
                rung = functools.reduce(
                    lambda a, b: self.graph.map("logical_or", [a, b], bool), self.graph.alarms
                )
                self.cells.overwrite(self.alarm, rung)
            for value, leaf in self.leaves.items():
                leaf.data.finish(self.cells, value._data)
                leaf.grad.finish(self.cells, value._grad)
        finally:
            for place in live:
                place.set(place.content)
            for value, leaf in self.leaves.items():
                value._data, value._live = leaf.data.held, leaf.was_live
                value._grad = leaf.grad.held
            self._make_plain()

    def changes_in_place(self, array: Any) -> bool:
        """Whether `array` shares memory with data or a gradient that is updated in place."""
        fields = (field for leaf in self.leaves.values() for field in (leaf.data, leaf.grad))
        return any(f.written and f.in_place and np.may_share_memory(f.held, array) for f in fields)

    def fingerprint(self) -> list[Any]:
        """Equal for two recordings that do the same to the same leaves."""
        leaves = [id(value) for value in self.leaves if value not in set(self.stand_ins)]
        fixed = [result.example for result in self.results if result.view is None]
        return [self.graph.fingerprint(), leaves, [*map(fingerprint_of, fixed)]]

    def _result(self, x: Any) -> "Result":
        inside = isinstance(x, Value) and x in self.new
        if (inside and x.requires_grad and x.op is None) or any(x is v for v in self.stand_ins):
            raise Uncompilable  # The caller needs the leaf itself, with its gradient.
        payload = x._data if inside else x
        if not isinstance(payload, Tracer):
            if _may_hide_tracers(payload):
                raise Uncompilable
            return Result(None, None, payload, x if inside else None)
        view, example = view_of(self.graph, payload), payload.example
        if view.size * view.dtype.itemsize > SMALL:
            self.ports.output(view)
            return Result(view, None, example, x if inside else None)
        self.cells.overwrite(cell := self.cells.add(view.shape, view.dtype), view)
        return Result(view, cell, example, x if inside else None)

    def _make_plain(self) -> None:
        """A value that the function left somewhere, as in a log, gets this call's numbers."""
        for value in self.new:
            if isinstance(value._data, Tracer):
                value._data, value._live = copy_of(value._data.example), False
            if isinstance(value._grad, Tracer):
                value._grad = copy_of(value._grad.example)
            if isinstance(call := value._call, Call):
                seen = tuple(x.example if isinstance(x, Tracer) else x for x in call.seen)
                value._call = call._replace(seen=seen)


def _may_hide_tracers(x: Any) -> bool:
    if isinstance(x, str):
        return "<traced " in x
    if isinstance(x, np.ndarray):
        return bool(x.dtype.hasobject)
    return not isinstance(x, Value | np.generic | int | float | None)


@dataclass
class Result:
    """One item that the function returned."""

    view: View | None  # None if it is the same at every call.
    cell: View | None  # None if it has a port.
    example: Any
    value: Value | None  # The new value that held it, if any.
