"""Running a step many times over batches of rows, without coming back to Python."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..engine.mode import current
from ..threads import get_num_threads
from .cache import Cache, Report, compiling
from .errors import TooLarge, Uncompilable
from .llvm.heads import ROWS_AHEAD
from .passes.graph import Gather, Node
from .passes.memory import Array
from .runtime.program import Program
from .trace.guards import subject
from .trace.reads import Reads
from .trace.recording import Recording
from .trace.tracer import Tracer

_SPARE_ROWS = np.zeros(ROWS_AHEAD, np.int64)


class Loop:
    """Calls `step(*fixed, *batch)` for each batch of rows, compiled where that gives the same.

    Args:
        jit: False never compiles. None compiles unless the step holds code of the user's.
    """

    def __init__(self, step: Callable[..., Sequence[Any]], jit: bool | None) -> None:
        self.step, self.jit = step, jit
        self._cache = Cache("the step of `fit`")
        self._sampled: dict[Any, float] = {}

    def report(self) -> Report:
        """Whether the latest steps were compiled, and to what, or else why not."""
        return self._cache.report

    def restart(self) -> None:
        """Get ready for other data, and for another try if compiling has been given up."""
        self._sampled = {}
        if self._cache.stopped:
            self._cache = Cache("the step of `fit`")

    def run(
        self, fixed: Sequence[Any], arrays: Sequence[Array], cuts: Iterable[Array | int]
    ) -> Iterator[list[Array]]:
        """Take the steps, and yield each result stacked over a run of them.

        Args:
            cuts: For each run, the row numbers, of shape (steps, batch size), or how many steps to
                take on the whole of `arrays`.
        """
        programs: dict[int, Program] = {}  # By batch size. They hold until Python takes a step.
        for cut in cuts:
            left: Any = range(cut) if isinstance(cut, int) else cut
            while len(left):
                why, part = None, None
                if self.jit is not False and not self._cache.stopped and not current().watch:
                    try:
                        part = self._run_compiled(programs, fixed, arrays, left)
                    except Uncompilable as error:
                        why = error.with_traceback(None)
                        why.expected |= self.jit is None and isinstance(why, TooLarge)
                if part is None or not len(part[0]):
                    # After a step that could not be compiled, the next one may be.
                    taken = left if part is None and why is None else left[:1]
                    part = self._run_eagerly(fixed, arrays, taken)
                    programs.clear()
                    if why:
                        self._cache.ran_uncompiled(why)
                yield part
                left = left[len(part[0]) :]

    @np.errstate(all="ignore")  # As in compiled code. `fit` reports a loss that overflows.
    def _run_eagerly(self, fixed: Any, arrays: Any, batches: Any) -> list[Array]:
        whole = isinstance(batches, range)
        each = (arrays if whole else [array[rows] for array in arrays] for rows in batches)
        results = [self.step(*fixed, *batch) for batch in each]
        return [np.array(column) for column in zip(*results, strict=True)]

    def _run_compiled(
        self, programs: dict[int, Program], fixed: Any, arrays: Sequence[Array], batches: Any
    ) -> list[Array]:
        ports, first = [*arrays], None
        if not isinstance(batches, range):
            if batches.min() < 0 or batches.max() >= min(map(len, arrays)):
                raise IndexError("a batch names a row that the data does not have")
            ports.append(np.concatenate([batches.ravel(), _SPARE_ROWS], dtype=np.int64))
            first = batches[0]
        if (size := 0 if first is None else len(first)) not in programs:
            programs[size] = self._program(fixed, arrays, first)
        return programs[size].repeat(ports, len(batches))

    def _program(self, fixed: Sequence[Any], arrays: Sequence[Array], rows: Any) -> Program:
        """The program for a batch like `rows`, or with None for the whole of `arrays`."""
        layouts = [
            (x.shape[rows is not None :], x.strides, x.dtype, self._filled(x)) for x in arrays
        ]
        key = rows is None or (len(rows),), get_num_threads(), *map(id, fixed), *layouts
        program = self._cache.get(key)
        if program is None or not program.holds():
            with compiling:
                changes = program.checks.failures() if program else []
                cause = f"`{subject(changes[0])}`" if changes else None
                record = partial(self._record, fixed, arrays, rows)
                program = self._cache.add(key, record, cause, fixed)
        return program

    def _filled(self, array: Array) -> float:
        """About what share of the entries is not zero, if that is small, and otherwise 1.

        Skipping zeros takes 0 · inf as 0, so whoever runs a loop must check its weights.
        """
        if array.ndim < 2 or array[0].size < 16:
            return 1
        if (share := self._sampled.get(key := (id(array), array.shape))) is None:
            sample = array[:: max(1, len(array) // 256)]
            share = max(0.1, round(np.count_nonzero(sample) / sample.size, 1))
            share = self._sampled[key] = share if share < 0.3 else 1
        return share

    def _record(self, fixed: Sequence[Any], arrays: Sequence[Array], rows: Any) -> Recording:
        recording = Recording(Reads(self.step, fixed, library_only=not self.jit), loops=True)
        graph = recording.graph
        nodes: list[Node] = [graph.port(x, filled=self._filled(x)) for x in arrays]
        if rows is not None:
            order = graph.port(np.zeros(len(rows), np.int64), each_step=True)
            nodes = [
                graph.add(Gather, (len(rows), *x.shape[1:]), x.dtype, [x, order], True)
                for x in nodes
            ]
            arrays = [x[rows] for x in arrays]
        batch = [Tracer(graph, node, x) for node, x in zip(nodes, arrays, strict=True)]
        recording.run(lambda: self.step(*fixed, *batch))
        return recording
