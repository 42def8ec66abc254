"""Convolution and pooling. Images have shape (m, height, width, channels), or no channel axis."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...checks import choice, whole_number
from ...engine.ops import Shape
from ...engine.value import Value
from ...engine.windows import WINDOWS, Slide
from ..data import Array
from ..usage import usage
from .base import Layer, activation_of, drawn, initializer_of, sample_shape

_CHANNELS_LAST = "Channels go last: write np.moveaxis(X, 1, -1)."


def _pair(name: str, given: Any) -> Shape:
    pair = tuple(given) if isinstance(given, Iterable) else (given, given)
    if len(pair) != 2:
        raise ValueError(f"{name} is one number, or a pair for rows and columns, not {given!r}")
    return tuple(whole_number(name, n) for n in pair)


def _channels(shape: Shape) -> int:
    return math.prod(shape[2:])


class _Sliding(Layer):
    def _slide(self, strides: Any, padding: str, input_shape: Any) -> None:
        self.strides, self.input_shape = _pair("strides", strides), sample_shape(input_shape)
        self.padding = choice("padding", padding, {"valid": "valid", "same": "same"})

    def _slides(self, shape: Shape, window: Shape) -> tuple[Slide, ...]:
        """How `window` moves down and across an image of this `shape`."""
        name = type(self).__name__
        if len(shape) not in (2, 3):
            raise ValueError(
                f"{name} takes images of shape (height, width, channels), but a sample has shape "
                f"{shape}. Put a Reshape before it, as in Reshape((28, 28, 1))."
            )
        slides = []
        for length, size, stride in zip(shape, window, self.strides, strict=False):
            missing = max(size - 1 - (length - 1) % stride, 0) if self.padding == "same" else 0
            slides.append(Slide(length, size, stride, missing // 2, missing - missing // 2))
        if any(slide.size > slide.padded for slide in slides):
            advice = (
                _CHANNELS_LAST
                if _is_channels_first(shape)
                else 'Use padding="same", or a smaller one.'
            )
            raise ValueError(
                f"{name}'s window of {window[0]} × {window[1]} is larger than its image of "
                f"{shape[0]} × {shape[1]}. {advice}"
            )
        return tuple(slides)

    def _windows(self, x: Any, window: Shape, fill: float = 0) -> Any:
        """Shape (m, down, rows, across, columns, channels): which window, and where in it."""
        slides = self._slides(x.shape[1:], window)
        return WINDOWS(x if x.ndim == 4 else x[..., None], axis=1, slides=slides, fill=fill)

    def _check_data(self, X: Array) -> None:
        if _is_channels_first(X.shape[1:]):
            raise ValueError(
                f"X has shape {X.shape}, so its images are {X.shape[1]} high with {X.shape[3]} "
                f"channels. {_CHANNELS_LAST} If that is meant, begin with Reshape({X.shape[1:]})."
            )


def _is_channels_first(shape: Shape) -> bool:
    return len(shape) == 3 and shape[0] in (1, 3, 4) and min(shape[1:]) > 4


class Conv2D(_Sliding):
    """activation(window · w + b) for each window of an image, and each of `filters` filters.

    `w` is (rows, columns, channels, filters), and `b` is (filters,). The other arguments are as
    for `Dense`.

    Args:
        kernel_size, strides: One number, or a pair for rows and columns.
        padding: "valid" keeps windows inside the image. "same" adds zeros around it, so that with
            a stride of 1 the output has the image's size.
    """

    w: Value
    b: Value
    _trained = ("w", "b")

    @usage("Conv2D(16, 3, padding='same', activation='relu')")
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        activation: Any = None,
        *,
        kernel_initializer: str | None = None,
        input_shape: Any = None,
    ) -> None:
        self.filters, self.kernel_size = (
            whole_number("filters", filters),
            _pair("kernel_size", kernel_size),
        )
        self._slide(strides, padding, input_shape)
        self.activation = activation_of(activation)
        self.kernel_initializer = initializer_of(kernel_initializer)

    def _shape_after(self, shape: Shape) -> Shape:
        return (*(slide.number for slide in self._slides(shape, self.kernel_size)), self.filters)

    def _entries(self, shape: Shape) -> int:
        return math.prod(self.kernel_size) * _channels(shape) * self.filters

    def build(self, input_shape: Shape, rng: np.random.Generator) -> None:
        self._shape_after(input_shape)
        shape = (*self.kernel_size, _channels(input_shape), self.filters)
        self._make(w=drawn(self.kernel_initializer, shape, rng), b=np.zeros(self.filters))

    def forward(self, x: Value) -> Value:
        if _channels(x.shape[1:]) != self.w.shape[2]:
            raise ValueError(f"this Conv2D takes {self.w.shape[2]} channel(s), but got {x.shape}")
        windows = self._windows(x, self.w.shape[:2]).transpose(0, 1, 3, 2, 4, 5)
        filters = self.w.reshape(-1, len(self.b))
        z = windows.reshape(-1, len(filters)) @ filters
        return self._activated(z.reshape(*windows.shape[:3], -1) + self.b, self.activation)


class _Pooling(_Sliding):
    @usage("MaxPooling2D(2)")
    def __init__(
        self,
        pool_size: Any = 2,
        strides: Any = None,
        padding: str = "valid",
        *,
        input_shape: Any = None,
    ) -> None:
        self.pool_size = _pair("pool_size", pool_size)
        self._slide(self.pool_size if strides is None else strides, padding, input_shape)

    def _shape_after(self, shape: Shape) -> Shape:
        return (*(slide.number for slide in self._slides(shape, self.pool_size)), _channels(shape))


class MaxPooling2D(_Pooling):
    """The largest entry of each window, channel by channel. Equal ones share the gradient.

    The windows lie side by side, unless `strides` is given. Padding never wins.
    """

    def forward(self, x: Value) -> Value:
        return self._result("p", self._windows(x, self.pool_size, -math.inf).max((2, 4)))


class AveragePooling2D(_Pooling):
    """The mean of each window, channel by channel.

    The windows lie side by side, unless `strides` is given. Padding does not count.
    """

    def forward(self, x: Value) -> Value:
        counts = self._windows(np.ones((1, *x.shape[1:3]), x.dtype), self.pool_size).sum((2, 4))
        return self._result("p", self._windows(x, self.pool_size).sum((2, 4)) * (1 / counts))
