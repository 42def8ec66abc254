"""What a `Value` holds: a Python float, a float32 or float64 array, or an operand for one.

A float64 scalar is always a Python float. That is many times faster than NumPy's scalars, and it
takes the precision of the array that it meets, so `0.5 * weights` stays float32.
"""

from typing import Any

import numpy as np

from .operand import Operand
from .ops import ASTYPE, BROADCAST, IDENTITY, Shape, shape_of

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def dtype_of(x: Any) -> np.dtype[Any]:
    """The dtype of a payload."""
    return getattr(x, "dtype", FLOAT64)


def simplest(x: Any) -> Any:
    """A 0-d array as a scalar, and a float64 scalar as a Python float."""
    if type(x) is np.ndarray and x.ndim == 0:
        x = x[()]
    return float(x) if type(x) is np.float64 else x


def constant(data: Any) -> Any:
    """Real numbers in any container as a float, an array or an operand, without copying."""
    if isinstance(data, (int, float)):
        return float(data)
    if isinstance(data, Operand):
        return data
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        kinds = {"c": "complex numbers", "U": "text", "S": "text"}
        found = kinds.get(array.dtype.kind, f"this {type(data).__name__} of dtype {array.dtype}")
        raise TypeError(f"a Value works with real numbers, not with {found}")
    return simplest(array)


def copy_of(data: Any, dtype: Any = None) -> Any:
    """A payload that shares no memory with `data`. Only float32 is not turned into float64."""
    ready = type(data) is np.ndarray and data.ndim
    if (
        ready
        and (data.dtype is FLOAT64 or data.dtype is FLOAT32)
        and (dtype is None or dtype is data.dtype)
    ):
        return data.copy()
    data = constant(data)
    if type(data) is float and (dtype is None or dtype is FLOAT64):
        return data
    if dtype is None:
        dtype = FLOAT32 if dtype_of(data) == FLOAT32 else FLOAT64
    elif np.dtype(dtype) not in (FLOAT32, FLOAT64):
        raise TypeError(f"a Value is float32 or float64, not {np.dtype(dtype)}")
    if isinstance(data, Operand):
        return ASTYPE(data, dtype=np.dtype(dtype))
    return simplest(np.array(data, dtype, order="C"))


def shared(x: Any) -> Any:
    """`x` marked as read-only, so that whoever wants to change it must take a copy first."""
    if type(x) is not np.ndarray:
        return IDENTITY(x) if isinstance(x, Operand) else x
    view = x.view()
    view.flags.writeable = False
    return view


def replacement(data: Any, shape: Shape, dtype: Any, what: str) -> Any:
    """A payload of the given shape and dtype from `data`, which may be one number for all."""
    data = data if type(data) is np.ndarray and data.dtype is dtype else constant(data)
    if shape_of(data) not in (shape, ()):
        raise ValueError(f"{what} needs shape {shape}, but got shape {shape_of(data)}")
    return copy_of(data if shape_of(data) == shape else BROADCAST(data, shape=shape), dtype)
