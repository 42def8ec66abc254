"""Learning which arguments and closure variables of a function should be its inputs.

Float and array arguments always are. An integer, a `Value` or something in the closure is first
taken as fixed, which lets Python use it freely, as in `range(n)`. If it then changes it is
*loosened*, and becomes an input. If the function cannot be traced that way it is *pinned*, and
each change compiles again.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine.value import Value
from ..passes.graph import is_native
from .guards import LARGEST_INTEGER, same
from .reads import Place, Reads

SMALL = 2**15  # Bytes. Up to this, copying an array in or out costs less than finding its address.


def is_traceable(x: Any) -> bool:
    """Whether a tracer can stand in for `x`."""
    if isinstance(x, np.ndarray):
        ordinary = type(x) in (np.ndarray, np.memmap) and x.flags.aligned and x.size > 0
        return ordinary and is_native(x.dtype) and not any(n % x.itemsize for n in x.strides)
    if isinstance(x, np.number):
        return is_native(x.dtype)
    return type(x) is float or (type(x) is int and abs(x) < LARGEST_INTEGER)


class Inputs:
    """What has been learnt of one function. It knows arguments by position, places by address."""

    def __init__(self) -> None:
        self.pinned: set[Any] = set()
        self._loose: set[Any] = set()
        self._last_items: list[Any] = []

    def among(self, items: list[Any]) -> list[bool]:
        """For each item of the arguments, whether it is an input."""
        return [self._is_input(i, x) for i, x in enumerate(items)]

    def _is_input(self, position: int, x: Any) -> bool:
        if isinstance(x, Value):
            return position in self._loose and x.is_leaf and x.size > 0
        return is_traceable(x) and (not isinstance(x, int | np.integer) or position in self._loose)

    def live_places(self, reads: Reads) -> list[Place]:
        """The places whose contents are inputs."""
        return [place for place in reads.places if self._is_live(place)]

    def _is_live(self, place: Place) -> bool:
        x = place.content
        large = isinstance(x, np.ndarray) and x.nbytes > SMALL  # Too slow to compare at each call.
        wanted = place.address in self._loose or (large and place.address not in self.pinned)
        return wanted and is_traceable(x) and place.can_swap()

    def learn(self, items: list[Any], causes: Sequence[Place | str]) -> bool:
        """Loosen what has changed since the last compilation. True if that is an argument.

        Args:
            causes: What in the closure has outdated the program for these arguments.
        """
        pairs, self._last_items = zip(items, self._last_items, strict=False), items
        changed = {
            i
            for i, (x, old) in enumerate(pairs)
            if isinstance(x, int | np.integer | Value) and type(x) is type(old) and not same(x, old)
        }
        changed -= self._loose | self.pinned
        self._loose |= changed | {x.address for x in causes if isinstance(x, Place)} - self.pinned
        return bool(changed)

    def pin(self, items: list[Any], live: list[Place]) -> bool:
        """Fix the inputs that may have made a recording fail. False if there are none."""
        suspects: set[Any] = {place.address for place in live}
        suspects |= {
            i for i, x in enumerate(items) if i in self._loose and isinstance(x, int | np.integer)
        }
        self.pinned |= suspects
        self._loose -= suspects
        return bool(suspects)
