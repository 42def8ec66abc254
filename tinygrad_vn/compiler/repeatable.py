"""Recording a call, and making sure that running the recording again is like calling again."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..engine.value import Value
from .closure import Closure, Place
from .guards import same
from .recording import Recording, Uncompilable
from .state import target_for
from .tracer import TraceError, Tracer

_SOURCES_OF_CHANCE = {"default_rng", "RandomState", "Random", "SystemRandom", "urandom", "secrets"}
_KEEP_STATE = "Keep what must last from call to call in a Value made outside, and assign its .data."
_DRAW_OUTSIDE = "every call would get the same numbers. Draw them outside, and pass them in."


class Arguments(NamedTuple):
    """The items of a call's arguments, how to nest them again, and which are inputs."""

    items: list[Any]
    rebuild: Callable[..., Any]
    traced: list[bool]

    @property
    def fixed(self) -> list[Any]:
        return [x for x, is_input in zip(self.items, self.traced, strict=True) if not is_input]


def record(
    function: Callable[..., Any], closure: Closure, live: list[Place], call: Arguments
) -> tuple[Recording, list[Value], Closure]:
    """The recording, the leaves that stood for `Value` arguments, and the closure afterwards."""
    states = closure.random_states()
    copies = {
        p: p.content.copy()
        for p in closure.places
        if isinstance(p.content, np.ndarray) and p not in live
    }
    recording, stand_ins = _trace(function, closure, live, call)
    for name, state in closure.random_states().items():
        if state != states[name]:
            raise TraceError(f"cannot compile a function that draws from `{name}`: {_DRAW_OUTSIDE}")
    for place, copy in copies.items():
        if place.content.tobytes() != copy.tobytes():
            place.content[...] = copy
            raise TraceError(
                f"cannot compile a function that writes into `{place.name}`. {_KEEP_STATE}"
            )

    changed = [place for place in closure.places if not same(place.get(), place.content)]
    for place in changed:
        if isinstance(place.get(), Tracer) or (
            isinstance(place.content, Value) and place.content in recording.leaves
        ):
            place.set(place.content)
            raise TraceError(
                f"cannot compile a function that assigns to `{place.name}`. {_KEEP_STATE}"
            )

    after = Closure(function, call.fixed)
    kept = {p.content for p in after.places if isinstance(p.content, Value)} & recording.new.keys()
    if built := [
        value
        for value in kept
        if value._call is None and not isinstance(recording.new[value], Tracer)
    ]:
        # Layers that build on first use have made their weights. Start again from those.
        for value in built:
            value._data, value._grad, value._live = recording.new[value], None, False
        recording, stand_ins = _trace(function, after, live, call)
        return recording, stand_ins, Closure(function, call.fixed)

    counters = [
        place for place in changed if isinstance(place.get(), int | float | np.number | np.ndarray)
    ]
    if counters or not closure.names.isdisjoint(_SOURCES_OF_CHANCE):
        # Only a second recording can tell whether the result depends on them.
        reached = [place.get() for place in counters]
        again, _ = _trace(function, after, live, call)
        differs = again.graph.fingerprint() != recording.graph.fingerprint()
        differs |= any(
            a.view is None and not np.array_equal(a.example, b.example)
            for a, b in zip(again.results, recording.results, strict=False)
            if not isinstance(a.example, Value)
        )
        for place, content in zip(counters, reached, strict=True):
            place.set(place.content if differs else content)
        if differs and counters:
            name = counters[0].name
            raise TraceError(
                f"cannot compile a function that changes and uses `{name}`. {_KEEP_STATE}"
            )
        if differs:
            raise TraceError(
                f"cannot compile a function that draws random numbers: {_DRAW_OUTSIDE}"
            )
        after = Closure(function, call.fixed)
    return recording, stand_ins, after


def _trace(
    function: Callable[..., Any], closure: Closure, live: list[Place], call: Arguments
) -> tuple[Recording, list[Value]]:
    known = (*call.items, *(place.content for place in closure.places))
    recording = Recording(target_for([x for x in known if isinstance(x, Value | np.ndarray)]))
    given, stand_ins = [], []
    for x, is_input in zip(call.items, call.traced, strict=True):
        if is_input and isinstance(x, Value):
            stand_ins.append(x := Value(x.payload, x.label, x.requires_grad))
        elif is_input:
            x = recording.input(x, "an argument")
        given.append(x)
    args, kwargs = call.rebuild(given)
    recording.run(lambda: function(*args, **kwargs), live)
    for place in recording.rebound:
        raise TraceError(f"cannot compile a function that assigns to `{place.name}`. {_KEEP_STATE}")
    if any(r.view is None and r.example is v for r in recording.results for v in stand_ins):
        raise Uncompilable
    return recording, stand_ins
