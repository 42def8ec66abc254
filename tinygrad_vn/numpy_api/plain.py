"""Functions with no gradient. They look at the data and give plain results."""

from typing import Any

import numpy as np

from ..engine import tree
from ..engine.node import Node
from ..engine.operand import Operand
from .registry import implements


def _on_payloads(function: Any) -> Any:
    def call(*args: Any, **options: Any) -> Any:
        given, rebuild = tree.flatten((args, options))
        if not any(isinstance(x, Node) for x in given):
            other = next(x for x in given if isinstance(x, Operand))
            return other._unsupported(function.__name__, function, args, options)
        args, options = rebuild(x.payload if isinstance(x, Node) else x for x in given)
        return function(*args, **options)

    return call


def _on_shape(function: Any) -> Any:
    def call(a: Any, *args: Any, **options: Any) -> Any:
        return function(np.broadcast_to(a.dtype.type(0), a.shape), *args, **options)

    return call


_function: Any
for _function in (np.argmax, np.argmin, np.isnan, np.isinf, np.isfinite, np.allclose, np.isclose):
    implements(_function)(_on_payloads(_function))
for _function in (np.shape, np.ndim, np.size, np.zeros_like, np.ones_like):
    implements(_function)(_on_shape(_function))
