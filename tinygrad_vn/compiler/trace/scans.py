"""Tracing a scan. Its function runs once, on tracers that stand for every step.

Values record that one step as they record anything else. A carry closes the graph into a circle:
its inputs are what it starts as, and the last carry, which comes from the carry after the step.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engine.batched import RULES, Batch, Batched, broadcasting
from ...engine.mode import is_recording
from ...engine.op import Call, Op
from ...engine.ops import ASTYPE, BROADCAST, shape_of
from ...engine.payload import is_number
from ...engine.pieces import operands_in
from ...engine.scan import Body
from ...engine.value import Value, payload_of
from ..errors import Uncompilable
from ..passes import graph as g
from ..passes.graph import Steps, is_native
from .bytecode import stopping_at
from .guards import guard, subject
from .reads import Reads
from .tracer import Trace, Tracer


class Scan(NamedTuple):
    graph: Trace
    steps: Steps

    def tracer(self, x: Any) -> Tracer:
        return x if type(x) is Tracer else Tracer(self.graph, self.graph.constant(x), x)


def _op(name: str, forward: Callable[..., Any], rule: Any) -> Op:
    """An op whose `forward` makes a node. Batches lie along the axes before `axis`."""
    return Op(
        name,
        lambda x, scan, axis: forward(scan.tracer(x), scan.graph, scan.steps, axis),
        rule,
        kind="opaque",
        linear=True,
    )


def _each(x: Tracer, graph: Trace, steps: Steps, axis: int) -> Tracer:
    return Tracer(graph, graph.each(x.node, steps), x.example)


def _row(x: Any, graph: Trace, steps: Steps, axis: int) -> Tracer:
    x = np.moveaxis(x, axis, 0)
    return Tracer(graph, graph.row(x.node, steps), x.example[0])


def _stacked(x: Tracer, graph: Trace, steps: Steps, axis: int) -> Any:
    example = np.broadcast_to(x.example, (steps.length, *x.shape))
    stack: Any = Tracer(graph, graph.stacked(x.node, steps), example)
    return np.moveaxis(stack, 0, axis).copy()


def _total(x: Tracer, graph: Trace, steps: Steps, axis: int) -> Tracer:
    return Tracer(graph, graph.total(x.node, steps), x.example)


def _last(x: Tracer, graph: Trace, steps: Steps, axis: int) -> Tracer:
    return Tracer(graph, graph.add(g.Last, x.shape, x.dtype, [x.node]), x.example)


# A gradient inside a scan is one for each step. `sweeps.py` adds them up where they leave it.
EACH = _op("each_step", _each, lambda g, *_, **__: g)
ROW: Op = _op("row_of_step", _row, lambda g, *_, **where: STACKED(EACH(g, **where), **where))
STACKED: Op = _op("stack_steps", _stacked, lambda g, *_, **where: ROW(g, **where))
TOTAL = _op("sum_steps", _total, lambda g, *_, **where: EACH(g, **where))
_LAST = _op("last_step", _last, None)
# The first input of these two is their result. `sweeps.py` differentiates them.
CARRY = Op("carry", lambda own, first, last, **_: own, None, 1, None, kind="opaque")
FINAL = Op("last_carry", lambda own, following, **_: own, None, 1, kind="opaque")
RULES.update(dict.fromkeys((CARRY, FINAL), broadcasting))


def unbatched(x: Any) -> Any:
    return unbatched(x.stack) if type(x) is Batched else x


def _batches(x: Any) -> tuple[Batch, ...]:
    return (x.batch, *_batches(x.stack)) if type(x) is Batched else ()


class Form(NamedTuple):
    """All that a step can tell of a carry, but its shape and its entries."""

    batches: tuple[Batch, ...]  # The innermost first.
    dtype: np.dtype[Any]
    is_number: bool
    is_value: bool
    tracked: bool

    @staticmethod
    def of(x: Any) -> "Form":
        payload, is_value = payload_of(x), isinstance(x, Value)
        dtype = np.dtype(getattr(payload, "dtype", type(payload)))
        tracked = is_value and x.tracked and is_recording()
        return Form(_batches(payload), dtype, is_number(payload), is_value, tracked)

    def joined(self, other: "Form") -> "Form":
        """The form of a carry that is like this one at some steps, and like `other` at others."""
        batches = sorted({*self.batches, *other.batches}, key=lambda batch: -batch.serial)
        kinds = (x.dtype.type(0).item() if x.is_number else x.dtype for x in (self, other))
        number = self.is_number and other.is_number
        is_value, tracked = self.is_value or other.is_value, self.tracked or other.tracked
        return Form(tuple(batches), np.result_type(*kinds), number, is_value, tracked)

    def bare(self, x: Any) -> Any:
        """The numbers of `x` in this dtype, with an axis for each batch."""
        x = payload_of(x)
        x = x if self.is_number and Form.of(x).dtype == self.dtype else ASTYPE(x, dtype=self.dtype)
        for batch in self.batches:
            x = batch.stack_of(x)
        return x

    def dressed(self, x: Any) -> Any:
        """The payload whose bare numbers `x` has."""
        x = x.with_example(np.asarray(x.example).item()) if self.is_number else x
        for batch in reversed(self.batches):
            x = Batched(batch, x)
        return x


class Recurrence:
    """A carry: `now` at each step. `close` says what follows it."""

    def __init__(self, scan: Scan, first: Any, form: Form, backwards: bool) -> None:
        self.scan, self.form, self._settings = scan, form, {"scan": scan, "backwards": backwards}
        bare = scan.tracer(form.bare(first))
        self._node = scan.graph.carry(bare.node, scan.steps, backwards)
        self._tracer = Tracer(scan.graph, self._node, bare.example)
        self.now = own = form.dressed(self._tracer.copy())
        if form.is_value:
            inputs = [None, first if isinstance(first, Value) else None, None]
            call = Call(CARRY, inputs, [own, own, payload_of(first), 0.0], self._settings)
            self.now = Value.wrap(own, call if form.tracked else None, form.tracked)

    def close(self, following: Any) -> Any:
        """Gives the carry after the last step."""
        scan, form = self.scan, self.form
        following = EACH(following, scan=scan, axis=0)
        self._node.next = scan.tracer(form.bare(following)).node
        last = form.dressed(_LAST(self._tracer, scan=scan, axis=0))
        if not form.tracked:
            return Value.wrap(last) if form.is_value else last
        inputs = [None, following if isinstance(following, Value) else None]
        call = Call(FINAL, inputs, [last, last, payload_of(following)], self._settings)
        final = Value.wrap(last, call, tracked=True)
        self.now.call.inputs[2] = final
        return final


def close_circles(copies: dict[Value, Value]) -> None:
    """Give the copy of each carry its last carry, which did not yet exist when it was made."""
    for old, new in copies.items():
        if old.op is CARRY and (call := old.call) and new.call:
            new.call.inputs[2] = copies.get(call.inputs[2])  # type: ignore[index]


def traced_scan(graph: Trace, body: Body, length: int, watch_values: Callable[[], Any]) -> Any:
    """The last carry and the stacked results, or None if the steps must be traced one by one.

    A carry that starts as 0.0 may come back as a float32 value. The function is then traced again.

    Args:
        watch_values: Gives a function that says whether all values are as they were until then.
    """
    forms = [*map(Form.of, body.init)]
    given = [*body.init, *body.xs]
    if length == 1 or not all(np.size(x) and is_native(Form.of(x).dtype) for x in given):
        return None
    while True:
        scan = Scan(graph, Steps(length, graph.scan))
        alarms, calls = len(graph.alarms), len(graph.must_run)
        graph.scan, graph.has_scans = scan.steps, True
        try:
            carries = [
                Recurrence(scan, *pair, False) for pair in zip(body.init, forms, strict=True)
            ]
            rows = [ROW(x, scan=scan, axis=0) for x in body.xs]
            for row in rows:
                if type(row) is Tracer:
                    row.owner = "a row of a scan"
            following, ys = _step(body, [carry.now for carry in carries], rows, watch_values)
        finally:
            graph.scan = scan.steps.outer
        came = [*map(Form.of, following)]
        wider = [*map(Form.joined, forms, came)]
        if wider == forms and [x.dtype for x in came] == [x.dtype for x in forms]:
            break
        del graph.alarms[alarms:], graph.must_run[calls:]
        if wider == forms:  # The first step has a wider dtype than the others.
            return None
        forms = wider
    last = [*map(Recurrence.close, carries, following)]
    last = [_activated_again(scan, x) or [y] for x, y in zip(following, last, strict=True)]
    return [x for (x,) in last], [_stack(scan, y) for y in ys]


def _activated_again(scan: Scan, x: Any) -> list[Value]:
    """A loss looks behind a sigmoid for its input. So the last one is made from that."""
    call = x.call if isinstance(x, Value) else None
    if not call or len(call.inputs) != 1 or operands_in(call.params):
        return []
    (z,) = call.inputs
    if call.op.keeps_input:
        inputs = [Recurrence(scan, np.zeros(z.shape), Form.of(z), False).close(z)]
    else:
        inputs = _activated_again(scan, z) if call.op.kind == "move" else []
    return [call.op(y, **call.params) for y in inputs]


def _stack(scan: Scan, y: Any) -> Any:
    if not np.size(y):
        return BROADCAST(y, shape=(scan.steps.length, *shape_of(y)))
    return STACKED(EACH(y, scan=scan, axis=0), scan=scan, axis=0)


def _step(
    body: Body, carry: Sequence[Any], rows: Sequence[Any], watch_values: Callable[[], Any]
) -> Any:
    """Call the function, which would have been called at every step, and so must change nothing."""
    reads = Reads(body.f, ())
    checks, unchanged = guard(reads, ()), watch_values()
    with stopping_at(reads.unknown, reads.files):
        result = body(carry, rows)
    if changed := [f"`{subject(x)}`" for x in checks.failures()] + ["a Value"] * (not unchanged()):
        raise Uncompilable(f"the function of a scan changes {changed[0]}. Keep that in the carry")
    return result
