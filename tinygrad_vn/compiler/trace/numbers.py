"""Arithmetic on traced Python numbers, whose rules are not NumPy's.

`True + True` is 2, integers never wrap round, and `1 / 0.0` raises. Where machine numbers cannot
follow, an alarm leaves the call to Python.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine.errors import anywhere
from ...engine.operand import Operand
from ...engine.ops import ASTYPE
from ...engine.payload import dtype_of
from ..errors import Uncompilable
from .guards import LARGEST_INTEGER


def as_python(ufunc: np.ufunc, inputs: Sequence[Any], example: Any) -> Any:
    """The tracer for an operator that is `ufunc` in NumPy, and gave `example` in Python."""
    kinds = {dtype_of(x).kind if isinstance(x, Operand) else np.dtype(type(x)).kind for x in inputs}
    integers = "f" not in kinds
    huge = any(type(x) is int and abs(x) >= LARGEST_INTEGER for x in inputs)
    if type(example) is complex:
        raise Uncompilable("a power of a negative number is complex", "call")
    if integers and (huge or ufunc in (np.power, np.left_shift, np.right_shift)):
        raise Uncompilable("a Python integer may outgrow 64 bits")
    logic = kinds == {"b"} and type(example) is bool
    dtype = bool if logic else np.int64 if integers else np.float64
    numbers = [ASTYPE(x, dtype=dtype) for x in inputs]
    out = ufunc(*numbers)
    if ufunc in (np.divide, np.floor_divide, np.remainder):
        anywhere(numbers[1] == 0)
    elif ufunc is np.power:
        anywhere(~np.isfinite(out))
    elif integers and ufunc in (np.add, np.subtract, np.multiply):
        anywhere(abs(ufunc(*(x * 1.0 for x in numbers))) >= LARGEST_INTEGER)
    return out
