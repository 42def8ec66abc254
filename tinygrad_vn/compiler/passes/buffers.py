"""Buffers, which hold entries, and views, which rearrange them for free."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...engine.ops import Shape
from .graph import Machine, Steps, spelt_out
from .target import ceil_div

_BYTE = np.zeros(1, np.uint8)

Kind = Literal[
    # These are only memory, and no kernel computes them.
    "input",
    "constant",
    "result",  # What a loop or a tape leaves behind.
    # Elementwise ones.
    "map",
    "window",
    # The heads of kernels, which elementwise ones may follow.
    "matmul",
    "dots",
    "nonzeros",
    "reduce",
    "transpose",
    "gather",
    # Kernels of their own.
    "scatter",
    "loop",
    "tape",
    "moves",
    "call",
]


@dataclass(eq=False, repr=False)
class Buffer:
    """One array of a compiled program. Computed buffers have no axes of length 1."""

    kind: Kind
    shape: Shape
    dtype: np.dtype[Any]
    strides: Shape  # In entries.
    axis: int = -1  # The one that lies along vectors.
    inputs: tuple["View", ...] = ()
    function: str = ""  # Of a map or a reduction: the name of a ufunc, "cast", "where" or "merge".
    bounds: tuple[tuple[int, int], ...] = ()  # Of a window: along each axis, where it is not 0.
    filled: float = 1  # Of an input or a product: the share of entries on the left that are not 0.
    data: np.ndarray[Any, Any] | None = None  # Of a constant.
    call: Callable[..., Any] | None = None
    padded: bool = True  # Whether whole vectors may be written past the end of a row.
    # Where it lives: which base address in the plan's table, and how many bytes past it.
    slot: int | None = None
    offset: int = 0
    foreign: bool = False  # In the caller's memory, where nothing past its entries may be touched.
    varies: bool = field(default=False, init=False)  # From one step of `fit` to the next.
    within: "Buffer | None" = None  # The buffer whose memory it uses, if it has none of its own.
    stride: int = 0  # With `within`: how many entries further on it lies at each step of `loop`.
    loop: "Buffer | None" = None  # The loop at each step of which it is computed.
    steps: Steps | None = None  # Of a loop, whose one entry counts them.
    machine: Machine | None = None  # Of a tape.
    targets: tuple["View", ...] = ()  # Of moves: where each input but the first is copied to.

    @property
    def owner(self) -> "Buffer":
        return self.within.owner if self.within else self

    def shifts(self) -> list[tuple["Buffer", int]]:
        """Each loop whose count moves it through its owner's memory, and by how many entries."""
        own = [(self.loop, self.stride)] if self.loop and self.stride else []
        return own + self.within.shifts() if self.within else []

    @property
    def is_computed(self) -> bool:
        return self.kind not in ("input", "constant", "result")

    @property
    def stands_alone(self) -> bool:
        """Whether no elementwise buffer can follow it in its kernel."""
        return self.kind in ("scatter", "loop", "tape", "moves", "call", "result")

    @property
    def view(self) -> "View":
        return View(self, self.shape, self.strides)

    @property
    def is_elementwise(self) -> bool:
        return self.kind in ("map", "window")

    @property
    def is_literal(self) -> bool:
        """A single constant, which is written into the code."""
        return self.kind == "constant" and not self.shape

    @property
    def nbytes(self) -> int:
        """Its room, in whole cache lines, with one more to cover the last vector."""
        span = 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        vector = min(16, 1 << (max(self.shape, default=1) - 1).bit_length()) - 1
        return ceil_div((span + vector) * self.dtype.itemsize, 64) * 64


class View(NamedTuple):
    """Entry (i, j, …) is `start + i · strides[0] + j · strides[1] + …` entries into `buffer`."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    start: int = 0

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def pick(self, axes: Any) -> "View":
        """These axes in this order. Those left out stay at index 0."""
        shape, strides = (tuple(of[i] for i in axes) for of in (self.shape, self.strides))
        return View(self.buffer, shape, strides, self.start)

    def turned(self) -> "View":
        """The last two axes swapped."""
        return self.pick([*range(len(self.shape) - 2), -1, -2])

    def squeezed(self) -> "View":
        return self.pick([i for i, n in enumerate(self.shape) if n != 1])

    def broadcast(self, shape: Shape) -> "View":
        own = [step * (n != 1) for n, step in zip(self.shape, self.strides, strict=True)]
        return View(self.buffer, shape, (*[0] * (len(shape) - len(own)), *own), self.start)

    def reshaped(self, shape: Shape) -> "View | None":
        """None if the entries would have to move."""
        try:  # NumPy works out the strides, and never reads the entries.
            new = as_strided(_BYTE, self.shape, self.strides).reshape(shape, copy=False)
        except ValueError:
            return None
        strides = tuple(step * (n != 1) for n, step in zip(shape, new.strides, strict=True))
        return View(self.buffer, shape, strides, self.start)

    def merged(self, i: int) -> "View | None":
        """With axes i and i + 1 as one, unless the entries would have to move."""
        return self.reshaped(
            (*self.shape[:i], math.prod(self.shape[i : i + 2]), *self.shape[i + 2 :])
        )

    def sliced(self, index: tuple[Any, ...]) -> "View":
        """For a valid index of integers, slices, None and `...`."""
        shape, strides, start, axis = [], [], self.start, 0
        for part in spelt_out(index, len(self.shape)):
            if part is None:
                shape.append(1)
                strides.append(0)
                continue
            chosen = range(self.shape[axis])[part]
            if isinstance(chosen, range):
                shape.append(len(chosen))
                strides.append(chosen.step * self.strides[axis])
                chosen = chosen.start
            start, axis = start + chosen * self.strides[axis], axis + 1
        return View(self.buffer, tuple(shape), tuple(strides), start)
