"""Recording a call, and making sure that running the recording again is like calling again.

That fails for a function with state outside its `Value`s. Some state shows at once, as when a
random generator moves on. Other changes, such as a line added to a log, matter only if the
function also reads them, so the function is recorded again to see whether it does the same.
"""

import copy
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..engine import tree
from ..engine.value import Value
from .arguments import Arguments, nesting_of
from .closure import Closure, Place
from .recording import Recording, Uncompilable
from .snapshot import Snapshot
from .state import target_for
from .tracer import TraceError, Tracer

_KEEP_STATE = "Keep what must last from call to call in a Value made outside, and assign its .data."
_DRAW_OUTSIDE = "Every call would get the same numbers. Draw them outside, and pass them in."


def record(
    function: Callable[..., Any], closure: Closure, live: list[Place], call: Arguments
) -> tuple[Recording, Closure]:
    """The recording, and the closure afterwards. If it raises, the closure is as it was."""
    if closure.has_iterator:
        raise Uncompilable
    start = before = Snapshot(closure, live)
    try:
        recording, after = _record_once(function, before, live, call)
        if _reset_new_weights(recording, after):
            before = Snapshot(after, live)
            recording, after = _record_once(function, before, live, call)
        changed = [place.name for place in before.assigned()] + before.resized()
        if changed or closure.may_seed_itself:
            _require_the_same_again(function, recording, Snapshot(after, live), live, call, changed)
    except BaseException:
        start.restore()  # The function may yet run uncompiled, and must not act twice.
        raise
    return recording, after


def refuse_plain_state(before: Snapshot) -> None:
    """Raise if the function has drawn random numbers, or kept a result outside a `Value`."""
    for name in before.drawn_from():
        _refuse(f"draws from `{name}`", _DRAW_OUTSIDE)
    for place in before.written():
        _refuse(f"writes into `{place.name}`")
    for place in before.assigned():
        if isinstance(place.get(), Tracer):
            _refuse(f"assigns to `{place.name}`")


def _refuse(what: str, advice: str = _KEEP_STATE) -> NoReturn:
    raise TraceError(f"cannot compile a function that {what}. {advice}") from None


def _record_once(
    function: Callable[..., Any], before: Snapshot, live: list[Place], call: Arguments
) -> tuple[Recording, Closure]:
    recording = _trace(function, before.closure, live, call)
    refuse_plain_state(before)
    replaced = [
        place
        for place in before.assigned()
        if isinstance(place.content, Value) and place.content in recording.leaves
    ]
    for place in recording.rebound + replaced:
        _refuse(f"assigns to `{place.name}`")

    after = Closure(function, call.fixed)
    for place in after.places:
        if isinstance(tracer := place.content, Tracer):
            if place.attribute or isinstance(place.holder, dict):
                _refuse(f"assigns to `{place.name}`")
            if place.is_settable:  # It is in a log, which gets this call's numbers.
                place.content = copy.copy(tracer.example)
                place.set(place.content)
    return recording, after


def _trace(
    function: Callable[..., Any], closure: Closure, live: list[Place], call: Arguments
) -> Recording:
    known = (*call.items, *(place.content for place in closure.places))
    recording = Recording(target_for([x for x in known if isinstance(x, Value | np.ndarray)]))
    given = [
        recording.argument(x) if is_input else x
        for x, is_input in zip(call.items, call.traced, strict=True)
    ]
    args, kwargs = nested = call.rebuild(given)
    if nesting_of(nested) != call.nesting:
        raise Uncompilable  # A subclass of list or dict has become a plain one.
    recording.run(lambda: function(*args, **kwargs), live)
    if nesting_of(nested) != call.nesting or any(
        map(operator.is_not, tree.flatten(nested)[0], given)
    ):
        raise Uncompilable  # It changed a list or a dict, and the caller's own must change.
    arrays = [x for x in known if isinstance(x, np.ndarray)]
    if any(recording.changes_in_place(array) for array in arrays):
        raise Uncompilable  # It is a value's `.data` or `.grad` under another name.
    return recording


def _reset_new_weights(recording: Recording, after: Closure) -> bool:
    """Give their first data back to weights that layers have just built. False if none has."""
    kept = {place.content for place in after.places if isinstance(place.content, Value)}
    built = [
        (value, first)
        for value, first in recording.new.items()
        if value in kept and value._call is None and not isinstance(first, Tracer)
    ]
    for value, first in built:
        value._data, value._grad, value._live = first, None, False
    return bool(built)


def _require_the_same_again(
    function: Callable[..., Any],
    first: Recording,
    now: Snapshot,
    live: list[Place],
    call: Arguments,
    changed: list[str],
) -> None:
    """Refuse a function whose next call would differ from `first`. This leaves no trace."""
    if _trace(function, now.closure, live, call).fingerprint() != first.fingerprint():
        if changed:
            _refuse(f"changes and uses `{changed[0]}`")
        _refuse("draws random numbers", _DRAW_OUTSIDE)
    counters = [place for place in now.assigned() if type(place.content) in (int, float)]
    now.restore()
    # Two equal recordings do not rule out `if count > 100`.
    for place in counters:
        place.set(_Tally())
        try:
            _trace(function, now.closure, live, call)
        except Exception:
            _refuse(f"changes and uses `{place.name}`")
        now.restore()


class _Tally:
    """Stands for a counter. It can be counted up or down and printed; any other use raises."""

    def _count(self, step: Any) -> Any:
        return self if type(step) in (int, float) else NotImplemented

    def _use(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError

    __add__ = __radd__ = __sub__ = _count
    __bool__ = __eq__ = __hash__ = __array__ = _use

    def __format__(self, spec: str) -> str:
        return "<traced counter>"
