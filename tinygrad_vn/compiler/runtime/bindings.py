"""Keeping the data and gradients of leaves in step with the cells of a program.

A leaf that the program updates is lent a read-only view of the program's own memory. From then on
a call copies nothing, until someone takes the leaf's `.data` or `.grad`, which makes a copy.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...engine.storage import (
    is_exposed,
    is_grad_exposed,
    store_data,
    store_grad,
    stored_data,
    stored_grad,
)
from ...engine.value import Value
from ..passes.memory import Array
from ..trace.guards import Checks
from ..trace.recording import Field

_UNKNOWN = object()


class Binding:
    """Joins the data of a leaf, or its gradient, to the `array` of a cell.

    Attributes:
        read: Whether the program reads the cell.
        known: The object whose entries are in the cell, if they cannot change without notice.
        lends: Whether the result is an array. A number is fetched after each call instead.
    """

    def __init__(self, value: Value, is_data: bool, field: Field, array: Array, read: bool) -> None:
        self.value, self.is_data, self.array, self.read = value, is_data, array, read
        self.stored = stored_data if is_data else stored_grad
        self.in_place, self.cleared = field.in_place and field.written, field.cleared
        self.changes = field.written or field.cleared
        self.lends = field.written and array.ndim > 0
        self.is_number = field.tracer.is_number
        self.lent = array.view()
        self.lent.flags.writeable = False
        self.known: Any = _UNKNOWN

    def forget(self) -> None:
        self.known = _UNKNOWN

    def _may_change(self, x: Any) -> bool:
        """Whether `x` is an array that the user or some program can write to."""
        return type(x) is np.ndarray and (not self.is_data or is_exposed(self.value))

    def held_array(self) -> Array | None:
        """The user's own array, if the program's update in place has to reach one."""
        x = self.stored(self.value)
        if not self.in_place or type(x) is not np.ndarray or not x.flags.writeable:
            return None
        return x if (is_exposed if self.is_data else is_grad_exposed)(self.value) else None

    def before(self) -> None:
        """Bring the cell up to date with the leaf."""
        x = self.stored(self.value)
        if x is not self.known:
            if self.read:
                self.array[...] = 0 if x is None else x
            self.known = _UNKNOWN if x is not self.lent and self._may_change(x) else x

    def after(self, lend: bool) -> None:
        """Bring the leaf up to date with the cell."""
        new: Any = None
        if self.cleared:
            self.known = _UNKNOWN if self.read and self.known is not None else None
        elif not self.lends:
            self.known = new = self.array.item() if self.is_number else self.array[()]
        elif (held := self.held_array()) is not None:
            held[...] = self.array
            return
        else:
            new = self.lent if lend else self.array.copy()
            self.known = new if lend else _UNKNOWN
        if self.is_data:
            store_data(self.value, new, exposed=new is self.lent)
        else:
            store_grad(self.value, new, exposed=False)


def settled_test(bindings: Sequence[Binding]) -> Callable[[], bool]:
    """A function that says whether every leaf is as the last call left it, so none needs a copy."""
    checks = Checks()
    for x in bindings:
        if x.lends or x.read:
            expected = "{2}" if x.lends else "{3}.known"
            checks.add(None, "{0}({1}) is " + expected, x.stored, x.value, x.lent, x)
    return checks.function()
