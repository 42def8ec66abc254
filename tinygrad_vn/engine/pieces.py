"""Taking pieces out of an array and putting pieces together. Each is the other's derivative."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .op import Op
from .ops import Shape, shape_of

Index = tuple[Any, ...]


class Patches:
    """A gradient that is still in pieces: each of `parts` is to be added at its index.

    A loop over the n rows of an array gives that array n shares. Made whole one by one, they
    would cost n arrays of zeros. Kept in pieces, they cost one.
    """

    def __init__(self, part: Any, index: Index, shape: Shape) -> None:
        self.parts, self.indices, self.shape, self.dtype = [part], [index], shape, part.dtype
        self.dense: Any = None  # The sum of the shares that came whole.


def add(total: Any, share: Any) -> Any:
    """The sum of two shares, either of which may be in pieces."""
    if type(total) is not Patches:
        return add(share, total) if type(share) is Patches else total + share
    if type(share) is Patches:
        total.parts += share.parts
        total.indices += share.indices
    else:
        total.dense = share if total.dense is None else total.dense + share
    return total


def whole(total: Any) -> Any:
    """A sum of shares as one array."""
    if type(total) is not Patches:
        return total
    placed = SCATTER(*total.parts, indices=tuple(total.indices), shape=total.shape)
    return placed if total.dense is None else placed + total.dense


def is_array(part: Any) -> bool:
    """Whether a part of an index picks entries as an array does. So does a lone True."""
    return type(part) in (np.ndarray, bool, np.bool_) or hasattr(part, "apply_op")


class Picking:
    """An index with arrays in it, for an array with `ndim` axes.

    Attributes:
        index: The same, with no masks, and a slice for each axis that it left out.
        depth: The number of axes that the arrays have, once they are broadcast together.
        axes: NumPy's order of the result's axes, if those of the arrays are numbered first.
    """

    def __init__(self, index: Index, ndim: int) -> None:
        picks = [type(p) is not slice and p is not None and p is not ... for p in index]
        adjacent = sum(a > b for a, b in pairwise([*picks, False])) == 1
        parts: list[Any] = []
        for part in index:
            if not is_array(part) or np.result_type(part).kind != "b":
                parts.append(part)
            elif shape_of(part):
                parts += part.nonzero()
            else:
                raise IndexError("a lone True or False is no index here")
        at = next((i for i, part in enumerate(parts) if part is ...), len(parts))
        missing = ndim - sum(part is not None and part is not ... for part in parts)
        self.index = (*parts[:at], *[slice(None)] * missing, *parts[at + 1 :])
        kept = [part is None or type(part) is slice for part in self.index]
        self.depth = max(len(shape_of(part)) for part in self.index)
        others = range(self.depth, self.depth + sum(kept))
        before = kept.index(False) if adjacent else 0
        self.axes = (*others[:before], *range(self.depth), *others[before:])


def operands_in(params: dict[str, Any]) -> list[Any]:
    """The parts of the indices among an op's keywords that are operands."""
    indices = params.get("indices", ()) if "shape" in params else [params.get("index", ())]
    return [
        part
        for index in indices
        if type(index) is tuple
        for part in index
        if type(part) is not slice and hasattr(part, "apply_op")
    ]


def leader(params: dict[str, Any]) -> Any:
    """A part of an index that is an operand applies the op, as an input would."""
    found = operands_in(params)
    return max(found, key=lambda part: part.op_priority) if found else None


def _index(x: Any, index: Index) -> Any:
    for part in index:
        if type(part) is not slice and hasattr(part, "apply_op"):
            return leader(params := {"index": index}).apply_op(INDEX, (x,), params)
    return np.asarray(x)[index]


def _scatter(*parts: Any, indices: Sequence[Index], shape: Shape) -> Any:
    if (first := leader(params := {"indices": indices, "shape": shape})) is not None:
        return first.apply_op(SCATTER, parts, params)
    out = np.zeros(shape, np.asarray(parts[0]).dtype)
    for part, index in zip(parts, indices, strict=True):
        if np.ndarray in map(type, index):
            np.add.at(out, index, part)  # An entry that was picked twice gets both shares.
        else:
            out[index] += part
    return out


class _Assembly(Op):
    """Puts any number of inputs in their places. Its rule is not handed all of them for each."""

    def share(self, i: int, g: Any, seen: Sequence[Any], params: dict[str, Any]) -> Any:
        return self.rules[0](i, g, **params)  # type: ignore[misc, operator]


def _along(axis: int, part: Any) -> Index:
    return (*[slice(None)] * axis, part)


INDEX: Op = Op(
    "index",
    _index,
    lambda g, out, x, index: Patches(g, index, shape_of(x)),
    kind="move",
    selects=[0],
)
SCATTER: Op = _Assembly(
    "scatter_add",
    _scatter,
    lambda i, g, *_, indices, shape: INDEX(g, index=indices[i]),
    kind="opaque",
    linear=True,
    variadic=True,
)
STACK: Op = _Assembly(
    "stack",
    lambda *parts, axis: np.stack(parts, axis),
    lambda i, g, *_, axis: INDEX(g, index=_along(axis, i)),
    kind="move",
    variadic=True,
)
CONCATENATE: Op = _Assembly(
    "concatenate",
    lambda *parts, axis, edges: np.concatenate(parts, axis),
    lambda i, g, *_, axis, edges: INDEX(g, index=_along(axis, slice(edges[i], edges[i + 1]))),
    kind="move",
    variadic=True,
)
