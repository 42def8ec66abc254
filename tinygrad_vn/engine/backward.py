"""Backpropagation: the chain rule, applied from the result back to the leaves."""

from collections.abc import Iterator
from functools import partial
from heapq import heappop, heappush
from typing import Any

from .node import Call, Node
from .op import Op
from .ops import ASTYPE, CHAIN, RESHAPE, SUM, shape_of
from .payload import dtype_of, simplest


def gradients(
    root: Node, seed: Any, since: int = 1, record: bool = False
) -> Iterator[tuple[Node, Any]]:
    """Yield each tracked node behind `root` with its gradient, leaves last. No `.grad` changes.

    Take L = h·h + h with h = x·x at x = 3. L passes 1 to h·h and 1 to h. Then h·h passes 9 to h
    twice. Now nothing newer than h is waiting, so its sum of 19 is complete, and it passes 19·3
    to x twice, for 114.

    Args:
        seed: The gradient of `root`.
        since: Nodes with a lower serial number are treated as constants.
        record: Run the rules on nodes, so that the gradients can be differentiated in turn.
    """
    nodes, totals = {root._serial: root}, {root._serial: seed}
    waiting = [-root._serial] if root._call else []  # A heap, so the newest comes out first.
    while waiting:
        serial = -heappop(waiting)
        node, g = nodes.pop(serial), totals.pop(serial)
        yield node, g

        op: Any = node._call
        floats = type(op) is Op and not record
        if not floats:
            call: Any = node.call
            op, inputs = call.op, call.inputs
            seen = _as_nodes(node, call) if record else _as_numpy(call)
        elif node._b is None:
            inputs, seen = (node._a,), (node._data, node._x)
        else:
            inputs, seen = (node._a, node._b), (node._data, node._x, node._y)

        for i, x in enumerate(inputs):
            if not isinstance(x, Node) or (serial := x._serial) < since:
                continue
            rule = partial(op.rules[0], i) if op.variadic else op.rules[i]
            if rule is None:
                continue
            if floats:
                try:
                    share = g * (rule if type(rule) is float else rule(*seen))
                except (ArithmeticError, ValueError):
                    share = None
                # Where Python raises, turns complex or gives NaN, NumPy decides, as for arrays.
                if not isinstance(share, float) or share != share:
                    call = node.call
                    share = _share(call, i, rule, g, _as_numpy(call))
            else:
                share = _share(call, i, rule, g, seen)

            if serial in totals:
                totals[serial] = totals[serial] + share
            else:
                nodes[serial], totals[serial] = x, share
                if x._call is not None:
                    heappush(waiting, -serial)
    yield from zip(nodes.values(), totals.values(), strict=True)


def _share(call: Call, i: int, rule: Any, g: Any, seen: tuple[Any, ...]) -> Any:
    """What the gradient `g` of a call's result adds to the gradient of its input `i`."""
    op = call.op
    if type(g) is float:
        g = dtype_of(seen[0]).type(g)
    if op.kind != "elementwise":
        share = rule(g, *seen, **call.params)
    elif type(rule) is float:
        share = g if rule == 1 else g * rule
    else:
        local = rule(*seen, **call.params)
        share = CHAIN(local, g) if i in op.selects else CHAIN(g, local)
    return _fit(share, call.seen[i + 1], op)


def _fit(share: Any, x: Any, op: Op) -> Any:
    """Undo broadcasting and promotion: an entry of `x` that was used n times gets n shares."""
    shape, wide = shape_of(x), shape_of(share)
    if wide != shape:
        extra = len(wide) - len(shape)
        if extra < 0 or any(n not in (1, m) for n, m in zip(shape, wide[extra:], strict=True)):
            raise ValueError(f"a rule of {op.name} gave shape {wide} for an input of shape {shape}")
        repeated = tuple(i for i in range(len(wide)) if i < extra or shape[i - extra] == 1)
        share = RESHAPE(SUM(share, axis=repeated, keepdims=True), shape=shape)
    if dtype_of(share) != dtype_of(x):
        share = ASTYPE(share, dtype=dtype_of(x))
    return simplest(share)


def _as_numpy(call: Call) -> tuple[Any, ...]:
    """The payloads, with floats as NumPy scalars so that a rule gives inf instead of raising."""
    scalar = dtype_of(call.seen[0]).type
    return tuple([scalar(x) if type(x) is float else x for x in call.seen])


def _as_nodes(node: Node, call: Call) -> tuple[Any, ...]:
    """The result and the inputs as nodes, with the payloads that the forward pass saw."""
    return tuple(
        x.as_seen(seen) if isinstance(x, Node) else plain
        for x, seen, plain in zip((node, *call.inputs), call.seen, _as_numpy(call), strict=True)
    )
