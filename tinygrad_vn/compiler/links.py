"""Keeping the data and gradients of leaves in step with the cells of a program.

A leaf that the program updates is lent a read-only view of the program's own memory. From then on
a call copies nothing, until someone takes the leaf's `.data` or `.grad`, which makes a copy.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..engine.payload import copy_of
from ..engine.value import Value
from .guards import Checks
from .memory import Array, array_at
from .recording import Field, Leaf
from .view import Node

_UNKNOWN = object()


class Link:
    """Joins one `slot` of a leaf, "_data" or "_grad", to its cell.

    Attributes:
        known: The object whose entries are in the cell, if they cannot change without notice.
        lends: Whether the result is an array. A number is fetched after each call instead.
    """

    def __init__(self, value: Value, slot: str, field: Field, memory: Array, read: bool) -> None:
        self.value, self.slot, self.read = value, slot, read
        self.in_place, self.cleared = field.in_place, field.cleared
        self.changes = field.written or field.cleared
        self.array = array_at(memory, field.cell)
        self.lends = field.written and self.array.ndim > 0
        self.lent = self.array.view()
        self.lent.flags.writeable = False
        self.known: Any = _UNKNOWN

    def _may_change(self, x: Any) -> bool:
        """Whether `x` is an array that the user or some program can write to."""
        return type(x) is np.ndarray and (self.slot == "_grad" or self.value._live)

    def move_to(self, value: Value) -> None:
        """`before`, for a link that serves another argument at each call."""
        self.value, self.known = value, _UNKNOWN
        self.before()

    def before(self) -> None:
        """Bring the cell up to date with the leaf."""
        x = getattr(self.value, self.slot)
        if x is not self.known:
            if self.read:
                self.array[...] = 0 if x is None else x
            self.known = _UNKNOWN if x is not self.lent and self._may_change(x) else x

    def after(self, lend: bool) -> None:
        """Bring the leaf up to date with the cell."""
        value, slot = self.value, self.slot
        if self.cleared:
            setattr(value, slot, None)
        elif (
            self.in_place and self._may_change(old := getattr(value, slot)) and old.flags.writeable
        ):
            old[...] = self.array  # Whoever holds this array expects to see the update.
        else:
            new = self.lent if lend and self.lends else copy_of(self.array)
            setattr(value, slot, new)
            self.known = new if lend or not self.lends else _UNKNOWN
            if slot == "_data":
                value._live = new is self.lent


def links_of(leaf: Leaf, memory: Array, reads: set[Node]) -> list[Link]:
    """The links that a leaf needs, given the nodes that the program reads."""
    links = [
        Link(leaf.value, slot, field, memory, field.cell.node in reads)
        for slot, field in (("_data", leaf.data), ("_grad", leaf.grad))
    ]
    return [link for link in links if link.read or link.changes]


def settled_test(links: Sequence[Link]) -> Callable[[], bool]:
    """A function that says whether every leaf is as the last call left it, so none needs a copy."""
    checks = Checks()
    for link in links:
        if link.lends:
            checks.add(None, f"{{0}}.{link.slot} is {{1}}", link.value, link.lent)
        elif link.read:
            checks.add(None, f"{{0}}.{link.slot} is {{1}}.known", link.value, link)
    return checks.function()
