"""Layers that bring the data to a scale that the starting weights suit."""

import math
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from ...checks import number
from ...engine.ops import Shape
from ...engine.value import Value
from ..data import features, in_blocks
from .base import Layer, sample_shape


class Rescale(Layer):
    """x · scale + offset, in the shape of x. `Rescale(1 / 255)` suits pixels.

    Each is one number, or a list with one for each feature.
    """

    def __init__(self, scale: Any, offset: Any = 0.0, *, input_shape: Any = None) -> None:
        self.scale, self.offset = _one_or_each("scale", scale), _one_or_each("offset", offset)
        self.input_shape = sample_shape(input_shape)

    def _shape_after(self, shape: Shape) -> Shape:
        return np.broadcast_shapes(shape, np.shape(self.scale), np.shape(self.offset))

    def forward(self, x: Value) -> Value:
        scale, offset = (
            n if type(n) is float else np.array(n, x.dtype) for n in (self.scale, self.offset)
        )
        return _like_input(x * scale + offset if np.any(offset) else x * scale, x)


def _one_or_each(name: str, given: Any) -> float | list[float]:
    return [number(name, x) for x in given] if np.ndim(given) == 1 else number(name, given)


class Standardize(Layer):
    """(x − mean) / std for each feature, in the shape of x.

    The first `fit` measures both on its training rows, unless `adapt` was called before. A
    feature that varies by no more than its rounding is not scaled up.
    """

    def __init__(self, *, input_shape: Any = None) -> None:
        self.input_shape = sample_shape(input_shape)

    def _entries(self, shape: Shape) -> int:
        return 2 * math.prod(shape)

    def build(self, input_shape: Shape, rng: np.random.Generator) -> None:
        self.mean = Value(np.zeros(input_shape), requires_grad=False)
        self.std = Value(np.ones(input_shape), requires_grad=False)
        self.rows = Value(0.0, requires_grad=False)  # How many were measured.

    def adapt(self, X: Any) -> None:
        """Measure the mean and the standard deviation of `X`, of shape (m, *input_shape)."""
        self.adapt_to_batches([features(X, self.input_shape, np.float64)[0]])

    def adapt_to_batches(self, batches: Iterable[Any]) -> None:
        """`adapt` for data that comes in parts."""
        rows, mean, std = mean_and_std(batches)
        if not np.isfinite(std).all():
            raise ValueError("Standardize cannot measure data that holds NaN or inf")
        self(np.zeros((1, *mean.shape)))
        self.rows.data, self.mean.data, self.std.data = rows, mean, np.where(std > 0, std, 1)

    def forward(self, x: Value) -> Value:
        mean, scale = self.mean.payload, 1 / self.std.payload
        return _like_input((x - mean.astype(x.dtype)) * scale.astype(x.dtype), x)


def _like_input(scaled: Value, x: Value) -> Value:
    """A scaled input is what the first weights see, so explanations need a name for it."""
    return scaled.named("x̃") if x.label in ("x", "x̃") else scaled


def mean_and_std(batches: Iterable[Any]) -> tuple[int, Any, Any]:
    """The number of rows, and each feature's mean and standard deviation, in one pass.

    A spread that is only rounding, as between 0.3 and 0.1 + 0.2, counts as 0.
    """
    origin: Any = None
    rows, total, squares, precision = 0, 0.0, 0.0, 0.0
    for batch in chain.from_iterable(map(in_blocks, batches)):
        # Measured from one of its own values, a feature loses no digits to a large mean.
        origin = batch[0].astype(np.float64) if origin is None else origin
        shifted = batch - origin
        rows, total = rows + len(batch), total + shifted.sum(axis=0)
        squares = squares + np.square(shifted).sum(axis=0)
        precision = float(np.finfo(batch.dtype).eps) if batch.dtype.kind == "f" else 0
    mean, std = origin + total / rows, np.sqrt(np.maximum(squares / rows - (total / rows) ** 2, 0))
    return rows, mean, np.where(std <= np.minimum(8 * precision * np.abs(mean), 1), 0, std)
