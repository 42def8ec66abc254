"""NumPy's ufuncs as vector instructions, by name."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import maths
from .ir import BOOL, Reg

Table = dict[str, Callable[..., Any]]


def _intrinsic(name: str) -> Callable[..., Reg]:
    return lambda x, *others: x.intrinsic(name, *others)


def _merge(a: Reg, b: Reg) -> Reg:
    """Of two numbers of which one has no bit set, the other. Adding them would lose −0."""
    raw = BOOL if a.dtype == BOOL else f"u{a.dtype.itemsize}"
    merged: Reg = a.bits_as(raw) | b.bits_as(raw)
    return merged.bits_as(a.dtype)


def _shift_right(x: Reg, count: Reg) -> Reg:
    """LLVM leaves a shift by all bits or more undefined, where NumPy shifts everything out."""
    most = 8 * x.dtype.itemsize - 1
    within = count.bits_as(f"u{x.dtype.itemsize}") <= most
    return within.choose(x >> count, x >> most >> 1)  # type: ignore[no-any-return]


_ANY_TYPE: Table = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Reg.equals,
    "not_equal": Reg.differs,
    "maximum": lambda a, b: (a < b).choose(b, a),
    "minimum": lambda a, b: (a > b).choose(b, a),
    "logical_and": lambda a, b: a.cast(BOOL) & b.cast(BOOL),
    "logical_or": lambda a, b: a.cast(BOOL) | b.cast(BOOL),
    "logical_not": lambda x: x.equals(0),
    "where": Reg.choose,
    "merge": _merge,
}
_NUMBERS: Table = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": lambda x: x,
    "square": lambda x: x * x,
}
_BITS: Table = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": lambda x: x ^ -1,
}
_FLOATS: Table = {
    "divide": operator.truediv,
    "reciprocal": lambda x: 1 / x,
    "maximum": lambda a, b: a.differs(a).choose(a, (a > b).choose(a, b)),  # NaN wins.
    "minimum": lambda a, b: a.differs(a).choose(a, (a < b).choose(a, b)),
    "sign": lambda x: (x > 0).choose(1, (x < 0).choose(-1, x.intrinsic("fabs"))),
    "isnan": lambda x: x.differs(x),
    "isinf": lambda x: x.intrinsic("fabs").equals(math.inf),
    "isfinite": lambda x: x.intrinsic("fabs") < math.inf,
    "absolute": _intrinsic("fabs"),
    "sqrt": _intrinsic("sqrt"),
    "copysign": _intrinsic("copysign"),
    "exp": maths.exp,
    "log": maths.log,
    "log1p": maths.log1p,
    "tanh": maths.tanh,
    "cosh": maths.cosh,
}
# LLVM may turn these into calls of the C library, one for each entry. On a few entries that beats
# leaving native code for NumPy.
_LIBRARY = {"sin": "sin", "cos": "cos", "power": "pow", "floor": "floor", "ceil": "ceil"}
_FEW = 512

_INTEGERS = _ANY_TYPE | _NUMBERS | _BITS | {"right_shift": _shift_right}
TABLES: dict[str, Table] = {
    "b": _ANY_TYPE | _BITS | {"add": operator.or_, "multiply": operator.and_},
    "i": _INTEGERS,
    "u": _INTEGERS,
    "f": _ANY_TYPE | _NUMBERS | _FLOATS | {k: _intrinsic(v) for k, v in _LIBRARY.items()},
}
# Rough cycles for one vector, where that is well above 1.
COSTS = {"exp": 12, "tanh": 18, "cosh": 16, "log": 18, "log1p": 24, "divide": 4, "sqrt": 6}


def can_map(ufunc: np.ufunc, dtypes: Sequence[np.dtype[Any]], size: int) -> bool:
    """Whether `ufunc` should be native code on `size` entries of inputs of these dtypes."""
    name = ufunc.__name__
    if getattr(np, name, None) is not ufunc or len(set(dtypes)) > 1:
        return False
    if name in _LIBRARY and (size > _FEW or not _has_c_library()):
        return False
    return name in TABLES[dtypes[0].kind]


@functools.cache
def _has_c_library() -> bool:
    """Calling a symbol that the process lacks would crash it."""
    from .native import has_symbol

    names = [*_LIBRARY.values(), "sincos", "exp2", "exp10", "ldexp"]  # LLVM rewrites some calls.
    return all(has_symbol(name + suffix) for name in names for suffix in ("", "f"))
