"""Running a step many times over batches of rows, without coming back to Python."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..engine.value import Value
from .graph import Graph, TooLarge
from .heads import Rows
from .memory import Array
from .plan import Plan, Ports
from .recording import Uncompilable
from .state import Cells, State, target_for
from .tracer import Tracer, view_of
from .user_code import checked
from .view import View

Step = Callable[..., Sequence[Any]]


class _Compiled(NamedTuple):
    plan: Plan
    results: list[Any]  # The shape and dtype of each.
    holds: Callable[[], bool]


class Loop:
    """Runs steps that read and update `state`. It works on copies: see `read` and `write`.

    Args:
        eager: A loop with the same methods, for a step that is too long or has state of its own.
    """

    def __init__(self, state: Sequence[Value], eager: Any) -> None:
        self._eager = eager
        self._state = State(state, target_for(state))
        self.read = self._state.read
        self._sampled: dict[Any, float] = {}
        self._plans: dict[Any, _Compiled | None] = {}

    def write(self, data: Sequence[Any]) -> None:
        """Go on from `data`, as `read` gave it."""
        self._state.write(data)
        self._sampled.clear()

    def run(self, step: Step, arrays: Sequence[Array], batches: Array | int) -> list[Array]:
        """Call `step` on each batch, and give each of its results stacked over the calls.

        Args:
            batches: The row numbers, of shape (steps, batch size), or how many steps to take on
                the whole of `arrays`.
        """
        inputs = list(arrays)
        if isinstance(batches, int):
            steps, first = batches, None
        else:
            if batches.min() < 0 or batches.max() >= min(map(len, arrays)):
                raise IndexError("a batch names a row that the data does not have")
            steps, first = len(batches), batches[0]
            inputs.append(np.concatenate([batches.ravel(), _SPARE_ROWS], dtype=np.int64))
        layouts = [
            (x.shape[first is not None :], x.strides, x.dtype, self._filled(x)) for x in arrays
        ]
        key = step, first is None or len(first), *layouts
        if (known := self._plans.get(key)) and not known.holds():
            del self._plans[key]
        if key not in self._plans:
            if len(self._plans) >= _MOST_PLANS:
                del self._plans[next(iter(self._plans))]
            try:
                self._plans[key] = self._compile(step, arrays, first)
            except (TooLarge, Uncompilable):
                self._plans[key] = None
        if (compiled := self._plans[key]) is None:
            self._eager.write(self.read())
            outputs: list[Array] = self._eager.run(step, arrays, batches)
            self.write(self._eager.read())
            return outputs
        plan, results, _ = compiled
        outputs = [np.empty((steps, *shape), dtype) for shape, dtype in results]
        plan.run([array.ctypes.data for array in inputs + outputs], steps)
        return outputs

    def _filled(self, array: Array) -> float:
        """About what share of the entries is not zero, if that is small, and otherwise 1."""
        if array.ndim < 2 or array[0].size < 16:
            return 1
        if (key := (id(array), array.shape)) not in self._sampled:
            sample = array[:: max(1, len(array) // 256)]
            share = max(0.1, round(np.count_nonzero(sample) / sample.size, 1))
            self._sampled[key] = share if share < 0.3 else 1
        return self._sampled[key]

    def _compile(self, step: Step, arrays: Sequence[Array], rows: Array | None) -> _Compiled:
        trace = partial(self._trace, step, arrays, rows)
        (ports, cells, results), checks = checked(trace, step, self._state.values, self)
        for result in results:
            ports.output(result, each_step=True)
        plan = Plan(ports, cells.updates, self._state.memory, looping=True)
        return _Compiled(plan, [(x.shape, x.dtype) for x in results], checks.function())

    def _trace(
        self, step: Step, arrays: Sequence[Array], rows: Array | None
    ) -> tuple[Ports, Cells, list[View]]:
        graph = Graph(self._state.target)
        ports, cells = Ports(graph), Cells(graph)
        views, examples = [ports.input(array) for array in arrays], arrays
        if rows is not None:
            order = ports.input(np.zeros(len(rows), np.int64), each_step=True)
            views, examples = [graph.rows(x, order) for x in views], [x[rows] for x in arrays]
        graph.filled = {view.node: self._filled(x) for view, x in zip(views, arrays, strict=True)}
        with self._state.traced(cells), np.errstate(all="ignore"):
            tracers = [Tracer(graph, *pair) for pair in zip(views, examples, strict=True)]
            return ports, cells, [view_of(graph, result) for result in step(*tracers)]


_MOST_PLANS = 12
_SPARE_ROWS = np.zeros(Rows.AHEAD, np.int64)
