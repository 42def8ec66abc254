"""Checks of single settings, with messages that name the setting."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

T = TypeVar("T")


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """`value` as an int, if it is one and is at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def number(
    name: str,
    value: Any,
    *,
    least: float = -math.inf,
    above: float = -math.inf,
    below: float = math.inf,
) -> float:
    """`value` as a float, if it is finite and within the bounds."""
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not (least <= float(value) and above < float(value) < below):
        bounds = {"at least": least, "above": above, "below": below}
        wanted = [f"{word} {bound:g}" for word, bound in bounds.items() if math.isfinite(bound)]
        raise ValueError(f"{name} must be {' and '.join(['finite', *wanted])}, not {value}")
    return float(value)


def choice(what: str, name: Any, table: Mapping[str, T]) -> T:
    """The entry of `table` called `name`, in any case."""
    if not isinstance(name, str) or name.lower() not in table:
        raise ValueError(f"unknown {what} {name!r}; choose from {', '.join(table)}")
    return table[name.lower()]
