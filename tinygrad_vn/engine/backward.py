"""Backpropagation: the chain rule, applied from the result back to the leaves."""

from collections.abc import Callable, Container, Iterator
from heapq import heapify, heappop, heappush
from typing import Any

import numpy as np

from .careful import CarefulPass
from .mode import current
from .payload import fitted, is_finite
from .pieces import add, whole

# Pairs of a value and its gradient, or of a value and one share of its gradient.
Pairs = Iterator[tuple[Any, Any]]


def sweep(seeds: dict[Any, Any], since: int, shares_of: Callable[..., Pairs]) -> Pairs:
    """Yield each value behind the results in `seeds`, with its gradient.

    A value's gradient is the sum of one share from each of its uses. Every use is newer than the
    value itself, so if the newest always goes first, each sum is complete when its turn comes.

    Take L = h·h + h with h = x·x at x = 3. L passes 1 to h·h and 1 to h. Then h·h passes 9 to h
    twice. Now h is the newest, with 19, and it passes 19·3 to x twice, for 114.

    Args:
        seeds: The results to start from, each with its own gradient.
        since: Values with a lower serial number are treated as constants.
    """
    totals = dict(seeds)
    waiting = [(-value.serial, value) for value in seeds]  # A heap gives its smallest item first.
    heapify(waiting)
    while waiting:
        _, value = heappop(waiting)
        g = whole(totals.pop(value))
        yield value, g
        if value.call is None:
            continue  # A leaf has no inputs.
        for x, share in shares_of(value, g, since):
            if x in totals:
                totals[x] = add(totals[x], share)
            else:
                totals[x] = share
                heappush(waiting, (-x.serial, x))


def shares_of(value: Any, g: Any, since: int) -> Pairs:
    """Each input of `value` that needs a gradient, with what the gradient `g` adds to it."""
    op, inputs, seen, params = call = value.call
    numbers = call.for_rules()
    for i, x in enumerate(inputs):
        if x is not None and x.serial >= since:
            share = op.share(i, g, numbers, params)
            if share is not None:
                yield x, fitted(share, seen[i + 1], op)


def plain_sweep(seeds: dict[Any, Any], since: int) -> Pairs:
    """The chain rule with plain products, which is nearly always enough."""
    return sweep(seeds, since, shares_of)


@np.errstate(all="ignore")
def gradients(
    seeds: dict[Any, Any], since: int = 1, only: Container[Any] | None = None, record: bool = False
) -> dict[Any, Any]:
    """The gradient of each value behind `seeds`, or of those in `only`. No `.grad` changes.

    A plain product makes NaN of 0 · inf, even where the 0 is a branch that `where` did not take.
    So if inf or NaN comes out, a slower pass runs again and leaves out what is on no path.

    Args:
        record: Run the rules on values, so that the gradients can be differentiated in turn.
    """

    def wanted(pairs: Pairs) -> dict[Any, Any]:
        return dict(pairs) if only is None else {x: g for x, g in pairs if x in only}

    recorded = record or any(hasattr(seed, "tracked") for seed in seeds.values())
    if not recorded and not current().watch:  # Otherwise a failed try would leave traces.
        found = wanted(plain_sweep(seeds, since))
        if all(is_finite(g) for x, g in found.items() if only or x.is_leaf):
            return found
    return wanted(sweep(seeds, since, CarefulPass(seeds, record).shares_of))


def ancestors(root: Any, since: int = 1) -> list[Any]:
    """`root` and the tracked values behind it, oldest first, not looking past serial `since`."""
    found, stack = {root.serial: root}, [root]
    while stack:
        value = stack.pop()
        if value.serial >= since and (call := value.call):
            for x in call.inputs:
                if x is not None and x.serial and x.serial not in found:
                    found[x.serial] = x
                    stack.append(x)
    return [found[serial] for serial in sorted(found)]
