"""Grouping buffers into kernels, and putting the kernels in order.

A kernel is one loop: at most one product, reduction or move, then elementwise buffers of the same
shape, which pass their results in registers.
"""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .buffers import Buffer, View


@dataclass(eq=False)
class Kernel:
    number: int
    buffers: list[Buffer] = field(default_factory=list)
    stored: list[Buffer] = field(default_factory=list)  # Those that something outside reads.
    after: set["Kernel"] = field(default_factory=set)
    ancestors: int = 0  # A bit for each kernel that must run before this one.

    @property
    def head(self) -> Buffer:
        return self.buffers[0]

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

    def place(self, buffer: Buffer) -> None:
        for x in buffer.inputs:
            if not _fusable(buffer, x):
                self.settle(x.buffer)
        self.waiting.add(buffer)
        if not buffer.is_elementwise:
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
        if buffer in self.waiting:
            self.join(self.new_kernel(), self.with_waiting(buffer))

    def new_kernel(self) -> Kernel:
        self.kernels.append(Kernel(len(self.kernels)))
        return self.kernels[-1]

    def join(self, kernel: Kernel, group: list[Buffer], also_after: Iterable[Kernel] = ()) -> bool:
        """Add `group` to `kernel`, unless it needs something that must wait for that kernel."""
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
        if gained & ~kernel.ancestors:
            for other in self.kernels:
                if other is kernel or other.follows(kernel):
                    other.ancestors |= gained
        return True

    def overwrite(self, old: Buffer, new: Buffer, first: set[Kernel]) -> None:
        """Place `new`, a copy into the memory of `old`, after `first` and every read of `old`."""
        readers = {
            k for k in self.kernels if any(x.buffer is old for n in k.buffers for x in n.inputs)
        }
        (x,), readers = new.inputs, readers | first
        if _fusable(new, x) and (kernel := self.home.get(x.buffer)) and kernel not in first:
            reads = (in_step(n, x) for n in kernel.buffers for x in n.inputs if x.buffer is old)
            if all(reads) and self.join(kernel, [new], readers):
                return
        self.join(self.new_kernel(), [new], readers)


def _fusable(buffer: Buffer, x: View) -> bool:
    return in_step(buffer, x) and x.buffer.kind != "call" and x.buffer.varies == buffer.varies


def fuse(
    buffers: Sequence[Buffer],
    outputs: Sequence[Buffer],
    updates: dict[Buffer, Buffer],
    alarm: Buffer | None,
) -> list[Kernel]:
    """The kernels in running order, with those that are the same at every step first.

    Args:
        updates: For an input, the buffer to write over it.
        alarm: The input whose update may stop the step.
    """
    fuser, overwriting = _Fuser(buffers), set(updates.values())
    for buffer in buffers:
        if buffer.kind not in ("input", "constant") and buffer not in overwriting:
            fuser.place(buffer)
    for buffer in reversed(buffers):
        fuser.settle(buffer)
    # Whatever can fail comes before the first update, so that a failed step changes nothing.
    fallible = {kernel for kernel in fuser.kernels if kernel.head.kind == "call"}
    for old in sorted(updates, key=lambda old: old is not alarm):
        fuser.overwrite(old, updates[old], set() if old is alarm else fallible)
        if old is alarm:
            fallible.add(fuser.home[updates[old]])

    needed = overwriting.union(outputs, *(kernel.reads() for kernel in fuser.kernels))
    for kernel in fuser.kernels:
        kernel.stored = [buffer for buffer in kernel.buffers if buffer in needed]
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
