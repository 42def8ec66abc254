"""The checks on a loop's step that only code of the user's needs, as in `fit(jit=True)`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..engine.mode import Watch, is_recording, recording
from ..engine.value import Value
from .closure import Closure
from .guards import Checks, guard
from .recording import Uncompilable
from .repeatable import refuse_plain_state
from .snapshot import Snapshot

T = TypeVar("T")


class _OnlyState(Watch):
    """Any other value from outside would be compiled in as a constant, and then go stale."""

    def __init__(self, state: Sequence[Value]) -> None:
        super().__init__()
        self._known = set(state)

    def created(self, node: Any) -> None:
        self._known.add(node)

    def touched(self, node: Any) -> None:
        if node not in self._known:
            raise Uncompilable


def checked(
    trace: Callable[[], T], step: Callable[..., Any], state: Sequence[Value], loop: Any
) -> tuple[T, Checks]:
    """What `trace()` makes of `step`, and the checks that this is still right.

    Raises:
        TraceError: If the step draws random numbers, or keeps results in plain arrays.
        Uncompilable: If it has other state, which only running it eagerly keeps up.
    """
    closure = Closure(step, [], skip=[loop])
    if not closure.names:  # The library's own steps keep all that changes in `state`.
        return trace(), Checks()
    if closure.has_iterator or closure.may_seed_itself:
        raise Uncompilable

    def watched_trace() -> T:
        with recording(is_recording(), _OnlyState(state)):
            return trace()

    before = Snapshot(closure, [])
    try:
        traced = watched_trace()
        refuse_plain_state(before)
        assigned = before.assigned()
        if any(isinstance(p.content, int | float | np.number | np.ndarray) for p in assigned):
            raise Uncompilable
        if assigned or before.resized():
            watched_trace()  # It raises if the next step would use what this one has left.
    except BaseException:
        before.restore()
        raise

    after, used = Closure(step, [], skip=[loop]), set(state)
    # Other values are results that a layer keeps, and each trace replaces them.
    after.places = [
        p for p in after.places if not isinstance(p.content, Value) or p.content in used
    ]
    return traced, guard(after, set())
