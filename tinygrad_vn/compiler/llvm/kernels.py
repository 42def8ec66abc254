"""The loops of one kernel."""

import math
from contextlib import ExitStack

from ..passes.buffers import Buffer, View
from ..passes.fusion import Kernel
from ..passes.target import Target, ceil_div
from .access import Memory
from .elementwise import COSTS, TABLES
from .heads import Gathering, Head, Reduction, Transposition
from .ir import BOOL, Index, Reg, linear, unravel
from .product import DotProducts, NonZeros, SparseProduct, TiledProduct

HEADS: dict[str, type[Head]] = {
    "map": Head,
    "window": Head,
    "matmul": TiledProduct,
    "dots": DotProducts,
    "nonzeros": NonZeros,
    "transpose": Transposition,
    "reduce": Reduction,
    "gather": Gathering,
}
_LONG = 20_000  # Cycles.


class Work:
    """A kernel as numbered tiles, any range of which can run on its own."""

    tiles, cycles = 1, 0.0

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self.kernel, self.target = kernel, target

    def write(self, memory: Memory, first: Index, last: Index) -> None:
        """Emit the code for tiles `first` up to `last`."""
        raise NotImplementedError


class Loops(Work):
    """A head, and the elementwise work on each of its vectors."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        super().__init__(kernel, target)
        self.head = head = (SparseProduct if kernel.head.filled < 1 else HEADS[kernel.head.kind])(
            kernel.head, target
        )
        self.down = ceil_div(head.rows, head.tile_rows)
        self.across = ceil_div(head.vectors, head.tile_vectors)
        self.tiles = math.prod(head.front) * self.down * self.across
        work = sum(COSTS.get(buffer.function, 0.5) for buffer in kernel.buffers)
        traffic = 1.5 * (len(kernel.stored) + sum(bool(buffer.shape) for buffer in kernel.reads()))
        vectors = kernel.head.view.size // head.length * head.vectors
        self.cycles = vectors * (head.cost() + work + traffic)

    def write(self, memory: Memory, first: Index, last: Index) -> None:
        code, head = memory.code, self.head
        with ExitStack() as loops:
            tile = loops.enter_context(code.loop(first, last))
            # A product goes down its columns: each thread then keeps to its own share of a
            # weight matrix, in the forward pass and in the update alike.
            if head.buffer.kind == "matmul":
                *front, across, down = unravel(tile, [*head.front, self.across, self.down])
            else:
                *front, down, across = unravel(tile, [*head.front, self.down, self.across])
            top, left = (
                linear(0, [down], [head.tile_rows]),
                linear(0, [across], [head.tile_vectors]),
            )
            if head.buffer.kind == "matmul" and self.cycles > _LONG:
                self._fetch_early(memory, front, top, left)
            head.begin_tile(memory, front, top, left)
            lengths = (
                *head.middle,
                _extent(memory, top, head.tile_rows, head.rows),
                _extent(memory, left, head.tile_vectors, head.vectors),
            )
            *middle, i, j = [loops.enter_context(code.loop(0, n)) for n in lengths]
            row, vector = linear(top, [i], [1]), linear(left, [j], [1])
            self._edge_or_interior(memory, row, vector, head.position(front + middle, row, vector))

    def _fetch_early(self, memory: Memory, front: list[Index], top: Index, left: Index) -> None:
        """Have the memory that a tile reads and writes at its end arrive during its product."""
        head, code, own = self.head, memory.code, self.kernel.buffers
        views = [x for buffer in own[1:] for x in buffer.inputs if x.buffer not in own]
        views += [buffer.view for buffer in self.kernel.stored]
        places = {(x.buffer.owner, x.start): x for x in views if all(x.strides)}
        with code.loop(0, head.tile_rows) as i:
            for x in places.values():
                first = memory.pointer(x, head.position(front, linear(top, [i], [1]), left))
                for entry in range(0, head.tile_vectors * head.width, 64 // x.dtype.itemsize):
                    code.prefetch(code.offset(first, x.dtype, entry))

    def _edge_or_interior(self, memory: Memory, row: Index, vector: Index, at: list[Index]) -> None:
        """A long row gets a second copy of its code, with no masks, for all but its ends."""
        head, code = self.head, memory.code
        windows = [buffer.bounds[buffer.axis] for buffer in self.kernel.buffers if buffer.bounds]
        foreign = any(buffer.foreign for buffer in (*self.kernel.reads(), *self.kernel.stored))
        if (
            not head.buffer.is_elementwise
            or head.vectors < 32
            or not (windows or (foreign and head.length % head.width))
        ):
            return self._one_vector(memory, row, vector, at)
        lows, highs = zip((0, head.length), *windows, strict=True)
        inside = (code.index(vector) >= ceil_div(max(lows), head.width)) & (
            code.index(vector) < min(highs) // head.width
        )
        with code.when(inside, then=(done := code.fresh())):
            memory.interior = True
            self._one_vector(memory, row, vector, at)
            memory.interior = False
        self._one_vector(memory, row, vector, at)
        code.label(done)

    def _one_vector(self, memory: Memory, row: Index, vector: Index, at: list[Index]) -> None:
        head, axis = self.head, self.kernel.head.axis
        values: dict[View, Reg] = {}

        def fetch(x: View) -> Reg:
            if x not in values:
                values[x] = memory.load(x, at, axis, head.width)
            return values[x]

        for buffer in self.kernel.buffers:
            if not buffer.is_elementwise:
                values[buffer.view] = head.value(memory, row, vector, at)
            elif buffer.kind == "window":
                inside = _within_bounds(memory, buffer, at, head.width)
                values[buffer.view] = memory.load(buffer.inputs[0], at, axis, head.width, inside)
            elif buffer.function == "cast":
                values[buffer.view] = fetch(buffer.inputs[0]).cast(buffer.dtype)
            else:
                inputs = [fetch(x) for x in buffer.inputs]
                values[buffer.view] = TABLES[inputs[-1].dtype.kind][buffer.function](*inputs)
        # Stores come last, so that an update in place follows every read of the old entries.
        for buffer in self.kernel.stored:
            memory.store(buffer, at, values[buffer.view])


def _extent(memory: Memory, start: Index, size: int, total: int) -> Index:
    """How much of a tile lies inside."""
    return memory.code.least(linear(total, [start], [-1]), size) if total % size else size


def _within_bounds(memory: Memory, window: Buffer, at: list[Index], width: int) -> Reg | None:
    if memory.interior and len(at) == 1:
        return None
    inside = memory.code.literal(True, BOOL, width)
    for axis, (i, (low, high)) in enumerate(zip(at, window.bounds, strict=True)):
        if axis == window.axis and memory.interior:
            continue
        if axis == window.axis:
            inside &= memory.lanes_below(high, i, width)
            inside &= memory.lanes_below(low, i, width) ^ True if low else True
        else:
            inside &= (memory.code.index(i) >= low) & (memory.code.index(i) < high)
    return inside
