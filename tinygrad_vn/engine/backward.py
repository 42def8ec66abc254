"""Backpropagation: the chain rule, applied from the result back to the leaves."""

from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from typing import Any

import numpy as np

from .careful import CarefulPass
from .mode import current
from .payload import fitted, is_finite
from .pieces import add, whole

# Pairs of a value and its gradient, or of a value and one share of its gradient.
Pairs = Iterable[tuple[Any, Any]]


def sweep(seeds: dict[Any, Any], since: int, find_shares: Callable[..., Pairs]) -> Pairs:
    """Yield each value behind the results in `seeds`, with its gradient.

    A value's gradient is the sum of one share from each of its uses. Every use is newer than the
    value itself, so if the newest always goes first, each sum is complete when its turn comes.

    Take L = h·h + h with h = x·x at x = 3. L passes 1 to h·h and 1 to h. Then h·h passes 9 to h
    twice. Now h is the newest, with 19, and it passes 19·3 to x twice, for 114.

    Read `add` as + and skip `whole`. They let the share from `x[i]` stay as small as `x[i]`.

    Args:
        seeds: The results to start from, each with its own gradient.
        since: Values with a lower serial number get no share. With 1, that is only the constants.
            `grad(f)` passes a higher one, to leave out all that was made before `f` began.
    """
    totals = dict(seeds)
    # A heap gives its smallest item first. Leaves have no inputs, so they need no turn.
    waiting = sorted([(-value.serial, value) for value in seeds if value.call])
    while waiting:
        _, value = heappop(waiting)
        g = whole(totals.pop(value))
        yield value, g
        for x, share in find_shares(value, g, since):
            if x in totals:
                totals[x] = add(totals[x], share)
            else:
                totals[x] = share
                if x.call:
                    heappush(waiting, (-x.serial, x))
    for leaf, total in totals.items():
        yield leaf, whole(total)


def shares_of(value: Any, g: Any, since: int) -> Pairs:
    """Each input of `value` that needs a gradient, with what the gradient `g` adds to it."""
    call, shares = value.call, []
    op, numbers = call.op, call.for_rules()
    for i, x in enumerate(call.inputs):
        if x is not None and x.serial >= since:
            share = op.share(i, g, numbers, call.params)
            if share is not None:  # `fitted` undoes broadcasting, and gives it the input's dtype.
                shares.append((x, fitted(share, call.seen[i + 1], op)))
    return shares


def plain_sweep(seeds: dict[Any, Any], since: int) -> Pairs:
    """The chain rule with plain products, which is nearly always enough."""
    return sweep(seeds, since, shares_of)


def careful_sweep(seeds: dict[Any, Any], since: int = 1, record: bool = False) -> Pairs:
    """The chain rule without entries that ops ignored. With `record` it is differentiable too."""
    watch = current().watch
    own = watch and watch.sweep(seeds, since, record)
    return own or sweep(seeds, since, CarefulPass(seeds, record).shares_of)


@np.errstate(all="ignore")
def gradients(
    seeds: dict[Any, Any], collect: Callable[[Pairs], dict[Any, Any]] = dict, since: int = 1
) -> dict[Any, Any]:
    """The gradients that `collect` keeps of a sweep from `seeds`. By default that is all of them.

    A plain product makes NaN of 0 · inf, even where the 0 is a branch that `where` did not take.
    So if inf or NaN comes out, a slower pass runs again and leaves out such branches.
    """
    if not current().watch:  # A watch is to hear of each share only once.
        found = collect(plain_sweep(seeds, since))
        if all(map(is_finite, found.values())):
            return found
    return collect(careful_sweep(seeds, since))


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
