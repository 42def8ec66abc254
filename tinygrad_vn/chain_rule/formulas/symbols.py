"""Tensors of formulas. A derivative rule that runs on them writes itself down."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.op import Call, Op
from ...engine.operand import Operand
from ...engine.ops import Shape, shape_of
from ..paths.links import as_matrices, numbered, origins
from .expression import ZERO, Expr, Number, apply, product, total

_MAX_TERMS = 12


class NoFormula(TypeError):
    """There is no short formula for this, so only its number can be shown."""


class Symbolic(Operand):
    """A tensor whose entry `i` is the formula `at(i)`. Only entries that are asked for are made."""

    op_priority = 5

    def __init__(self, shape: Shape, at: Callable[[int], Expr]) -> None:
        self._shape, self.at = shape, cache(at)

    @classmethod
    def of(cls, x: Any) -> "Symbolic":
        """`x` itself, or a tensor of its plain numbers."""
        if isinstance(x, Symbolic):
            return x
        array = np.asarray(x)
        return cls(array.shape, lambda i: Number(float(array.flat[i])))

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64)

    def spread_at(self, shape: Shape, entry: int) -> Expr:
        """An entry of this tensor, broadcast to `shape`."""
        return self.at(int(np.broadcast_to(numbered(self.shape), shape).flat[entry]))

    def apply_op(self, op: Op, inputs: Sequence[Any], params: dict[str, Any]) -> "Symbolic":
        tensors = [Symbolic.of(x) for x in inputs]
        if op.kind == "elementwise" and not params:
            shape = np.broadcast_shapes(*(x.shape for x in tensors))
            return Symbolic(shape, lambda i: apply(op, *(x.spread_at(shape, i) for x in tensors)))

        if op.kind == "contract" and op.forward is np.matmul:
            return _matrix_product(tensors[0], tensors[1])

        blanks = [np.zeros(x.shape) if isinstance(x, Symbolic) else x for x in inputs]
        out = op.forward(*blanks, **params)
        call = Call(op, tuple(inputs), (out, *blanks), params)
        if op.kind == "move":
            positions, sources = origins(call)
            return Symbolic(
                shape_of(out),
                lambda i: (
                    tensors[positions[i]].at(int(sources[i]))
                    if positions[i] >= 0
                    else Number(float(np.ravel(out)[i]))
                ),
            )
        if op is ops.SUM:
            return _sum(tensors[0], params["axis"], shape_of(out))
        if op is ops.MEAN:
            sums = _sum(tensors[0], params["axis"], shape_of(out))
            return sums / (tensors[0].size / sums.size)  # type: ignore[no-any-return]
        raise NoFormula(op.name)

    def apply_unknown(self, name: str, function: Any, args: Any, options: Any) -> Any:
        """A ufunc needs no derivative to be written down."""
        if not isinstance(function, np.ufunc) or function.signature or options:
            raise NoFormula(name)
        return Op(name, function, *[None] * len(args))(*args)

    def __bool__(self) -> bool:
        raise NoFormula("if")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        raise NoFormula("asarray")


def product_terms(left: Shape, right: Shape, entry: int) -> Iterable[tuple[int, int]]:
    """The pairs of entries whose products add up to one entry of a matrix product."""
    a, b = as_matrices(numbered(left), numbered(right))
    s, row, column = np.unravel_index(entry, (len(a), a.shape[1], b.shape[2]))
    return zip(a[s, row].tolist(), b[s, :, column].tolist(), strict=True)


def _matrix_product(a: Symbolic, b: Symbolic) -> Symbolic:
    # With nothing to add up, NumPy gives the product's shape and multiplies nothing.
    right = (0,) if b.ndim == 1 else (*b.shape[:-2], 0, b.shape[-1])
    shape = shape_of(np.empty((*a.shape[:-1], 0)) @ np.empty(right))

    def at(entry: int) -> Expr:
        pairs = product_terms(a.shape, b.shape, entry)
        return _short_total(product([a.at(i), b.at(j)]) for i, j in pairs)

    return Symbolic(shape, at)


def _sum(x: Symbolic, axis: Shape, shape: Shape) -> Symbolic:
    rows = np.moveaxis(numbered(x.shape), axis, range(-len(axis), 0))
    rows = rows.reshape(np.prod(shape, dtype=int), -1)
    return Symbolic(shape, lambda i: _short_total(map(x.at, rows[i].tolist())))


def _short_total(terms: Iterable[Expr]) -> Expr:
    """Gives up early, which saves writing out 784 terms that nobody would be shown."""
    kept = list(islice((term for term in terms if term != ZERO), _MAX_TERMS + 1))
    if len(kept) > _MAX_TERMS:
        raise NoFormula("a long sum")
    return total(kept)
