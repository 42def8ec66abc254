"""Stand-ins for arrays, which write down what is done to them."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ..engine import ops, tree
from ..engine.errors import users_line
from ..engine.op import Op
from ..engine.operand import NUMPY_FUNCTIONS, Operand
from ..engine.payload import simplest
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
        return self._become(new) if type(new) is Tracer else new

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

    def _become(self, new: Any) -> Any:
        """`a += b` changes an array for all who hold it, but only rebinds a number."""
        if not self.shape:
            return new
        if self.owner or self._base:
            refuse(f"{self.owner or 'a view'} would be changed in place", _REBIND)
        if new.shape != self.shape:
            raise ValueError(f"cannot store shape {new.shape} in place of shape {self.shape}")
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
        if op not in self.graph.expanding:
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
        if "out" in options or method == "at":
            refuse("a plain array would be changed in place", _REBIND)
        if any(getattr(x, "_rank", 0) > self._rank for x in inputs):
            return NotImplemented
        if method != "__call__" or options or ufunc.nout != 1:
            return self._node(getattr(ufunc, method), inputs, options)
        if ufunc is np.matmul:
            return ops.MATMUL(*inputs)

        def lower(graph: Graph, out: Any, *views: View) -> View | None:
            given = [_example(x) for x in inputs]
            weak = [type(x) if type(x) in (int, float) else np.asarray(x).dtype for x in given]
            cast = []
            for x, view, dtype in zip(
                inputs, views, ufunc.resolve_dtypes((*weak, None)), strict=False
            ):
                if not is_native(dtype) or (type(x) is int and np.array(x).astype(dtype) != x):
                    return None
                plain = not isinstance(x, Tracer)
                cast.append(graph.constant(x, dtype) if plain else graph.cast(view, dtype))
            return lowering.ufunc(graph, out, ufunc.__name__, cast)

        return self._node(ufunc, inputs, {}, lower)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if any(getattr(kind, "_rank", 0) > self._rank for kind in types):
            return NotImplemented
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
        if any(x.graph is not graph for x in tracers):
            refuse("this array was kept from an earlier recording", "Return it, and pass it in.")
        if any(x.dtype.kind == "b" for x in options.get("index", ()) if type(x) is Tracer):
            refuse("the size of x[mask] depends on the data", "Write np.where(mask, x, 0).")
        # The plan keeps this call, so it gets its own copies of plain arrays, and no tracers.
        fixed = [_TRACED if type(x) is Tracer else _own(x) for x in items]

        ints = [type(x.example) is int for x in tracers]

        def call(*arrays: Any) -> Any:
            given = (
                int(x) if whole else simplest(x) for x, whole in zip(arrays, ints, strict=True)
            )
            args, options = rebuild(next(given) if x is _TRACED else x for x in fixed)
            return function(*args, **options)

        example = call(*(x.example for x in tracers))
        if type(example) is np.int64 and all(type(_example(x)) is int for x in args):
            example = int(example)  # Python's integers take the precision of what they meet.
        results, like_example = tree.flatten(example)
        if lower and np.size(example) and all(np.size(_example(x)) for x in args):
            out, views = np.asarray(example), [view_of(graph, x) for x in args]
            native = is_native(out.dtype) and all(is_native(x.dtype) for x in views)
            if native and (view := lower(graph, out, *views, **options)):
                return Tracer(graph, view, example)

        def traced(i: int, result: Any) -> Any:
            if not isinstance(result, np.ndarray | np.generic | int | float):
                refuse(f"{getattr(function, '__name__', 'this')} gives no array", _OUTSIDE)
            if not np.size(result):
                return result
            inputs = [x.view for x in tracers]
            view = graph.call(lambda *arrays: tree.flatten(call(*arrays))[0][i], inputs, result)
            return Tracer(graph, view, result)

        return like_example(traced(i, result) for i, result in enumerate(results))

    __and__, __rand__ = _ufunc_method(np.bitwise_and), _ufunc_method(np.bitwise_and, True)
    __or__, __ror__ = _ufunc_method(np.bitwise_or), _ufunc_method(np.bitwise_or, True)
    __xor__, __rxor__ = _ufunc_method(np.bitwise_xor), _ufunc_method(np.bitwise_xor, True)
    __mod__, __rmod__ = _ufunc_method(np.remainder), _ufunc_method(np.remainder, True)
    __lshift__, __rshift__ = _ufunc_method(np.left_shift), _ufunc_method(np.right_shift)
    __floordiv__, __invert__ = _ufunc_method(np.floor_divide), _ufunc_method(np.invert)

    __iadd__, __isub__ = _in_place(np.add), _in_place(np.subtract)
    __imul__, __itruediv__ = _in_place(np.multiply), _in_place(np.divide)
    __ipow__, __imod__ = _in_place(np.power), _in_place(np.remainder)

    def copy(self) -> "Tracer":
        return Tracer(self.graph, self.view, self.example)

    def sound_alarm(self) -> None:
        """Stop any call in which an entry of this is true, before it changes anything."""
        self.graph.alarms.append(self.any().view)

    def any(self, axis: Any = None) -> Any:
        return self.astype(bool).max(axis)

    def all(self, axis: Any = None) -> Any:
        return self.astype(bool).min(axis)

    def __bool__(self) -> NoReturn:
        refuse("Python's `if` and `while` would follow only this call's data", "Use np.where.")

    def item(self, *_: Any, **__: Any) -> NoReturn:
        refuse("a plain number or array made here would keep this call's data for ever", _OUTSIDE)

    __float__ = __int__ = __index__ = __array__ = __round__ = tolist = item

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<traced {self.dtype} of shape {self.shape}>"


_TRACED = object()
_REBIND = "Write `a = a + b`, not `a += b`, and keep what must last in a Value's .data."
_OUTSIDE = "Keep it a Value or an array, return it, and convert it outside the compiled function."


def view_of(graph: Graph, x: Any) -> View:
    """The view of a tracer, or of a new constant."""
    return x.view if isinstance(x, Tracer) else graph.constant(x)


def _example(x: Any) -> Any:
    return x.example if isinstance(x, Tracer) else x


def _own(x: Any) -> Any:
    return x.copy() if isinstance(x, np.ndarray) else x
