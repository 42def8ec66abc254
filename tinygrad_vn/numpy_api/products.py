"""Products of vectors and matrices."""

from typing import Any

import numpy as np

from .registry import array, implements


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = array(a), array(b)
    if not a.ndim or not b.ndim:
        return a * b
    if b.ndim <= 2:
        return a @ b
    # Unlike `@`, `dot` pairs every row of `a` with every matrix of `b`.
    *stack, inner, columns = range(b.ndim)
    wide = b.transpose(inner, *stack, columns)
    return (a @ wide.reshape(len(wide), -1)).reshape(a.shape[:-1] + wide.shape[1:])
