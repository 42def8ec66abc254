"""Backpropagation: the chain rule, applied from the result back to the leaves."""

from bisect import insort
from collections.abc import Iterator
from math import nan
from typing import Any

import numpy as np

from .mode import current
from .node import Call, Node
from .op import Op
from .ops import ASTYPE, CHAIN, SUM, shape_of
from .payload import dtype_of, simplest


def gradients(
    root: Node, seed: Any, since: int = 1, record: bool = False, split: Any = None
) -> Iterator[tuple[Node, Any]]:
    """Yield each tracked node behind `root` with its gradient, leaves last. No `.grad` changes.

    Take L = h·h + h with h = x·x at x = 3. L passes 1 to h·h and 1 to h. Then h·h passes 9 to h
    twice. Now nothing newer than h is waiting, so its sum of 19 is complete, and it passes 19·3
    to x twice, for 114.

    Args:
        seed: The gradient of `root`.
        since: Nodes with a lower serial number are treated as constants.
        record: Run the rules on nodes, so that the gradients can be differentiated in turn.
        split: What to call in place of `shares_of`.
    """
    nodes, totals = {root._serial: root}, {root._serial: seed}
    waiting = [root._serial] if root._call else []  # Kept sorted, so the newest is last.
    da: Any
    db: Any
    shorthand = None if split or record or isinstance(seed, Node) or current().watch else Op
    while waiting:
        serial = waiting.pop()
        node = nodes.pop(serial)
        g = totals.pop(serial)
        yield node, g

        op: Any = node._call
        if type(op) is not shorthand:
            shares: Any = split(node, g, since) if split else shares_of(node, g, since, record)
        elif op.passes_on:  # Half of the nodes of a scalar network are sums.
            shares = (node._a, g), (node._b, g)
        else:  # The other ops on floats are inline too, for several times the speed.
            b, da, db = node._b, op.rules[0], op.rules[-1]
            try:
                if b is None:
                    da, db = g * (da if type(da) is float else da(node._data, node._x)), 0.0
                elif type(da) is float:
                    da, db = g * da, g * db
                else:
                    da = g * da(node._data, node._x, node._y)
                    db = 0.0 if type(b) is float else g * db(node._data, node._x, node._y)
            except (ArithmeticError, ValueError):
                da = db = nan
            # Where Python raises, turns complex or gives NaN, NumPy decides, as it does for arrays.
            ordinary = type(total := da + db) is float and total == total
            shares = ((node._a, da), (b, db)) if ordinary else shares_of(node, g, since, record)

        for x, share in shares:
            if isinstance(x, Node) and (serial := x._serial) >= since:
                if serial in totals:
                    totals[serial] = totals[serial] + share
                else:
                    nodes[serial] = x
                    totals[serial] = share
                    if x._call is None:
                        continue
                    if waiting and serial < waiting[-1]:
                        insort(waiting, serial)
                    else:
                        waiting.append(serial)
    yield from zip(nodes.values(), totals.values(), strict=True)


def shares_of(
    node: Node, g: Any, since: int, record: bool = False, lead: int = 0
) -> list[tuple[Node, Any]]:
    """Each input that needs a gradient, with what the gradient `g` of `node` adds to it.

    For an elementwise op, `g` may have `lead` more axes in front. Each share then has them too.
    """
    call: Any = node._call if type(node._call) is Call else node.call
    op, inputs, payloads, params = call
    seen = _as_nodes(node, call) if record else _as_numpy(payloads)
    if type(g) is float:
        g = dtype_of(payloads[0]).type(g)
    shares, watch = [], current().watch
    for i, x in enumerate(inputs):
        rule = op.rules[0 if op.variadic else i]
        if rule is None or not isinstance(x, Node) or x._serial < since:
            continue
        if type(rule) is float:
            share = g if rule == 1 else g * rule
        elif op.kind == "elementwise":
            local = rule(*seen, **params)
            chain = CHAIN.forward if type(g) is type(local) is np.ndarray else CHAIN
            share = chain(local, g) if i in op.selects else chain(g, local)
        else:
            share = rule(i, g, *seen, **params) if op.variadic else rule(g, *seen, **params)
        like = payloads[i + 1]
        arrays = type(like) is type(share) is np.ndarray
        if not (arrays and like.shape == share.shape and like.dtype is share.dtype):
            share = _fit(share, like, op, lead)
        if watch:
            watch.passed_back(node, g, i, share)
        shares.append((x, share))
    return shares


def _fit(share: Any, x: Any, op: Op, lead: int) -> Any:
    """Undo broadcasting and promotion: an entry of `x` that was used n times gets n shares."""
    shape, wide = shape_of(x), shape_of(share)[lead:]
    extra = len(wide) - len(shape)
    if extra > 0:
        share = SUM(share, axis=tuple(range(lead, lead + extra)), keepdims=False)
    if wide[extra:] != shape or extra < 0:
        if extra < 0 or any(n not in (1, m) for n, m in zip(shape, wide[extra:], strict=True)):
            raise ValueError(f"a rule of {op.name} gave shape {wide} for an input of shape {shape}")
        repeated = tuple([i for i, n in enumerate(shape, lead) if n == 1])
        share = SUM(share, axis=repeated, keepdims=True)
    if dtype_of(share) != dtype_of(x):
        share = ASTYPE(share, dtype=dtype_of(x))
    return simplest(share)


def _as_numpy(seen: tuple[Any, ...]) -> Any:
    """The payloads, with floats as NumPy scalars so that a rule gives inf instead of raising."""
    for x in seen:
        if type(x) is float:
            scalar = dtype_of(seen[0]).type
            return [scalar(x) if type(x) is float else x for x in seen]
    return seen


def _as_nodes(node: Node, call: Call) -> Any:
    """The result and the inputs as nodes, with the payloads that the forward pass saw."""
    return [
        x.as_seen(seen) if isinstance(x, Node) else plain
        for x, seen, plain in zip(
            (node, *call.inputs), call.seen, _as_numpy(call.seen), strict=True
        )
    ]
