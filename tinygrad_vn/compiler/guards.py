"""The checks that compiled code is still right for a call.

They are written out as one Python expression, which runs several times faster than a loop over
them would. The text holds only generated names; every object is passed in under one of those.
"""

import pickle
from collections.abc import Callable
from keyword import iskeyword
from typing import Any

import numpy as np

from .closure import Closure, Place


def kind_of(x: Any) -> Any:
    """What compiled code assumes of an input whose entries may change."""
    return (
        type(x)
        if not isinstance(x, np.ndarray)
        else (type(x), x.shape, x.strides, x.dtype, x.flags.aligned)
    )


def same(a: Any, b: Any) -> bool:
    """Whether two objects are one, or are numbers or texts that nothing could tell apart."""
    plain = type(a) is type(b) and isinstance(a, int | float | str | np.number)
    return a is b or (plain and repr(a) == repr(b))


class Checks:
    """Conditions, each with the name of what it is about."""

    def __init__(self) -> None:
        self.scope: dict[str, Any] = {}
        self.conditions: list[tuple[str, Any]] = []

    def add(self, about: Any, template: str, *objects: Any) -> None:
        """`template`, with each `{0}`, `{1}`, … standing for one of `objects`."""
        names = [f"x{id(x)}" for x in objects]
        self.scope |= zip(names, objects, strict=True)
        self.conditions.append((template.format(*names), about))

    def extend(self, other: "Checks") -> None:
        self.scope |= other.scope
        self.conditions += other.conditions

    def function(self, parameters: str = "") -> Callable[..., bool]:
        """A function that says whether all the conditions hold."""
        every = " and ".join(f"({condition})" for condition, _ in self.conditions) or "True"
        scope = dict(self.scope)
        exec(
            f"def holds({parameters}):\n try: return {every}\n except Exception: return False",
            scope,
        )
        return scope["holds"]  # type: ignore[no-any-return]

    def first_failure(self) -> Any:
        """What the first condition that does not hold is about."""
        for condition, about in self.conditions:
            try:
                if not eval(condition, self.scope):
                    return about
            except Exception:
                return about
        return None


def guard(closure: Closure, live: set[Any]) -> Checks:
    """That every place holds what it does now, or for the addresses in `live`, the same kind."""
    checks = Checks()
    for name, x in closure.containers:
        if isinstance(x, dict) and all(isinstance(key, str | int) for key in x):
            checks.add(name, "[*{0}] == {1}", x, [*x])  # Their order is that of a loop over it.
        else:
            checks.add(name, "len({0}) == {1}", x, len(x))
    for place in closure.places:
        if place.address in live:
            checks.add(place, "{0}({1}()) == {2}", kind_of, place.get, kind_of(place.content))
        elif not isinstance(place.holder, tuple):
            _guard_place(checks, place)
        if place.address not in live and isinstance(array := place.content, np.ndarray):
            checks.add(
                place,
                "{0}.tobytes() == {1} and {0}.shape == {2}",
                array,
                array.tobytes(),
                array.shape,
            )
    for name, x in closure.opaque:
        checks.add(name, "{0}({1}) == {2}", _contents, x, _contents(x))
    return checks


def _guard_place(checks: Checks, place: Place) -> None:
    read = "{0}[{1}]"
    if place.attribute:
        read = (
            "{0}." + place.key
            if place.key.isidentifier() and place.key.isascii() and not iskeyword(place.key)
            else "getattr({0}, {1})"
        )
    checks.add(
        place,
        f"{read} is {{2}} or {{3}}({read}, {{2}})",
        place.holder,
        place.key,
        place.content,
        same,
    )


def _contents(x: Any) -> Any:
    return set(x) if isinstance(x, set) else pickle.dumps(np.asarray(x))
