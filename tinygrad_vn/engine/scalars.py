"""The shortcut for graphs of single floats, as micrograd's users write them.

There an op takes 20 ns, and all the rest is bookkeeping. So the operators get a version that makes
one object in place of four, and the backward pass gets a loop that reads such objects. Both use the
ops' own records, and hand anything unusual to the plain code. It is about five times as fast.
"""

import math
from bisect import insort
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

from . import activations, backward, ops
from .backward import Pairs, plain_sweep, shares_of
from .mode import USUAL, current
from .op import Call, Op
from .pieces import add, whole
from .value import Value, next_serial


class Scalar(Value):
    """The tracked result of `op` on the values `a` and `b`, which then held `x` and `y`."""

    __slots__ = ("_a", "_b", "_op", "_out", "_x", "_y")
    is_leaf = False

    _op: Any
    _a: Value | None  # None for a plain number.
    _b: Value | None
    _x: float
    _y: float | None  # None if the op has one input.
    _out: float

    @property
    def call(self) -> Call:  # type: ignore[override]
        if self._y is None:
            return Call(self._op, (self._a,), (self._out, self._x), {})
        return Call(self._op, (self._a, self._b), (self._out, self._x, self._y), {})


_new, _serial = object.__new__, attrgetter("serial")


def _binary(op: Op, plain: Callable[..., Value], reflected: bool) -> Callable[..., Value]:
    compute: Any = _power if op is ops.POWER else op.scalar

    def method(self: Value, other: Any) -> Value:
        x = self._data
        if not isinstance(x, float):
            return self.apply_op(op, (other, self) if reflected else (self, other), {})  # type: ignore[no-any-return]
        if isinstance(other, Value):
            y, b = other._data, other
        else:
            y, b = float(other) if type(other) is int else other, None
        if isinstance(y, float) and self.serial and current() is USUAL:
            out = _new(Scalar)
            if reflected:
                x, y, out._a, out._b = y, x, b, self
            else:
                out._a, out._b = self, b
            try:
                out._data = out._out = compute(x, y)
            except (ArithmeticError, ValueError):  # Where Python raises, NumPy decides.
                return plain(self, other)
            out._op, out._x, out._y = op, x, y
            out._grad = out._label = None
            out._exposed, out.serial = False, next_serial()
            return out
        return plain(self, other)

    return method


def _power(x: float, y: float) -> Any:
    return math.pow(x, y) if type(x) is type(y) is float else np.power(x, y)


def _unary(op: Op, plain: Callable[..., Value]) -> Callable[..., Value]:
    def method(self: Value) -> Value:
        x = self._data
        if isinstance(x, float) and self.serial and current() is USUAL:
            out = _new(Scalar)
            out._data = out._out = op(x)
            out._op, out._a, out._x = op, self, x
            out._b = out._y = out._grad = out._label = None
            out._exposed, out.serial = False, next_serial()
            return out
        return plain(self)

    method.__doc__ = plain.__doc__
    return method


def _sweep(seeds: dict[Any, Any], since: int) -> Pairs:
    """`backward.sweep`, with the shares of a `Scalar` found inline."""
    totals = dict(seeds)
    waiting = sorted(totals, key=_serial)  # A newcomer nearly always belongs near the end.
    shares: Any
    while waiting:
        value = waiting.pop()
        g = totals.pop(value)
        if type(value) is not Scalar or not isinstance(g, float):
            g = np.float64(g) if type(g) is float else whole(g)
            shares = () if value.is_leaf else shares_of(value, g, since)
        elif (op := value._op) is ops.ADD:  # Half of the ops of a network of scalars.
            shares = (value._a, g := float(g)), (value._b, g)
        else:
            a, b, out, x, y, g = value._a, value._b, value._out, value._x, value._y, float(g)
            by_a, by_b = op.rules[0], op.rules[-1]
            try:
                if type(by_a) is float:
                    shares = (a, g * by_a), (b, g * by_b)
                elif y is None:
                    shares = ((a, g * by_a(out, x)),)
                else:
                    shares = (
                        (a, a is None or g * by_a(out, x, y)),
                        (b, b is None or g * by_b(out, x, y)),
                    )
            except (ArithmeticError, ValueError):
                shares = shares_of(value, np.float64(g), since)
        yield value, g

        for x, share in shares:
            if x is None or (serial := x.serial) < since:
                continue
            if (total := totals.get(x)) is not None:
                both_floats = type(total) is type(share) is float
                totals[x] = total + share if both_floats else add(total, share)
            else:
                totals[x] = share
                if waiting and serial < waiting[-1].serial:
                    insort(waiting, x, key=_serial)
                else:
                    waiting.append(x)


def _sweep_for(seeds: dict[Any, Any], since: int) -> Pairs:
    return (_sweep if Scalar in map(type, seeds) else plain_sweep)(seeds, since)


def _shortcuts() -> dict[tuple[Any, str], Any]:
    found: dict[tuple[Any, str], Any] = {(backward, "plain_sweep"): _sweep_for}
    binary = {"add": ops.ADD, "sub": ops.SUBTRACT, "mul": ops.MULTIPLY, "truediv": ops.DIVIDE}
    for name, op in (binary | {"pow": ops.POWER}).items():
        for method, reflected in ((f"__{name}__", False), (f"__r{name}__", True)):
            found[Value, method] = _binary(op, getattr(Value, method), reflected)
    unary = (ops.EXP, ops.LOG, ops.SQRT, activations.TANH, activations.SIGMOID, activations.RELU)
    for method, op in ({op.name: op for op in unary} | {"__neg__": ops.NEGATIVE}).items():
        found[Value, method] = _unary(op, getattr(Value, method))
    return found


_FAST = _shortcuts()
_PLAIN = {place: getattr(*place) for place in _FAST}


def use_shortcut(on: bool) -> None:
    """Switch the shortcut on or off for the whole process. Only the speed changes."""
    for (owner, name), function in (_FAST if on else _PLAIN).items():
        setattr(owner, name, function)
