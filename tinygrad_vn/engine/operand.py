"""The look and feel of an array, for anything that can apply an `Op`.

`Value` is the main operand. The compiler's tracers and the symbols of printed formulas are two
more, which is how one derivative rule serves all three.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from . import ops
from .op import Op
from .ops import Shape

Axis = int | Sequence[int] | None

# NumPy function → what it means on operands. The `numpy_api` package fills this.
NUMPY_FUNCTIONS: dict[Any, Callable[..., Any]] = {}


def axes_of(shape: Shape, axis: Axis) -> Shape:
    """NumPy's `axis` argument as a tuple of axes counted from 0."""
    if axis is None:
        return tuple(range(len(shape)))
    return normalize_axis_tuple(axis, len(shape))


def _operator(op: Op) -> Callable[[Any, Any], Any]:
    return lambda self, other: op(self, other)


def _reflected(op: Op) -> Callable[[Any, Any], Any]:
    return lambda self, other: op(other, self)


def _equality(op: Op) -> Callable[[Any, Any], Any]:
    return lambda self, other: (
        NotImplemented if other is None or isinstance(other, str) else op(self, other)
    )


def _own_copy(part: Any) -> Any:
    """An index that the caller cannot change between the forward and the backward pass."""
    if isinstance(part, int | slice | np.integer | Operand | None) or part is ...:
        return part
    return np.array(part, dtype=None if np.size(part) or hasattr(part, "dtype") else int)


class Operand:
    """Operators, array methods and NumPy's protocols, all in terms of `_apply`."""

    __slots__ = ()

    _rank: ClassVar[int] = 1  # Of an op's inputs, the one with the highest rank applies it.
    __pandas_priority__ = 5000  # Above a DataFrame's, so `series * w` is one node.

    def _apply(self, op: Op, inputs: tuple[Any, ...], params: dict[str, Any]) -> Any:
        raise NotImplementedError

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    __add__, __radd__ = _operator(ops.ADD), _reflected(ops.ADD)
    __sub__, __rsub__ = _operator(ops.SUBTRACT), _reflected(ops.SUBTRACT)
    __mul__, __rmul__ = _operator(ops.MULTIPLY), _reflected(ops.MULTIPLY)
    __truediv__, __rtruediv__ = _operator(ops.DIVIDE), _reflected(ops.DIVIDE)
    __pow__, __rpow__ = _operator(ops.POWER), _reflected(ops.POWER)
    __matmul__, __rmatmul__ = _operator(ops.MATMUL), _reflected(ops.MATMUL)
    __lt__, __le__ = _operator(ops.LESS), _operator(ops.LESS_EQUAL)
    __gt__, __ge__ = _operator(ops.GREATER), _operator(ops.GREATER_EQUAL)
    __eq__, __ne__ = _equality(ops.EQUAL), _equality(ops.NOT_EQUAL)
    __hash__ = object.__hash__

    def __neg__(self) -> Self:
        return self._do(ops.NEGATIVE)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self._do(ops.ABSOLUTE)

    def __getitem__(self, index: Any) -> Self:
        parts = index if isinstance(index, tuple) else (index,)
        return self._do(ops.INDEX, index=tuple(map(_own_copy, parts)))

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
        return cast(Self, self._apply(op, (self,), params))

    def sum(self, axis: Axis = None, *, keepdims: bool = False) -> Self:
        """The sum along `axis`, by default of all entries."""
        return self._do(ops.SUM, axis=axes_of(self.shape, axis), keepdims=keepdims)

    def mean(self, axis: Axis = None, *, keepdims: bool = False) -> Self:
        """The mean along `axis`, by default of all entries."""
        return self._do(ops.MEAN, axis=axes_of(self.shape, axis), keepdims=keepdims)

    def max(self, axis: Axis = None, *, keepdims: bool = False) -> Self:
        """The largest entry along `axis`. Entries that tie share its gradient."""
        return self._do(ops.MAX, axis=axes_of(self.shape, axis), keepdims=keepdims)

    def min(self, axis: Axis = None, *, keepdims: bool = False) -> Self:
        """The smallest entry along `axis`. Entries that tie share its gradient."""
        return self._do(ops.MIN, axis=axes_of(self.shape, axis), keepdims=keepdims)

    def reshape(self, *shape: Any) -> Self:
        """The same entries in another shape, of which one length may be -1."""
        return self._do(ops.RESHAPE, shape=tuple(np.ravel(shape).astype(int).tolist()))

    def ravel(self) -> Self:
        """All entries as one vector."""
        return self.reshape(-1)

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

    def astype(self, dtype: Any) -> Self:
        """The same entries in another precision."""
        return self._do(ops.ASTYPE, dtype=np.dtype(dtype))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            raise TypeError(
                f"np.{ufunc.__name__} cannot write a Value into a plain array (out=, or "
                "`array += value`). Write `total = total + value`."
            )
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        if function not in NUMPY_FUNCTIONS:
            suffix = "" if function is ufunc else f".{method}"
            return self._unsupported(ufunc.__name__ + suffix, function, inputs, options)
        if options:
            raise TypeError(f"np.{ufunc.__name__} on a Value does not take {', '.join(options)}=")
        return NUMPY_FUNCTIONS[function](*inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in NUMPY_FUNCTIONS:
            name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
            return self._unsupported(name, function, args, options)
        try:
            return NUMPY_FUNCTIONS[function](*args, **options)
        except TypeError:
            honoured = inspect.signature(NUMPY_FUNCTIONS[function])
            try:
                honoured.bind(*args, **options)
            except TypeError as mismatch:
                raise TypeError(f"np.{function.__name__} on a Value: {mismatch}") from None
            raise

    def _unsupported(self, name: str, function: Any, args: Any, options: Any) -> Any:
        raise TypeError(
            f"np.{name} has no derivative here. Pass `value.data` if you need no gradient "
            "through it, or define it with tg.Op."
        )
