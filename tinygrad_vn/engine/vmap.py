"""`vmap`: a function of one sample, run on a whole batch as array operations.

Inside, a value holds a `Batched`, so `grad` there gives each sample its own gradient. For someone
outside who wants a gradient, the recorded ops are applied again to the whole stacks. That leaves
an ordinary graph, which `backward` and `explain` take like any other.
"""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from . import tree
from .backward import ancestors
from .batched import Batch, Batched
from .errors import BadSample
from .mode import is_recording, recording
from .op import Call, Op
from .operand import Operand
from .payload import constant, copy_of
from .scan import common_length
from .value import Value

InAxes = int | Sequence[int | None] | None
_SAMPLE = Op("sample", lambda stack: stack, None, kind="opaque")  # No backward pass comes here.


def vmap(f: Callable[..., Any], in_axes: InAxes = 0) -> Callable[..., Any]:
    """A function that gives `f` of each sample, stacked along axis 0. It calls `f` only once.

    >>> vmap(np.dot, (0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])

    Args:
        in_axes: The axis along which the samples lie, for all positional arguments or for each.
            None gives every sample the whole argument. Keyword arguments are passed whole.
    """
    each = in_axes if isinstance(in_axes, tuple | list) else [in_axes]
    if not all(isinstance(axis, Integral | None) for axis in each):
        raise TypeError(f"in_axes is an integer, None, or a tuple of those, not {in_axes!r}")

    def mapped(*args: Any, **kwargs: Any) -> Any:
        axes = each if each is in_axes else [*each] * len(args)
        if len(axes) != len(args):
            raise ValueError(f"in_axes has {len(axes)} item(s) for {len(args)} argument(s)")
        stacks, like_args = _stacks(args, axes)

        def on(samples: Any) -> Any:
            return f(*like_args(samples), **kwargs)

        batch = Batch(len(stacks[0]))
        try:
            with recording(is_recording(), batch):
                results, like_result = tree.flatten(on([_enter(batch, x) for x in stacks]))
            return like_result(_leave(batch, results))
        except BadSample as bad:
            if bad.batch is batch:
                on([x[bad.row] for x in stacks])  # It raises, and says what is wrong.
            raise
        finally:
            batch.is_open = False

    return mapped


def _stacks(args: Sequence[Any], axes: Sequence[Any]) -> tuple[list[Any], Callable[..., Any]]:
    """The arrays to map, with samples first, and how to put others in their places in `args`."""
    mapped = [tree.flatten(x) for x, axis in zip(args, axes, strict=True) if axis is not None]
    own = [axis for axis in axes if axis is not None]
    arrays = [constant(x) for xs, _ in mapped for x in xs]
    along = [axis for (xs, _), axis in zip(mapped, own, strict=True) for _ in xs]
    if not arrays:
        raise ValueError("vmap needs at least one positional argument with an axis to go along")
    common_length(arrays, along, "vmap")

    def like_args(items: Any) -> list[Any]:
        rest, nests = iter(items), iter(mapped)
        return [x if i is None else next(nests)[1](rest) for x, i in zip(args, axes, strict=True)]

    return [np.moveaxis(x, i, 0) if i else x for x, i in zip(arrays, along, strict=True)], like_args


def _enter(batch: Batch, stack: Any) -> Any:
    if not isinstance(stack, Value):
        return Batched(batch, stack)
    sample = Batched(batch, copy_of(stack.payload))
    tracked = stack.tracked and is_recording()
    call = Call(_SAMPLE, [stack], [sample, sample.stack], {}) if tracked else None
    return Value.wrap(sample, call, tracked).named(stack.label)


def _leave(batch: Batch, results: Sequence[Any]) -> list[Any]:
    """The stack of each result, with a graph of its own if the result has one."""
    stacks: dict[Value, Any] = {}
    graphs = (ancestors(y, batch.serial) for y in results if isinstance(y, Value) and y.tracked)
    inside = {x.serial: x for graph in graphs for x in graph if x.serial > batch.serial}

    def stack_of(x: Value | None, seen: Any) -> Any:
        """An input of a call, for the same call on stacks."""
        if x is None or (x.serial > batch.serial and x not in stacks and batch.holds(seen)):
            return seen
        if not batch.holds(seen):
            return x.as_seen(seen)
        return Batched(batch, stacks[x] if x in stacks else Value.wrap(seen.stack).named(x.label))

    with recording(True):
        for _, value in sorted(inside.items()):
            if (call := value.call) and call.op is _SAMPLE and batch.holds(call.seen[0]):
                stacks[value] = call.inputs[0]
            elif call and batch.holds(call.seen[0]):
                inputs = [*map(stack_of, call.inputs, call.seen[1:])]
                new = call.seen[0].apply_op(call.op, inputs, call.params).stack
                new = new if isinstance(new, Value) else Value.wrap(new)
                stacks[value] = new.named(value.label) if value.label else new
    if batch.outer:
        batch.outer.copied(stacks)

    def result(y: Any) -> Any:
        if isinstance(y, Value):
            held = batch.holds(y.payload)
            new = stacks[y] if y in stacks else Value.wrap(y.payload.stack) if held else None
            return batch.stack_of(y) if new is None else new
        return (
            y
            if y is None
            else batch.stack_of(y if isinstance(y, Operand) else np.asarray(y)).copy()
        )

    return [*map(result, results)]
