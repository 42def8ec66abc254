"""The loops of one kernel."""

from typing import Any

from .access import Memory
from .elementwise import COSTS, TABLES
from .fusion import Kernel
from .heads import Head, Reduction, Rows, Transposition
from .ir import BOOL, Index, Reg, linear
from .product import NonZeros, Product
from .target import Target, ceil_div
from .view import Node, View

HEADS: dict[str, type[Head]] = {
    "map": Head,
    "matmul": Product,
    "nonzeros": NonZeros,
    "transpose": Transposition,
    "reduce": Reduction,
    "rows": Rows,
}


class Loops:
    """A kernel as numbered tiles, any range of which can run on its own."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self.kernel = kernel
        self.head = head = HEADS[kernel.head.kind](kernel.head, target)
        self.down = ceil_div(head.rows, head.tile_rows)
        self.across = ceil_div(head.vectors, head.tile_vectors)
        self.tiles = self.down * self.across
        work = sum(COSTS.get(node.detail, 0.5) for node in kernel.nodes)
        traffic = 1.5 * (len(kernel.stored) + sum(bool(node.shape) for node in kernel.reads()))
        self.cycles = head.rows * head.vectors * (head.cost() + work + traffic)

    def write(self, memory: Memory, first: Index, last: Index) -> None:
        """Emit the code for tiles `first` up to `last`."""
        code, head = memory.code, self.head
        with code.loop(first, last) as tile:
            # A product goes down its columns: each thread then keeps to its own share of a
            # weight matrix, in the forward pass and in the update alike.
            if head.node.kind == "matmul":
                across, down = _unravel(tile, [self.across, self.down])
            else:
                down, across = _unravel(tile, [self.down, self.across])
            top, left = (
                linear(0, [down], [head.tile_rows]),
                linear(0, [across], [head.tile_vectors]),
            )
            head.begin_tile(memory, top, left)
            with (
                code.loop(0, _extent(memory, top, head.tile_rows, head.rows)) as i,
                code.loop(0, _extent(memory, left, head.tile_vectors, head.vectors)) as j,
            ):
                self._one_vector(memory, linear(top, [i], [1]), linear(left, [j], [1]))

    def _one_vector(self, memory: Memory, row: Index, vector: Index) -> None:
        head, (shape, axis) = self.head, (self.kernel.head.shape, self.kernel.head.axis)
        at = _unravel(row, [n for i, n in enumerate(shape) if i != axis])
        if shape:
            at.insert(axis, linear(0, [vector], [head.width]))
        values: dict[View, Reg] = {}

        def fetch(x: View) -> Reg:
            if x not in values:
                values[x] = memory.load(x, at, axis, head.width)
            return values[x]

        for node in self.kernel.nodes:
            if node.kind != "map":
                values[node.view] = head.value(memory, row, vector, at)
            elif not isinstance(node.detail, str):
                inside = _within_bounds(memory, node, at, head.width)
                values[node.view] = memory.load(node.inputs[0], at, axis, head.width, inside)
            elif node.detail == "cast":
                values[node.view] = fetch(node.inputs[0]).cast(node.dtype)
            else:
                inputs = [fetch(x) for x in node.inputs]
                values[node.view] = TABLES[inputs[-1].dtype.kind][node.detail](*inputs)
        # Stores come last, so that an update in place follows every read of the old entries.
        for node in self.kernel.stored:
            memory.store(node, at, values[node.view])


def _unravel(flat: Any, lengths: list[int]) -> list[Index]:
    """The indices of entry number `flat` in an array of these lengths."""
    indices: list[Index] = []
    for i in reversed(range(len(lengths))):
        if lengths[i] == 1:
            indices.append(0)
        elif max(lengths[:i], default=1) == 1:
            indices.append(flat)
        else:
            indices.append(flat % lengths[i])
            flat = flat // lengths[i]
    return indices[::-1]


def _extent(memory: Memory, start: Index, size: int, total: int) -> Index:
    """How much of a tile lies inside."""
    return memory.code.least(linear(total, [start], [-1]), size) if total % size else size


def _within_bounds(memory: Memory, window: Node, at: list[Index], width: int) -> Reg:
    inside = memory.code.literal(True, BOOL, width)
    for axis, (i, (low, high)) in enumerate(zip(at, window.detail, strict=True)):
        if axis == window.axis:
            inside &= memory.lanes_below(high, i, width)
            inside &= memory.lanes_below(low, i, width) ^ True if low else True
        else:
            inside &= (memory.code.index(i) >= low) & (memory.code.index(i) < high)
    return inside
