"""Stand-ins for arrays, which write down what is done to them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from ..engine import ops, tree
from ..engine.errors import users_line
from ..engine.op import Op
from ..engine.operand import NUMPY_FUNCTIONS, Operand
from ..engine.payload import shared, simplest
from . import lowering
from .graph import Graph, TooLarge
from .ir import is_native
from .view import View


class TraceError(TypeError):
    """The function does something that compiled code could not repeat with other inputs."""


def refuse(what: str, advice: str) -> NoReturn:
    """Raise a `TraceError` that names the user's line."""
    raise TraceError(f"cannot compile {users_line()}: {what}. {advice}")


def _ufunc_method(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    return lambda *inputs: ufunc(*(inputs[::-1] if reflected else inputs))


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    def method(self: "Tracer", other: Any) -> Any:
        new = ufunc(self, other)
        # `a += b` changes an array for all who hold it, but only rebinds a number.
        return self._become(new) if type(new) is Tracer and self.shape else new

    return method


class Tracer(Operand):
    """A view in a graph, with the entries that it has on the inputs being traced.

    The example gives shapes, dtypes and error messages exactly as NumPy has them. Nothing in the
    compiled code depends on its entries.
    """

    __slots__ = ("_base", "_view", "example", "graph", "owner")
    _rank = 5

    def __init__(self, graph: Graph, view: View, example: Any) -> None:
        self.graph, self._view, self.example = graph, view, simplest(example)
        self.owner: str | None = None  # Whose memory this is, if it must not be changed in place.
        self._base: tuple[Tracer, View] | None = None  # What NumPy would share memory with.

    @property
    def view(self) -> View:
        if self._base and self._base[0]._view is not self._base[1]:
            refuse("this is a view of an array that has since changed in place", "Copy it first.")
        return self._view

    def _become(self, new: "Tracer") -> "Tracer":
        """Take on the entries of `new`, as an array does that is written to in place."""
        if not self.shape:
            refuse("a number cannot be changed in place", _REBIND)
        if self.owner or self._base:
            refuse(f"{self.owner or 'a view'} would be changed in place", _REBIND)
        if new.shape != self.shape:
            raise ValueError(f"cannot store shape {new.shape} in place of shape {self.shape}")
        if not np.can_cast(new.dtype, self.dtype, "same_kind"):
            raise TypeError(f"cannot store {new.dtype} in place of {self.dtype}. {_REBIND}")
        new = new.astype(self.dtype)
        self._view, self.example = new.view, new.example
        return self

    @property
    def shape(self) -> ops.Shape:
        return self._view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._view.dtype

    def _apply(self, op: Op, inputs: tuple[Any, ...], params: dict[str, Any]) -> Any:
        if op is ops.IDENTITY:
            return self.copy()
        if op in lowering.OPS:
            out = self._node(op, inputs, params, lowering.OPS[op])
            viewing = op in (ops.INDEX, ops.RESHAPE, ops.TRANSPOSE) and type(out) is Tracer
            if viewing and np.may_share_memory(out.example, self.example):
                out._base = self._base or (self, self._view)
            return out
        if isinstance(op.forward, np.ufunc):
            return self.__array_ufunc__(op.forward, "__call__", *inputs, **params)
        if op not in self.graph.expanding:  # An op may be written in terms of itself.
            self.graph.expanding.add(op)
            try:
                return op.forward(*inputs, **params)
            except TooLarge:
                raise
            except Exception:
                pass  # It needs real arrays. If it is simply wrong, the next line says how.
            finally:
                self.graph.expanding.remove(op)
        return self._node(op, inputs, params)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "at":
            refuse(_PLAIN_IN_PLACE, _REBIND)
        if "out" in options:
            return _into(
                options.pop("out")[0], lambda: getattr(ufunc, method)(*inputs, **options), options
            )
        if any(getattr(x, "_rank", 0) > self._rank for x in inputs):
            return NotImplemented
        if method != "__call__" or options or ufunc.nout != 1:
            return self._node(getattr(ufunc, method), inputs, options)
        if ufunc is np.matmul:
            return ops.MATMUL(*inputs)
        if all(type(_example(x)) is int for x in inputs):
            _keep_integers_exact(ufunc, inputs)
        return self._node(ufunc, inputs, {}, partial(_lower_ufunc, ufunc, inputs))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if any(getattr(kind, "_rank", 0) > self._rank for kind in types):
            return NotImplemented
        if options.get("out") is not None:
            return _into(options.pop("out"), lambda: function(*args, **options), options)
        if function is np.argmax:
            return lowering.argmax(*args, **options)
        if function in NUMPY_FUNCTIONS:
            return super().__array_function__(function, types, args, options)
        return self._node(function, args, options)

    def _unsupported(self, name: str, function: Any, args: Any, options: Any) -> Any:
        return self._node(function, args, options)

    def _node(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        options: dict[str, Any],
        lower: Callable[..., View | None] | None = None,
    ) -> Any:
        """Record `function(*args, **options)`: by `lower` if that can, or else as a NumPy call."""
        graph = self.graph
        items, rebuild = tree.flatten((tuple(args), options))
        tracers = [x for x in items if isinstance(x, Tracer)]
        inputs = [view_of(graph, x) for x in tracers]
        if any(x.dtype.kind == "b" for x in options.get("index", ()) if type(x) is Tracer):
            refuse("the size of x[mask] depends on the data", "Write np.where(mask, x, 0).")
        call = _as_function_of_tracers(function, items, rebuild)
        try:
            example = call(*(shared(x.example) for x in tracers))
        except ValueError as error:
            if "read-only" in str(error):
                refuse("this NumPy function would change its argument in place", _REBIND)
            raise
        if type(example) is np.int64 and all(type(_example(x)) is int for x in args):
            example = int(example)  # Python's integers take the precision of what they meet.
        if lower and np.size(example) and all(np.size(_example(x)) for x in args):
            out, views = np.asarray(example), [view_of(graph, x) for x in args]
            native = is_native(out.dtype) and all(is_native(x.dtype) for x in views)
            if native and (view := lower(graph, out, *views, **options)):
                return Tracer(graph, view, example)

        graph.settings += [fingerprint_of(x) for x in items if type(x) is not Tracer]
        results, like_example = tree.flatten(example)

        def traced(i: int, result: Any) -> Any:
            if not isinstance(result, np.ndarray | np.generic | int | float):
                refuse(f"{getattr(function, '__name__', 'this')} gives no array", _OUTSIDE)
            if not np.size(result):
                return result
            view = graph.call(lambda *arrays: tree.flatten(call(*arrays))[0][i], inputs, result)
            return Tracer(graph, view, result)

        return like_example(traced(i, result) for i, result in enumerate(results))

    __and__, __rand__ = _ufunc_method(np.bitwise_and), _ufunc_method(np.bitwise_and, True)
    __or__, __ror__ = _ufunc_method(np.bitwise_or), _ufunc_method(np.bitwise_or, True)
    __xor__, __rxor__ = _ufunc_method(np.bitwise_xor), _ufunc_method(np.bitwise_xor, True)
    __lshift__, __rlshift__ = _ufunc_method(np.left_shift), _ufunc_method(np.left_shift, True)
    __rshift__, __rrshift__ = _ufunc_method(np.right_shift), _ufunc_method(np.right_shift, True)
    __invert__ = _ufunc_method(np.invert)

    __iadd__, __isub__ = _in_place(np.add), _in_place(np.subtract)
    __imul__, __itruediv__ = _in_place(np.multiply), _in_place(np.divide)
    __ipow__, __imatmul__ = _in_place(np.power), _in_place(np.matmul)
    __imod__, __ifloordiv__ = _in_place(np.remainder), _in_place(np.floor_divide)
    __iand__, __ior__ = _in_place(np.bitwise_and), _in_place(np.bitwise_or)
    __ilshift__, __irshift__ = _in_place(np.left_shift), _in_place(np.right_shift)
    __ixor__ = _in_place(np.bitwise_xor)

    def __setitem__(self, index: Any, new: Any) -> None:
        whole = index is ... or (type(index) is slice and index == slice(None))
        mask = getattr(index, "dtype", None) == np.dtype(bool) and index.shape == self.shape
        floats = self.dtype.kind == "f" and getattr(new, "_rank", 0) <= self._rank
        # These two stay native, where `_assigned` is a NumPy call.
        if floats and (whole or (mask and not np.ndim(new))):
            self._become(ops.WHERE(whole or index, new, self))
        else:
            self._become(self._node(_assigned, (self, index, new), {}))

    def fill(self, number: Any) -> None:
        self[...] = number

    def copy(self, order: str = "C") -> "Tracer":
        return Tracer(self.graph, self.view, self.example)

    __pos__ = __copy__ = copy

    def __deepcopy__(self, memo: Any) -> "Tracer":
        return self.copy()

    def flatten(self, order: Any = "C") -> "Tracer":
        return self.ravel(order).copy()

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def sound_alarm(self) -> None:
        """Stop any call in which an entry of this is true, before it changes anything."""
        self.graph.alarms.append(self.any().view)

    # Operand's `any` and `all` would be NumPy calls, where these are native.
    def any(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self.astype(bool).max(axis, keepdims=keepdims)

    def all(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self.astype(bool).min(axis, keepdims=keepdims)

    def __bool__(self) -> NoReturn:
        refuse("Python's `if` and `while` would follow only this call's data", "Use np.where.")

    def item(self, *_: Any, **__: Any) -> NoReturn:
        refuse("a plain number or array made here would keep this call's data for ever", _OUTSIDE)

    __float__ = __int__ = __index__ = __array__ = __round__ = __hash__ = tolist = item

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<traced {self.dtype} of shape {self.shape}>"


_TRACED = object()
_PLAIN_IN_PLACE = "a plain array would be changed in place"
_REBIND = "Write `a = a + b`, not `a += b`, and keep what must last in a Value's .data."
_OUTSIDE = "Keep it a Value or an array, return it, and convert it outside the compiled function."


def view_of(graph: Graph, x: Any) -> View:
    """The view of a tracer, or of a new constant."""
    if not isinstance(x, Tracer):
        return graph.constant(x)
    if x.graph is not graph:
        refuse("this array was kept from an earlier recording", "Return it, and pass it in.")
    return x.view


def fingerprint_of(x: Any) -> Any:
    """What tells a plain number, array or index from another. Other objects are all alike."""
    if isinstance(x, np.ndarray):
        return x.shape, x.tobytes()
    return repr(x) if isinstance(x, int | float | np.generic | slice | str) else None


def _example(x: Any) -> Any:
    return x.example if isinstance(x, Tracer) else x


def _as_function_of_tracers(
    function: Callable[..., Any], items: list[Any], rebuild: Callable[..., Any]
) -> Callable[..., Any]:
    """`function` with its plain arguments filled in, taking an array for each tracer in `items`."""
    # The plan keeps this, so it gets its own copies of plain arrays, and no tracers.
    fixed = [
        _TRACED if type(x) is Tracer else x.copy() if isinstance(x, np.ndarray) else x
        for x in items
    ]
    converters = [int if type(x.example) is int else simplest for x in items if type(x) is Tracer]

    def call(*arrays: Any) -> Any:
        given = (convert(x) for x, convert in zip(arrays, converters, strict=True))
        args, options = rebuild(next(given) if x is _TRACED else x for x in fixed)
        return function(*args, **options)

    return call


def _lower_ufunc(
    ufunc: np.ufunc, inputs: Sequence[Any], graph: Graph, out: Any, *views: View
) -> View | None:
    """Cast the inputs to the types that NumPy would compute in, and make the node."""
    given = [_example(x) for x in inputs]
    kinds = [type(x) if type(x) in (int, float) else np.asarray(x).dtype for x in given]
    cast = []
    for x, view, dtype in zip(inputs, views, ufunc.resolve_dtypes((*kinds, None)), strict=False):
        if not is_native(dtype) or _may_not_fit(x, dtype):
            return None
        cast.append(graph.cast(view, dtype) if isinstance(x, Tracer) else graph.constant(x, dtype))
    return lowering.ufunc(graph, out, ufunc.__name__, cast)


def _may_not_fit(x: Any, dtype: np.dtype[Any]) -> bool:
    """Whether `x` is a Python integer that a cast could change, as 300 in `pixels < 300`."""
    if isinstance(x, Tracer):
        return type(x.example) is int and dtype.kind in "iu" and dtype != np.int64
    return type(x) is int and bool(np.array(x).astype(dtype) != x)


def _keep_integers_exact(ufunc: np.ufunc, inputs: Sequence[Any]) -> None:
    """Leave a call to Python where its integers would outgrow 64 bits, or be divided by 0."""
    if ufunc in (np.power, np.left_shift):
        refuse("this integer may outgrow 64 bits", "Make it a float.")
    if ufunc in (np.add, np.subtract, np.multiply):
        (abs(ufunc(*(x * 1.0 for x in inputs))) >= 2.0**62).sound_alarm()
    if ufunc in (np.floor_divide, np.remainder) and isinstance(inputs[1], Tracer):
        (inputs[1] == 0).sound_alarm()


def _into(out: Any, compute: Callable[[], Any], options: dict[str, Any]) -> Any:
    """NumPy's `out=`."""
    if not isinstance(out, Tracer) or "where" in options:
        refuse(_PLAIN_IN_PLACE, _REBIND)
    if isinstance(new := compute(), Tracer):
        return out._become(new)
    out[...] = new
    return out


def _assigned(array: Any, index: Any, new: Any) -> Any:
    array = array.copy()
    array[index] = new
    return array
