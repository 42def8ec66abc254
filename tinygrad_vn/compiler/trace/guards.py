"""The checks that compiled code is still right for a call.

They are written out as one Python expression, which runs several times faster than a loop over
them would. The text holds only generated names; every object is passed in under one of those.
"""

from collections.abc import Callable, Sequence
from keyword import iskeyword
from typing import Any

import numpy as np

from .reads import MISSING, Place, Reads


def kind_of(x: Any) -> Any:
    """What compiled code assumes of an input whose entries may change."""
    if isinstance(x, np.ndarray):
        return type(x), x.shape, x.strides, x.dtype, x.flags.aligned
    return type(x), type(x) is int and abs(x) >= LARGEST_INTEGER


LARGEST_INTEGER = 2**53  # Up to here, 64-bit integers and floats do what Python's do.


def same(a: Any, b: Any) -> bool:
    """Whether two objects are one, or are numbers or texts that nothing could tell apart."""
    plain = type(a) is type(b) and isinstance(a, int | float | str | np.number)
    return a is b or (plain and repr(a) == repr(b))


class Checks:
    """Conditions, each with the place or the name that it is about."""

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

    def function(self, parameters: str = "", result: str = "True") -> Callable[..., Any]:
        """A function that gives `result` if all the conditions hold, and otherwise False."""
        every = " and ".join(f"({condition})" for condition, _ in self.conditions) or "True"
        every = f"{result} if {every} else False"
        scope = dict(self.scope)
        exec(
            f"def holds({parameters}):\n try: return {every}\n except Exception: return False",
            scope,
        )
        return scope["holds"]  # type: ignore[no-any-return]

    def failures(self) -> list[Any]:
        """What each condition that does not hold is about."""
        found = []
        for condition, about in self.conditions:
            try:
                holds = eval(condition, self.scope)
            except Exception:
                holds = False
            found += [] if holds else [about]
        return found


def guard(reads: Reads, live: Sequence[Place]) -> Checks:
    """That every place holds what it does now, or for those in `live`, the same kind of thing."""
    checks, inputs = Checks(), set(live)
    for place in reads.places:
        if place in inputs:
            checks.add(place, "{0}({1}()) == {2}", kind_of, place.get, kind_of(place.content))
        elif place.content is MISSING:
            in_dict = not place.attribute
            test = "{1} not in {0}" if in_dict else "{2}() is {3}"
            checks.add(place, test, place.holder, place.key, place.get, MISSING)
        elif not isinstance(place.holder, tuple):
            read = _reading(place)
            test = f"{read} is {{2}} or {{3}}({read}, {{2}})"
            checks.add(place, test, place.holder, place.key, place.content, same)
    for name, x, copy in reads.containers:
        if isinstance(x, dict):  # The order of the keys is that of a loop over it.
            checks.add(name, "[*{0}] == {1}", x, [*copy])
        elif isinstance(x, set):
            checks.add(name, "{0} == {1}", x, {*copy})
        else:
            checks.add(name, "len({0}) == {1}", x, len(copy))
    for name, x, copy in reads.namespaces:
        checks.add(f"an attribute of {name}", "len({0}) == {1}", x, len(copy))
    for where, array in reads.arrays:
        if where not in inputs:
            reads.copies.append((array, content := array.tobytes()))
            checks.add(
                where, "{0}.tobytes() == {1} and {0}.shape == {2}", array, content, array.shape
            )
    return checks


def _reading(place: Place) -> str:
    if not place.attribute:
        return "{0}[{1}]"
    simple = place.key.isidentifier() and place.key.isascii() and not iskeyword(place.key)
    return "{0}." + place.key if simple else "getattr({0}, {1})"


def subject(about: Place | str) -> str:
    return about if isinstance(about, str) else about.name
