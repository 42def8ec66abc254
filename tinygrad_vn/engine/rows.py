"""Many backward passes at once, for Jacobians. Every gradient has a first axis for the passes."""

from typing import Any

import numpy as np

from .backward import as_numpy, shares_of
from .node import Node
from .ops import CHAIN, INDEX, SCATTER, shape_of
from .payload import dtype_of


def shares_of_rows(node: Node, rows: Any, since: int) -> list[tuple[Node, Any]]:
    """`shares_of` for each row. An elementwise op finds its local derivative just once."""
    call: Any = node.call
    op, inputs, payloads, params = call
    if op in (INDEX, SCATTER) and np.ndarray not in map(type, params["index"]):
        # Slicing every row alike is one slice, with one more axis.
        wider = params | {"index": (slice(None), *params["index"])}
        like = np.empty((len(rows), *shape_of(payloads[1])))
        return (
            [(inputs[0], op.rules[0](rows, None, like, **wider))]
            if inputs[0]._serial >= since
            else []
        )
    if op.kind != "elementwise" or op.variadic:
        each = [shares_of(node, g, since) for g in rows]
        return [(pairs[0][0], np.array([g for _, g in pairs])) for pairs in zip(*each, strict=True)]
    shares, seen = [], as_numpy(payloads)
    for i, (x, rule, like) in enumerate(zip(inputs, op.rules, payloads[1:], strict=True)):
        if rule is None or not isinstance(x, Node) or x._serial < since:
            continue
        if type(rule) is float:
            share = rows if rule == 1 else rows * rule
        else:
            local = rule(*seen, **params)
            share = CHAIN(local, rows) if i in op.selects else CHAIN(rows, local)
        if share.shape[1:] != (shape := shape_of(like)):
            padded = (1,) * (share.ndim - 1 - len(shape)) + shape
            repeated = tuple([axis for axis, n in enumerate(padded, 1) if n == 1])
            share = np.add.reduce(share, repeated).reshape(len(rows), *shape)
        shares.append((x, share.astype(dtype_of(like), copy=False)))
    return shares
