"""Functions that choose, entry by entry, between their inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine.dispatch import NotHonoured
from ..engine.ops import WHERE
from .helpers import array
from .registry import implements


@implements(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if len(choices) not in (0, 2):
        raise ValueError("np.where takes a condition and both x and y, or the condition alone")
    return WHERE(condition, *choices) if choices else np.nonzero(condition)


@implements(np.select)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"np.select needs one choice for each condition, but got {len(condlist)} "
            f"condition(s) and {len(choicelist)} choice(s)"
        )
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = WHERE(condition, choice, default)
    return default


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for choose, old, new in ((np.maximum, a_min, min), (np.minimum, a_max, max)):
        if old is not None and new is not None:
            raise ValueError("np.clip takes a_min and a_max, or min and max, but not both")
        if (limit := new if old is None else old) is not None:
            a = choose(a, limit)
    return a


@implements(np.fmax)
def fmax(x1: Any, x2: Any) -> Any:
    return np.maximum(WHERE(np.isnan(x1), x2, x1), WHERE(np.isnan(x2), x1, x2))


@implements(np.fmin)
def fmin(x1: Any, x2: Any) -> Any:
    return np.minimum(WHERE(np.isnan(x1), x2, x1), WHERE(np.isnan(x2), x1, x2))


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not copy:
        raise NotHonoured("copy=False")
    if x.dtype.kind != "f":
        return x
    largest = float(np.finfo(x.dtype).max)
    fills = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    return select([np.isnan(x), x == np.inf, x == -np.inf], [array(y, x.dtype) for y in fills], x)
