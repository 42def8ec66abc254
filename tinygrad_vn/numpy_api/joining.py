"""Functions that join arrays, split them or pad them."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine import pieces, tree
from ..engine.dispatch import NotHonoured
from ..engine.operand import Operand
from .helpers import along, array, blank
from .indexing import rearranged
from .registry import implements


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0, *, dtype: Any = None) -> Any:
    parts = [array(x, dtype) for x in arrays]
    return pieces.STACK(*parts, axis=normalize_axis_index(axis, parts[0].ndim + 1))


@implements(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0, *, dtype: Any = None) -> Any:
    parts = [array(x, dtype).ravel() if axis is None else array(x, dtype) for x in arrays]
    if any(part.ndim != parts[0].ndim or not part.ndim for part in parts):
        shapes = ", ".join(str(part.shape) for part in parts[:8])
        raise ValueError(f"cannot concatenate shapes {shapes}; join scalars with np.stack")
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    edges = tuple(accumulate((part.shape[axis] for part in parts), initial=0))
    return pieces.CONCATENATE(*parts, axis=axis, edges=edges)


@implements(np.hstack)
def hstack(tup: Sequence[Any], *, dtype: Any = None) -> Any:
    parts = [np.atleast_1d(array(x)) for x in tup]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


@implements(np.vstack)
def vstack(tup: Sequence[Any], *, dtype: Any = None) -> Any:
    return concatenate([np.atleast_2d(array(x)) for x in tup], 0, dtype=dtype)


@implements(np.dstack)
def dstack(tup: Sequence[Any]) -> Any:
    return concatenate([np.atleast_3d(array(x)) for x in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[Any]) -> Any:
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in map(array, tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concatenate([arr, values], axis)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    arr, obj = array(arr), np.asarray(obj) if isinstance(obj, Operand) else obj
    return rearranged(lambda n, new: np.insert(n, obj, new, axis), arr, array(values, arr.dtype))


@implements(np.block)
def block(arrays: Any) -> Any:
    parts, nest = tree.flatten(arrays)
    return rearranged(lambda *numbers: np.block(nest(numbers)), *parts)


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        if constant_values is not None:
            raise ValueError(f"constant_values is for mode 'constant', not {mode!r}")
        return rearranged(lambda n: np.pad(n, pad_width, mode), array)
    if mode != "constant":
        raise NotHonoured(f"mode={mode!r}")
    return _pad_with(array, pad_width, 0 if constant_values is None else constant_values)


def _pad_with(x: Any, pad_width: Any, fill: Any) -> Any:
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(i, x.ndim): width for i, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(i, 0), 2) for i in range(x.ndim)]
    widths = np.broadcast_to(pad_width, (x.ndim, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ValueError(f"np.pad needs whole numbers from 0 up as widths, not {pad_width}")
    fills = np.broadcast_to(array(fill, x.dtype), (x.ndim, 2))
    for axis in np.flatnonzero(widths.any(axis=1)).tolist():
        before, after = (
            np.broadcast_to(fills[axis, side], (*x.shape[:axis], width, *x.shape[axis + 1 :]))
            for side, width in enumerate(widths[axis])
        )
        x = concatenate([part for part in (before, x, after) if part.shape[axis]], axis)
    return x if widths.any() else x.copy()


# Splitting


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    return _split(np.array_split, ary, indices_or_sections, axis)


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    return _split(np.split, ary, indices_or_sections, axis)


def _split(function: Callable[..., Any], x: Any, where: Any, axis: int) -> list[Any]:
    runs = function(np.arange(x.shape[axis]), np.asarray(where))
    spans = [slice(int(run[0]), int(run[-1]) + 1) if len(run) else slice(0) for run in runs]
    return [along(x, axis, span) for span in spans]


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    np.hsplit(blank(ary), 1)  # NumPy refuses too few axes.
    return split(ary, indices_or_sections, 0 if ary.ndim == 1 else 1)


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    np.vsplit(blank(ary), 1)
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    np.dsplit(blank(ary), 1)
    return split(ary, indices_or_sections, 2)


@implements(np.unstack)
def unstack(x: Any, *, axis: int = 0) -> tuple[Any, ...]:
    return tuple(np.moveaxis(x, axis, 0))


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    axis = normalize_axis_index(axis, arr.ndim)
    rows = np.moveaxis(arr, axis, -1)
    places = rows.shape[:-1]
    if 0 in places:
        raise ValueError(f"np.apply_along_axis has no row to call on in shape {arr.shape}")
    results = stack([func1d(rows[at], *args, **kwargs) for at in np.ndindex(places)])
    new = results.ndim - 1
    results = results.reshape(places + results.shape[1:])
    return np.moveaxis(results, range(-new, 0), range(axis, axis + new))
