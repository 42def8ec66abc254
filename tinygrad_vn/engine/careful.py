"""The backward pass that tells two kinds of zero apart.

A gradient of 0 may mean that an entry is on no path to the result: `where` did not take it, or a
constant factor of 0 cuts it off. Such a zero stops even an infinite slope. Or the 0 was computed,
as the slope of cos is in cos(√x) at 0. Then 0 · inf could be anything, and has to stay NaN.

So beside each gradient this pass carries a mask of the entries that are on some path. `True`
stands for all of them.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from . import ops
from .activations import GELU, LEAKY_RELU, RELU, SIGMOID, SOFTMAX, SOFTPLUS, TANH
from .errors import is_ours
from .mode import Watch, current, recording
from .op import Call, Op
from .operand import Operand, axes_of
from .ops import BROADCAST, WHERE, shape_of, spread, unbroadcast
from .payload import fitted
from .pieces import Patches, add, whole


class CarefulPass:
    """One pass from `seeds`. With `record`, the rules run on values and not on their numbers."""

    def __init__(self, seeds: dict[Any, Any], record: bool) -> None:
        self.on_path = {x: True if _is_tracked(seed) else seed != 0 for x, seed in seeds.items()}
        self.record, self.by_seed = record, any(map(_is_tracked, seeds.values()))
        self._tame: set[Any] = set()  # Values with no infinite slope behind them,
        self._wild: set[Any] = set()  # and those that may have one. Each is searched only once.

    def shares_of(self, value: Any, g: Any, since: int) -> Iterator[tuple[Any, Any]]:
        """What `backward.shares_of` gives, but with nothing from entries that are on no path."""
        call, on, watch = value.call, _simplest(self.on_path.pop(value)), current().watch
        op, numbers = call.op, call.for_rules()
        seen = self._for_rules(value, call, numbers) if self.record or self.by_seed else numbers
        find = _elementwise_share if op.kind == "elementwise" else _other_share
        if self.record and not is_ours(op.module):
            find = partial(_noting_reads, find)
        for i, x in enumerate(call.inputs):
            if x is None or x.serial < since or op.rules[0 if op.variadic else i] is None:
                continue
            share, onward = find(call, i, g, on, seen, numbers)
            share = fitted(share, call.seen[i + 1], op)
            if watch:
                watch.passed_back(value, i, share)
            if x.call is not None:
                # Across a product the mask is dear, so it goes only where it can be of use.
                useless = op is ops.MATMUL and onward is not True and self._is_tame(x)
                self._mark(x, True if useless else onward, op)
            yield x, share

    def _for_rules(self, value: Any, call: Call, numbers: Sequence[Any]) -> list[Any]:
        """The result and the tracked inputs as values, holding what the forward pass saw.

        If only the seed will be differentiated, new leaves will do. Bare numbers would not: the
        next pass would take their zeros for constant factors.
        """
        return [
            plain
            if not _is_tracked(x)
            else x.as_seen(payload)
            if self.record
            else x.wrap(payload, tracked=True)
            for x, payload, plain in zip((value, *call.inputs), call.seen, numbers, strict=True)
        ]

    def _is_tame(self, value: Any) -> bool:
        """Whether all slopes behind `value` are finite, as long as the numbers are."""
        found, stack = set[Any](), [value]
        while stack:
            x = stack.pop()
            if _is_tracked(x) and x not in found and x not in self._tame and (call := x.call):
                if x in self._wild or not _has_no_pole(call):
                    self._wild |= found
                    return False
                found.add(x)
                stack += call.inputs
        self._tame |= found
        return True

    def _mark(self, x: Any, onward: Any, op: Op) -> None:
        before = self.on_path.get(x)
        if onward is True or before is True:
            self.on_path[x] = True
            return
        if type(onward) is not Patches:
            wide = BROADCAST(onward, shape=np.broadcast_shapes(shape_of(onward), x.shape))
            onward = _as_mask(unbroadcast(wide, x.shape, op))
        self.on_path[x] = onward if before is None else add(before, onward)


_NO_POLES = {ops.MULTIPLY, ops.MATMUL, WHERE, SIGMOID, TANH, RELU, GELU, SOFTPLUS, SOFTMAX}
_NO_POLES |= {LEAKY_RELU, ops.MAX, ops.MIN}


def _has_no_pole(call: Call) -> bool:
    """Besides ops that never have one, there is a normalisation's 1 / √(variance + ε)."""
    if call.op is ops.DIVIDE and _is_tracked(divisor := call.inputs[1]) and divisor.op is ops.SQRT:
        call = divisor.call
    if call.op is ops.SQRT and _is_tracked(x := call.inputs[0]) and x.op is ops.ADD:
        (squares, other), epsilon = x.call.inputs, x.call.seen[2]
        return other is None and type(epsilon) is float and epsilon > 0 and _is_of_squares(squares)
    return call.op.linear or call.op in _NO_POLES or _is_power(call, 2)


def _is_tracked(x: Any) -> bool:
    return isinstance(x, Operand) and x.tracked


def _as_mask(x: Any) -> Any:
    return x if getattr(x, "dtype", None) == np.dtype(bool) else x != 0


def _simplest(mask: Any) -> Any:
    """`True` for a mask that is known to hold every entry."""
    mask = whole(mask)
    return mask if isinstance(mask, Operand) or not np.all(mask) else True


def _both(a: Any, b: Any) -> Any:
    return b if a is True else a if b is True else np.logical_and(a, b)


def _only(mask: Any, share: Any) -> Any:
    return share if mask is True else WHERE(mask, share, 0.0)


def cuts_off(call: Call, i: int) -> bool:
    """Whether a slope of 0 by input `i` means that there is no path, and was not just computed."""
    if call.op is ops.MULTIPLY or call.op is ops.MATMUL:
        return not _is_tracked(call.inputs[1 - i])
    return i in call.op.selects


def local_slope(call: Call, i: int, seen: Sequence[Any]) -> Any:
    """The derivative of an elementwise call by input `i`. At the kink of a length it is 0."""
    rule = call.op.rules[0 if call.op.variadic else i]
    slope = rule(*seen, **call.params) if callable(rule) else rule
    return WHERE(seen[0] == 0, 0.0, slope) if _is_root_of_squares(call) else slope


def _elementwise_share(
    call: Call, i: int, g: Any, on: Any, seen: Sequence[Any], numbers: Sequence[Any]
) -> tuple[Any, Any]:
    """The share of input `i`, and which entries of that share are on a path."""
    slope = local_slope(call, i, seen)
    if type(slope) is float and slope and np.isfinite(slope):
        return (g if slope == 1 else g * slope), on
    passes = _simplest(_as_mask(slope)) if cuts_off(call, i) and not _is_tracked(slope) else True
    if passes is slope:  # A choice of 0 or 1 cannot spoil the zeros that `g` already has.
        return _only(passes, g), _both(on, passes)
    onward, x = _both(on, passes), seen[i + 1]
    if _is_tracked(x) and _is_length(call) and _simplest(numbers[0] != 0) is not True:
        return _only(onward, _across_kink(g, slope, x, numbers[0] == 0)), onward
    return _only(onward, g * slope), onward


def _across_kink(g: Any, slope: Any, x: Any, at_kink: Any) -> Any:
    """g · slope as a value, where a slope of 0 at the kink is a choice and not a constant factor.

    With no slope outside it, the kink may be smoothed away, as in |x|². That choice would then
    give a wrong curvature, and the right one is not known here.
    """
    share = g * (slope if _is_tracked(slope) else x.wrap(slope, tracked=True))
    return share + WHERE(np.logical_and(at_kink, g == 0), UNKNOWN_SLOPE(x), 0.0)


UNKNOWN_SLOPE = Op("kink", lambda x: np.zeros_like(x), np.nan)


def _is_length(call: Call) -> bool:
    """Whether the result is a distance from 0, which has a kink there."""
    return call.op.forward in (np.absolute, np.hypot) or _is_root_of_squares(call)


def _is_root_of_squares(call: Call) -> bool:
    """Whether this is √(a² + b² + …), however the sum was written."""
    return (call.op is ops.SQRT or _is_power(call, 0.5)) and _is_of_squares(call.inputs[0])


def _is_of_squares(total: Any) -> bool:
    terms, met = [total], set()
    while terms:
        term = terms.pop()
        if not _is_tracked(term) or (inner := term.call) is None:
            return False
        if term in met or _is_square(inner):
            continue
        met.add(term)
        if inner.op in (ops.ADD, ops.SUM, ops.MEAN) or inner.op.kind == "move":
            pairs = zip(inner.inputs, inner.seen[1:], strict=True)
            terms += [x for x, seen in pairs if x is not None or not _is_number(seen, 0)]
        elif inner.op is ops.DIVIDE and inner.inputs[1] is None:
            terms.append(inner.inputs[0] if type(inner.seen[2]) is float else None)
        else:
            return False
    return True


def _is_square(call: Call) -> bool:
    twice = call.op in (ops.MULTIPLY, ops.MATMUL) and call.inputs[0] is call.inputs[1]
    vector = call.op is not ops.MATMUL or not shape_of(call.seen[0])
    return (twice and vector) or _is_power(call, 2)


def _is_power(call: Call, exponent: float) -> bool:
    return call.op is ops.POWER and call.inputs[1] is None and _is_number(call.seen[2], exponent)


def _is_number(x: Any, number: float) -> bool:
    return type(x) is float and x == number


def _other_share(
    call: Call, i: int, g: Any, on: Any, seen: Sequence[Any], numbers: Sequence[Any]
) -> tuple[Any, Any]:
    """The share of input `i`, and which entries of that share are on a path."""
    op, out, x = call.op, numbers[0], numbers[i + 1]
    share = op.share(i, g, seen, call.params)
    if on is True and not cuts_off(call, i):
        return share, True
    if call.inputs[i].call is None and (op.linear or op is ops.MATMUL):
        return share, True  # Nothing lies behind a leaf, and this share needs no mending.
    flags = BROADCAST(np.bool_(True) if on is True else on, shape=shape_of(out))
    if op.kind == "move":
        return share, op.share(i, flags, numbers, call.params)
    ones = flags.astype(np.float32)
    if op.linear:
        return share, op.share(i, ones, numbers, call.params)
    if op is ops.MATMUL:
        return share, _through_product(call, i, ones, numbers)
    onward = True if on is True else _by_kind(call, flags, x)
    if i in op.selects:
        onward = _both(onward, op.share(i, ones, numbers, call.params) != 0)
    return _only(onward, share), onward


def _by_kind(call: Call, flags: Any, x: Any) -> Any:
    """The entries of the input `x` that reach one of the flagged entries of the result."""
    op, shape = call.op, shape_of(x)
    if op.kind in ("reduce", "along") and len(call.inputs) == 1 and shape:
        axes = axes_of(shape, call.params.get("axis"))
        if op.kind == "reduce":
            return spread(flags, x, axes)
        if flags.shape == shape:
            return flags.any(axes, keepdims=True)
    return flags.any()


def _through_product(call: Call, i: int, ones: Any, numbers: Sequence[Any]) -> Any:
    """The product's own rule counts the paths, if the other factor is 1 wherever it links."""
    factors = list(numbers)
    other = factors[2 - i]
    if cuts_off(call, i):
        factors[2 - i] = (other != 0).astype(np.float32)
    else:  # Every entry links, so one place along the shared axis stands for all.
        shape = list(other.shape)
        shape[-2 if i == 0 and other.ndim > 1 else -1] = 1
        factors[2 - i] = np.ones(shape, np.float32)
    return call.op.share(i, ones, factors, {})


class _Reads(Watch):
    """Notes each tracked value whose bare numbers are taken."""

    def __init__(self) -> None:
        super().__init__()
        self.values: list[Any] = []

    def opened(self, value: Any) -> None:
        super().opened(value)
        if value.tracked:
            self.values.append(value)


def _noting_reads(find: Any, call: Call, *args: Any) -> tuple[Any, Any]:
    """A rule that reads `.data` gives a right share, whose own derivative must be refused."""
    with recording(True, reads := _Reads()):
        share, onward = find(call, *args)
    for value in reads.values:
        share = _READ_BY_RULE(share, value, name=call.op.name)
    return share, onward


def _refuse(*_: Any, name: str) -> NoReturn:
    raise TypeError(
        f"a rule of {name} reads .data or .item(), so {name} has no second derivative. Write the "
        "rule with operators and NumPy functions on its arguments."
    )


_READ_BY_RULE = Op(
    "read_by_rule", lambda x, read, name: x, lambda g, *_, name: g, _refuse, kind="opaque"
)
