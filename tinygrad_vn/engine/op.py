"""An operation as a record: how to compute it, and how to differentiate it."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from . import catalogue

Kind = Literal["elementwise", "move", "reduce", "along", "contract", "opaque"]
Rule = Callable[..., Any] | float | None


class Op:
    """A differentiable operation. Call it on numbers, arrays or `Value`s.

    >>> cube = Op("cube", lambda x: x**3, lambda out, x: 3 * x**2)

    `forward` computes one result with NumPy. One rule follows for each input:

    - An elementwise op gives its local derivative, `rule(out, *inputs)`, or just a number.
    - Any other op gives the gradient of that input, `rule(g, out, *inputs)`, where `g` is the
      gradient of `out`. It may have any shape that the input broadcasts to.
    - `None` says that no gradient flows to that input.

    Keywords of a call reach `forward` and the rules unchanged. Write rules with operators and
    NumPy functions, and with `np.where` in place of `if`: the same rule is also run on `Value`s
    for higher derivatives, and on symbols for printed formulas.

    Args:
        kind: Which input entries reach an output entry. "elementwise": the one at its position.
            "move": one, copied. "reduce": those along the keyword `axis`, which disappears.
            "along": those along `axis`, which stays. "contract": a row and a column.
            "opaque": any.
        scalar: A faster twin of `forward` for Python floats. Where it raises, `forward` decides.
        formulas: Rules as a textbook prints them, where `rules` are written for accuracy.
        selects: Positions of inputs whose entries the op may ignore, as `max` ignores the losers.
            In `careful_sweep`, such an entry gets 0 even where the result's gradient is inf.
        linear: The rules read only the shapes of the inputs, so no copy of them is kept.
        variadic: The op takes any number of inputs, and its one rule takes the position first.
        keeps_input: Remember the input even with no gradient to record, because the result
            rounds away digits that a loss will need: σ(40) is exactly 1, but log(1 − σ) is −40.
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        *rules: Rule,
        kind: Kind = "elementwise",
        scalar: Callable[..., float] | None = None,
        formulas: Sequence[Rule] | None = None,
        selects: Sequence[int] = (),
        linear: bool = False,
        variadic: bool = False,
        keeps_input: bool = False,
    ) -> None:
        if kind not in get_args(Kind):
            raise ValueError(f"op {name!r} has kind {kind!r}; choose from {get_args(Kind)}")
        if not rules:
            raise TypeError(f"op {name!r} needs one derivative rule, or None, for each input")
        self.name, self.forward, self.scalar, self.kind = name, forward, scalar, kind
        self.rules = tuple(r if r is None or callable(r) else float(r) for r in rules)
        self.formulas = tuple(formulas or self.rules)
        self.selects, self.variadic, self.keeps_input = selects, variadic, keeps_input
        self.linear = linear or kind == "move" or not any(map(callable, rules))
        self.differentiable = any(rule is not None for rule in rules)
        # Pickle finds an op again by its name and the module that made it.
        self.module: str = sys._getframe(1).f_globals.get("__name__", "__main__")
        catalogue.enter(self)

    def __call__(self, *inputs: Any, **params: Any) -> Any:
        """Compute the op. An input that is more than an array, such as a `Value`, takes over."""
        if len(inputs) == 1 == len(self.rules) and type(inputs[0]) is np.ndarray:
            return self.forward(inputs[0], **params)  # Only quicker than what follows.
        if len(inputs) != len(self.rules) and not self.variadic:
            raise TypeError(
                f"{self.name} has {len(self.rules)} derivative rule(s), one for each input, but "
                f"got {len(inputs)} input(s). Pass settings by keyword."
            )
        leader, highest, all_floats = None, 0, True
        for x in inputs:
            if type(x) is not float:
                all_floats = False
                if type(x) is not np.ndarray and getattr(x, "op_priority", 0) > highest:
                    leader, highest = x, x.op_priority
        if leader is not None:
            return leader.apply_op(self, inputs, params)
        return self._on_floats(inputs, params) if all_floats else self.forward(*inputs, **params)

    def _on_floats(self, inputs: Sequence[float], params: dict[str, Any]) -> Any:
        """Python floats give a Python float, but with NumPy's inf and NaN in place of errors."""
        if self.scalar is not None:
            try:
                return self.scalar(*inputs, **params)
            except (ArithmeticError, ValueError):
                pass
        out = self.forward(*map(np.float64, inputs), **params)
        return np.asarray(out).item() if self.kind == "elementwise" and not np.ndim(out) else out

    def share(self, i: int, g: Any, seen: Sequence[Any], params: dict[str, Any]) -> Any:
        """What the gradient `g` of the result adds to the gradient of input `i`, or None.

        Args:
            seen: The result, then the inputs.
        """
        rule = self.rules[0 if self.variadic else i]
        if rule is None or isinstance(rule, float):
            return g if rule == 1 else None if rule is None else g * rule
        if self.kind == "elementwise":
            return g * rule(*seen, **params)  # The chain rule.
        return rule(i, g, *seen, **params) if self.variadic else rule(g, *seen, **params)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"

    __reduce__, __deepcopy__ = catalogue.pickled, catalogue.copied


@dataclass(slots=True, eq=False)
class Call:
    """One use of an op: all that the backward pass needs to know of it."""

    op: Op
    inputs: Sequence[Any]  # A `Value` for each input, or None where it was a plain constant.
    seen: Sequence[Any]  # The numbers as they were then: the result's, then each input's.
    params: dict[str, Any]

    def for_rules(self) -> Sequence[Any]:
        """`seen` in the result's dtype. In a rule, 1 / 0.0 must not raise, nor uint8 wrap round."""
        seen = self.seen
        if self.op.linear:
            return seen
        dtype = getattr(seen[0], "dtype", _FLOAT64)
        for x in seen:
            if type(x) is not np.ndarray or x.dtype is not dtype:
                return [
                    dtype.type(x) if type(x) is float else x.astype(dtype, copy=False) for x in seen
                ]
        return seen


_FLOAT64 = np.dtype(np.float64)
