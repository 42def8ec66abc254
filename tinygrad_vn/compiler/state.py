"""Private, padded copies of the values that compiled steps read and update."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..engine.mode import Watch, is_recording, recording
from ..engine.ops import Shape
from ..engine.payload import copy_of
from ..engine.value import Value
from . import target
from .graph import Graph
from .memory import STATE, aligned_zeros, array_at
from .tracer import Tracer, view_of
from .view import Node, View


def target_for(arrays: Sequence[Any]) -> target.Target:
    """The host, with vectors of float32 if any of these is that, and otherwise of float64."""
    processor = target.host()
    single = any(x.dtype == np.float32 for x in arrays)
    return target.Target(processor, processor.vector_bytes // (4 if single else 8))


class Cells:
    """The arrays of a graph that lie in its state memory, and what the graph writes over them."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.nbytes = graph, 0
        self.updates: dict[Node, Node] = {}

    def add(self, shape: Shape, dtype: Any) -> View:
        core = self.graph.add("input", tuple(n for n in shape if n != 1), dtype, key=self.nbytes)
        core.node.slot, core.node.offset = STATE, self.nbytes
        self.nbytes += core.node.nbytes
        return self.graph.reshape(core, shape)

    def overwrite(self, cell: View, new: View) -> bool:
        """End each step by storing `new` in `cell`. False if it is there already."""
        if new.squeezed() == cell.squeezed():
            return False
        if new.node.kind == "input":  # It may be overwritten too, as when two values swap.
            new = self.graph.copy(new)
        node = self.updates[cell.node] = self.graph.copy(new, key=cell.node).node
        node.slot, node.offset = STATE, cell.node.offset
        return True


class State:
    """One block of memory with room for each of `values`. Several plans can share it."""

    def __init__(self, values: Sequence[Value], target: target.Target) -> None:
        self.values, self.target = values, target
        views = self._views(cells := Cells(Graph(target)))
        self.memory = aligned_zeros(cells.nbytes)
        self._arrays = {v: array_at(self.memory, x) for v, x in views.items()}
        self.write([value.payload for value in values])

    def _views(self, cells: Cells) -> dict[Value, View]:
        return {value: cells.add(value.shape, value.dtype) for value in self.values if value.size}

    def read(self) -> list[Any]:
        """A copy of each value's current data."""
        return [copy_of(self._arrays.get(value, value.payload)) for value in self.values]

    def write(self, data: Sequence[Any]) -> None:
        """Go on from `data`, as `read` gave it."""
        for value, new in zip(self.values, data, strict=True):
            if value.size:
                self._arrays[value][...] = new

    @contextmanager
    def traced(self, cells: Cells) -> Iterator[None]:
        """Inside the block the values hold tracers. Their changes become updates of `cells`."""
        views = self._views(cells)
        held = [(value._data, value._grad, getattr(value, "_live", False)) for value in views]
        try:
            for value, view in views.items():
                value._data, value._grad = Tracer(cells.graph, view, value.payload), None
                value._live = False
            with recording(is_recording(), Watch()):  # A compiled function in here is inlined.
                yield
            for value, view in views.items():
                cells.overwrite(view, view_of(cells.graph, value.payload))
        finally:
            for value, before in zip(views, held, strict=True):
                value._data, value._grad, value._live = before
