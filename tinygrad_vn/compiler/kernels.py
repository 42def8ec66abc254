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
_LONG = 20_000  # Cycles.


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
            if head.node.kind == "matmul" and self.cycles > _LONG:
                self._fetch_early(memory, top, left)
            head.begin_tile(memory, top, left)
            with (
                code.loop(0, _extent(memory, top, head.tile_rows, head.rows)) as i,
                code.loop(0, _extent(memory, left, head.tile_vectors, head.vectors)) as j,
            ):
                self._edge_or_interior(memory, linear(top, [i], [1]), linear(left, [j], [1]))

    def _fetch_early(self, memory: Memory, top: Index, left: Index) -> None:
        """Have the memory that a tile reads and writes at its end arrive during its product."""
        head, code = self.head, memory.code
        views = [
            x
            for node in self.kernel.nodes[1:]
            for x in node.inputs
            if x.node not in self.kernel.nodes
        ]
        views = [x for x in (*views, *(node.view for node in self.kernel.stored)) if all(x.strides)]
        places = {(x.node.slot, x.node.offset, x.start): x for x in views}
        with code.loop(0, head.tile_rows) as i:
            for x in places.values():
                first = memory.pointer(x, self._position(linear(top, [i], [1]), left))
                for entry in range(0, head.tile_vectors * head.width, 64 // x.dtype.itemsize):
                    code.prefetch(code.offset(first, x.dtype, entry))

    def _position(self, row: Index, vector: Index) -> list[Index]:
        """The indices of the first entry of this vector."""
        shape, axis = self.kernel.head.shape, self.kernel.head.axis
        at = _unravel(row, [n for i, n in enumerate(shape) if i != axis])
        if shape:
            at.insert(axis, linear(0, [vector], [self.head.width]))
        return at

    def _edge_or_interior(self, memory: Memory, row: Index, vector: Index) -> None:
        """A long row gets a second copy of its code, with no masks, for all but its ends."""
        head, code = self.head, memory.code
        windows = [
            node.detail[node.axis]
            for node in self.kernel.nodes
            if type(node.detail) is tuple and node.shape
        ]
        foreign = any(node.foreign for node in (*self.kernel.reads(), *self.kernel.stored))
        if (
            head.node.kind != "map"
            or head.vectors < 32
            or not (windows or (foreign and head.length % head.width))
        ):
            return self._one_vector(memory, row, vector)
        lows, highs = zip((0, head.length), *windows, strict=True)
        inside = (code.index(vector) >= ceil_div(max(lows), head.width)) & (
            code.index(vector) < min(highs) // head.width
        )
        with code.when(inside, then=(done := code.fresh())):
            memory.interior = True
            self._one_vector(memory, row, vector)
            memory.interior = False
        self._one_vector(memory, row, vector)
        code.label(done)

    def _one_vector(self, memory: Memory, row: Index, vector: Index) -> None:
        head, axis, at = self.head, self.kernel.head.axis, self._position(row, vector)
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


def _within_bounds(memory: Memory, window: Node, at: list[Index], width: int) -> Reg | None:
    if memory.interior and len(at) == 1:
        return None
    inside = memory.code.literal(True, BOOL, width)
    for axis, (i, (low, high)) in enumerate(zip(at, window.detail, strict=True)):
        if axis == window.axis and memory.interior:
            continue
        if axis == window.axis:
            inside &= memory.lanes_below(high, i, width)
            inside &= memory.lanes_below(low, i, width) ^ True if low else True
        else:
            inside &= (memory.code.index(i) >= low) & (memory.code.index(i) < high)
    return inside
