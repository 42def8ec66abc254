"""Stand-ins for arrays, which write down what is done to them."""

import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ..engine import ops, tree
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
    libraries = tuple(str(Path(file).parents[up]) for file, up in ((__file__, 1), (np.__file__, 0)))
    frames = [f for f in traceback.extract_stack() if not f.filename.startswith(libraries)]
    place = f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}"
    code = f" (`{frames[-1].line}`)" if frames[-1].line else ""
    raise TraceError(f"cannot compile {place}{code}: {what}. {advice}")


def _ufunc_method(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    return lambda *inputs: ufunc(*(inputs[::-1] if reflected else inputs))


class Tracer(Operand):
    """A view in a graph, with the entries that it has on the inputs being traced.

    The example gives shapes, dtypes and error messages exactly as NumPy has them. Nothing in the
    compiled code depends on its entries.
    """

    __slots__ = ("example", "graph", "view")
    _rank = 5

    def __init__(self, graph: Graph, view: View, example: Any) -> None:
        self.graph, self.view, self.example = graph, view, simplest(example)

    @property
    def shape(self) -> ops.Shape:
        return self.view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.view.dtype

    def _apply(self, op: Op, inputs: tuple[Any, ...], params: dict[str, Any]) -> Any:
        if op in lowering.OPS:
            return self._node(op, inputs, params, lowering.OPS[op])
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
            refuse("a plain array would be changed in place", "Write `a = a + b`, not `a += b`.")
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
        if any(
            getattr(x, "dtype", None) == bool for x in options.get("index", ()) if type(x) is Tracer
        ):
            refuse("the size of x[mask] depends on the data", "Write np.where(mask, x, 0).")
        # The plan keeps this call, so it gets its own copies of plain arrays, and no tracers.
        fixed = [_TRACED if type(x) is Tracer else _own(x) for x in items]

        def call(*arrays: Any) -> Any:
            given = map(simplest, arrays)
            args, options = rebuild(next(given) if x is _TRACED else x for x in fixed)
            return function(*args, **options)

        example = call(*(x.example for x in tracers))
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

    def copy(self) -> "Tracer":
        return self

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
_OUTSIDE = "Keep it a Value or an array, return it, and convert it outside the compiled function."


def view_of(graph: Graph, x: Any) -> View:
    """The view of a tracer, or of a new constant."""
    return x.view if isinstance(x, Tracer) else graph.constant(x)


def _example(x: Any) -> Any:
    return x.example if isinstance(x, Tracer) else x


def _own(x: Any) -> Any:
    return x.copy() if isinstance(x, np.ndarray) else x
