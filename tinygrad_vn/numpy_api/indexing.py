"""Functions that pick entries: some once, some many times and some not at all."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from ..engine import pieces
from ..engine.operand import Operand
from .helpers import array
from .registry import implements


def rearranged(move: Callable[..., Any], *arrays: Any) -> Any:
    """What NumPy's function `move` does to `arrays`, if all that it does is to copy entries.

    It runs on the entries' numbers, counted from 1: `np.roll([1, 2, 3], 1)` gives [3, 1, 2], which
    is the index to pick by. So NumPy itself decides the meaning of every argument, and raises its
    own errors. Where it fills in a 0, so do we.
    """
    parts, numbers, start = [array(x) for x in arrays], [], 1
    for x in parts:
        numbers.append(np.arange(start, start + x.size).reshape(x.shape))
        start += x.size
    index, pool = move(*numbers), [x.ravel() for x in parts]
    if np.all(index):
        index = index - 1
    else:
        pool.insert(0, np.zeros(1, parts[0].dtype))
    return (np.concatenate(pool) if len(pool) > 1 else pool[0])[index]


def pick(x: Any, *index: Any) -> Any:
    """`x[index]`, also where `x` is a plain array and the index is a tracer."""
    return x[index] if isinstance(x, Operand) else pieces.INDEX(x, index=index)


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    a = a.ravel() if axis is None else a
    axis = normalize_axis_index(axis or 0, a.ndim)
    indices = array(indices)
    if indices.dtype == bool or not indices.size:  # Unlike indexing, `take` reads True as 1.
        indices = indices.astype(np.intp)
    if mode == "wrap":
        indices = indices % a.shape[axis]
    elif mode == "clip":
        indices = np.clip(indices, 0, a.shape[axis] - 1)
    elif mode != "raise":
        raise ValueError(f"np.take's mode is 'raise', 'wrap' or 'clip', not {mode!r}")
    return pick(a, *[slice(None)] * axis, indices)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    arr = arr.ravel() if axis is None else arr
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        raise ValueError(
            f"np.take_along_axis needs integer indices with as many axes as shape {arr.shape}, "
            f"but got {indices.dtype} of shape {indices.shape}"
        )
    index = list(np.indices(arr.shape, sparse=True))
    index[normalize_axis_index(axis or 0, arr.ndim)] = indices
    return pick(arr, *index)


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    # Every kind gives the same entries. A stable one also settles which of a tie goes where.
    return take_along_axis(a, np.argsort(a, axis, stable=True), axis)


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    return rearranged(lambda n: np.repeat(n, repeats, axis), a)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    return rearranged(lambda n: np.tile(n, np.asarray(reps)), A)


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    return rearranged(lambda n: np.resize(n, new_shape), a)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    return rearranged(lambda n: np.roll(n, shift, axis), a)


@implements(np.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    return rearranged(lambda n: np.rot90(n, k, axes), m)


@implements(sliding_window_view)
def windows(x: Any, window_shape: Any, axis: Any = None) -> Any:
    return rearranged(lambda n: sliding_window_view(n, window_shape, axis), x)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    obj = np.asarray(obj) if isinstance(obj, Operand) else obj  # It decides the result's shape.
    return rearranged(lambda n: np.delete(n, obj, axis), arr)


# Diagonals and triangles


@implements(np.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return rearranged(lambda n: np.diagonal(n, offset, axis1, axis2), a)


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    return rearranged(lambda n: np.diag(n, k), v)


@implements(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Any:
    return diag(v.ravel(), k)


@implements(np.tril)
def tril(m: Any, k: int = 0) -> Any:
    return np.where(np.tril(np.ones(m.shape[-2:], bool), k), m, np.zeros((), m.dtype))


@implements(np.triu)
def triu(m: Any, k: int = 0) -> Any:
    return np.where(np.triu(np.ones(m.shape[-2:], bool), k), m, np.zeros((), m.dtype))
