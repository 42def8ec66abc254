"""Sliding windows, and adding them back in their places. Each is the other's derivative.

Convolution is a matrix product of windows, and pooling is a maximum or a mean over each.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .op import Op
from .ops import Shape


class Slide(NamedTuple):
    """Windows of `size` entries, `stride` apart, along an axis with padding at its ends."""

    length: int
    size: int
    stride: int = 1
    before: int = 0
    after: int = 0

    @property
    def padded(self) -> int:
        return self.before + self.length + self.after

    @property
    def number(self) -> int:
        """How many windows fit."""
        return (self.padded - self.size) // self.stride + 1

    @property
    def inside(self) -> slice:
        """The entries that are no padding."""
        return slice(self.before, self.before + self.length)


def window_shape(shape: Shape, axis: int, slides: Sequence[Slide]) -> Shape:
    """Each sliding axis becomes two: which window, and which entry of it."""
    pairs = (n for slide in slides for n in (slide.number, slide.size))
    return (*shape[:axis], *pairs, *shape[axis + len(slides) :])


def window_strides(strides: Shape, axis: int, slides: Sequence[Slide]) -> Shape:
    steps = zip(strides[axis:], slides, strict=False)
    pairs = (n for step, slide in steps for n in (step * slide.stride, step))
    return (*strides[:axis], *pairs, *strides[axis + len(slides) :])


def _windows(x: Any, axis: int, slides: Sequence[Slide], fill: float = 0) -> Any:
    """With size 2 and stride 1, [a, b, c] gives [[a, b], [b, c]]. Nothing is copied."""
    x = np.asarray(x)
    if any(slide.before or slide.after for slide in slides):
        shape = (*x.shape[:axis], *(s.padded for s in slides), *x.shape[axis + len(slides) :])
        padded = np.full_like(x, fill, shape=shape)
        padded[*[slice(None)] * axis, *(slide.inside for slide in slides)] = x
        x = padded
    layout = window_shape(x.shape, axis, slides), window_strides(x.strides, axis, slides)
    return as_strided(x, *layout, writeable=False)


def _fold(x: Any, axis: int, slides: Sequence[Slide]) -> Any:
    """With size 2 and stride 1, [[a, b], [c, d]] gives [a, b + c, d]."""
    for at, slide in enumerate(slides, axis):
        front, span = [slice(None)] * at, slide.stride * (slide.number - 1) + 1
        shape = (*x.shape[:at], slide.padded, *x.shape[at + 2 :])
        out = np.zeros(shape, x.dtype)
        out[*front, : span : slide.stride] = x[*front, :, 0]
        for i in range(1, slide.size):  # NumPy adds a copy sooner than scattered pieces.
            out[*front, i : i + span : slide.stride] += x[*front, :, i].copy()
        x = out[*front, slide.inside]
    return x


# `slides` has one item for each axis from `axis` on.
WINDOWS: Op = Op(
    "windows",
    _windows,
    lambda g, out, x, axis, slides, fill=0: FOLD(g, axis=axis, slides=slides),
    kind="move",
)
FOLD: Op = Op(
    "fold",
    _fold,
    lambda g, out, x, axis, slides: WINDOWS(g, axis=axis, slides=slides),
    kind="opaque",
    linear=True,
)
