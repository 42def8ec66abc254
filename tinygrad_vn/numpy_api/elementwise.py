"""Functions that work entry by entry."""

from typing import Any

import numpy as np

from ..engine import ops
from ..engine.op import Op
from .registry import implements

for _op in vars(ops).values():
    if isinstance(_op, Op) and isinstance(_op.forward, np.ufunc):
        implements(_op.forward)(_op)


@implements(np.square)
def square(x: Any) -> Any:
    return x**2


@implements(np.positive)
def positive(x: Any) -> Any:
    return x


@implements(np.where)
def where(condition: Any, x: Any, y: Any) -> Any:
    return ops.WHERE(condition, x, y)
