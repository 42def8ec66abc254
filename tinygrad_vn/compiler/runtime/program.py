"""A compiled recording, and the moving of data in and out of it. `jit` and `fit` both run these."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from ...engine.op import Call, Op
from ...engine.payload import simplest
from ...engine.storage import store_grad
from ...engine.value import Value
from ..errors import Uncompilable
from ..passes.graph import Cell
from ..passes.memory import Array
from ..trace import recording as r
from .bindings import Binding, settled_test
from .plan import Plan

# Given the inputs, the `Value` arguments, the output arrays that are left, and the results so far.
Reader = Callable[[Sequence[Any], Sequence[Value], Any, list[Any]], Any]


def _no_gradient(*_: Any) -> None:
    raise RuntimeError(
        "cannot go backward through the result of a compiled function, which keeps no graph. "
        "Call backward inside the function, or use tg.grad, under which it runs uncompiled."
    )


_COMPILED = Call(Op("compiled", abs, _no_gradient, kind="opaque"), (Value(0.0),), (0.0, 0.0), {})
_ALARM = (
    "a check on its numbers failed: a label out of range, a very large integer, or inf or NaN in "
    "a gradient through a scan or through many scalars"
)


class Program:
    """Runs a recording. Where it raises `Uncompilable`, nothing has changed.

    Attributes:
        checks, holds: Whether all that the function reads is still as it was recorded.
        leaves: The values that the function reaches by itself, and not as arguments.
    """

    plan: Plan

    def __init__(self, recording: r.Recording, sibling: "Program | None" = None) -> None:
        """Two programs of a loop share the cells of their leaves, and so take turns for free."""
        self._use = [
            (id(value), field.in_place, field.cleared)
            for value, leaf in recording.leaves.items()
            for field in (leaf.data, leaf.grad)
        ]
        if not (sibling and recording.graph.loops and sibling._use == self._use):
            sibling = None
        self.plan = plan = Plan(recording.graph, sibling.plan if sibling else None)
        self.checks, self.holds = recording.checks, recording.holds
        self.leaves = recording.leaves.keys() - recording.passed
        self.uses = 0
        self._lock: threading.Lock = threading.Lock()
        self._live, self._arrays = recording.live, [x for _, x in recording.reads.arrays]
        nodes = [*enumerate(x.node for x in recording.inputs)]
        self._copied = [(i, plan.array_of(node)) for i, node in nodes if type(node) is Cell]
        self._ported = [i for i, node in nodes if type(node) is not Cell]
        self._like_result = recording.like_result
        self._readers = [self._reader(result) for result in recording.results]
        self._outputs = [(x.shape, x.dtype) for x in recording.graph.outputs]
        self._steps_done = plan.array_of(count) if (count := recording.steps_done) else None
        self._dtypes = [(value, value.dtype) for value in self.leaves]

        bound = {value: self._bind(value, leaf) for value, leaf in recording.leaves.items()}
        self._passed = [bound.pop(value, []) for value in recording.passed]
        self._bindings: list[Binding] = [x for pair in bound.values() for x in pair]
        if sibling and sibling.plan.state is plan.state:
            self._bindings, self._lock = sibling._bindings, sibling._lock
        self._changing = [x for x in self._bindings if x.changes]
        self._never_lent = [x for x in self._changing if not x.lends]
        self._is_settled = settled_test(self._bindings)

    def _bind(self, value: Value, leaf: r.Leaf) -> list[Binding]:
        plan, fields = self.plan, ((True, leaf.data), (False, leaf.grad))
        pair = [Binding(value, i, x, plan.array_of(x.cell), plan.reads(x.cell)) for i, x in fields]
        return [x for x in pair if x.read or x.changes]

    def has_dtypes(self) -> bool:
        """Whether the leaves still have the dtypes that were compiled for."""
        return all(value.dtype == dtype for value, dtype in self._dtypes)

    def _fetch_leaves(self, inputs: Sequence[Any], values: Sequence[Value]) -> None:
        if not self.has_dtypes():
            self.holds = lambda: False
            raise Uncompilable("a value has changed its dtype", "call", expected=True)
        bindings = [*self._bindings]
        for pair, value in zip(self._passed, values, strict=True):
            for x in pair:
                x.value = value
                x.forget()
            bindings += pair
        arrays = [x for x in (*inputs, *self._arrays) if isinstance(x, np.ndarray)]
        for x in bindings:
            held = x.held_array()
            if held is not None and any(np.may_share_memory(held, array) for array in arrays):
                raise Uncompilable(
                    "it updates an array that it also has under another name", "call"
                )
            x.before()

    def _run(self, inputs: Sequence[Any], values: Sequence[Value], steps: int | None) -> Any:
        """The output arrays of one call, or with `steps` of as many of those as could be taken."""
        if not (settled := not values and self._is_settled()):
            self._fetch_leaves(inputs, values)
        plan, outputs, done = self.plan, None, steps or 1
        try:
            for i, cell in self._copied:
                cell[...] = inputs[i]
            if plan.once:
                plan.once()
            else:
                outputs, done = self._run_on_ports(inputs, steps)
            if steps is None and plan.alarm():
                raise Uncompilable(_ALARM, "call")
            for x in (self._never_lent if settled else self._changing) if done else ():
                x.after(lend=True)
        except BaseException:
            for x in self._bindings:  # A cell may now hold newer numbers than its leaf.
                x.forget()
            raise
        self.uses += done
        return outputs

    def _run_on_ports(self, inputs: Sequence[Any], steps: int | None) -> tuple[list[Array], int]:
        front, count = (steps,) if steps else (), self._steps_done
        outputs = [np.empty(front + shape, dtype) for shape, dtype in self._outputs]
        ports = inputs if steps else [inputs[i] for i in self._ported]
        addresses = [array.ctypes.data for array in (*ports, *outputs)]
        if count is None:
            self.plan.run(addresses, steps or 1)
            return outputs, steps or 1
        count.fill(0)
        with suppress(Uncompilable):
            self.plan.run(addresses, steps or 1)
        return [x[:count] for x in outputs], int(count)

    def __call__(self, inputs: Sequence[Any], values: Sequence[Value] = ()) -> Any:
        """The results of one call, for these traced arguments and `Value` arguments."""
        if self._live:
            inputs = [*inputs, *(place.get() for place in self._live)]
        with self._lock:
            outputs = self._run(inputs, values, None)
            for pair in self._passed:
                for x in pair:
                    if x.changes:
                        x.after(lend=False)
            results: list[Any] = []
            for read in self._readers:
                results.append(read(inputs, values, outputs, results))
            return self._like_result(results)

    def repeat(self, arrays: Sequence[Array], steps: int) -> list[Array]:
        """Take steps on these ports, and give each result stacked over them.

        It stops short of a step that Python has to take, so there may be fewer results.
        """
        with self._lock:
            return self._run(arrays, (), steps)  # type: ignore[no-any-return]

    def _reader(self, result: r.Result) -> Reader:
        """A function that makes one item of the result anew."""
        match result:
            case r.Fixed(item, copied):
                return (lambda *_: item.copy()) if copied else lambda *_: item
            case r.Again(position):
                return lambda inputs, values, outputs, earlier: earlier[position]
            case r.Given(position, is_value):
                return lambda inputs, values, *_: (values if is_value else inputs)[position]
            case r.OfLeaf(value, attribute):
                find = self._reader(value)
                return lambda *call: getattr(find(*call), attribute)
            case r.ViewOf(viewed, moves):
                fetch = self._reader(viewed)
                return lambda *call: reduce(lambda x, move: move(x), moves, fetch(*call))
            case r.NewValue(like, data, grad):
                return _value_reader(like, self._reader(data), self._reader(grad))
            case r.Computed(None, _):
                return lambda inputs, values, outputs, _: outputs.pop(0)
        assert result.cell is not None
        array = self.plan.array_of(result.cell)
        if isinstance(result.example, np.ndarray):
            return lambda *_: array.copy()
        return (
            (lambda *_: array[()])
            if isinstance(result.example, np.generic)
            else lambda *_: array.item()
        )


def _value_reader(like: Value, data: Reader, grad: Reader) -> Reader:
    tracked, label = like.tracked, like.label
    call = _COMPILED if like.op else None

    def read(*given: Any) -> Value:
        value = Value.wrap(simplest(data(*given)), call, tracked)
        store_grad(value, grad(*given), exposed=False)
        return value if label is None else value.named(label)

    return read
