"""What a kernel starts with: a reduction, a transposition, a gather, or a `product`.

A kernel sees its result as rows of vectors, and works through them tile by tile.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..passes.buffers import Buffer
from ..passes.target import Target, ceil_div
from .access import Memory
from .elementwise import TABLES
from .ir import INDEX, Function, Index, Reg, Variable, linear

ROWS_AHEAD = 4  # Rows are fetched this far ahead, so the list of them needs as many spare entries.
_ENOUGH = 32  # Vectors in a tile, to repay the divisions that find its indices.
_BLOCK, _FLOAT64 = 16, np.dtype(np.float64)


class Head:
    """The tiling of a kernel with only elementwise buffers, and the base of the other kinds."""

    def __init__(self, buffer: Buffer, target: Target) -> None:
        self.buffer, self.target = buffer, target
        self.length = buffer.shape[buffer.axis] if buffer.shape else 1
        self.width = target.width(self.length)
        self.vectors = ceil_div(self.length, self.width)
        # The other axes: a tile has one index along `front`, all along `middle`, and some rows.
        *self.front, self.rows = [n for i, n in enumerate(buffer.shape) if i != buffer.axis] or [1]
        self.middle: list[int] = []
        self.tile_rows, self.tile_vectors = self.tile_shape()
        if self.front and self.vectors < _ENOUGH and not isinstance(self, Tiled):
            self.tile_rows, self.tile_vectors = (
                min(self.rows, _ENOUGH // self.vectors),
                self.vectors,
            )
            while (
                self.front[1:] and math.prod(self.middle) * self.rows * self.vectors < _ENOUGH // 2
            ):
                self.middle.insert(0, self.front.pop())

    def tile_shape(self) -> tuple[int, int]:
        return 1, min(self.vectors, 256)

    def position(self, front: Sequence[Index], row: Index, vector: Index) -> list[Index]:
        """The indices of the first entry of this vector."""
        at = [*front, row][: max(0, len(self.buffer.shape) - 1)]
        if self.buffer.shape:
            at.insert(self.buffer.axis, linear(0, [vector], [self.width]))
        return at

    def cost(self) -> float:
        """Rough cycles for each vector of the result."""
        return 0

    def begin_tile(self, memory: Memory, front: list[Index], row: Index, vector: Index) -> None:
        """Do the work that the tile with this first row and vector shares."""

    def value(self, memory: Memory, row: Index, vector: Index, at: list[Index]) -> Reg:
        """The buffer's vector in this row and column of vectors, which starts at entry `at`."""
        raise NotImplementedError


class Tiled(Head):
    """Computes a whole tile in registers and parks it, so that the code after it is one loop."""

    def parking(self, memory: Memory, row: Index, vector: Index) -> str:
        """Room on the stack for the tile that has this first row and vector."""
        size = self.tile_rows * self.tile_vectors * self.width * self.buffer.dtype.itemsize
        self._tile, self._corner = memory.code.stack(f"[{size} x i8]"), (row, vector)
        return self._tile

    def park(self, code: Function, room: str, tile: Sequence[Reg]) -> None:
        for i, value in enumerate(tile):
            code.store(value, code.offset(room, value.dtype, i * self.width))

    def value(self, memory: Memory, row: Index, vector: Index, at: list[Index]) -> Reg:
        down, along = self.tile_vectors * self.width, self.width
        place = linear(0, [row, vector, *self._corner], [down, along, -down, -along])
        dtype = self.buffer.dtype
        return memory.code.load(memory.code.offset(self._tile, dtype, place), dtype, self.width)


class Transposition(Tiled):
    """Loads a square along the other axis, and turns it with shuffles."""

    def tile_shape(self) -> tuple[int, int]:
        return self.width, 1

    def cost(self) -> float:
        return 4

    def begin_tile(self, memory: Memory, front: list[Index], row: Index, vector: Index) -> None:
        width, (source,) = self.width, self.buffer.inputs
        source = source.turned() if self.buffer.axis == len(front) else source
        square = []
        for lane in range(width):
            column = linear(lane, [vector], [width])
            column = memory.code.least(column, self.length - 1) if self.length % width else column
            square.append(memory.load(source, [*front, row, column], -2, width))
        half = width // 2
        zips = [[i // 2 + i % 2 * width + start for i in range(width)] for start in (0, half)]
        for _ in range(width.bit_length() - 1):
            pairs = zip(square[:half], square[half:], strict=True)
            square = [a.shuffle(lanes, b) for a, b in pairs for lanes in zips]
        self.park(memory.code, self.parking(memory, row, vector), square)


class Reduction(Head):
    """Combines whole vectors, or the lanes of each if the reduced axis lies along memory."""

    def tile_shape(self) -> tuple[int, int]:
        return 1, 1

    def __init__(self, buffer: Buffer, target: Target) -> None:
        super().__init__(buffer, target)
        self.reduced = buffer.inputs[0].shape[len(buffer.shape) :]
        lengthwise = buffer.shape and all(x.strides[buffer.axis] in (0, 1) for x in buffer.inputs)
        self.sideways = not lengthwise and (
            not buffer.shape or all(x.strides[-1] in (0, 1) for x in buffer.inputs)
        )
        self.combine = TABLES[buffer.dtype.kind][buffer.function]

    def cost(self) -> float:
        return math.prod(self.reduced) * len(self.buffer.inputs) + 10 * self.width * self.sideways

    def value(self, memory: Memory, row: Index, vector: Index, at: list[Index]) -> Reg:
        code, axis = memory.code, self.buffer.axis
        if not self.sideways:
            return self._total(memory, at, axis, self.width, 1)
        width = self.target.width(self.reduced[-1])
        if not self.buffer.shape:
            return across(self._total(memory, at, -1, width, width), self.combine)
        result = Variable(code.literal(0, self.buffer.dtype, self.width))
        count = (
            self.length
            if self.vectors == 1
            else code.least(linear(self.length, [at[axis]], [-1]), self.width)
        )
        with code.loop(0, count) as lane:
            here = [*at[:axis], linear(at[axis], [lane], [1]), *at[axis + 1 :]]
            total = across(self._total(memory, here, -1, width, width), self.combine)
            this = code.vector(range(self.width)).equals(lane)
            result.set(this.choose(total.shuffle([0] * self.width), result.get()))
        return result.get()

    def _total(self, memory: Memory, at: list[Index], axis: int, width: int, stride: int) -> Reg:
        """Combine vectors along `axis`, moving on by `stride` along the last reduced axis."""
        code, name, dtype = memory.code, self.buffer.function, self.buffer.dtype
        whole, rest = divmod(self.reduced[-1], stride)
        neutral = code.literal(_neutral(name, dtype), dtype, width)
        # Several totals at once hide the time that each addition takes.
        totals = [Variable(neutral) for _ in range(max(1, min(4, whole)))]
        rounds, left = divmod(whole, len(totals))
        # A long float32 sum would round its later terms away, so it moves to float64 in blocks.
        terms = math.prod(self.reduced[:-1]) * (rounds + 1)
        long = name == "add" and dtype == np.float32 and terms > 3 * _BLOCK
        wide = Variable(code.literal(0, _FLOAT64, width)) if long else None

        def combined() -> Reg:
            found = [total.get() for total in totals]
            while len(found) > 1:
                found = [*found[2:], self.combine(found[0], found[1])]
            return found[0]

        def end_block() -> None:
            if wide:
                wide.set(wide.get() + combined().cast(_FLOAT64))
                for total in totals:
                    total.set(neutral)

        with ExitStack() as loops:
            outer = [loops.enter_context(code.loop(0, n)) for n in self.reduced[:-1]]

            def take(total: Variable, step: Index, valid: Reg | None = None) -> None:
                here = [*at, *outer, linear(0, [step], [stride])]
                x, *other = (memory.load(x, here, axis, width) for x in self.buffer.inputs)
                new = x.fma(other[0], total.get()) if other else self.combine(total.get(), x)
                total.set(new if valid is None else valid.choose(new, total.get()))

            size = _BLOCK if long else rounds
            if rounds:
                with code.loop(0, ceil_div(rounds, size)) as block:
                    first = linear(0, [block], [size])
                    with code.loop(first, code.least(linear(size, [first], [1]), rounds)) as i:
                        for j, total in enumerate(totals):
                            take(total, linear(j, [i], [len(totals)]))
                    end_block()
            for j in range(left):
                take(totals[j], whole - left + j)
            if rest:
                take(totals[-1], whole, memory.lanes_below(rest, 0, width))
            if left or rest:
                end_block()
        return wide.get().cast(dtype) if wide else combined()


def across(x: Reg, combine: Callable[[Reg, Reg], Reg]) -> Reg:
    """All lanes combined into one."""
    while x.width > 1:
        lanes = range(x.width)
        x = combine(x.shuffle(lanes[: x.width // 2]), x.shuffle(lanes[x.width // 2 :]))
    return x


def _neutral(name: str, dtype: np.dtype[Any]) -> Any:
    if name == "add":
        return 0
    limits: Any = {"f": (-math.inf, math.inf), "b": (False, True)}.get(dtype.kind)
    low, high = limits or (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if name == "maximum" else high


class Gathering(Head):
    """Reads a source whose first index, at each entry, is what the second input has there."""

    def cost(self) -> float:
        return 20  # They may come from main memory.

    def value(self, memory: Memory, row: Index, vector: Index, at: list[Index]) -> Reg:
        code, (source, places), axis = memory.code, self.buffer.inputs, self.buffer.axis
        if at and places.strides[axis]:
            offsets = memory.load(places, at, axis, self.width) * source.strides[0]
            offsets += code.vector([i * source.strides[axis + 1] for i in range(self.width)])
            inside = memory.mask(places, at, axis, self.width)
            return memory.gather(memory.pointer(source, [0, *at]), source.dtype, offsets, inside)
        place = memory.pointer(places, at)
        if self.buffer.function == "ahead":
            later = code.load(code.offset(place, INDEX, ROWS_AHEAD), INDEX)
            code.prefetch(memory.pointer(source, [later, *at]))
        if not at:
            return code.load(memory.pointer(source, [code.load(place, INDEX)]), source.dtype, 1)
        return memory.load(source, [code.load(place, INDEX), *at], axis + 1, self.width)
