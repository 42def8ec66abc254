"""Many backward passes at once, for Jacobians. Every gradient has a first axis for the passes."""

from typing import Any

import numpy as np

from .backward import Pairs, shares_of
from .ops import shape_of
from .payload import fitted
from .pieces import INDEX, SCATTER, Patches, whole


def shares_of_rows(value: Any, rows: Any, since: int) -> Pairs:
    """`shares_of` for each row. An elementwise op finds its local derivative just once."""
    call = value.call
    op, inputs, seen, params = call.op, call.inputs, call.seen, call.params
    indices = [params["index"]] if op is INDEX else params["indices"] if op is SCATTER else []
    sliced = indices and not any(np.ndarray in map(type, index) for index in indices)
    if not sliced and op.kind != "elementwise":
        for pairs in zip(*(shares_of(value, g, since) for g in rows), strict=True):
            yield pairs[0][0], np.array([whole(share) for _, share in pairs])
        return
    numbers = call.for_rules()
    for i, x in enumerate(inputs):
        if x is None or x.serial < since:
            continue
        if op is INDEX:  # Slicing every row alike is one slice, with one more axis.
            yield x, Patches(rows, (slice(None), *indices[0]), (len(rows), *x.shape))
        elif op is SCATTER:
            yield x, rows[:, *indices[i]]
        elif (share := op.share(i, rows, numbers, params)) is not None:
            # Axes that broadcasting added now lie between the rows and the input's own axes.
            shape = (len(rows), *[1] * (share.ndim - 1 - len(shape_of(seen[i + 1]))), *x.shape)
            if share.shape != (len(rows), *x.shape) or share.dtype != x.dtype:
                share = fitted(share, np.empty(shape, x.dtype), op).reshape(len(rows), *x.shape)
            yield x, share
