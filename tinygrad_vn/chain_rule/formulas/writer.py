"""The formulas of a derivation. Each comes from running an op, or its rule, on symbols."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.op import Call, Op
from ...engine.operand import axes_of
from ...engine.ops import shape_of
from ...engine.value import Value
from ...losses import BINARY, CATEGORICAL
from ..paths.factor_graph import Hop
from ..paths.links import feeding, kind_of, numbered, rule_of
from .expression import ONE, ZERO, Apply, Expr, Number, Symbol, apply, operations, product, total
from .notation import Names
from .symbols import NoFormula, Symbolic, product_terms

MAX_OPERATIONS = 12
_MAX_DEPTH = 6  # How far to look behind a node with no label for labelled ones.
# These ops compute from the logits, for accuracy. A reader knows them by what the lesson writes.
_AS_IN_THE_LESSON: dict[Op, Callable[..., Symbolic]] = {
    BINARY: lambda p, y: -y * ops.LOG(p) - (1 - y) * ops.LOG(1 - p),
    CATEGORICAL: lambda p, y: ops.WHERE(y != 0, -y * ops.LOG(p), 0.0),
}


class Formulas:
    """Writes formulas about one sample, or about the whole graph if `sample` is None."""

    def __init__(self, names: Names, sample: int | None, may_name: bool = True) -> None:
        """With `may_name`, an unlabelled node that has no short formula is called u₁, u₂, …"""
        self.names, self.sample, self.may_name = names, sample, may_name

    def derivative(self, routes: list[list[Hop]]) -> Expr | None:
        """The formula of the factor that adds up `routes`, unless it is too long to help."""
        if not routes:
            return None
        return _if_short(lambda: total(product(map(self._slope, route)) for route in routes))

    def definition(self, node: Value, entry: int) -> Expr | None:
        """How an entry was computed from named ones, if that can be said briefly."""
        call = node.call
        if call is None or call.op is ops.IDENTITY:
            return None
        formula = _if_short(lambda: self._result(call, _MAX_DEPTH).at(entry))
        inputs = [x for _, x in feeding(call)]
        named = all(isinstance(x, Value) and self.names.knows(x) for x in inputs)
        if formula is None and named and len(inputs) <= 3 and call.op.kind != "elementwise":
            return Apply(call.op, tuple(map(self.names.whole, inputs)))
        return formula

    def _slope(self, step: Hop) -> Expr:
        call, kind = step.call, kind_of(step.call)
        if kind == "move" or call.op is ops.WHERE:  # These have a link only where they copy.
            return ONE
        if kind == "contract":
            return self._product_slope(step)
        rule = rule_of(call.op, step.position, textbook=True)
        if not callable(rule):
            return Number(float(rule))
        out, inputs = self._tensor(step.node, call.seen[0]), self._inputs(call, _MAX_DEPTH)
        if kind == "elementwise":
            return Symbolic.of(rule(out, *inputs, **call.params)).spread_at(out.shape, step.target)

        if call.op in (ops.MAX, ops.MIN) and _winners(call).flat[step.target] == 1:
            return apply(ops.EQUAL, inputs[0].at(step.source), out.at(step.target))

        g = Symbolic(out.shape, lambda entry: ONE if entry == step.target else ZERO)
        share, shape = (
            Symbolic.of(rule(g, out, *inputs, **call.params)),
            inputs[step.position].shape,
        )
        copies = np.flatnonzero(np.broadcast_to(numbered(shape), share.shape) == step.source)
        slope = total(map(share.at, copies.tolist()))
        return self._with_batch_size(slope, call) if call.op is ops.MEAN else slope

    def _product_slope(self, step: Hop) -> Expr:
        """In a matrix product, the slope of the one plain product that holds the source."""
        a, b = self._inputs(step.call, _MAX_DEPTH)
        pairs = product_terms(a.shape, b.shape, step.target)
        i, j = next(pair for pair in pairs if pair[step.position] == step.source)
        pair = Symbolic((), lambda _: a.at(i)), Symbolic((), lambda _: b.at(j))
        slope: Symbolic = rule_of(ops.MULTIPLY, step.position)(None, *pair)
        return slope.at(0)

    def _with_batch_size(self, slope: Expr, mean: Call) -> Expr:
        """1/64 as 1/m, if the mean runs over a batch of 64."""
        m, shape = self.names.notation.samples, shape_of(mean.seen[1])
        if m in (None, 1) or shape[:1] != (m,) or 0 not in axes_of(shape, mean.params["axis"]):
            return slope
        rest = np.size(mean.seen[1]) / np.size(mean.seen[0]) / shape[0]
        return apply(ops.DIVIDE, ONE, product([Number(rest), Symbol("m", shape[0], "count")]))

    def _inputs(self, call: Call, depth: int) -> list[Symbolic]:
        pairs = zip(call.inputs, call.seen[1:], strict=True)
        return [self._tensor(x, seen, depth - 1) for x, seen in pairs]

    def _result(self, call: Call, depth: int) -> Symbolic:
        inputs = self._inputs(call, depth)
        if call.op is ops.WHERE:  # The branch is known, and its condition may have no formula.
            inputs[0] = Symbolic.of(call.seen[1])
        elif call.op.kind == "elementwise":
            # An input that has a gradient, but gets none here, is there only for accuracy.
            inputs = [
                tensor
                for i, (tensor, x) in enumerate(zip(inputs, call.inputs, strict=True))
                if rule_of(call.op, i) is not None or not getattr(x, "serial", 0)
            ]
        if call.op in _AS_IN_THE_LESSON:
            return _AS_IN_THE_LESSON[call.op](*inputs[:2])
        return inputs[0].apply_op(call.op, tuple(inputs), call.params)

    def _tensor(self, x: Any, payload: Any, depth: int = _MAX_DEPTH - 1) -> Symbolic:
        """`x` in terms of named nodes. What cannot be put that way gets a name of its own."""
        if not isinstance(x, Value) or not (self.names.knows(x) or x.serial or x.call):
            return Symbolic.of(payload)

        def at(entry: int) -> Expr:
            call = x.call
            if call and depth > 0 and not self.names.knows(x) and _unchanged(call, payload):
                # A part that could have a name of its own gets half of the room.
                limit = MAX_OPERATIONS // 2 if self.may_name else MAX_OPERATIONS
                formula = _if_short(lambda: self._result(call, depth).at(entry), limit)
                if formula is not None:
                    return formula
            if call and not (self.may_name or self.names.knows(x)):
                raise NoFormula(call.op.name)
            return self.names.symbol(x, entry, payload, self.sample)

        return Symbolic(shape_of(payload), at)


def _winners(call: Call) -> Any:
    """For each result of a maximum or minimum, how many entries share its gradient."""
    (out, x), axis = call.seen, call.params["axis"]
    return np.asarray(np.sum(x == ops.spread(out, x, axis), axis))


def _unchanged(call: Call, payload: Any) -> bool:
    """Whether nobody had assigned to the result's `.data` by the time that it was used."""
    return payload is call.seen[0] or np.array_equal(payload, call.seen[0], equal_nan=True)


def _if_short(write: Callable[[], Expr], limit: int = MAX_OPERATIONS) -> Expr | None:
    try:
        with np.errstate(all="ignore"):
            formula = write()
    except Exception:  # A user's rule may do anything that arrays allow and symbols do not.
        return None
    return formula if operations(formula) <= limit else None
