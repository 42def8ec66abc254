"""Functions with no gradient. They look at the data and give plain results."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import tree
from ..engine.dispatch import numpy_name
from ..engine.op import Op
from ..engine.operand import Operand
from ..engine.value import Value, payload_of
from .helpers import blank
from .registry import implements

# Steps, whose slope is 0 wherever they have one, and tests.
UFUNCS: tuple[np.ufunc, ...] = (
    *(np.floor, np.ceil, np.trunc, np.rint, np.floor_divide),
    *(np.isnan, np.isinf, np.isfinite, np.signbit),
    *(np.logical_and, np.logical_or, np.logical_xor, np.logical_not),
)
OF_ENTRIES: tuple[Any, ...] = (
    *(np.round, np.around, np.imag, np.isposinf, np.isneginf, np.isreal, np.iscomplex),
    *(np.argmax, np.argmin, np.nanargmax, np.nanargmin, np.argsort, np.argpartition),
    *(np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero, np.searchsorted, np.digitize),
    *(np.all, np.any, np.allclose, np.isclose, np.array_equal, np.array_equiv, np.isin),
    np.linalg.matrix_rank,
)
OF_SHAPE_AND_DTYPE: tuple[Any, ...] = (
    *(np.size, np.result_type, np.iscomplexobj, np.isrealobj),
    *(np.zeros_like, np.ones_like, np.empty_like),
    *(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from),
)


def _on_payloads(function: Any) -> Callable[..., Any]:
    def call(*args: Any, **options: Any) -> Any:
        if options.get("out") is not None:
            raise TypeError(f"np.{numpy_name(function)} cannot write to out=; use what it returns")
        given, rebuild = tree.flatten((args, options))
        if not any(isinstance(x, Value) for x in given):
            other = next(x for x in given if isinstance(x, Operand))
            return other.apply_unknown(numpy_name(function), function, args, options)
        args, options = rebuild(map(payload_of, given))
        return function(*args, **options)

    return call


def _on_blanks(function: Any) -> Callable[..., Any]:
    return lambda *args, **options: function(*map(blank, args), **tree.each(blank, options))


for _ufunc in UFUNCS:
    implements(_ufunc)(Op(_ufunc.__name__, _ufunc, *[None] * _ufunc.nin))
for _function in OF_ENTRIES:
    implements(_function)(_on_payloads(_function))
for _function in OF_SHAPE_AND_DTYPE:
    implements(_function)(_on_blanks(_function))
implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
