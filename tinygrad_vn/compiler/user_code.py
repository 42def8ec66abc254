"""The checks on a loop's step that only code of the user's needs, as in `fit(jit=True)`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..engine.mode import Watch, is_recording, recording
from ..engine.value import Value
from .closure import Closure
from .guards import Checks, guard
from .recording import Uncompilable
from .repeatable import refuse_plain_state
from .snapshot import Snapshot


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


@contextmanager
def checked(step: Callable[..., Any], state: Sequence[Value], loop: Any) -> Iterator[Checks]:
    """Trace `step` inside this block. It leaves the checks that the trace is still right.

    Raises:
        TraceError: If the step draws random numbers, or keeps results in plain arrays.
        Uncompilable: If it has other state, which only running it eagerly keeps up.
    """
    checks, closure = Checks(), Closure(step, [], skip=[loop])
    if not closure.names:  # The library's own steps keep all that changes in `state`.
        yield checks
        return
    if closure.has_iterator or closure.may_seed_itself:
        raise Uncompilable
    before = Snapshot(closure, [])
    try:
        with recording(is_recording(), _OnlyState(state)):
            yield checks
        refuse_plain_state(before)
        if any(
            isinstance(p.content, int | float | np.number | np.ndarray) for p in before.assigned()
        ):
            raise Uncompilable
    except BaseException:
        before.restore()
        raise
    checks.extend(guard(Closure(step, [], skip=[loop]), set()))
