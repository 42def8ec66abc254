"""An operand that looks like one sample and holds a batch of them, and what each op does to it.

A rule takes the batch, the op, its inputs and its keywords, and gives the stacked result. It is
written with ops, so the stack may be an array, a tracer, a value or an outer batch.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any, NoReturn

import numpy as np

from . import ops, pieces, tree
from .dispatch import has_complex
from .errors import BadSample, is_ours
from .mode import Watch, current
from .op import Op
from .operand import Operand, axes_of
from .ops import BROADCAST, RESHAPE, TRANSPOSE, Shape, shape_of
from .payload import constant, is_finite
from .scan import scan
from .value import next_serial


class Batch(Watch):
    """The axis of one call of `vmap`. Of nested ones, the inner has the higher serial number."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self.serial, self.is_open = size, next_serial(), True

    def holds(self, x: Any) -> bool:
        return type(x) is Batched and x.batch is self

    def stack_of(self, x: Any) -> Any:
        """Every sample's `x`, also if they all have the same one."""
        if self.holds(x):
            return x.stack
        return BROADCAST(x, shape=(self.size, *shape_of(x)))

    def aligned(self, inputs: Sequence[Any], ndim: int = 0) -> list[Any]:
        """Stacks and other inputs that broadcast together as single samples would."""
        for x in inputs:
            ndim = max(ndim, len(getattr(x, "shape", ())) if type(x) is not list else np.ndim(x))
        return [
            x
            if type(x) is not Batched or x.batch is not self
            else x.stack
            if len(x.shape) == ndim
            else RESHAPE(x.stack, shape=(self.size, *[1] * (ndim - x.ndim), *x.shape))
            for x in inputs
        ]


def open_batches() -> Iterator[Batch]:
    """Those of the calls of `vmap` that are running, the innermost first."""
    watch = current().watch
    while watch:
        if type(watch) is Batch:
            yield watch
        watch = watch.outer


def sample_number() -> Any:
    """The number of this sample among all that `vmap` is working on. Outside it, 0."""
    number: Any = 0
    for batch in open_batches():
        number = number * batch.size + Batched(batch, np.arange(batch.size))
    return number


def _bits(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return lambda self, other: ufunc(self, other), lambda self, other: ufunc(other, self)


class Batched(Operand):
    """Row i of `stack`, for every i at once. It never changes."""

    __slots__ = ("batch", "dtype", "shape", "stack")
    op_priority = 7  # It may hold a tracer, and be held by a value.

    shape: Shape
    dtype: np.dtype[Any]

    def __init__(self, batch: Batch, stack: Any) -> None:
        self.batch, self.stack, self.shape, self.dtype = batch, stack, stack.shape[1:], stack.dtype

    def apply_op(self, op: Op, inputs: Sequence[Any], params: dict[str, Any]) -> Any:
        batch = _innermost([*inputs, *pieces.operands_in(params)] if params else inputs)
        return Batched(batch, _rule_for(op, params)(batch, op, inputs, params))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(getattr(x, "op_priority", 0) > self.op_priority for x in inputs):
            return NotImplemented
        if ufunc is np.conjugate and has_complex(inputs):
            return self.apply_unknown("conjugate", ufunc, inputs, options)
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if any(getattr(kind, "op_priority", 0) > self.op_priority for kind in types):
            return NotImplemented
        if has_complex(args):
            return self.apply_unknown(function.__name__, function, args, options)
        return super().__array_function__(function, types, args, options)

    def apply_unknown(self, name: str, function: Any, args: Any, options: Any) -> Any:
        batch = _innermost(tree.flatten((args, options))[0])
        if isinstance(function, np.ufunc) and not function.signature and not options:
            stacks = function(*batch.aligned(args))
        elif (
            function in _DEFAULT_AXES
            and len(args) in (1, 2)
            and not options.keys() - _AXIS_OPTIONS
            and batch.holds(args[0])
        ):
            stacks = _along(function, *args, **options)
        else:
            stacks = _one_by_one(batch, function, args, options)
        return tree.each(lambda stack: Batched(batch, stack), stacks)

    __and__, __rand__ = _bits(np.bitwise_and)
    __or__, __ror__ = _bits(np.bitwise_or)
    __xor__, __rxor__ = _bits(np.bitwise_xor)
    __lshift__, __rlshift__ = _bits(np.left_shift)
    __rshift__, __rrshift__ = _bits(np.right_shift)

    def __invert__(self) -> Any:
        return np.invert(self)

    def is_finite(self) -> bool:
        return is_finite(self.stack)

    def sound_alarm(self) -> None:
        """For `errors.anywhere`: have `vmap` run the first sample in which an entry is true."""
        wrong = self.any().stack
        if hasattr(wrong, "sound_alarm"):
            wrong.sound_alarm()
        elif wrong.any():
            raise BadSample(self.batch, int(wrong.argmax()))

    def __bool__(self) -> NoReturn:
        raise TypeError("under vmap, `if` and `while` cannot follow each sample. Use np.where.")

    def item(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "under vmap this stands for every sample, so it is no plain number or array. Write "
            "np.exp(v) for math.exp(v), np.stack([a, b]) for np.array([a, b]), "
            "tg.Value(table, requires_grad=False)[i] for table[i], i == np.arange(n) for one_hot, "
            "and model(x) for predict. A count or a shift must be the same for all samples."
        )

    __float__ = __int__ = __index__ = __array__ = tolist = item

    def __repr__(self) -> str:
        return f"each of {self.stack!r}"


def _innermost(items: Sequence[Any]) -> Batch:
    batch: Any = None
    for x in items:
        if type(x) is Batched:
            if not x.batch.is_open:
                raise TypeError("this was kept from inside a call of vmap; return it instead")
            if batch is None or x.batch.serial > batch.serial:
                batch = x.batch
    return batch  # type: ignore[no-any-return]


def _rule_for(op: Op, params: dict[str, Any]) -> Callable[..., Any]:
    """A user's op is known to take a further axis only if it works entry by entry."""
    if op in RULES:
        return RULES[op]
    if op.kind == "elementwise" and not (params and any(map(shape_of, params.values()))):
        return broadcasting
    return _next_axis if "axis" in params and is_ours(op.module) else _one_by_one


def _one_by_one(batch: Batch, function: Any, args: Any, options: dict[str, Any]) -> Any:
    items, rebuild = tree.flatten((tuple(args), options))
    own = [*map(batch.holds, items)]

    def on_sample(_: None, rows: list[Any]) -> tuple[None, Any]:
        given = iter(rows)
        args, options = rebuild([next(given) if i else x for x, i in zip(items, own, strict=True)])
        return None, function(*args, **options)

    return scan(on_sample, None, [x.stack for x in compress(items, own)])[1]


def broadcasting(batch: Batch, op: Op, inputs: Sequence[Any], params: dict[str, Any]) -> Any:
    """The rule for an op that leaves alone any axes in front of those that it works on."""
    return op(*batch.aligned(inputs), **params)


def _next_axis(batch: Batch, op: Op, inputs: Sequence[Any], params: dict[str, Any]) -> Any:
    axis = tree.each(lambda i: i + 1, params["axis"])
    return op(*map(batch.stack_of, inputs), **params | {"axis": axis})


def _along(function: Any, x: Batched, *axis: Any, **options: Any) -> Any:
    """A NumPy function with no derivative, whose second argument is an axis."""
    chosen = axis[0] if axis else options.pop("axis", _DEFAULT_AXES[function])
    if chosen is None or not x.shape:
        stack = function(x.ravel().stack, 1, **options)
        return stack.reshape(-1, *[1] * x.ndim) if options.get("keepdims") else stack
    axes = [i + 1 for i in axes_of(x.shape, chosen)]
    return function(x.stack, tuple(axes) if np.ndim(chosen) else axes[0], **options)


_AXIS_OPTIONS = {"axis", "keepdims", "kind", "stable"}
_DEFAULT_AXES: dict[Any, int | None] = {np.argsort: -1} | dict.fromkeys(
    (np.argmax, np.argmin, np.any, np.all, np.count_nonzero)
)


def _matmul(batch: Batch, op: Op, inputs: Sequence[Any], params: dict[str, Any]) -> Any:
    """Where all samples share one factor, they are the rows of a single product."""
    a, b = map(constant, inputs)
    left, right = shape_of(a), shape_of(b)
    if not left or not right or left[-1] != right[-2:][0]:
        raise ValueError(f"cannot multiply shape {left} by shape {right}")
    if not batch.holds(b) and len(right) <= 2:
        return op(a.stack, b)
    if not batch.holds(a) and len(right) == 1 and len(left) <= 2:
        return op(b.stack, a.T)
    if len(left) == len(right) == 1:
        return ops.MULTIPLY(a.stack, b.stack).sum(1)
    matrices = a[None] if len(left) == 1 else a, b[:, None] if len(right) == 1 else b
    out = op(*batch.aligned(matrices))
    lengths = left[-2:-1] + (right[-1:] if len(right) > 1 else ())
    return out if min(len(left), len(right)) > 1 else out.reshape(out.shape[:-2] + lengths)


def _picks(batch: Batch, index: pieces.Index, ndim: int, own: bool) -> tuple[pieces.Index, Shape]:
    """An index for a stack, and how to turn its result so that each row is one sample's.

    Args:
        own: Whether each sample has its own row to pick from. Otherwise there is just one.
    """
    if not any(map(pieces.is_array, index)):
        return (slice(None), *index), ()
    if any(type(part) is Batched and part.dtype == bool for part in index):
        raise TypeError("under vmap, x[mask] may differ in size. Write np.where(mask, x, 0).")
    picking = pieces.Picking(index, ndim)
    rows = np.arange(batch.size).reshape(-1, *[1] * picking.depth) if own else 0
    # With an array as its first part, an index puts all the picked axes first.
    return (rows, *batch.aligned(picking.index, picking.depth)), (0, *(i + 1 for i in picking.axes))


def _index(batch: Batch, op: Op, inputs: Sequence[Any], params: dict[str, Any]) -> Any:
    (x,), own = inputs, batch.holds(inputs[0])
    index, axes = _picks(batch, params["index"], len(shape_of(x)), own)
    out = op(x.stack if own else RESHAPE(x, shape=(1, *shape_of(x))), index=index)
    return TRANSPOSE(out, axes=axes) if axes != tuple(sorted(axes)) else out


def _scatter(batch: Batch, op: Op, inputs: Sequence[Any], params: dict[str, Any]) -> Any:
    parts, indices, shape = [], [], params["shape"]
    for part, index in zip(inputs, params["indices"], strict=True):
        index, axes = _picks(batch, index, len(shape), True)
        part = batch.stack_of(part)
        parts.append(TRANSPOSE(part, axes=ops.inverse(axes)) if axes else part)
        indices.append(index)
    return op(*parts, indices=tuple(indices), shape=(batch.size, *shape))


RULES: dict[Op, Callable[..., Any]] = {
    ops.IDENTITY: broadcasting,
    ops.ASTYPE: broadcasting,
    ops.AS_FLOAT: lambda batch, op, xs, _: xs[0].stack.reshape(-1).astype(np.float64),
    RESHAPE: lambda batch, op, xs, params: op(xs[0].stack, shape=(batch.size, *params["shape"])),
    BROADCAST: lambda batch, op, xs, params: op(
        *batch.aligned(xs, len(params["shape"])), shape=(batch.size, *params["shape"])
    ),
    TRANSPOSE: lambda batch, op, xs, params: op(
        xs[0].stack, axes=(0, *(i + 1 for i in params["axes"]))
    ),
    ops.MATMUL: _matmul,
    pieces.INDEX: _index,
    pieces.SCATTER: _scatter,
}
