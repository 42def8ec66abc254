"""Grouping nodes into kernels, and putting the kernels in order.

A kernel is one loop: at most one product, reduction or move, then elementwise nodes of the same
shape, which pass their results in registers.
"""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .view import Node, View


@dataclass(eq=False)
class Kernel:
    number: int
    nodes: list[Node] = field(default_factory=list)
    stored: list[Node] = field(default_factory=list)  # Those that something outside reads.
    after: set["Kernel"] = field(default_factory=set)
    ancestors: int = 0  # A bit for each kernel that must run before this one.

    @property
    def head(self) -> Node:
        return self.nodes[0]

    def follows(self, other: "Kernel") -> bool:
        return bool(self.ancestors >> other.number & 1)

    def reads(self) -> set[Node]:
        """The nodes that it takes from memory."""
        return {x.node for node in self.nodes for x in node.inputs}.difference(self.nodes)


def in_step(node: Node, x: View) -> bool:
    """Whether each entry of `node` needs only the same entry of `x`, laid out in the same way."""
    source = x.node
    same = x == source.view and (source.shape, source.axis) == (node.shape, node.axis)
    return same and node.kind == "map" and isinstance(node.detail, str)


class _Fuser:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.kernels: list[Kernel] = []
        self.home: dict[Node, Kernel] = {}
        self.rank = {node: i for i, node in enumerate(nodes)}
        # An elementwise node with no kernel to join waits for one of its users to take it along.
        self.waiting: set[Node] = set()

    def place(self, node: Node) -> None:
        for x in node.inputs:
            if not _fusable(node, x):
                self.settle(x.node)
        self.waiting.add(node)
        if node.kind != "map":
            return self.settle(node)
        hosts = {
            self.home[x.node] for x in node.inputs if _fusable(node, x) and x.node in self.home
        }
        for kernel in sorted(hosts, key=lambda kernel: -kernel.number):
            if self.join(kernel, self.with_waiting(node)):
                break

    def with_waiting(self, node: Node) -> list[Node]:
        group, stack = {node}, [node]
        while stack:
            found = {x.node for x in stack.pop().inputs if x.node in self.waiting} - group
            group |= found
            stack += found
        return sorted(group, key=self.rank.__getitem__)

    def settle(self, node: Node) -> None:
        if node in self.waiting:
            self.join(self.new_kernel(), self.with_waiting(node))

    def new_kernel(self) -> Kernel:
        self.kernels.append(Kernel(len(self.kernels)))
        return self.kernels[-1]

    def join(self, kernel: Kernel, group: list[Node], also_after: Iterable[Kernel] = ()) -> bool:
        """Add `group` to `kernel`, unless it needs something that must wait for that kernel."""
        uses = [(n, x) for n in group for x in n.inputs if x.node in self.home]
        if any(self.home[x.node] is kernel and not in_step(n, x) for n, x in uses):
            return False
        needed = {self.home[x.node] for _, x in uses}.union(also_after) - {kernel}
        if any(other.follows(kernel) for other in needed):
            return False
        kernel.nodes += group
        kernel.after |= needed
        self.home |= dict.fromkeys(group, kernel)
        self.waiting.difference_update(group)
        gained = 0
        for other in needed:
            gained |= other.ancestors | 1 << other.number
        if gained & ~kernel.ancestors:
            for other in self.kernels:
                if other is kernel or other.follows(kernel):
                    other.ancestors |= gained
        return True

    def overwrite(self, old: Node, new: Node, first: set[Kernel]) -> None:
        """Place `new`, a copy into the memory of `old`, after `first` and every read of `old`."""
        readers = {k for k in self.kernels if any(x.node is old for n in k.nodes for x in n.inputs)}
        (x,), readers = new.inputs, readers | first
        if _fusable(new, x) and (kernel := self.home.get(x.node)) and kernel not in first:
            reads = (in_step(n, x) for n in kernel.nodes for x in n.inputs if x.node is old)
            if all(reads) and self.join(kernel, [new], readers):
                return
        self.join(self.new_kernel(), [new], readers)


def _fusable(node: Node, x: View) -> bool:
    return in_step(node, x) and x.node.kind != "call" and x.node.varies == node.varies


def fuse(
    nodes: Sequence[Node], outputs: Sequence[Node], updates: dict[Node, Node], alarm: Node | None
) -> list[Kernel]:
    """The kernels in running order, with those that are the same at every step first.

    Args:
        updates: For an input, the node to write over it.
        alarm: The input whose update may stop the step.
    """
    fuser, overwriting = _Fuser(nodes), set(updates.values())
    for node in nodes:
        if node.kind not in ("input", "constant") and node not in overwriting:
            fuser.place(node)
    for node in reversed(nodes):
        fuser.settle(node)
    # Whatever can fail comes before the first update, so that a failed step changes nothing.
    fallible = {kernel for kernel in fuser.kernels if kernel.head.kind == "call"}
    for old in sorted(updates, key=lambda old: old is not alarm):
        fuser.overwrite(old, updates[old], set() if old is alarm else fallible)
        if old is alarm:
            fallible.add(fuser.home[updates[old]])

    needed = overwriting.union(outputs, *(kernel.reads() for kernel in fuser.kernels))
    for kernel in fuser.kernels:
        kernel.stored = [node for node in kernel.nodes if node in needed]
    return _in_order(fuser.kernels)


def _in_order(kernels: list[Kernel]) -> list[Kernel]:
    unmet = {kernel: len(kernel.after) for kernel in kernels}
    users: dict[Kernel, list[Kernel]] = {kernel: [] for kernel in kernels}
    for kernel in kernels:
        for earlier in kernel.after:
            users[earlier].append(kernel)
    ready = sorted((k.head.varies, k.number) for k in kernels if not k.after)
    order = []
    while ready:
        order.append(kernels[heapq.heappop(ready)[1]])
        for user in users[order[-1]]:
            unmet[user] -= 1
            if not unmet[user]:
                heapq.heappush(ready, (user.head.varies, user.number))
    return order
