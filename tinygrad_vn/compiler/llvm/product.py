"""Matrix products: each number on the left is broadcast, and multiplies vectors on the right."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..passes.target import ceil_div
from .access import Memory
from .heads import Head, Tiled, across
from .ir import Function, Index, Reg, Variable, linear

_WORD = np.dtype(np.uint64)
_NEAR = 2**14  # Bytes. A larger operand may be far away, in a slow cache or another core's.


class TiledProduct(Tiled):
    """Keeps a tile of sums in registers while it runs along the shared axes.

    The inputs have shapes (*front, rows, *shared) and (*front, *shared, length).
    """

    @property
    def shared(self) -> tuple[int, ...]:
        return self.buffer.inputs[0].shape[len(self.front) + 1 :]

    @property
    def steps(self) -> int:
        return math.prod(self.shared)

    def tile_shape(self) -> tuple[int, int]:
        registers = self.target.processor.registers
        fitting = [
            (rows, vectors)
            for rows in range(1, min(self.rows, 12) + 1)
            for vectors in range(1, min(self.vectors, 8) + 1)
            if rows * vectors + min(rows, vectors) + 2 <= registers
        ]
        return min(fitting, key=lambda tile: self._cycles(*tile))

    def _cycles(self, rows: int, vectors: int) -> float:
        """For one step along the shared axis: two products or two loads a cycle, latency 4.

        Vectors come more slowly when they do not all fit in the first cache.
        """
        panel = self.steps * vectors * self.width * self.buffer.dtype.itemsize
        busiest = max(rows * vectors / 2, (rows + vectors) / 2, 4, 2.5 * vectors * (panel > 2**15))
        tiles = ceil_div(self.rows, rows) * ceil_div(self.vectors, vectors)
        return tiles * (busiest + 0.1 * rows + 0.4 * vectors)

    def cost(self) -> float:
        return (
            self.steps * self._cycles(self.tile_rows, self.tile_vectors) / self.rows / self.vectors
        )

    def begin_tile(self, memory: Memory, front: list[Index], row: Index, vector: Index) -> None:
        code, (left, right, *bits) = memory.code, self.buffer.inputs
        # A last tile that would stick out is moved back inside, so one piece of code serves all.
        row = code.least(row, self.rows - self.tile_rows)
        vector, start = code.least(vector, self.vectors - self.tile_vectors), [0] * len(self.shared)
        pointers = [
            self.parking(memory, row, vector),
            memory.pointer(left, [*front, row, *start]),
            memory.pointer(right, [*front, *start, linear(0, [vector], [self.width])]),
            *(memory.pointer(x, [row, 0]) for x in bits),
        ]
        if self._is_tiny:
            self._multiply(code, *pointers)
            return
        # In a function of its own, the sums need not share registers with the constants of the
        # buffers that follow. Products of one shape also share that function.
        names = ["%tile", "%left", "%right", "%bits"][: len(pointers)]
        inner = Function(
            f"internal void @NAME({', '.join(f'ptr {x}' for x in names)}) noinline",
            code.declarations,
        )
        self._multiply(inner, *names)
        code.emit(f"call void @{inner.shared()}({', '.join(f'ptr {x}' for x in pointers)})")

    @property
    def _is_tiny(self) -> bool:
        return self.steps * self.tile_rows * self.tile_vectors <= 48

    def _multiply(self, code: Function, tile: str, left: str, right: str, *_: str) -> None:
        (numbers, vectors), first = self.buffer.inputs, len(self.front)
        (down, *alongs), steps = numbers.strides[first:], vectors.strides[first:-1]
        dtype, width = self.buffer.dtype, self.width
        zero = code.literal(0, dtype, width)
        sums = [[Variable(zero) for _ in range(self.tile_vectors)] for _ in range(self.tile_rows)]

        def add_products(k: Sequence[Index]) -> None:
            a, b = (
                code.offset(p, dtype, linear(0, k, n)) for p, n in ((left, alongs), (right, steps))
            )
            vector: Callable[[int], Reg] = functools.cache(
                lambda j: code.load(code.offset(b, dtype, j * width), dtype, width)
            )
            number: Callable[[int], Reg] = functools.cache(
                lambda i: code.load(code.offset(a, dtype, i * down), dtype).spread(width)
            )
            # The shorter side of the tile stays in registers while the longer one streams past.
            pairs = [(i, j) for i in range(self.tile_rows) for j in range(self.tile_vectors)]
            for i, j in sorted(pairs, key=lambda pair: pair[self.tile_rows < self.tile_vectors]):
                sums[i][j].set(number(i).fma(vector(j), sums[i][j].get()))
            if not first and len(k) == 1 and numbers.size * dtype.itemsize > _NEAR:
                # The numbers of the next tile, which lie either after these or beside them.
                (along,) = alongs
                later = linear(0, k, [self.tile_rows if along == 1 else along])
                code.prefetch(
                    code.offset(
                        left, dtype, linear(later, [self.tile_rows * (1 + (along != 1))], [down])
                    )
                )

        if self._is_tiny:
            for known in np.ndindex(self.shared):
                add_products(known)
        else:
            with ExitStack() as loops:
                add_products([loops.enter_context(code.loop(0, n)) for n in self.shared])
        self.park(code, tile, [total.get() for totals in sums for total in totals])


class SparseProduct(TiledProduct):
    """Skips the zeros on the left. A third input has a bit set for each other entry there.

    Each row has its own zeros, so rows take turns. All of a tile's use 64 steps of the right
    operand before they move on, which keeps those in the first cache.
    """

    def tile_shape(self) -> tuple[int, int]:
        most = 8 if self.vectors > 15 or self.target.processor.registers > 16 else 15
        vectors = ceil_div(self.vectors, ceil_div(self.vectors, most))
        # With few steps, short tiles let the work after one overlap the product of the next.
        rows = 32 if self.steps > 128 else 4
        return ceil_div(self.rows, ceil_div(self.rows, rows)), vectors

    def cost(self) -> float:
        return self.steps * (0.6 * self.buffer.filled + 0.05)

    def _multiply(self, code: Function, tile: str, left: str, right: str, *bits: str) -> None:
        a, b, words = self.buffer.inputs
        dtype, width, span = self.buffer.dtype, self.width, self.tile_vectors * self.width
        code.fill_with_zeros(tile, dtype, self.tile_rows * span, width)
        with code.loop(0, words.shape[1]) as word, code.loop(0, self.tile_rows) as row:
            rest = Variable(
                code.load(code.offset(bits[0], _WORD, linear(0, [row, word], words.strides)), _WORD)
            )
            with code.when(rest.get().differs(0)):
                places = [
                    code.offset(tile, dtype, linear(j, [row], [span]))
                    for j in range(0, span, width)
                ]
                sums = [Variable(code.load(place, dtype, width)) for place in places]
                numbers = code.offset(
                    left, dtype, linear(0, [row, word], [a.strides[0], 64 * a.strides[1]])
                )
                panel = code.offset(right, dtype, linear(0, [word], [64 * b.strides[0]]))
                code.label(top := code.fresh())
                k = code.new(code.call("llvm.cttz.i64", "i64", [str(now := rest.get()), "i1 true"]))
                number = code.load(code.offset(numbers, dtype, k * a.strides[1]), dtype).spread(
                    width
                )
                vectors = code.offset(panel, dtype, k * b.strides[0])
                for j, total in enumerate(sums):
                    total.set(
                        number.fma(
                            code.load(code.offset(vectors, dtype, j * width), dtype, width),
                            total.get(),
                        )
                    )
                rest.set(now & (now - 1))
                with code.when(rest.get().differs(0), then=top):
                    pass
                for place, total in zip(places, sums, strict=True):
                    code.store(total.get(), place)


class DotProducts(Tiled):
    """For a sum whose last axis lies along vectors: a block of them, whose lanes are added last.

    Both inputs have shape (*front, rows, columns, *shared). A tile is a few whole rows.
    """

    def tile_shape(self) -> tuple[int, int]:
        registers = self.target.processor.registers
        fitting = [
            (rows, columns)
            for rows in range(1, min(self.rows, 8) + 1)
            for columns in range(1, min(self.length, 8) + 1)
            if rows * columns + min(rows, columns) + 1 <= registers
        ]
        rows, self.columns = min(fitting, key=lambda block: self._cycles(*block))
        return rows, self.vectors

    def _cycles(self, rows: int, columns: int) -> float:
        """For one vector of the shared axes. The columns come from the second cache."""
        blocks = ceil_div(self.rows, rows) * ceil_div(self.length, columns)
        return blocks * (max(rows * columns / 2, 4) + 0.3 * rows + 0.5 * columns)

    def cost(self) -> float:
        steps = self.buffer.inputs[0].size / self.buffer.view.size / self.target.lanes
        return steps * self._cycles(self.tile_rows, self.columns) / self.rows / self.vectors

    def begin_tile(self, memory: Memory, front: list[Index], row: Index, vector: Index) -> None:
        code, dtype = memory.code, self.buffer.dtype
        *shared, length = self.buffer.inputs[0].shape[len(front) + 2 :]
        row, lanes = code.least(row, self.rows - self.tile_rows), self.target.width(length)
        room, block = self.parking(memory, row, 0), [*np.ndindex(self.tile_rows, self.columns)]
        code.fill_with_zeros(room, dtype, self.tile_rows * self.vectors * self.width, self.width)
        # So much of the first shared axis at a time, that the rows stay in the first cache.
        first, *others = shared or [1]
        size = max(1, _NEAR // (self.tile_rows * math.prod(others) * length * dtype.itemsize))
        size = ceil_div(first, ceil_div(first, size))
        with (
            code.loop(0, ceil_div(first, size)) as part,
            code.loop(0, ceil_div(self.length, self.columns)) as number,
        ):
            start, wanted = linear(0, [part], [size]), linear(0, [number], [self.columns])
            column = code.least(wanted, self.length - self.columns)
            sums = {at: Variable(code.literal(0, dtype, lanes)) for at in block}
            with ExitStack() as loops:
                spans = [
                    (start, code.least(linear(size, [start], [1]), first)),
                    *((0, n) for n in others),
                ]
                k = [loops.enter_context(code.loop(*span)) for span in spans][: len(shared)]
                if length >= lanes:
                    with code.loop(0, length // lanes) as i:
                        self._add(memory, sums, [*front, row, column, *k, linear(0, [i], [lanes])])
                if rest := length % lanes:  # The padding may hold anything.
                    inside = memory.lanes_below(rest, 0, lanes)
                    self._add(memory, sums, [*front, row, column, *k, length - rest], inside)
            for (i, j), total in sums.items():
                place = code.offset(
                    room, dtype, linear(i * self.vectors * self.width + j, [column], [1])
                )
                is_new = (
                    code.index(linear(j, [column], [1])) >= wanted
                )  # The last block moves back.
                new = is_new.choose(across(total.get(), operator.add), 0)
                code.store(code.load(place, dtype, 1) + new, place)

    def _add(
        self, memory: Memory, sums: dict[Any, Variable], at: list[Index], inside: Reg | None = None
    ) -> None:
        code, dtype, pair = memory.code, self.buffer.dtype, self.buffer.inputs
        first, lanes = [memory.pointer(x, at) for x in pair], self.target.width(pair[0].shape[-1])

        @functools.cache
        def vector(side: int, i: int) -> Reg:
            step = pair[side].strides[len(self.front) + side]
            return code.load(code.offset(first[side], dtype, i * step), dtype, lanes, inside)

        for i, j in sorted(sums, key=lambda at: at[self.tile_rows < self.columns]):
            sums[i, j].set(vector(0, i).fma(vector(1, j), sums[i, j].get()))


class NonZeros(Head):
    """For a matrix (m, k), words of shape (m, ⌈k / 64⌉) with a bit set for each entry but 0."""

    def tile_shape(self) -> tuple[int, int]:
        return 1, 1

    def cost(self) -> float:
        return 128

    def value(self, memory: Memory, row: Index, vector: Index, at: list[Index]) -> Reg:
        code, (x,), width = memory.code, self.buffer.inputs, self.width
        length, first = x.shape[1], linear(0, at[1:], [64])
        words = Variable(code.literal(0, _WORD, width))
        if x.strides[0] == 1:  # Each lane is a row, and gains one bit at a time.
            with code.loop(0, code.least(linear(length, [first], [-1]), 64)) as bit:
                found = memory.load(x, [at[0], linear(first, [bit], [1])], 0, width).differs(0)
                flag = code.literal(1, _WORD) << code.index(bit).bits_as(_WORD)
                words.set(found.choose(words.get() | flag, words.get()))
            return words.get()
        with code.loop(0, code.least(linear(self.length, at[:1], [-1]), width)) as lane:
            word, lanes = code.literal(0, _WORD), self.target.lanes
            for start in range(0, 64, lanes):
                column = linear(start, [first], [1])
                inside = memory.lanes_below(length, column, lanes) if length % 64 else None
                found = memory.load(x, [linear(at[0], [lane], [1]), column], 1, lanes, inside)
                packed = code.name(f"bitcast {found.differs(0)} to i{lanes}")
                word |= code.new(f"zext i{lanes} {packed} to i64", _WORD) << start
            here = code.vector(range(width)).equals(lane)
            words.set(here.choose(word.spread(width), words.get()))
        return words.get()
