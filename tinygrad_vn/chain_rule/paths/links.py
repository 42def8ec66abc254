"""One recorded call, entry by entry: which input entry reaches which output entry, and how steeply.

The op's kind says where the links are, and its own rules give their slopes. Entries are numbered
as in `array.ravel()`.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ...engine.backward import gradients
from ...engine.careful import cuts_off, local_slope
from ...engine.op import Call, Kind, Op
from ...engine.operand import axes_of
from ...engine.ops import MULTIPLY, WHERE, Shape, shape_of
from ...engine.payload import seed_for
from ...engine.value import Value, payload_of
from ...losses import CATEGORICAL

Array = np.ndarray[Any, Any]

MAX_LINKS = 12_000_000  # With the working copies, about 2 GB.


class Links(NamedTuple):
    """Equally long arrays, with one place for each link from a source entry to a target entry."""

    source: Array
    target: Array
    slope: Array  # ∂target/∂source
    stops: Array  # Whether the slope is a 0 that means "no path", and so stops even inf.

    def take(self, which: Any) -> "Links":
        return Links(*(column[which] for column in self))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


def chain(later: Any, earlier: Any, stops: Any) -> Any:
    """later · earlier, where 0 · inf is 0 only if a factor of either cuts the path off."""
    return np.where(stops, 0.0, later * earlier)


def gradients_of(root: Value) -> dict[Value, Any]:
    """The gradient of each node behind `root`, which has one entry. No `.grad` changes."""
    return gradients({root: seed_for(root.payload, 1.0)})


def require_room(links: int, samples: int | None = None) -> None:
    """Refuse too many links. If they are those of so many `samples`, say how many would fit."""
    if links > MAX_LINKS:
        fitting = f": at most about {MAX_LINKS * samples // links:,}" if samples else ""
        raise MemoryError(
            f"this explanation needs over {MAX_LINKS:,} links between entries. "
            f"Explain it on fewer samples{fitting}."
        )


def rule_of(op: Op, position: int, textbook: bool = False) -> Any:
    """The derivative rule for one input, or None if no gradient flows to it."""
    rule = (op.formulas if textbook else op.rules)[0 if op.variadic else position]
    return partial(rule, position) if op.variadic and callable(rule) else rule


def feeding(call: Call) -> Iterator[tuple[int, Any]]:
    """The inputs that a gradient can flow to, with their positions."""
    return ((i, x) for i, x in enumerate(call.inputs) if rule_of(call.op, i) is not None)


def kind_of(call: Call) -> Kind:
    """The op's kind, or "opaque" where the call lacks what that kind's shortcut relies on."""
    op, shapes = call.op, [shape_of(x) for x in call.seen]
    if op.kind == "contract" and op.forward is not np.matmul:
        return "opaque"
    if op.kind in ("reduce", "along"):
        axis, shapes = (
            call.params.get("axis"),
            [shapes[0], *(shapes[i + 1] for i, _ in feeding(call))],
        )
        if op.kind == "along" and not (isinstance(axis, int) and len(set(shapes)) == 1):
            return "opaque"
        kept = {math.prod(_kept(shape, axis)) for shape in shapes[1:] if shape}
        if op.kind == "reduce" and (() in shapes[1:] or kept != {math.prod(shapes[0])}):
            return "opaque"
    return op.kind


def links_of(call: Call, reached: Mapping[int, Array]) -> dict[int, Links]:
    """For each input position in `reached`, the links that leave the entries listed there."""
    kind = kind_of(call)
    if kind == "move":
        return _moved(call, reached)
    find = _FINDERS.get(kind, _opaque)
    return {position: find(call, position, entries) for position, entries in reached.items()}


def numbered(shape: Shape) -> Array:
    """An array that holds the number of each entry."""
    return np.arange(math.prod(shape)).reshape(shape)


def origins(call: Call) -> tuple[Array, Array]:
    """For each entry that a move gives, its input's position (or −1) and its entry there."""
    moved = dict(feeding(call))
    shapes = [shape_of(x) for x in call.seen[1:]]
    starts = np.cumsum([1, *map(math.prod, shapes)])
    # float32 would round the numbers of a large array.
    params = call.params | ({"dtype": np.dtype(np.float64)} if "dtype" in call.params else {})

    def move(scale: float) -> Array:
        inputs = [
            scale * (numbered(shape) + starts[i]) if i in moved else call.seen[i + 1]
            for i, shape in enumerate(shapes)
        ]
        return np.ravel(call.op.forward(*inputs, **params))

    # An entry that is the same when all inputs are 0 comes from none of them: it is padding.
    numbers = move(1.0)
    numbers = np.where((numbers == move(0.0)) | np.isnan(numbers), 0, numbers).astype(np.int64)
    positions = np.searchsorted(starts, numbers, side="right") - 1
    return positions, numbers - starts[positions]


def _moved(call: Call, reached: Mapping[int, Array]) -> dict[int, Links]:
    positions, sources = origins(call)
    found = {}
    for position, entries in reached.items():
        (target,) = np.nonzero(positions == position)
        target = target[_among(entries, call.seen[position + 1])[sources[target]]]
        found[position] = _links(sources[target], target, np.ones(len(target)))
    return found


def _elementwise(call: Call, position: int, entries: Array) -> Links:
    x, shape = call.seen[position + 1], shape_of(call.seen[0])
    source = _spread(numbered(shape_of(x)), shape)
    (target,) = np.nonzero(_among(entries, x)[source])
    slope = _spread(local_slope(call, position, call.for_rules()), shape)[target]
    links = _links(source[target], target, slope, (slope == 0) & cuts_off(call, position))
    return (
        links.take(slope != 0)
        if call.op is WHERE or (call.op is CATEGORICAL and not position)
        else links
    )


def _reduce(call: Call, position: int, entries: Array) -> Links:
    shape = shape_of(call.seen[position + 1])
    target = _spread(numbered(_kept(shape, call.params.get("axis"))), shape)[entries]
    slope = _pull(call, position, 1.0, ...)[entries]
    return _links(entries, target, slope, (slope == 0) & cuts_off(call, position))


def _along(call: Call, position: int, entries: Array) -> Links:
    """Rows do not mix, so one run of the rule serves the same place in all of them."""
    shape = shape_of(call.seen[0])
    (axis,) = axes_of(shape, call.params["axis"])
    require_room(len(entries) * shape[axis])
    stride = math.prod(shape[axis + 1 :])
    first = entries - entries // stride % shape[axis] * stride
    slopes = (
        _pull(call, position, 1.0, (*[slice(None)] * axis, k))[entries] for k in range(shape[axis])
    )
    return Links.joined(
        [
            _links(entries, first + k * stride, slope, (slope == 0) & call.op.linear)
            for k, slope in enumerate(slopes)
        ]
    )


def as_matrices(a: Array, b: Array) -> tuple[Array, Array]:
    """The operands of a matrix product as equally high stacks: (s, n, k) and (s, k, m)."""
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (
        np.broadcast_to(x, stack + x.shape[-2:]).reshape(math.prod(stack), *x.shape[-2:])
        for x in (a, b)
    )
    return a, b


def _contract(call: Call, position: int, entries: Array) -> Links:
    """A matrix product is a sum of plain products, so each link is one of `MULTIPLY`."""
    _, a, b = call.for_rules()
    numbers = as_matrices(numbered(a.shape), numbered(b.shape))[position]
    s, row, column = np.nonzero(_among(entries, (a, b)[position])[numbers])
    a, b = as_matrices(a, b)
    out = numbered((len(a), a.shape[1], b.shape[2]))
    require_room(len(s) * out.shape[2 - position])
    if position == 0:
        target, pair = out[s, row, :], (a[s, row, column, None], b[s, column, :])
    else:
        target, pair = out[s, :, column], (a[s, :, row], b[s, row, column, None])
    slope = rule_of(MULTIPLY, position)(None, *pair).ravel()
    source = np.repeat(numbers[s, row, column], target.shape[1])
    return _links(source, target.ravel(), slope, (slope == 0) & cuts_off(call, position))


def _opaque(call: Call, position: int, entries: Array) -> Links:
    """Ask the rule about one output entry at a time.

    A slope of 0 may still be a link. A gradient of NaN tells: it spreads to all that is linked.
    """
    parts, size = [], 0
    for target, place in enumerate(np.ndindex(shape_of(call.seen[0]))):
        slope = _pull(call, position, 1.0, place)[entries]
        linked = (slope != 0) | np.isnan(_pull(call, position, np.nan, place)[entries])
        parts.append(_links(entries[linked], np.full(linked.sum(), target), slope[linked]))
        require_room(size := size + len(parts[-1].source))
    return Links.joined(parts)


_FINDERS = {"elementwise": _elementwise, "reduce": _reduce, "along": _along, "contract": _contract}


def _pull(call: Call, position: int, amount: float, place: Any) -> Array:
    """The flat gradient of an input, if the result's is `amount` at `place` and 0 elsewhere."""
    seen = call.for_rules()
    g = np.zeros_like(seen[0])
    g[place] = amount
    share = np.asarray(rule_of(call.op, position)(g[()], *seen, **call.params))
    shape = shape_of(seen[position + 1])
    if share.shape == shape:
        return share.ravel()
    return np.bincount(_spread(numbered(shape), share.shape), share.ravel(), math.prod(shape))


def _kept(shape: Shape, axis: Any) -> Shape:
    reduced = axes_of(shape, axis)
    return tuple(1 if i in reduced else n for i, n in enumerate(shape))


def _spread(x: Any, shape: Shape) -> Array:
    x = np.asarray(payload_of(x))
    return (x if x.shape == shape else np.broadcast_to(x, shape)).ravel()


def _among(entries: Array, x: Any) -> Array:
    """For each entry of `x`, whether it is one of `entries`."""
    chosen = np.zeros(np.size(x), bool)
    chosen[entries] = True
    return chosen


def _links(source: Array, target: Array, slope: Array, stops: Array | None = None) -> Links:
    stops = np.zeros(len(source), bool) if stops is None else stops
    return Links(source, target, slope.astype(np.float64), stops)
