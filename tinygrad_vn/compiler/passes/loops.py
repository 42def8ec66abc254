"""Sorting the nodes of each scan into loops.

A scan's forward and backward passes share their `Steps`, but cannot run as one loop. So each carry
gets a stage: an even one if it runs forwards, an odd one if backwards, and a later one than any
loop whose result it needs. A loop computes all that its own carries and results need. It reads
the carries and the products of earlier loops from stacks, and computes the rest again.
"""

from collections.abc import Sequence

import numpy as np

from . import graph as g
from .graph import Graph, Node, Steps, depth_of, sources_of

Stages = tuple[int, ...]  # Those of the loops around a node, from the outermost in.
Copy = tuple[Node, Stages]


def form_loops(graph: Graph) -> None:
    """Give each node of a scan a copy in every loop that needs it."""
    nodes = graph.live()
    if depth := max((depth_of(node.steps) for node in nodes), default=0):
        _Former(graph, nodes, [_stages(nodes, outside) for outside in range(depth)]).run()


def _stages(nodes: Sequence[Node], outside: int) -> dict[Node, int]:
    """For the scans that lie inside `outside` others, the first stage that can use each node."""
    stages, changed = dict.fromkeys(nodes, 0), True
    while changed:
        changed = False
        for node in nodes:
            depth, is_carry = depth_of(node.steps), isinstance(node, g.Carry)
            if depth < outside + is_carry:
                continue
            stage = max((stages[x] for x in sources_of(node)), default=0)
            if isinstance(node, g.Carry) and depth == outside + 1:
                stage += (stage + node.backwards) % 2
            stage += isinstance(node, g.Leaves) and depth == outside
            changed |= stage != stages[node]
            stages[node] = stage
    return stages


class _Former:
    def __init__(self, graph: Graph, nodes: Sequence[Node], stages: list[dict[Node, int]]) -> None:
        self.graph, self.nodes, self.stages = graph, nodes, stages
        self.loops: dict[tuple[Steps, Stages], Steps] = {}
        self.copies: dict[Copy, Node] = {}

    def run(self) -> None:
        graph, rank = self.graph, {node: i for i, node in enumerate(self.nodes)}
        needed: set[Copy] = set()
        waiting: list[Copy] = [(node, ()) for node in self.nodes if not node.steps]
        while waiting:
            if (copy := waiting.pop()) not in needed:
                needed.add(copy)
                waiting += self.sources(*copy)
        for node, stages in sorted(needed, key=lambda copy: (rank[copy[0]], copy[1])):
            self.copies[node, stages] = self.copy(node, stages)
        for (node, stages), new in self.copies.items():
            if isinstance(new, g.Carry):
                new.next = self.copies[self.sources(node, stages)[1]]
        graph.replace(lambda node: self.copies[node, ()])

    def is_stored(self, node: Node, stages: Stages) -> bool:
        dear = type(node) in (g.Carry, g.Product, g.Contraction, g.NumpyCall)
        return dear and bool(stages) and self.stages[len(stages) - 1][node] < stages[-1]

    def sources(self, node: Node, stages: Stages) -> list[Copy]:
        if self.is_stored(node, stages):
            return [(node, (*stages[:-1], self.stages[len(stages) - 1][node]))]
        if isinstance(node, g.Leaves):
            stages = (*stages, self.stages[len(stages)][node] - 1)
        return [(x, stages[: depth_of(x.steps)]) for x in sources_of(node)]

    def loop(self, steps: Steps, stages: Stages) -> Steps:
        if (steps, stages) not in self.loops:
            outer = steps.outer and self.loop(steps.outer, stages[:-1])
            self.loops[steps, stages] = Steps(steps.length, outer, stages[-1])
        return self.loops[steps, stages]

    def copy(self, node: Node, stages: Stages) -> Node:
        graph, sources = self.graph, self.sources(node, stages)
        if self.is_stored(node, stages):
            earlier = self.copies[sources[0]]
            assert node.steps and earlier.steps
            return graph.row(graph.stacked(earlier, earlier.steps), self.loop(node.steps, stages))
        inputs = tuple(self.copies[x] for x in sources[: len(node.inputs)])
        if isinstance(node, g.Enters):
            return graph.again(node, inputs, scan=self.loop(node.scan, stages))
        if type(node) is g.Total:
            steps = inputs[0].steps
            assert steps
            zeros = graph.broadcast(graph.constant(0, node.dtype), node.shape)
            total = graph.carry(zeros, steps, steps.backwards)
            total.next = graph.map(np.add, [total, *inputs], node.dtype)
            return graph.add(g.Last, node.shape, node.dtype, [total])
        return node if inputs == node.inputs else graph.again(node, inputs)
