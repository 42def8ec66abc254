"""Stand-ins for arrays and numbers, which write down what is done to them."""

import operator
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...engine import ops, pieces, tree
from ...engine.dispatch import NUMPY_FUNCTIONS, has_complex, numpy_name
from ...engine.errors import PACKAGE, anywhere, is_ours, users_frame, users_line
from ...engine.op import Op
from ...engine.operand import Operand
from ...engine.payload import is_number, simplest
from ..errors import TraceError, Uncompilable
from ..passes.graph import Graph, Node, NumpyCall, Opcode, Steps, is_native
from . import lowering
from .bytecode import is_printing
from .guards import LARGEST_INTEGER
from .known import has_fixed_shape
from .numbers import as_python
from .tape import ON_TAPE, Tape

_FEW_NUMBERS = 100  # So many operations on single numbers still become machine code.
_OURS = f"{PACKAGE}."
_PLAIN_IN_PLACE = "a plain array would be changed in place"
_REBIND = "Write `a = a + b`, not `a += b`, and keep what must last in a Value's .data."
_OUTSIDE = "Keep it a Value or an array, return it, and convert it outside the compiled function."
_AS_INDEX = (
    " To index by it, pass the table as an argument or make it a Value, and write "
    "x[i + np.arange(n)] for x[i : i + n]."
)


class Trace(Graph):
    """A graph while it is being recorded."""

    def __init__(self, loops: bool) -> None:
        super().__init__(loops)
        self.is_open, self.thread = True, threading.get_ident()
        self.alarms: list[Node] = []  # Scalars that are true when Python has to take the call.
        self.expanding: set[Op] = set()  # The ops whose `forward` is being traced.
        # The latest error that a tracer raised. If the function goes on after one, it has caught
        # the error, and has taken a branch that the next call may not take.
        self.error: Exception | None = None
        self.scan: Steps | None = None  # The innermost one whose function is being traced.
        self.has_scans = False
        self.tape: Tape | None = None  # It starts once there are many operations on numbers.
        self._numbers = 0

    def map(self, ufunc: np.ufunc, inputs: Sequence[Node], dtype: Any) -> Node:
        count, node = len(self.nodes), super().map(ufunc, inputs, dtype)
        self._numbers += len(self.nodes) > count and not node.shape and not self.scan
        if self._numbers > _FEW_NUMBERS and not self.tape and not self.loops:
            self.tape = Tape(self)
        return node

    def taped(self, function: Callable[..., Any], inputs: Sequence[Any]) -> "Tracer | None":
        """`function(*inputs)` as an instruction. None unless it is simple, and on numbers."""
        tape: Any = self.tape
        examples, slots = [], []
        for x in inputs:
            if type(x) is Tracer:
                if x.graph is not self or (x.slot < 0 and not x.take_slot()):
                    return None
                slots.append(x.slot)
                examples.append(x.example)
            elif type(x) in ON_TAPE and (type(x) is not int or abs(x) < LARGEST_INTEGER):
                slots.append(tape.slot_of_constant(x))
                examples.append(x)
            else:
                return None
        key = function, *map(type, examples)
        if (opcode := tape.opcodes.get(key, 0)) == 0:
            opcode = tape.learn(key, _opcode(function, examples))
        if opcode is None or threading.get_ident() != self.thread:
            return None
        try:
            example = function(*examples)
        except Exception:
            return None  # The usual way raises it again, and takes note.
        if (node := ON_TAPE.get(type(example))) is None:
            return None
        out = Tracer(self, node, example, tape.new_slot())
        tape.code.extend((opcode, out.slot, *slots))
        return out

    def add_alarm(self, flag: Node) -> None:
        while flag.steps:
            flag = self.total(flag, flag.steps)
        self.alarms.append(flag)

    def always_run(self, node: Node) -> None:
        while node.steps:
            node = self.stacked(node, node.steps)
        self.must_run.append(node)

    def refuse(self, what: str, advice: str) -> NoReturn:
        """Raise a `TraceError` that names the user's line."""
        self.error = TraceError(f"cannot compile {users_line()}: {what}. {advice}")
        raise self.error

    def node_of(self, x: Any) -> Node:
        """The node of a tracer, or a new constant."""
        if type(x) is not Tracer:
            return self.constant(x)
        if threading.get_ident() != self.thread:
            raise TraceError("another thread is recording a function that reads this variable")
        if x.graph is not self:
            self.refuse(
                "this array was kept from an earlier recording", "Return it, and pass it in."
            )
        return x.node


def _opcode(function: Callable[..., Any], examples: Sequence[Any]) -> Opcode | None:
    graph = Trace(loops=True)  # A loop never starts a tape.
    cells = [graph.cell((), np.asarray(x).dtype) for x in examples]
    try:
        inputs = [Tracer(graph, x, y) for x, y in zip(cells, examples, strict=True)]
        out = function(*inputs)
        for x in (*inputs, out):  # A slot is a float64, which holds only so large an integer.
            anywhere(x.dtype.kind == "i" and abs(x.astype(np.float64)) >= LARGEST_INTEGER)
    except (Exception, Uncompilable):
        return None
    simple = type(out) is Tracer and not graph.must_run and not graph.error
    return Opcode(cells, out.node, graph.alarms) if simple else None


def _operator(python: Any, ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    """Between Python numbers an operator follows Python's rules, and otherwise NumPy's."""

    def method(self: "Tracer", *other: Any) -> Any:
        inputs = (*other, self) if reflected else (self, *other)
        if self.graph.tape and (out := self.graph.taped(python, inputs)) is not None:
            return out
        if all(map(is_number, inputs)):
            example = self.on_examples(python, *map(_example, inputs))
            return as_python(ufunc, inputs, example).with_example(example)
        if any(x is None or isinstance(x, str) for x in other):
            return NotImplemented
        return ufunc(*inputs)

    return method


def _operators(python: Any, ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    """The methods for `self + x`, `x + self` and `self += x`."""
    usual = _operator(python, ufunc)

    def in_place(self: "Tracer", other: Any) -> Any:
        new = usual(self, other)
        # `a += b` changes an array for all who hold it, but only rebinds a number.
        is_array = isinstance(self.example, np.ndarray)
        return self._become(new) if type(new) is Tracer and is_array else new

    return usual, _operator(python, ufunc, reflected=True), in_place


class Source(NamedTuple):
    """What NumPy would have a view share its memory with."""

    array: "Tracer"
    node: Node  # What the array held when the view was made.
    moves: tuple[Callable[[Any], Any], ...]  # Those that make the view from it.


class Tracer(Operand):
    """A node of a graph, with the entries that it has on the inputs being traced.

    The example gives types, shapes and error messages exactly as NumPy has them. Nothing in the
    compiled code depends on its entries.
    """

    __slots__ = ("_node", "example", "graph", "owner", "scan", "slot", "source")
    op_priority = 5

    def __init__(self, graph: Trace, node: Node, example: Any, slot: int = -1) -> None:
        self.graph, self._node, self.example = graph, node, example
        self.slot = slot  # Where a single number is on the tape, if it is.
        self.owner: str | None = None  # Whose memory this is, if it must not be changed in place.
        self.source: Source | None = None
        self.scan = graph.scan  # The one in whose function it was made.

    @property
    def node(self) -> Node:
        if self.source and self.source.array._node is not self.source.node:
            self.graph.refuse("this is a view of an array that has since changed", "Copy it first.")
        if type(self._node) is Node and (tape := self.graph.tape):
            self._node = tape.node_of_slot(self.slot, self.dtype, self.graph.add_alarm)
        return self._node

    def take_slot(self) -> bool:
        """Put a single number on the tape. False for anything else, or for one of each step."""
        if self.graph.tape and type(self.example) in ON_TAPE and not self.node.steps:
            self.slot = self.graph.tape.slot_of_node(self.node)
        return self.slot >= 0

    @property
    def shape(self) -> ops.Shape:
        return self._node.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._node.dtype

    @property
    def is_number(self) -> bool:
        return type(self.example) in (float, int, bool)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """To the user's `isinstance` and to `np.isscalar`, a tracer is what it stands for."""
        inside = sys._getframe(1).f_globals.get("__name__", "").startswith(_OURS)
        return Tracer if inside else type(self.example)

    def __getattr__(self, name: str) -> NoReturn:
        error = AttributeError(f"a traced array has no attribute {name!r}")
        if not name.startswith("_") and hasattr(self.example, name):
            self.graph.error = error
        raise error

    def with_example(self, example: Any) -> "Tracer":
        """The same entries, as the type of `example`."""
        return Tracer(self.graph, self.node if self.slot < 0 else self._node, example, self.slot)

    def on_examples(self, function: Callable[..., Any], *examples: Any) -> Any:
        """What `function` gives on this call's numbers."""
        try:
            return function(*examples)
        except Exception as error:
            if "read-only" in str(error):
                self.graph.refuse("this NumPy function would change its argument in place", _REBIND)
            self.graph.error = error
            raise

    # The three ways in: an op, a ufunc, and any other NumPy function.

    def apply_op(self, op: Op, inputs: Sequence[Any], params: dict[str, Any]) -> Any:
        if op is ops.IDENTITY:
            return self.copy()
        if self.graph.tape and not params and (out := self.graph.taped(op, inputs)) is not None:
            return out
        if (leader := pieces.leader(params)) is not None and leader.op_priority > self.op_priority:
            return leader.apply_op(op, inputs, params)
        if op.kind != "move" and all(type(_example(x)) is float for x in inputs):  # As `Op` does.
            out = op(*(ops.ASTYPE(x, dtype=np.float64) for x in inputs), **params)
            weak = op.kind == "elementwise" and type(out) is Tracer and not out.shape
            return out.with_example(np.asarray(out.example).item()) if weak else out
        if op in lowering.OPS:
            out = self._record(op, inputs, params, lowering.OPS[op])
            viewing = op in (pieces.INDEX, ops.RESHAPE, ops.TRANSPOSE) and type(out) is Tracer
            if viewing and np.may_share_memory(out.example, self.example):
                if leader is not None:  # Which part it views is not known, so it must not change.
                    out.owner = "a view"
                    return out
                source = self.source or Source(self, self._node, ())
                out.source = source._replace(moves=(*source.moves, partial(op, **params)))
            return out
        if isinstance(op.forward, np.ufunc):
            return self.__array_ufunc__(op.forward, "__call__", *inputs, **params)
        graph = self.graph
        if op not in graph.expanding:  # An op may be written in terms of itself.
            graph.expanding.add(op)
            error = graph.error
            try:
                return op.forward(*inputs, **params)
            except (Exception, _NeedsArrays):
                graph.error = error  # It needs real arrays. If it is wrong, the next line says how.
            finally:
                graph.expanding.remove(op)
        return self._record(op, inputs, params)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "at":
            self.graph.refuse(_PLAIN_IN_PLACE, _REBIND)
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        if "out" in options:
            return self._into(options.pop("out")[0], function, inputs, options)
        if any(getattr(x, "op_priority", 0) > self.op_priority for x in inputs):
            return NotImplemented
        if (
            self.graph.tape
            and not options
            and (out := self.graph.taped(function, inputs)) is not None
        ):
            return out
        if ufunc is np.matmul and not options:
            return ops.MATMUL(*inputs)
        if lowering.has_form(function, inputs, options):
            return lowering.FUNCTIONS[function](*inputs, **options)
        if function is not ufunc or options or ufunc.nout != 1 or ufunc.signature:
            return self._record(function, inputs, options)
        return self._record(ufunc, inputs, {}, partial(_lower_ufunc, ufunc, inputs))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if any(getattr(kind, "op_priority", 0) > self.op_priority for kind in types):
            return NotImplemented
        if options.get("out") is not None:
            return self._into(options.pop("out"), function, args, options)
        if lowering.has_form(function, args, options):
            return lowering.FUNCTIONS[function](*args, **options)
        if function in NUMPY_FUNCTIONS and not has_complex(args):
            return super().__array_function__(function, types, args, options)
        return self.apply_unknown(numpy_name(function), function, args, options)

    def apply_unknown(self, name: str, function: Any, args: Any, options: Any) -> Any:
        settings = tree.flatten((args[1:], options))[0]  # An integer there may be a length.
        if not has_fixed_shape(function) or any(
            type(_example(x)) is int for x in _traced(settings)
        ):
            self.on_examples(_bound(function, args, options), *_examples(args, options))
            raise _NeedsArrays(
                f"what np.{name} gives may change its size or type, in {users_line()}"
            )
        return self._record(function, args, options)

    def _record(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        options: dict[str, Any],
        lower: Callable[..., Node | None] | None = None,
    ) -> Any:
        """Record `function(*args, **options)`: by `lower` if that can, or else as a NumPy call."""
        graph = self.graph
        if any(x.dtype.kind == "b" for x in _traced(options.get("index", ()))):
            graph.refuse("the size of x[mask] depends on the data", "Write np.where(mask, x, 0).")
        inputs = [graph.node_of(x) for x in _traced(tree.flatten((args, options))[0])]
        call = _bound(function, args, options)
        example = self.on_examples(call, *_examples(args, options))
        if lower and np.size(example) and all(np.size(_example(x)) for x in args):
            out, nodes = np.asarray(example), [graph.node_of(x) for x in args]
            native = is_native(out.dtype) and all(is_native(x.dtype) for x in nodes)
            if native and (node := lower(graph, out, *nodes, **options)):
                return Tracer(graph, node, example)

        results, like_example = tree.flatten(example)
        users = isinstance(function, Op) and not is_ours(function.module)

        def traced(i: int, result: Any) -> Any:
            is_array = isinstance(result, np.ndarray | np.generic | int | float)
            if (
                not is_array
                or np.asarray(result).dtype.hasobject
                or (users and not np.size(result))
            ):
                raise _NeedsArrays(f"a call gives no array of numbers, in {users_line()}")
            if not np.size(result):
                return result
            like = np.asarray(result)
            node = graph.add(NumpyCall, like.shape, like.dtype, inputs, partial(_item_of, call, i))
            if not isinstance(function, np.ufunc):
                graph.always_run(node)
            return Tracer(graph, node, result)

        return like_example(traced(i, result) for i, result in enumerate(results))

    __add__, __radd__, __iadd__ = _operators(operator.add, np.add)
    __sub__, __rsub__, __isub__ = _operators(operator.sub, np.subtract)
    __mul__, __rmul__, __imul__ = _operators(operator.mul, np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(operator.truediv, np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(operator.floordiv, np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(operator.mod, np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(operator.pow, np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(operator.matmul, np.matmul)
    __and__, __rand__, __iand__ = _operators(operator.and_, np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(operator.or_, np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(operator.xor, np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(operator.lshift, np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(operator.rshift, np.right_shift)
    __lt__, __le__ = _operator(operator.lt, np.less), _operator(operator.le, np.less_equal)
    __gt__, __ge__ = _operator(operator.gt, np.greater), _operator(operator.ge, np.greater_equal)
    __eq__, __ne__ = _operator(operator.eq, np.equal), _operator(operator.ne, np.not_equal)
    __neg__, __abs__ = _operator(operator.neg, np.negative), _operator(abs, np.absolute)
    __pos__, __invert__ = _operator(operator.pos, np.positive), _operator(operator.inv, np.invert)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    # Changes in place.

    def _become(self, new: "Tracer") -> "Tracer":
        """Take on the entries of `new`, as an array does that is written to in place."""
        if not isinstance(self.example, np.ndarray):
            raise TypeError("a number cannot be changed in place")
        if self.owner or self.source:
            self.graph.refuse(f"{self.owner or 'a view'} would be changed in place", _REBIND)
        if self.scan is not self.graph.scan:
            raise Uncompilable(f"the function of a scan changes an outer array, in {users_line()}")
        if new.shape != self.shape or not np.can_cast(new.dtype, self.dtype, "same_kind"):
            raise TypeError(f"cannot store {new.dtype} {new.shape} in {self.dtype} {self.shape}")
        new = new.astype(self.dtype)
        self._node, self.example, self.slot = new.node, np.asarray(new.example), -1
        return self

    def _into(self, out: Any, function: Any, args: Any, options: dict[str, Any]) -> Any:
        """NumPy's `out=`."""
        if type(out) is not Tracer or "where" in options:
            self.graph.refuse(_PLAIN_IN_PLACE, _REBIND)
        if type(new := function(*args, **options)) is Tracer:
            return out._become(new)
        out[...] = new
        return out

    def __setitem__(self, index: Any, new: Any) -> None:
        whole = index is ... or (type(index) is slice and index == slice(None))
        mask = getattr(index, "dtype", None) == np.dtype(bool) and index.shape == self.shape
        floats = self.dtype.kind == "f" and getattr(new, "op_priority", 0) <= self.op_priority
        # These two stay native, where `_assigned` is a NumPy call.
        if floats and (whole or (mask and not np.ndim(new))):
            self._become(ops.WHERE(whole or index, new, self))
        else:
            self._become(self._record(_assigned, (self, index, new), {}))

    def fill(self, number: Any) -> None:
        self[...] = number

    def copy(self, order: str = "C") -> "Tracer":
        return self.with_example(self.example)

    def __deepcopy__(self, memo: Any = None) -> "Tracer":
        return self.copy()

    __copy__ = __deepcopy__

    def flatten(self, order: Any = "C") -> "Tracer":
        return self.ravel(order).copy()

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    # Ways out, to Python's own numbers and text.

    def sound_alarm(self) -> None:
        """Leave a call to Python, before it changes anything, if an entry of this is true."""
        self.graph.add_alarm(self.any().node)

    def __bool__(self) -> NoReturn:
        self.graph.refuse(
            "Python's `if` and `while` would follow only this call's data", "Use np.where."
        )

    def item(self, *_: Any, **__: Any) -> NoReturn:
        self.graph.refuse(
            "a plain number or array made here would keep this call's data for ever",
            _OUTSIDE + _AS_INDEX * (self.dtype.kind in "iu"),
        )

    __float__ = __int__ = __index__ = __complex__ = __array__ = item
    __round__ = __trunc__ = __hash__ = __reduce__ = tolist = item

    def _shown(self) -> Any:
        if self.graph.is_open and not is_printing(users_frame()):
            raise Uncompilable(f"it makes text from a number that may change, in {users_line()}")
        if self.graph.is_open and self.graph.has_scans:  # Only their first steps have been taken.
            raise Uncompilable(f"it prints a number in or after a scan, in {users_line()}")
        return self.example

    def __format__(self, spec: str) -> str:
        return format(self._shown(), spec)

    def __str__(self) -> str:
        return str(self._shown())

    def __repr__(self) -> str:
        return repr(self._shown())


class _NeedsArrays(Uncompilable):
    """This can run only on real arrays. Inside an op's `forward`, it still may."""


def _example(x: Any) -> Any:
    return x.example if type(x) is Tracer else x


def _traced(items: Sequence[Any]) -> list[Tracer]:
    return [x for x in items if type(x) is Tracer]


def _examples(args: Any, options: Any) -> list[Any]:
    return [_read_only(x.example) for x in _traced(tree.flatten((args, options))[0])]


def _read_only(x: Any) -> Any:
    """A NumPy function that would write to its argument then raises, and changes nothing."""
    if isinstance(x, np.ndarray):
        x = x.view()
        x.flags.writeable = False
    return x


def _bound(function: Callable[..., Any], args: Any, options: Any) -> Callable[..., Any]:
    """`function` with its plain arguments filled in, taking an array for each tracer among them."""
    items, rebuild = tree.flatten((tuple(args), options))
    # The plan keeps this, so it gets its own copies of plain arrays, and no tracers.
    kinds = [type(x.example) if type(x) is Tracer else None for x in items]
    fixed = [
        None if kind else x.copy() if isinstance(x, np.ndarray) else x
        for x, kind in zip(items, kinds, strict=True)
    ]

    def call(*arrays: Any) -> Any:
        given = iter(arrays)
        args, options = rebuild(
            _as_kind(next(given), kind) if kind else x for x, kind in zip(fixed, kinds, strict=True)
        )
        return function(*args, **options)

    return call


def _as_kind(x: Any, kind: type) -> Any:
    return kind(x) if kind in (float, int, bool) else x if kind is np.ndarray else simplest(x)


def _item_of(call: Callable[..., Any], i: int, *arrays: Any) -> Any:
    return tree.flatten(call(*arrays))[0][i]


def _lower_ufunc(
    ufunc: np.ufunc, inputs: Sequence[Any], graph: Graph, out: Any, *nodes: Node
) -> Node | None:
    """Cast the inputs to the types that NumPy would compute in, and make the node."""
    given = [_example(x) for x in inputs]
    kinds = [type(x) if type(x) in (int, float) else np.asarray(x).dtype for x in given]
    cast = []
    for x, node, dtype in zip(inputs, nodes, ufunc.resolve_dtypes((*kinds, None)), strict=False):
        if not is_native(dtype) or _may_not_fit(x, dtype):
            return None
        cast.append(graph.cast(node, dtype) if type(x) is Tracer else graph.constant(x, dtype))
    return lowering.ufunc(graph, out, ufunc, cast)


def _may_not_fit(x: Any, dtype: np.dtype[Any]) -> bool:
    """Whether `x` is a Python integer that a cast could change, as 300 in `pixels < 300`."""
    if type(x) is Tracer:
        return type(x.example) is int and dtype.kind in "iu" and dtype != np.int64
    return type(x) is int and bool(np.array(x).astype(dtype) != x)


def _assigned(array: Any, index: Any, new: Any) -> Any:
    array = array.copy()
    array[index] = new
    return array
