"""Learning which arguments and closure variables of a function should be its inputs.

Float and array arguments always are. An integer, a `Value` or something in the closure is first
taken as fixed, which lets Python use it freely, as in `range(n)`. If it then changes it is
*loosened*, and becomes an input. If the function cannot be traced that way it is *pinned*, and
each change compiles again.
"""

from typing import Any

import numpy as np

from ..engine.value import Value
from .arguments import Arguments
from .closure import Closure, Place
from .guards import same
from .recording import SMALL, is_traceable


class Inputs:
    """What has been learnt of one function. It knows arguments by position, places by address."""

    def __init__(self) -> None:
        self._loose: set[Any] = set()
        self._pinned: set[Any] = set()
        self._last_items: list[Any] = []

    def among(self, items: list[Any]) -> list[bool]:
        """For each item of the arguments, whether it is an input."""
        return [self._is_input(i, x) for i, x in enumerate(items)]

    def _is_input(self, position: int, x: Any) -> bool:
        if isinstance(x, Value):
            return position in self._loose and x.op is None and x.size > 0
        return is_traceable(x) and (not isinstance(x, int | np.integer) or position in self._loose)

    def live_places(self, closure: Closure) -> list[Place]:
        """The places whose contents are inputs."""
        return [place for place in closure.places if self._is_live(place)]

    def _is_live(self, place: Place) -> bool:
        x = place.content
        large = isinstance(x, np.ndarray) and x.nbytes > SMALL  # Too slow to compare at each call.
        wanted = place.address in self._loose or (large and place.address not in self._pinned)
        return wanted and is_traceable(x) and place.is_settable

    def learn(self, items: list[Any], cause: Place | str | None) -> bool:
        """Loosen what has changed since the last compilation. True if that is an argument.

        Args:
            cause: What in the closure has outdated the program for these arguments, if anything.
        """
        pairs, self._last_items = zip(items, self._last_items, strict=False), items
        changed = {
            i
            for i, (x, old) in enumerate(pairs)
            if isinstance(x, int | np.integer | Value) and type(x) is type(old) and not same(x, old)
        }
        changed -= self._loose | self._pinned
        self._loose |= changed
        if isinstance(cause, Place) and cause.address not in self._pinned:
            self._loose.add(cause.address)
        return bool(changed)

    def pin(self, call: Arguments, live: list[Place]) -> bool:
        """Fix the inputs that may have made a recording fail. False if there are none."""
        suspects: set[Any] = {place.address for place in live}
        suspects.update(
            i
            for i, x in enumerate(call.items)
            if call.traced[i] and isinstance(x, int | np.integer)
        )
        news = suspects - self._pinned
        self._pinned |= suspects
        self._loose -= suspects
        return bool(news)
