"""A compiled function for one kind of call, and the moving of data in and out of it.

A leaf that the program updates is lent a read-only view of the program's own memory. From then on
a call copies nothing, until someone takes the leaf's `.data` or `.grad`, which makes a copy.
"""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..engine.node import Call
from ..engine.op import Op
from ..engine.payload import copy_of
from ..engine.value import Value
from .closure import Place
from .guards import Checks
from .memory import Array, aligned_zeros, array_at
from .plan import Plan
from .recording import Field, Recording, Result


def _no_gradient(*_: Any) -> None:
    raise RuntimeError(
        "cannot go backward through the result of a compiled function, which keeps no graph. "
        "Call backward inside the function, or use tg.grad, under which it runs uncompiled."
    )


_COMPILED = Call(Op("compiled", abs, _no_gradient, kind="opaque"), (Value(0.0),), (0.0, 0.0), {})


class _Link:
    """Keeps the data or the gradient of one leaf in step with its cell."""

    def __init__(self, value: Value, slot: str, field: Field, memory: Array, read: bool) -> None:
        self.value, self.slot, self.read = value, slot, read
        self.written, self.in_place, self.cleared = field.written, field.in_place, field.cleared
        self.array = array_at(memory, field.cell)
        self.lent = self.array.view()
        self.lent.flags.writeable = False
        self.known: Any = self  # The object whose entries are in the cell; none yet.

    def _is_users(self, x: Any) -> bool:
        """Whether someone may hold this array, and write to it or expect to see updates."""
        writable = type(x) is np.ndarray and x.flags.writeable
        return writable and (self.slot == "_grad" or self.value._live)

    def before(self) -> None:
        x = getattr(self.value, self.slot)
        if x is not self.known:
            if self.read:
                self.array[...] = 0 if x is None else x
            # Another program's memory changes without notice, just as the user's does.
            changeable = type(x) is np.ndarray and (self.slot == "_grad" or self.value._live)
            self.known = self if changeable and x is not self.lent else x

    def after(self, lend: bool) -> None:
        old = getattr(self.value, self.slot)
        if self.cleared:
            setattr(self.value, self.slot, None)
        elif self.in_place and self._is_users(old):
            old[...] = self.array
        else:
            new = self.lent if lend and self.lent.ndim else copy_of(self.array)
            setattr(self.value, self.slot, new)
            self.known = new if new is self.lent or not self.lent.ndim else self
            if self.slot == "_data":
                self.value._live = new is self.lent


class Program:
    """Runs a recording.

    Args:
        live: The places whose contents are inputs, after the arguments.
        stand_ins: The leaves that stood for `Value` arguments, in their order.
    """

    def __init__(
        self, recording: Recording, live: Sequence[Place], stand_ins: Sequence[Value]
    ) -> None:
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

        self.leaves = recording.leaves.keys() - stand_ins
        links: dict[Value, list[_Link]] = {value: [] for value in stand_ins}
        self.checks, settled = Checks(), Checks()
        for value, leaf in recording.leaves.items():
            for slot, field in (("_data", leaf.data), ("_grad", leaf.grad)):
                link = _Link(value, slot, field, memory, field.cell.node in self._plan.reads)
                if link.read or link.written or link.cleared:
                    links.setdefault(value, []).append(link)
            if value in self.leaves:
                self.checks.add("requires_grad", "{0}._serial == {1}", value, value._serial)
        self._passed = [links.pop(value) for value in stand_ins]
        self._links = [link for pair in links.values() for link in pair]
        self._changing = [link for link in self._links if link.written or link.cleared]
        # Once all is settled, only numbers have to be fetched, and cleared gradients cleared.
        self._numbers = [link for link in self._changing if link.cleared or not link.lent.ndim]
        for link in self._links:
            if link not in self._numbers and link.written:
                settled.add(None, f"{{0}}.{link.slot} is {{1}}", link.value, link.lent)
            elif link.read:
                settled.add(None, f"{{0}}.{link.slot} is {{1}}.known", link.value, link)
        self._is_settled = settled.function()
        self._dtypes = [(value, value.dtype) for value in self.leaves]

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
                    link.value, link.known = value, link
                    link.before()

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

            for link in self._numbers if settled else self._changing:
                link.after(True)
            for links in self._passed:
                for link in links:
                    if link.written or link.cleared:
                        link.after(False)
            return self._like_result([read(outputs) for read in self._results])


def _reader(result: Result, memory: Array) -> Callable[[Any], Any]:
    """A function that makes this result anew, given the arrays of the ports in reverse."""
    read: Callable[[Any], Any] = list.pop
    if result.view is None:
        fixed = result.example
        fixed = fixed.copy() if isinstance(fixed, np.ndarray) else fixed
        read = (lambda _: fixed.copy()) if isinstance(fixed, np.ndarray) else lambda _: fixed
    elif result.cell:
        array = array_at(memory, result.cell)
        fetch = array.item if type(result.example) in (int, float) else array.copy
        fetch = partial(array.__getitem__, ()) if isinstance(result.example, np.generic) else fetch
        read = lambda _: fetch()  # noqa: E731
    if result.value is None:
        return read
    tracked, label = result.value.requires_grad, result.value.label
    call = _COMPILED if tracked else None

    def as_value(outputs: Any) -> Value:
        value = Value.wrap(read(outputs), call, tracked)
        value._label = label
        return value

    return as_value
