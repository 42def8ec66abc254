"""The dense layer, and the small ones that go between others."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...checks import number, whole_number
from ...engine.batched import sample_number
from ...engine.ops import Shape
from ...engine.value import Value
from ..usage import usage
from .base import ACTIVATIONS, Layer, activation_of, drawn, initializer_of, sample_shape


class Dense(Layer):
    """activation(x @ w + b), from (m, inputs) to (m, units).

    `w` is (inputs, units) and starts Glorot-uniform. `b` is (units,) and starts at zero.

    Args:
        activation: None or "linear", "sigmoid", "tanh", "relu", "leaky_relu", "gelu", "softplus",
            "softmax", or a function of a `Value`.
        kernel_initializer: "he_normal" or "he_uniform", which suit relu; or "glorot_normal".
        input_shape: The shape of one sample, if this is the first layer of a model.
    """

    w: Value
    b: Value
    _trained = ("w", "b")

    @usage("Dense(10, activation='relu', input_shape=(784,))")
    def __init__(
        self,
        units: int,
        activation: str | Callable[[Any], Any] | None = None,
        *,
        kernel_initializer: str | None = None,
        input_shape: Any = None,
    ) -> None:
        self.units, self.input_shape = whole_number("units", units), sample_shape(input_shape)
        if isinstance(activation, int):
            raise TypeError(
                f"Dense finds its number of inputs itself. Give only the units: Dense({activation})"
            )
        self.activation = activation_of(activation)
        self.kernel_initializer = initializer_of(kernel_initializer)
        if self.activation == "softmax" and units == 1:
            raise ValueError(
                'a softmax over one unit always gives 1. Use activation="sigmoid" with '
                "binary_crossentropy, or one unit for each class."
            )

    def _shape_after(self, shape: Shape) -> Shape:
        return (*shape[:-1], self.units)

    def _entries(self, shape: Shape) -> int:
        return shape[-1] * self.units

    def build(self, input_shape: Shape, rng: np.random.Generator) -> None:
        w = drawn(self.kernel_initializer, (input_shape[-1], self.units), rng)
        self._make(w=w, b=np.zeros(self.units))

    def forward(self, x: Value) -> Value:
        return self._activated(x @ self.w + self.b, self.activation)


class Activation(Layer):
    """An activation as a layer of its own, such as one that follows `BatchNormalization`."""

    def __init__(self, activation: str | Callable[[Any], Any], *, input_shape: Any = None) -> None:
        self.activation, self.input_shape = activation_of(activation), sample_shape(input_shape)

    def forward(self, x: Value) -> Value:
        function = ACTIVATIONS.get(self.activation, self.activation)
        return self._result("a", function(x)) if function else x


def _scramble(bits: Any) -> Any:
    """Make each of 32 bits depend on all of them. The constants are MurmurHash3's."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


class Dropout(Layer):
    """While training, zero each entry with probability `rate` and scale up the rest.

    The mask is a hash of the entry's position and a count of the calls. So it is the same eagerly
    and compiled, on any number of threads, and after saving and loading.
    """

    def __init__(self, rate: float, *, input_shape: Any = None) -> None:
        self.rate = number("the dropout rate", rate, least=0, below=1)
        self.input_shape = sample_shape(input_shape)

    def build(self, input_shape: Shape, rng: np.random.Generator) -> None:
        self.counter = Value([rng.integers(2**32)], requires_grad=False)

    def forward(self, x: Value) -> Value:
        if not self.training or not self.rate:
            return x
        self.counter.data += 1
        salt = _scramble(self.counter.payload.astype(np.int64).astype(np.uint32))
        positions = np.arange(x.size, dtype=np.uint32).reshape(x.shape)
        if type(sample := sample_number()) is not int:  # Under vmap, each gets its own mask.
            positions = positions + (sample * x.size).astype(np.uint32)
        keep = _scramble(positions * 0x9E3779B1 + salt) >= int(self.rate * 2**32)
        mask = keep.astype(x.dtype) * (1 / (1 - self.rate))
        return x * Value.wrap(mask).named("mask")


class Flatten(Layer):
    """From (m, …) to (m, n): each sample becomes one row."""

    def __init__(self, *, input_shape: Any = None) -> None:
        self.input_shape = sample_shape(input_shape)

    def _shape_after(self, shape: Shape) -> Shape:
        return (math.prod(shape),)

    def forward(self, x: Value) -> Value:
        return _reshaped(x, self._shape_after(x.shape[1:]))


class Reshape(Layer):
    """Each sample in the shape `target_shape`, of which one length may be -1."""

    def __init__(self, target_shape: Any, *, input_shape: Any = None) -> None:
        lengths = np.ravel(target_shape).tolist()
        self.target_shape = tuple(n if n == -1 else whole_number("each length", n) for n in lengths)
        self.input_shape = sample_shape(input_shape)

    def _shape_after(self, shape: Shape) -> Shape:
        try:
            return tuple(np.broadcast_to(0, math.prod(shape)).reshape(self.target_shape).shape)
        except ValueError:
            raise ValueError(
                f"Reshape cannot give shape {self.target_shape} to a sample of shape {shape}"
            ) from None

    def forward(self, x: Value) -> Value:
        return _reshaped(x, self._shape_after(x.shape[1:]))


def _reshaped(x: Value, shape: Shape) -> Value:
    return x.reshape(len(x), *shape).named(None if x.requires_grad else x.label)
