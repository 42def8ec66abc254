"""The look and feel of an array, for anything that can apply an `Op`.

`Value` is the main operand. The compiler's tracers and the symbols of printed formulas are two
more, which is how one derivative rule serves all three.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from . import ops, pieces
from .dispatch import Dispatcher
from .op import Op
from .ops import Shape

Axis = int | Sequence[int] | None


def axes_of(shape: Shape, axis: Axis) -> Shape:
    """NumPy's `axis` argument as a tuple of axes counted from 0."""
    if axis is None:
        return tuple(range(len(shape)))
    if type(axis) is int:
        return (normalize_axis_index(axis, len(shape)),)
    return normalize_axis_tuple(axis, len(shape))


def reduced_axes(shape: Shape, axis: Axis) -> Shape:
    """`axes_of` for a sum, a product or an extreme, where NumPy lets a scalar have an axis."""
    return () if not shape and axis in (0, -1) else axes_of(shape, axis)


def _operator(op: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: op(self, other)


def _reflected(op: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: op(other, self)


def _comparison(op: Op) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        answer = op(self, other)
        return np.bool_(answer) if type(answer) is bool else answer  # In Python, ~True is −2.

    return method


def _reduction(op: Op, function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, axis: Axis = None, *more: Any, **options: Any) -> Any:
        if more or len(options) > ("keepdims" in options):
            return function(self, axis, *more, **options)
        keepdims = options.get("keepdims", False)
        return self.apply_op(
            op, (self,), {"axis": reduced_axes(self.shape, axis), "keepdims": keepdims}
        )

    method.__doc__ = f"The {op.name} along `axis`, by default of all entries."
    return method


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    """An array method that is a NumPy function of the array."""

    def method(self: Any, *args: Any, **options: Any) -> Any:
        return function(self, *args, **options)

    method.__doc__ = f"np.{function.__name__} of this value."
    return method


def _own_copy(part: Any) -> Any:
    """An index that the caller cannot change between the forward and the backward pass."""
    if type(part) is slice or type(part) is int:
        return part
    if isinstance(part, Operand) and part.dtype.kind == "f":
        raise IndexError("a Value holds floats, so it is no index; write x[v.data.astype(int)]")
    if isinstance(part, int | np.integer | Operand | None) or part is ...:
        return part
    return np.array(part, dtype=None if np.size(part) or hasattr(part, "dtype") else int)


class Operand(Dispatcher):
    """Operators and array methods, all in terms of `apply_op`."""

    __slots__ = ()

    op_priority: ClassVar[int] = 1  # Of an op's inputs, the one with the highest applies it.
    __pandas_priority__ = 5000  # Above a DataFrame's, so `series * w` is one node.

    def apply_op(self, op: Op, inputs: Sequence[Any], params: dict[str, Any]) -> Any:
        """The result of `op` on `inputs`, of which this is one."""
        raise NotImplementedError

    @property
    def tracked(self) -> bool:
        """Whether a gradient can flow to it."""
        return False

    @property
    def is_number(self) -> bool:
        """Whether it stands for a bare Python number."""
        return False

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of entries."""
        return math.prod(self.shape)

    __add__, __radd__ = _operator(ops.ADD), _reflected(ops.ADD)
    __sub__, __rsub__ = _operator(ops.SUBTRACT), _reflected(ops.SUBTRACT)
    __mul__, __rmul__ = _operator(ops.MULTIPLY), _reflected(ops.MULTIPLY)
    __truediv__, __rtruediv__ = _operator(ops.DIVIDE), _reflected(ops.DIVIDE)
    __pow__, __rpow__ = _operator(ops.POWER), _reflected(ops.POWER)
    __matmul__, __rmatmul__ = _operator(ops.MATMUL), _reflected(ops.MATMUL)
    __mod__, __rmod__ = _operator(np.remainder), _reflected(np.remainder)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _reflected(np.floor_divide)
    __divmod__, __rdivmod__ = _operator(np.divmod), _reflected(np.divmod)
    __lt__, __le__ = _comparison(ops.LESS), _comparison(ops.LESS_EQUAL)
    __gt__, __ge__ = _comparison(ops.GREATER), _comparison(ops.GREATER_EQUAL)
    __eq__, __ne__ = _comparison(ops.EQUAL), _comparison(ops.NOT_EQUAL)
    __hash__ = object.__hash__

    def __neg__(self) -> Self:
        return self._do(ops.NEGATIVE)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self._do(ops.ABSOLUTE)

    def __round__(self: Any, digits: int | None = None) -> Any:
        return int(np.rint(self)) if digits is None else float(np.round(self, digits))

    def __getitem__(self, index: Any) -> Self:
        parts = tuple(map(_own_copy, index)) if isinstance(index, tuple) else (_own_copy(index),)
        return self.apply_op(pieces.INDEX, (self,), {"index": parts})  # type: ignore[no-any-return]

    def __setitem__(self, index: Any, new: Any) -> None:
        raise TypeError(
            "assigning to an item would change a recorded result. Build a new value with "
            "np.stack([a, b]) or np.where(mask, new, old). To edit a weight, write w.data[i] = new."
        )

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length, and cannot be iterated over")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def _do(self, op: Op, **params: Any) -> Self:
        return self.apply_op(op, (self,), params)  # type: ignore[no-any-return]

    sum, mean = _reduction(ops.SUM, np.sum), _reduction(ops.MEAN, np.mean)
    max, min = _reduction(ops.MAX, np.max), _reduction(ops.MIN, np.min)

    def reshape(self, *shape: Any, order: Any = "C") -> Self:
        """The same entries in another shape, of which one length may be -1."""
        if len(shape) == 1 and np.iterable(shape[0]):
            shape = tuple(shape[0])
        if order != "C":
            return cast(Self, np.reshape(cast(Any, self), shape, order=order))
        return self._do(ops.RESHAPE, shape=tuple(map(operator.index, shape)))

    def ravel(self, order: Any = "C") -> Self:
        """All entries as one vector."""
        return self.reshape(-1, order=order)

    flatten = ravel

    def squeeze(self, axis: Axis = None) -> Self:
        """The same entries without the axes of length 1, or only without `axis`."""
        return self.reshape(np.squeeze(np.broadcast_to(0, self.shape), cast(Any, axis)).shape)

    def transpose(self, *axes: Any) -> Self:
        """The axes in the given order, by default reversed."""
        order = axes[0] if len(axes) == 1 else axes or None
        order = range(self.ndim)[::-1] if order is None else order
        return self._do(ops.TRANSPOSE, axes=axes_of(self.shape, order))

    @property
    def T(self) -> Self:
        """The axes reversed."""
        return self.transpose()

    def astype(self, dtype: Any, *, copy: bool = True) -> Self:
        """The same entries in another precision."""
        if not copy and self.dtype == dtype and not self.is_number:
            return self
        return self._do(ops.ASTYPE, dtype=np.dtype(dtype))

    prod, var, std = _method(np.prod), _method(np.var), _method(np.std)
    cumsum, cumprod = _method(np.cumsum), _method(np.cumprod)
    dot, trace, diagonal = _method(np.dot), _method(np.trace), _method(np.diagonal)
    swapaxes, repeat, take = _method(np.swapaxes), _method(np.repeat), _method(np.take)
    copy, conj, round = _method(np.copy), _method(np.conjugate), _method(np.round)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    any, all, nonzero = _method(np.any), _method(np.all), _method(np.nonzero)
    real = property(np.real)

    @property
    def mT(self) -> Self:
        """The last two axes swapped."""
        if self.ndim < 2:
            raise ValueError(f"a matrix transpose needs two axes, but the shape is {self.shape}")
        *stack, rows, columns = range(self.ndim)
        return self._do(ops.TRANSPOSE, axes=(*stack, columns, rows))

    def clip(self, min: Any = None, max: Any = None) -> Self:
        """The entries limited to the range from `min` to `max`."""
        return cast(Self, np.clip(cast(Any, self), min, max))
