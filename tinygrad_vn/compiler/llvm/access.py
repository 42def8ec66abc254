"""Reading and writing views from generated code."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..passes.buffers import Buffer, View
from .ir import BOOL, INDEX, Function, Index, Reg, linear

_BYTE, _LANE = np.dtype(np.uint8), np.dtype(np.int32)


class Memory:
    """The memory of one function, whose argument `%table` lists the base addresses."""

    def __init__(self, code: Function) -> None:
        self.code = code
        self.interior = False  # True while every lane is known to lie inside all arrays.
        self._bases: dict[Any, str] = {}

    def base(self, slot: int | None) -> str:
        if slot not in self._bases:
            entry = self.code.name(f"getelementptr ptr, ptr %table, i64 {slot}", at_entry=True)
            self._bases[slot] = self.code.name(f"load ptr, ptr {entry}", at_entry=True)
        return self._bases[slot]

    def pointer(self, x: View, at: Sequence[Index]) -> str:
        """The address of the entry of `x` at these indices."""
        code, owner, start = self.code, x.buffer.owner, 0
        for loop, stride in x.buffer.shifts():
            start = linear(start, [code.load(self.pointer(loop.view, []), INDEX)], [stride])
        first = self.address(owner.slot, owner.offset + x.start * x.dtype.itemsize)
        return code.offset(first, x.dtype, linear(start, at, x.strides))

    def address(self, slot: int | None, offset: int) -> str:
        return self.code.offset(self.base(slot), _BYTE, offset)

    def lanes_below(self, limit: Index, first: Index, width: int) -> Reg:
        """For each lane, whether `first` plus its number is less than `limit`."""
        room = self.code.index(self.code.least(linear(limit, [first], [-1]), width))
        room = room.intrinsic("smax", 0).cast(_LANE)
        return self.code.vector(range(width), _LANE) < room  # type: ignore[no-any-return]

    def mask(self, x: View, at: Sequence[Index], axis: int, width: int) -> Reg | None:
        """Which lanes of a vector at `at` lie inside `x`; None if all always do."""
        if self.interior or width == 1 or x.shape[axis] % width == 0:
            return None
        return self.lanes_below(x.shape[axis], at[axis], width)

    def load(
        self, x: View, at: Sequence[Index], axis: int, width: int, inside: Reg | None = None
    ) -> Reg:
        """`width` entries from `at` on along `axis`. Lanes past the end hold anything.

        Args:
            inside: The only lanes that may be read. The others are zero.
        """
        code, step = self.code, x.strides[axis] if x.shape else 0
        if x.buffer.is_literal:
            value = code.literal(x.buffer.data, x.dtype, width)
            return value if inside is None else inside.choose(value, 0)
        pointer = self.pointer(x, at)
        if inside is None and step == 0:
            return code.load(pointer, x.dtype).spread(width)
        if inside is None and (x.buffer.foreign or step != 1):
            inside = self.mask(x, at, axis, width)
        if step == 1 or width == 1:
            return code.load(pointer, x.dtype, width, inside)
        return self.gather(pointer, x.dtype, code.vector([i * step for i in range(width)]), inside)

    def gather(self, pointer: str, dtype: np.dtype[Any], offsets: Reg, inside: Reg | None) -> Reg:
        inside = inside or self.code.literal(True, BOOL, offsets.width)
        pointers = self.code.offset(pointer, dtype, offsets)
        return self.code.load(pointers, dtype, offsets.width, inside, gather=True)

    def store(self, buffer: Buffer, at: Sequence[Index], value: Reg) -> None:
        inside = None if buffer.padded else self.mask(buffer.view, at, buffer.axis, value.width)
        self.code.store(value, self.pointer(buffer.view, at), inside)


class Arguments(Memory):
    """The memory of a function that is given each address, so that it can serve many kernels."""

    def __init__(self, code: Function) -> None:
        super().__init__(code)
        self.names: dict[tuple[int | None, int], str] = {}

    def address(self, slot: int | None, offset: int) -> str:
        return self.names.setdefault((slot, offset), f"%p{len(self.names)}")
