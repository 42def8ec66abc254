"""The backward pass of a recording that has scans or a tape in it.

Neither carries the careful pass's masks: every entry counts as on a path. That can only turn a
right gradient into NaN or inf, so an alarm leaves a call in which one comes out to Python.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...engine import backward
from ...engine.batched import Batched, open_batches
from ...engine.careful import CarefulPass
from ...engine.errors import anywhere
from ...engine.op import Call, Op
from ...engine.payload import dtype_of, fitted
from ...engine.pieces import whole
from ...engine.value import Value
from ..passes.graph import Steps, depth_of
from .scans import CARRY, EACH, FINAL, ROW, STACKED, TOTAL, Form, Recurrence, Scan, unbatched
from .tracer import Trace, Tracer


def sweep(graph: Trace, seeds: dict[Any, Any], since: int, record: bool) -> Any:
    """The pairs of `backward.careful_sweep`, or None if that itself will do."""
    if not graph.has_scans and not graph.tape:
        return None
    return _Pass(graph, seeds, record).run(seeds, since)


def _steps_of(payload: Any) -> Steps | None:
    return x.node.steps if type(x := unbatched(payload)) is Tracer else None


@functools.lru_cache(maxsize=1024)
def _share(op: Op, i: int) -> Callable[..., Any]:
    return lambda g, *seen: op.share(i, g, seen, {})


def _checked(g: Any) -> Any:
    anywhere(g - g != 0)
    return g


def _inputs(value: Value) -> Any:
    return call.inputs if (call := value.call) else ()


def _zeros(x: Value) -> Any:
    return np.zeros(x.shape, x.dtype)[()]


class _Pass(CarefulPass):
    """The gradient of a carry is a carry too, which runs the other way."""

    def __init__(self, graph: Trace, seeds: dict[Any, Any], record: bool) -> None:
        super().__init__(seeds, record)
        self.graph, self.lost_masks = graph, False
        self.gradients: dict[Value, Recurrence] = {}  # By the last carries that they start from.

    def run(self, seeds: dict[Any, Any], since: int) -> Iterator[tuple[Any, Any]]:
        seeds = dict(seeds)
        roots = [*seeds] if self.graph.has_scans else []
        for x in (x for root in roots for x in backward.ancestors(root, since)):
            # Even if nothing uses the last carry, each step's still feeds the next.
            if x.serial >= since and x.op is FINAL and x not in seeds:
                seeds[x], self.on_path[x] = _zeros(x), True
        for value, g in backward.sweep(seeds, since, self.shares_of):
            yield value, g
            if self.lost_masks and not any(
                x is not None and x.serial >= since for x in _inputs(value)
            ):
                numbers = g.payload if isinstance(g, Value) else g
                if not self.graph.tape or self.graph.taped(_checked, [numbers]) is None:
                    _checked(numbers)

    def shares_of(self, value: Any, g: Any, since: int) -> Any:
        return self._on_tape(value, g, since) or self._off_tape(value, g, since)

    def _on_tape(self, value: Value, g: Any, since: int) -> list[tuple[Any, Any]] | None:
        """The plain shares of an op on the tape, at one instruction each."""
        call: Any = value.call
        out, shares = call.seen[0], []
        if type(out) is not Tracer or out.slot < 0 or call.params or self.record or self.by_seed:
            return None
        if call.op.kind != "elementwise" or out.dtype != float or type(g) is Batched:
            return None
        for i, (x, rule) in enumerate(zip(call.inputs, call.op.rules, strict=False)):
            if x is not None and x.serial >= since and rule is not None:
                share = g if rule == 1 else self.graph.taped(_share(call.op, i), (g, *call.seen))
                if share is None:
                    return None
                shares.append((x, share))
                self.on_path[x] = self.lost_masks = True
        return shares

    def _off_tape(self, value: Any, g: Any, since: int) -> Iterator[tuple[Any, Any]]:
        call = value.call
        if call.op not in (CARRY, FINAL, EACH, ROW, STACKED, TOTAL):
            steps = _steps_of(call.seen[0])
            for x, share in super().shares_of(value, g, since):
                yield x, self._summed(share, steps, x)
            return
        self.on_path.pop(value)
        self.lost_masks = True
        i = int(call.op in (CARRY, FINAL))
        if call.op is FINAL:
            self.gradients[value] = self._gradient(call, g)
            share, steps = self.gradients[value].now, None
        elif call.op is CARRY:
            gradient = self.gradients.get(call.inputs[2]) or self._gradient(call, _zeros(value))
            share, steps = gradient.close(g), gradient.scan.steps.outer
        else:
            share, steps = call.op.share(0, g, call.seen, call.params), call.params["scan"].steps
            steps = steps.outer if call.op is ROW else steps
        x = call.inputs[i]
        if x is not None and x.serial >= since:
            self.on_path[x] = True
            yield x, self._summed(fitted(share, call.seen[i + 1], call.op), steps, x)

    def _gradient(self, call: Call, g: Any) -> Recurrence:
        """That of the carry after each step, given `g` for that after the last."""
        tracked = self.record or self.by_seed
        form = Form(tuple(open_batches()), dtype_of(call.seen[0]), False, tracked, tracked)
        return Recurrence(call.params["scan"], g, form, not call.params["backwards"])

    def _summed(self, share: Any, steps: Steps | None, x: Value) -> Any:
        """A value from outside a scan is used at every step, and gets a share from each."""
        outside = max(depth_of(_steps_of(x.payload)), depth_of(self.graph.scan))
        while steps and steps.depth > outside and x.size:
            where: dict[str, Any] = {"scan": Scan(self.graph, steps), "axis": 0}
            share, steps = TOTAL(EACH(whole(share), **where), **where), steps.outer
            self.on_path[x] = self.lost_masks = True
        return share
