"""What a `Value` holds: a float32 or float64 array or scalar, or an operand that stands for one.

A scalar that came from Python numbers stays a Python float. As in NumPy, it then takes the
precision of the array that it meets, so `0.5 * weights` stays float32.
"""

import math
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from .errors import IN_A_BATCH
from .op import Op
from .operand import Operand
from .ops import AS_FLOAT, ASTYPE, BROADCAST, IDENTITY, shape_of, unbroadcast

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_SCALARS = (float, np.float32, np.float64)


def dtype_of(x: Any) -> np.dtype[Any]:
    """The dtype of a payload."""
    return getattr(x, "dtype", FLOAT64)


def is_number(x: Any) -> bool:
    """Whether `x` is a Python number or stands for one."""
    return x.is_number if isinstance(x, Operand) else type(x) in (float, int, bool)


def is_finite(x: Any) -> bool:
    """Whether there is no NaN, inf or huge entry. One fast pass tells."""
    if type(x) is not np.ndarray:
        return x.is_finite() if hasattr(x, "batch") else math.isfinite(x)
    flat = x.ravel("K")
    return math.isfinite(flat.dot(flat))


def simplest(x: Any) -> Any:
    """A 0-d array as a scalar."""
    return x[()] if type(x) is np.ndarray and x.ndim == 0 else x


def constant(data: Any) -> Any:
    """Real numbers in any container as a float, an array or an operand, without copying."""
    if type(data) in (float, int, bool):
        return float(data)
    if isinstance(data, Operand):
        return AS_FLOAT(data) if data.is_number else data
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        kinds = {"c": "complex numbers", "U": "text", "S": "text"}
        found = kinds.get(array.dtype.kind, f"this {type(data).__name__} of dtype {array.dtype}")
        raise TypeError(f"a Value works with real numbers, not with {found}")
    return array if array.ndim else array[()]


def copy_of(data: Any, dtype: Any = None) -> Any:
    """A payload that shares no memory with `data`. Only float32 is not turned into float64."""
    if type(data) is np.ndarray and data.ndim:
        own = data.dtype
        if (own is FLOAT64 or own is FLOAT32) and (dtype is None or dtype is own):
            return data.copy()
    data = constant(data)
    if dtype is None:
        if is_number(data):
            return data
        dtype = FLOAT32 if data.dtype == FLOAT32 else FLOAT64
    elif np.dtype(dtype) not in (FLOAT32, FLOAT64):
        raise TypeError(f"a Value is float32 or float64, not {np.dtype(dtype)}")
    if isinstance(data, Operand):
        return ASTYPE(data, dtype=np.dtype(dtype))
    return simplest(np.array(data, dtype, order="C"))


def for_users(x: Any) -> Any:
    """A copy of a payload, with a float64 scalar as a Python float."""
    if type(x) in (float, np.float64):
        return float(x)
    x = copy_of(x)
    return x if shape_of(x) or dtype_of(x) != FLOAT64 else AS_FLOAT(x)


def as_result(out: Any, op: Op, params: dict[str, Any]) -> Any:
    """What the `forward` of `op` gave, as a payload."""
    if type(out) in _SCALARS or (isinstance(out, Operand) and out.dtype.kind == "f"):
        return out
    if isinstance(out, tuple):
        raise TypeError(
            f"op {op.name!r} gave {len(out)} results, but an op has one. Define an op for each, "
            "or stack them into one array."
        )
    out = simplest(out)
    ready = hasattr(out, "dtype") and out.dtype in (FLOAT32, FLOAT64)
    return out if ready else copy_of(out, params.get("dtype"))


def fitted(share: Any, x: Any, op: Op) -> Any:
    """A share that a rule of `op` gave, in the shape and the dtype of its input `x`."""
    if type(x) is type(share) is np.ndarray and x.dtype is share.dtype and x.ndim:
        return share if x.shape == share.shape else unbroadcast(share, x.shape, op)
    if type(x) is type(share) and type(x) in _SCALARS:
        return share
    share, dtype = unbroadcast(share, shape_of(x), op), dtype_of(x)
    return simplest(share) if getattr(share, "dtype", 0) is dtype else ASTYPE(share, dtype=dtype)


def lasting(x: Any, what: str) -> Any:
    """`x`, which is to be kept in `what`. One that stands for a whole batch cannot be."""
    if hasattr(x, "batch"):
        raise TypeError(IN_A_BATCH.format(what=what))
    return x


def replacement(data: Any, old: Any, what: str) -> Any:
    """A copy of `data`, which may be one number for all, that can take the place of `old`."""
    shape = shape_of(old)
    data = data if type(data) is np.ndarray and data.dtype.kind == "f" else constant(data)
    if shape_of(data) not in (shape, ()):
        raise ValueError(f"{what} needs shape {shape}, but got shape {shape_of(data)}")
    if is_number(old):
        return AS_FLOAT(data)
    return copy_of(data if shape_of(data) == shape else BROADCAST(data, shape=shape), old.dtype)


def seed_for(result: Any, seed: Any) -> Any:
    """The gradient that a backward pass starts from, given the payload of its result."""
    if type(seed) is float and not shape_of(result):
        return dtype_of(result).type(seed)
    return replacement(seed, ASTYPE(result, dtype=dtype_of(result)), "the seed or tangent")


def apart_from(x: Any, out: Any) -> Any:
    """`out`, copied if a later write to `x` would change it."""
    if type(out) is np.ndarray:
        is_view = out is x or (out.base is not None and np.may_share_memory(out, x))
        return out.copy() if is_view else out
    return IDENTITY(out) if isinstance(out, Operand) else out


def snapshot(x: Any) -> Any:
    """A copy that nobody can write to. A large array that is used again unchanged gets only one."""
    if type(x) is not np.ndarray:
        return IDENTITY(x) if isinstance(x, Operand) else x
    if x.nbytes < _LARGE or x.itemsize > 8:
        return x.copy()
    place, bits = (x.ctypes.data, x.shape, x.strides, x.dtype), f"u{x.itemsize}"
    copy = _snapshots.get(place)
    if copy is None or not np.array_equal(copy.view(bits), x.view(bits)):
        copy = _snapshots[place] = x.copy("K")
    return copy


_LARGE = 2**16  # Bytes.
_snapshots: WeakValueDictionary[Any, Any] = WeakValueDictionary()
