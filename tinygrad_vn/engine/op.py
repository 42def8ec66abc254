"""An operation as a record: how to compute it, and how to differentiate it."""

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args
from weakref import WeakValueDictionary

import numpy as np

Kind = Literal["elementwise", "move", "reduce", "along", "contract", "opaque"]
Rule = Callable[..., Any] | float | None


class Op:
    """A differentiable operation. Call it on numbers, arrays or `Value`s.

    >>> cube = Op("cube", lambda x: x**3, lambda out, x: 3 * x**2)

    `forward` computes the result with NumPy. One rule follows for each input:

    - An elementwise op gives its local derivative, `rule(out, *inputs)`, or just a number.
    - Any other op gives the gradient of that input, `rule(g, out, *inputs)`, where `g` is the
      gradient of `out`. It may have any shape that the input broadcasts to.
    - `None` says that no gradient flows to that input.

    Keywords of a call reach `forward` and the rules unchanged. Write rules with operators and
    NumPy functions, and with `np.where` in place of `if`: the same rule is also run on `Value`s
    for higher derivatives, on tracers by the compiler, and on symbols for printed formulas.

    Args:
        kind: Which input entries reach an output entry. "elementwise": the one at its position.
            "move": one, copied. "reduce": those along the keyword `axis`, which disappears.
            "along": those along `axis`, which stays. "contract": a row and a column.
            "opaque": any.
        scalar: A faster twin of `forward` for Python floats. Where it raises, `forward` decides.
        formulas: Rules as a textbook prints them, where `rules` are written for accuracy.
        selects: Positions of inputs that the op may ignore. Their local derivative of 0 stops
            even an infinite gradient.
        variadic: The op takes any number of inputs, and its one rule takes the position first.
        keeps_input: Remember the input even with no gradient to record, because the result
            rounds away digits that a loss will need.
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
        variadic: bool = False,
        keeps_input: bool = False,
    ) -> None:
        if kind not in get_args(Kind):
            raise ValueError(f"op {name!r} has kind {kind!r}; choose from {get_args(Kind)}")
        if not rules:
            raise TypeError(f"op {name!r} needs one derivative rule, or None, for each input")
        self.name = name
        self.forward = forward
        self.rules = tuple(r if r is None or callable(r) else float(r) for r in rules)
        self.kind = kind
        self.scalar = scalar
        self.formulas = tuple(formulas or self.rules)
        self.selects = selects
        self.variadic = variadic
        self.keeps_input = keeps_input
        self.differentiable = any(rule is not None for rule in rules)
        # Rules that are numbers, or that only move entries back, never look at an input's entries.
        self.reads_inputs = kind != "move" and any(callable(rule) for rule in rules)
        self.passes_on = all(rule == 1 for rule in rules)
        self._home = sys._getframe(1).f_globals.get("__name__", "__main__"), name
        _defined[self._home] = self

    def __call__(self, *inputs: Any, **params: Any) -> Any:
        """Let the input of the highest rank (a `Value`, say) apply the op, or just compute it."""
        if len(inputs) != len(self.rules) and not self.variadic:
            raise TypeError(
                f"{self.name} has {len(self.rules)} derivative rule(s), one for each input, but "
                f"got {len(inputs)} input(s). Pass settings by keyword."
            )
        leader, rank, floats = None, 0, True
        for x in inputs:
            if type(x) is not float:
                floats = False
                if type(x) is not np.ndarray and getattr(x, "_rank", 0) > rank:
                    leader, rank = x, x._rank
        if leader is not None:
            return leader._apply(self, inputs, params)
        if not floats:
            return self.forward(*inputs, **params)
        if self.scalar is not None:
            try:
                return self.scalar(*inputs, **params)
            except (ArithmeticError, ValueError):
                pass  # Python raises where NumPy gives inf or NaN.
        return self.forward(*map(np.float64, inputs), **params)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Rules are lambdas, which cannot be pickled, so an op is saved as its module and name."""
        if _defined.get(self._home) is not self:
            raise TypeError(f"cannot pickle op {self.name!r}: a later op has taken its name")
        return _find, self._home

    def __deepcopy__(self, memo: dict[int, Any]) -> "Op":
        return self


_defined: WeakValueDictionary[tuple[str, str], Op] = WeakValueDictionary()


def _find(module: str, name: str) -> Op:
    importlib.import_module(module)
    if (module, name) not in _defined:
        raise LookupError(f"this graph uses the op {name!r}; define it in {module} before loading")
    return _defined[module, name]
