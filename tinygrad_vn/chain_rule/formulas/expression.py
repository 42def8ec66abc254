"""Formulas as small trees, tidied as they are built: 1·x is x, and x + x is 2·x."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ...engine import ops
from ...engine.op import Op


@dataclass(frozen=True)
class Number:
    value: float
    digits: int = field(default=0, compare=False)  # The fewest that it must be shown with.


@dataclass(frozen=True)
class Symbol:
    """A named number.

    `role` is "weight", "input", "node", "count" for the size of a batch, or "tensor" for all
    entries of a node, which have no one number.
    """

    text: str
    value: float = field(default=math.nan, compare=False)
    role: str = field(default="node", compare=False)
    made_by: Op | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Partial:
    """∂of/∂wrt."""

    of: Symbol
    wrt: Symbol


@dataclass(frozen=True)
class Apply:
    """An op on arguments. `ADD` and `MULTIPLY` take any number of them."""

    op: Op
    args: tuple["Expr", ...]


Expr = Number | Symbol | Partial | Apply

ZERO, ONE = Number(0.0), Number(1.0)
COMPARISONS = {
    ops.LESS: "<",
    ops.LESS_EQUAL: "≤",
    ops.GREATER: ">",
    ops.GREATER_EQUAL: "≥",
    ops.EQUAL: "=",
    ops.NOT_EQUAL: "≠",
}


def apply(op: Op, *args: Expr) -> Expr:
    """`op(*args)` as a textbook would write it."""
    if op is ops.ADD:
        return total(args)
    if op is ops.SUBTRACT:
        return total([args[0], negative(args[1])])
    if op is ops.NEGATIVE:
        return negative(args[0])
    if op in (ops.MULTIPLY, ops.SCALED):
        return product(args)
    if op is ops.DIVIDE:
        return _quotient(*args)
    if op is ops.POWER and args[1] in (ZERO, ONE):
        return ONE if args[1] == ZERO else args[0]
    if op is ops.WHERE:  # Of a formula in pieces, only the piece in force is shown.
        return args[1] if evaluate(args[0]) else args[2]
    if op in COMPARISONS and all(isinstance(x, Number) for x in args):
        return Number(evaluate(Apply(op, args)))
    return Apply(op, args)


def arguments(x: Expr, op: Op) -> tuple[Expr, ...]:
    """The arguments of `x` if it applies `op`, and otherwise none."""
    return x.args if isinstance(x, Apply) and x.op is op else ()


def split_sign(x: Expr) -> tuple[bool, Expr]:
    """Whether `x` is written with a minus sign in front, and what follows the sign."""
    if isinstance(x, Number) and x.value < 0:
        return True, Number(-x.value)
    inner = arguments(x, ops.NEGATIVE)
    return (True, inner[0]) if inner else (False, x)


def negative(x: Expr) -> Expr:
    minus, size = split_sign(x)
    if minus or x == ZERO:
        return size
    return Number(-x.value) if isinstance(x, Number) else Apply(ops.NEGATIVE, (x,))


def total(terms: Iterable[Expr]) -> Expr:
    """The sum, with numbers added up and equal terms collected."""
    counts = Counter[Expr]()
    for term in terms:
        for part in arguments(term, ops.ADD) or (term,):
            minus, size = split_sign(part)
            like, amount = (ONE, size.value) if isinstance(size, Number) else (size, 1)
            counts[like] += -amount if minus else amount  # type: ignore[assignment]
    kept = tuple(product([Number(float(n)), like]) for like, n in counts.items() if n)
    return Apply(ops.ADD, kept) if len(kept) > 1 else kept[0] if kept else ZERO


def product(factors: Iterable[Expr]) -> Expr:
    """The product, with its sign and its constants in front: (1/m)·x·2 is (2/m)·x."""
    coefficient, below, rest = 1.0, list[Expr](), list[Expr]()
    waiting = list(factors)
    while waiting:
        minus, x = split_sign(waiting.pop(0))
        coefficient = -coefficient if minus else coefficient
        fraction = arguments(x, ops.DIVIDE)
        if inner := arguments(x, ops.MULTIPLY):
            waiting[:0] = inner
        elif isinstance(x, Number):
            coefficient *= x.value
        elif fraction and isinstance(fraction[0], Number) and is_constant(fraction[1]):
            coefficient *= fraction[0].value
            below += arguments(fraction[1], ops.MULTIPLY) or [fraction[1]]
        else:
            rest.append(x)
    if coefficient == 0:
        return ZERO
    for x in [*below]:  # 2/(2·m) is 1/m.
        if isinstance(x, Number) and x.value and coefficient % x.value == 0:
            coefficient /= x.value
            below.remove(x)
    front: Expr = Number(abs(coefficient))
    front = Apply(ops.DIVIDE, (front, product(below))) if below else front
    kept = tuple(rest) if front == ONE and rest else (front, *rest)
    size = kept[0] if len(kept) == 1 else Apply(ops.MULTIPLY, kept)
    return negative(size) if coefficient < 0 else size


def _quotient(above: Expr, below: Expr) -> Expr:
    if below == ONE or above == ZERO:
        return above
    minus, size = split_sign(above)
    fraction = Apply(ops.DIVIDE, (size, below))
    return negative(fraction) if minus else fraction


def is_constant(x: Expr) -> bool:
    return all(symbol.role == "count" for symbol in symbols_in(x))


def evaluate(x: Expr) -> float:
    """The number that a formula stands for."""
    assert not isinstance(x, Partial)
    if not isinstance(x, Apply):
        return x.value
    args = [np.float64(evaluate(arg)) for arg in x.args]
    if x.op in (ops.ADD, ops.MULTIPLY):
        return float(np.sum(args) if x.op is ops.ADD else np.prod(args))
    return float(x.op.forward(*args))


def symbols_in(x: Expr) -> Iterator[Symbol]:
    if isinstance(x, Symbol):
        yield x
    elif isinstance(x, Apply):
        for arg in x.args:
            yield from symbols_in(arg)


def operations(x: Expr) -> int:
    """How many operations a reader has to follow."""
    if not isinstance(x, Apply):
        return 0
    return max(1, len(x.args) - 1) + sum(map(operations, x.args))
