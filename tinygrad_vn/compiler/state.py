"""Private, padded copies of the values that compiled steps read and update."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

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


class State:
    """One block of memory with room for each of `values`. Several plans can share it."""

    def __init__(self, values: Sequence[Value], target: target.Target) -> None:
        self.values, self.target = [value for value in values if value.size], target
        self._all = values
        views, end = self._views(Graph(target))
        self.memory = aligned_zeros(end)
        self._arrays = {v: array_at(self.memory.ctypes.data, x) for v, x in views.items()}
        self.write([value.payload for value in values])

    def _views(self, graph: Graph) -> tuple[dict[Value, View], int]:
        views, end = {}, 0
        for i, value in enumerate(self.values):
            core = graph.add("input", tuple(n for n in value.shape if n != 1), value.dtype, key=i)
            core.node.slot, core.node.offset = STATE, end
            views[value], end = graph.reshape(core, value.shape), end + core.node.nbytes
        return views, end

    def read(self) -> list[Any]:
        """A copy of each value's current data."""
        return [copy_of(self._arrays.get(value, value.payload)) for value in self._all]

    def write(self, data: Sequence[Any]) -> None:
        """Go on from `data`, as `read` gave it."""
        for value, new in zip(self._all, data, strict=True):
            if value.size:
                self._arrays[value][...] = new

    @contextmanager
    def traced(self, graph: Graph) -> Iterator[dict[Node, Node]]:
        """Inside the block the values hold tracers. Afterwards the dict lists their updates."""
        views, _ = self._views(graph)
        held = [(value._data, value._grad, getattr(value, "_live", False)) for value in views]
        updates: dict[Node, Node] = {}
        try:
            for value, view in views.items():
                value._data, value._grad = Tracer(graph, view, value.payload), None
            yield updates
            for value, old in views.items():
                if (new := view_of(graph, value.payload)).squeezed() != old.squeezed():
                    updates[old.node] = _overwriting(graph, old.node, new)
        finally:
            for value, before in zip(views, held, strict=True):
                value._data, value._grad, value._live = before


def _overwriting(graph: Graph, old: Node, new: View) -> Node:
    if new.node.kind == "input":  # It may be overwritten too, as when two values swap.
        new = graph.copy(new)
    node = graph.copy(new, key=old).node
    node.slot, node.offset = old.slot, old.offset
    return node
