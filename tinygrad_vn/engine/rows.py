"""Many backward passes at once, for Jacobians. Every gradient has a first axis for the passes."""

from typing import Any

import numpy as np

from .backward import shares_of
from .node import Node
from .ops import INDEX, SCATTER, shape_of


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
    if op.kind == "elementwise" and not op.variadic:
        return shares_of(node, rows, since, lead=1)
    each = [shares_of(node, g, since) for g in rows]
    return [(pairs[0][0], np.array([g for _, g in pairs])) for pairs in zip(*each, strict=True)]
