"""Grouping buffers into kernels, and putting the kernels in order.

A kernel is one loop: at most one product, reduction or move, then elementwise buffers of the same
shape, which pass their results in registers.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .buffers import Buffer, View

_LONGEST = 300  # Buffers in a kernel. LLVM's time grows faster than the length of a loop.


@dataclass(eq=False)
class Kernel:
    number: int
    buffers: list[Buffer] = field(default_factory=list)
    stored: list[Buffer] = field(default_factory=list)  # Those that something outside reads.
    after: set["Kernel"] = field(default_factory=set)
    ancestors: int = 0  # A bit for each kernel that must run before this one.
    is_followed: bool = False
    body: list["Kernel"] = field(default_factory=list)  # Of a loop: one step, in running order.

    @property
    def head(self) -> Buffer:
        return self.buffers[0]

    @property
    def calls(self) -> int:
        """How many NumPy calls it holds."""
        return (self.head.kind == "call") + sum(kernel.calls for kernel in self.body)

    @property
    def count(self) -> int:
        """How many kernels it comes to, NumPy calls included."""
        return sum(kernel.count for kernel in self.body) or 1

    def follows(self, other: "Kernel") -> bool:
        return bool(self.ancestors >> other.number & 1)

    def reads(self) -> set[Buffer]:
        """The buffers that it takes from memory."""
        return {x.buffer for buffer in self.buffers for x in buffer.inputs}.difference(self.buffers)


def in_step(buffer: Buffer, x: View) -> bool:
    """Whether each entry of `buffer` needs only the same entry of `x`, laid out in the same way."""
    source = x.buffer
    same = x == source.view and (source.shape, source.axis) == (buffer.shape, buffer.axis)
    return same and buffer.kind == "map"


class _Fuser:
    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self.kernels: list[Kernel] = []
        self.home: dict[Buffer, Kernel] = {}
        self.rank = {buffer: i for i, buffer in enumerate(buffers)}
        # An elementwise buffer with no kernel to join waits for one of its users to take it along.
        self.waiting: set[Buffer] = set()
        self.depth: dict[Buffer, int] = {}  # The longest chain of those that ends in each.
        self.users: dict[Buffer, list[Buffer]] = defaultdict(list)
        for buffer in buffers:
            for x in buffer.inputs:
                self.users[x.buffer].append(buffer)
        # Where most buffers are single numbers, they share a kernel even if they are not related.
        self.joins_numbers = 2 * sum(not buffer.shape for buffer in buffers) > len(buffers)
        self.numbers: Kernel | None = None

    def place(self, buffer: Buffer) -> None:
        if buffer.kind == "result":
            self.home[buffer] = self.home[buffer.inputs[0].buffer]
            return self.home[buffer].buffers.append(buffer)
        for x in buffer.inputs:
            if not _fusable(buffer, x):
                self.settle(x.buffer)
        self.waiting.add(buffer)
        self.depth[buffer] = 1 + max(
            (self.depth[x.buffer] for x in buffer.inputs if x.buffer in self.waiting), default=0
        )
        if not buffer.is_elementwise or self.depth[buffer] > _LONGEST // 2:
            return self.settle(buffer)
        if buffer.dtype == bool:  # A test is cheaper to make where it is used than to store.
            return
        hosts = {
            self.home[x.buffer]
            for x in buffer.inputs
            if _fusable(buffer, x) and x.buffer in self.home
        }
        for kernel in sorted(hosts, key=lambda kernel: -kernel.number):
            if self.join(kernel, self.with_waiting(buffer)):
                break

    def with_waiting(self, buffer: Buffer) -> list[Buffer]:
        group, stack = {buffer}, [buffer]
        while stack:
            found = {x.buffer for x in stack.pop().inputs if x.buffer in self.waiting} - group
            group |= found
            stack += found
        return sorted(group, key=self.rank.__getitem__)

    def settle(self, buffer: Buffer) -> None:
        if buffer not in self.waiting:
            return
        group, shared = self.with_waiting(buffer), self.numbers
        is_number = (
            self.joins_numbers and buffer.varies and buffer.is_elementwise and not buffer.shape
        )
        if not (is_number and shared and self.join(shared, group)):
            self.join(kernel := self.new_kernel(), group)
            self.numbers = kernel if is_number else shared

    def new_kernel(self) -> Kernel:
        self.kernels.append(Kernel(len(self.kernels)))
        return self.kernels[-1]

    def join(self, kernel: Kernel, group: list[Buffer], also_after: Iterable[Kernel] = ()) -> bool:
        """Add `group` to `kernel`, unless it needs something that must wait for that kernel."""
        if kernel.buffers and len(kernel.buffers) > _LONGEST * (1 if kernel.head.shape else 4):
            return False
        uses = [(n, x) for n in group for x in n.inputs if x.buffer in self.home]
        if any(self.home[x.buffer] is kernel and not in_step(n, x) for n, x in uses):
            return False
        needed = {self.home[x.buffer] for _, x in uses}.union(also_after) - {kernel}
        if any(other.follows(kernel) for other in needed):
            return False
        kernel.buffers += group
        kernel.after |= needed
        self.home |= dict.fromkeys(group, kernel)
        self.waiting.difference_update(group)
        gained = 0
        for other in needed:
            gained |= other.ancestors | 1 << other.number
            other.is_followed = True
        if gained & ~kernel.ancestors:
            for other in self.kernels if kernel.is_followed else [kernel]:
                if other is kernel or other.follows(kernel):
                    other.ancestors |= gained
        return True

    def overwrite(self, olds: list[Buffer], new: Buffer, first: set[Kernel]) -> None:
        """Place `new`, a copy into the memory of `olds`, after `first` and every read of them."""
        users = [user for old in olds for user in self.users[old] if user in self.home]
        readers, x = {self.home[user] for user in users} | first, new.inputs[0]
        if _fusable(new, x) and (kernel := self.home.get(x.buffer)) and kernel not in first:
            beside = (user for user in users if self.home[user] is kernel)
            reads = (in_step(n, x) for n in beside for x in n.inputs if x.buffer in olds)
            if all(reads) and self.join(kernel, [new], readers):
                return
        self.join(self.new_kernel(), [new], readers)


def _fusable(buffer: Buffer, x: View) -> bool:
    source = x.buffer
    together = source.varies == buffer.varies and source.loop is buffer.loop
    return together and in_step(buffer, x) and not source.stands_alone


def fuse(
    buffers: Sequence[Buffer],
    outputs: Sequence[Buffer],
    updates: dict[Buffer, Buffer],
    alarm: Buffer | None,
    loop: Buffer | None = None,
) -> list[Kernel]:
    """The kernels in running order, with those that are the same at every step first.

    Args:
        updates: For an input, the buffer to write over it.
        alarm: The input whose update may stop the step.
        loop: The one to take a step of. By default, that is the whole program.
    """
    own = [buffer for buffer in buffers if buffer.loop is loop]
    fuser, overwriting = _Fuser(own), defaultdict[Buffer, list[Buffer]](list)
    for old in sorted(updates, key=lambda old: old is not alarm):
        if old.loop is loop:
            overwriting[updates[old]].append(old)
    for buffer in own:
        if buffer.kind not in ("input", "constant") and buffer not in overwriting:
            fuser.place(buffer)
    for buffer in reversed(own):
        fuser.settle(buffer)
    for kernel in fuser.kernels:
        if kernel.head.kind == "loop":
            kernel.body = fuse(buffers, outputs, updates, None, kernel.head)
    # Whatever can fail comes before the first update, so that a failed step changes nothing.
    fallible = {kernel for kernel in fuser.kernels if kernel.calls}
    for new, olds in overwriting.items():
        fuser.overwrite(olds, new, set() if alarm in olds else fallible)
        if alarm in olds:
            fallible.add(fuser.home[new])

    needed = {*overwriting}.union(outputs, *(kernel.reads() for kernel in fuser.kernels))
    for kernel in fuser.kernels:
        kernel.stored = [x for x in kernel.buffers if x in needed or x.within or x.stands_alone]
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
