"""A compiled function for one kind of call, and the moving of data in and out of it."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..engine.node import Call
from ..engine.op import Op
from ..engine.value import Value
from .closure import Place
from .guards import Checks
from .links import links_of, settled_test
from .memory import Array, aligned_zeros, array_at
from .plan import Plan
from .recording import Recording, Result


def _no_gradient(*_: Any) -> None:
    raise RuntimeError(
        "cannot go backward through the result of a compiled function, which keeps no graph. "
        "Call backward inside the function, or use tg.grad, under which it runs uncompiled."
    )


_COMPILED = Call(Op("compiled", abs, _no_gradient, kind="opaque"), (Value(0.0),), (0.0, 0.0), {})


class Program:
    """Runs a recording. The contents of the `live` places are inputs, after the arguments."""

    def __init__(self, recording: Recording, live: Sequence[Place]) -> None:
        memory = aligned_zeros(recording.cells.nbytes)
        alarm = recording.alarm and recording.alarm.node
        self._plan = Plan(recording.ports, recording.cells.updates, memory, False, alarm)
        self._inputs = [cell and array_at(memory, cell) for cell in recording.inputs]
        self._live, self._lock = live, threading.Lock()
        self._like_result = recording.like_result
        self._results = [_reader(result, memory) for result in recording.results]
        self._ported = [
            (r.view.shape, r.view.dtype) for r in recording.results if r.view and not r.cell
        ]

        self.leaves = recording.leaves.keys() - recording.stand_ins
        self._dtypes = [(value, value.dtype) for value in self.leaves]
        self.checks = Checks()
        for value in self.leaves:
            self.checks.add("requires_grad", "{0}._serial == {1}", value, value._serial)

        links = {
            value: links_of(leaf, memory, self._plan.reads)
            for value, leaf in recording.leaves.items()
        }
        self._passed = [links.pop(value, []) for value in recording.stand_ins]
        self._links = [link for pair in links.values() for link in pair]
        self._changing = [link for link in self._links if link.changes]
        self._never_lent = [link for link in self._changing if not link.lends]
        self._is_settled = settled_test(self._links)

    def has_dtypes(self) -> bool:
        """Whether the leaves still have the dtypes that were compiled for."""
        return all(value.dtype == dtype for value, dtype in self._dtypes)

    def __call__(self, inputs: Sequence[Any], values: Sequence[Value] = ()) -> Any:
        """The results for these traced arguments and `Value` arguments.

        NotImplemented means that nothing has changed, and Python must take this call.
        """
        if self._live:
            inputs = [*inputs, *(place.get() for place in self._live)]
        with self._lock:
            if not (settled := self._is_settled()):
                if not self.has_dtypes():
                    return NotImplemented
                for link in self._links:
                    link.before()
            for links, value in zip(self._passed, values, strict=True) if values else ():
                for link in links:
                    link.move_to(value)

            ported = []
            for cell, x in zip(self._inputs, inputs, strict=False):
                if cell is None:
                    ported.append(x)
                else:
                    cell[...] = x
            if self._plan.once:
                self._plan.once()
                outputs: Any = None
            else:
                outputs = [np.empty(shape, dtype) for shape, dtype in self._ported]
                self._plan.run([array.ctypes.data for array in ported + outputs])
                outputs.reverse()
            if self._plan.alarm():
                return NotImplemented

            for link in self._never_lent if settled else self._changing:
                link.after(lend=True)
            for links in self._passed:
                for link in links:
                    if link.changes:
                        link.after(lend=False)
            return self._like_result([read(outputs) for read in self._results])


def _payload_reader(result: Result, memory: Array) -> Callable[[Any], Any]:
    example = result.example
    if result.view is None:
        fixed = example.copy() if isinstance(example, np.ndarray) else example
        return (lambda _: fixed.copy()) if isinstance(fixed, np.ndarray) else lambda _: fixed
    if result.cell is None:
        return list.pop
    array = array_at(memory, result.cell)
    if type(example) in (bool, int, float):
        return lambda _: array.item()
    return (lambda _: array[()]) if isinstance(example, np.generic) else lambda _: array.copy()


def _reader(result: Result, memory: Array) -> Callable[[Any], Any]:
    """A function that makes this result anew, given the arrays of the ports in reverse."""
    read = _payload_reader(result, memory)
    if result.value is None:
        return read
    tracked, label = result.value.requires_grad, result.value.label
    call = _COMPILED if tracked else None

    def as_value(outputs: Any) -> Value:
        value = Value.wrap(read(outputs), call, tracked)
        value._label = label
        return value

    return as_value
