"""Functions that rearrange entries."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine import ops
from ..engine.operand import Axis
from .registry import array, implements


@implements(np.reshape)
def reshape(a: Any, shape: Any) -> Any:
    return a.reshape(shape)


@implements(np.ravel)
def ravel(a: Any) -> Any:
    return a.ravel()


@implements(np.squeeze)
def squeeze(a: Any, axis: Axis = None) -> Any:
    return a.squeeze(axis)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    return a.reshape(np.expand_dims(np.broadcast_to(0, a.shape), axis).shape)


@implements(np.transpose)
def transpose(a: Any, axes: Axis = None) -> Any:
    return a.transpose(axes)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    return ops.BROADCAST(array, shape=np.broadcast_shapes(shape))


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    parts = list(arrays)
    return ops.STACK(*parts, axis=normalize_axis_index(axis, np.ndim(parts[0]) + 1))


@implements(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    parts = [array(x).ravel() if axis is None else array(x) for x in arrays]
    if any(part.ndim != parts[0].ndim or not part.ndim for part in parts):
        shapes = ", ".join(str(part.shape) for part in parts[:8])
        raise ValueError(f"cannot concatenate shapes {shapes}; join scalars with np.stack")
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    edges = tuple(accumulate((part.shape[axis] for part in parts), initial=0))
    return ops.CONCATENATE(*parts, axis=axis, edges=edges)
