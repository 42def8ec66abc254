"""Taking the arrays of a small scan apart into single numbers.

A step of a small system is a chain in which each op waits for the one before. As single numbers
the whole chain stays in registers, where short vectors would pass through memory at each slice.
"""

import functools
from typing import Any

import numpy as np

from . import graph as g
from .graph import Graph, Node, Steps

_MOST_ENTRIES, _MOST_OPS = 16, 1200
_MOVES = (g.Broadcast, g.Reshape, g.Transpose, g.Slice, g.Padded, g.Merge, g.Each)
_KNOWN = (*_MOVES, g.Map, g.Cast, g.Where, g.Reduce, g.Product, g.Contraction, g.Row, g.Carry)


def split_small_scans(graph: Graph) -> None:
    """Replace each array in a scan that has only a few short ones by its entries."""
    nodes, work = graph.live(), dict[Steps | None, float]()
    for node in nodes:
        if node.steps:
            work[node.steps] = work.get(node.steps, 0) + _work(node)
            work[node.steps.outer] = np.inf
    if small := {steps for steps, ops in work.items() if ops <= _MOST_OPS}:
        _Splitter(graph, small).run(nodes)


def _work(node: Node) -> float:
    if (
        type(node) not in _KNOWN
        or max(x.size for x in (node, *node.inputs[: type(node) is not g.Row])) > _MOST_ENTRIES
    ):
        return np.inf
    if type(node) in (g.Product, g.Contraction):
        return 2 * node.size * node.inputs[0].shape[-1]
    return 0 if type(node) in _MOVES else (node.inputs[0] if type(node) is g.Reduce else node).size


def _each(function: Any, *arrays: Any) -> Any:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


class _Splitter:
    """An array's entries are a NumPy array of nodes, so NumPy itself moves them about."""

    def __init__(self, graph: Graph, small: set[Steps | None]) -> None:
        self.graph, self.small = graph, small
        self.new: dict[Node, Any] = {}

    def run(self, nodes: list[Node]) -> None:
        graph, new = self.graph, self.new
        for node in nodes:
            if node.steps in self.small:
                new[node] = np.asarray(self.split(node), object)
            elif node.inputs and node.inputs[0].steps in self.small:
                new[node] = self.leaving(node)
            else:
                inputs = tuple(new[x] for x in node.inputs)
                new[node] = node if inputs == node.inputs else graph.again(node, inputs)
        for node in nodes:
            if isinstance(node, g.Carry):
                pairs = np.broadcast(new[node], new[node.next])
                for carry, following in pairs:
                    carry.next = graph.each(following, node.scan)
        graph.replace(new.__getitem__)

    def entries(self, x: Node, *front: slice) -> Any:
        """Those of any node. With `front`, each is a column along the first axis."""
        if x.steps in self.small:
            return self.new[x]
        found = np.empty(x.shape[len(front) :], object)
        for at in np.ndindex(found.shape):
            found[at] = self.graph.slice(self.new[x], *front, *at) if at else self.new[x]
        return found

    def split(self, node: Node) -> Any:
        graph, dtype, steps = self.graph, node.dtype, node.steps
        assert steps
        if type(node) is g.Row:
            return _each(lambda x: graph.row(x, steps), self.entries(node.inputs[0], slice(None)))
        x, *others = map(self.entries, node.inputs)
        zero = graph.constant(0, dtype)

        def combine(ufunc: np.ufunc, a: Node, b: Node) -> Node:
            if ufunc is np.add and zero in (a, b):  # The padding of a gradient's pieces.
                return a if b is zero else b
            return graph.map(ufunc, [a, b], dtype)

        def merge(a: Node, b: Node) -> Node:
            return a if b is zero else b if a is zero else graph.add(g.Merge, (), dtype, [a, b])

        def along_last(ufunc: np.ufunc, terms: Any) -> Any:
            pairs = functools.partial(_each, functools.partial(combine, ufunc))
            return functools.reduce(pairs, np.moveaxis(terms, -1, 0))

        match node:
            case g.Each():
                return x
            case g.Carry():
                return _each(lambda first: graph.carry(first, steps, node.backwards), x)
            case g.Broadcast():
                return np.broadcast_to(x, node.shape)
            case g.Reshape():
                return x.reshape(node.shape)
            case g.Transpose():
                return x.transpose(node.axes)
            case g.Slice():
                return x[node.index]
            case g.Padded():
                placed: Any = np.full(node.shape, zero, object)
                placed[
                    *(slice(i, i + n) for i, n in zip(node.corner, x.shape, strict=True)), ...
                ] = x
                return placed
            case g.Merge():
                return _each(merge, x, *others)
            case g.Map(ufunc=np.add) if g.Padded in map(type, node.inputs):
                return _each(functools.partial(combine, np.add), x, *others)
            case g.Reduce():
                x = np.moveaxis(x, node.axes, range(-len(node.axes), 0))
                return along_last(node.ufunc, x.reshape(*node.shape, -1))
            case g.Product():
                factors = x[..., :, None, :], others[0].mT[..., None, :, :]
                return along_last(np.add, _each(functools.partial(combine, np.multiply), *factors))
            case g.Contraction():
                terms = _each(functools.partial(combine, np.multiply), x, *others)
                return along_last(np.add, terms.reshape(*node.shape, -1))
            case g.Map():
                return _each(lambda *inputs: graph.map(node.ufunc, inputs, dtype), x, *others)
        return _each(lambda *inputs: graph.add(type(node), (), dtype, inputs), x, *others)

    def leaving(self, node: Node) -> Node:
        graph, (x,) = self.graph, node.inputs
        assert x.steps
        if type(node) is g.Stacked:
            parts = [graph.stacked(entry, x.steps) for entry in self.new[x].flat]
        else:
            entries = (graph.each(entry, x.steps) for entry in self.new[x].flat)
            parts = [graph.add(type(node), (), node.dtype, [entry]) for entry in entries]
        whole = graph.stack(parts, len(parts[0].shape)) if len(parts) > 1 else parts[0]
        return graph.reshape(whole, node.shape)
