"""Layers that bring their input to mean 0 and variance 1, and then learn a scale and a shift."""

from typing import Any

import numpy as np

from ...checks import number
from ...engine.ops import Shape
from ...engine.value import Value
from ..usage import usage
from .base import Layer, sample_shape


class _Normalization(Layer):
    gamma: Value
    beta: Value
    epsilon: float
    _trained = ("gamma", "beta")

    def _entries(self, shape: Shape) -> int:
        return len(self._trained + self._measured) * shape[-1]

    def build(self, input_shape: Shape, rng: np.random.Generator) -> None:
        self._make(gamma=np.ones(input_shape[-1]), beta=np.zeros(input_shape[-1]))

    def _scaled(self, centred: Value, variance: Any) -> Value:
        normal = centred * (1 / np.sqrt(variance + self.epsilon))
        return self._result("z", normal * self.gamma + self.beta)


class BatchNormalization(_Normalization):
    """γ · (x − mean) / √(variance + ε) + β for each channel, which is the last axis.

    In training, the mean and the variance are the batch's, and running means of them are kept.
    Those serve at all other times, and for a batch with only one number for each channel.
    """

    _measured = ("moving_mean", "moving_variance")

    @usage("BatchNormalization(momentum=0.9)")
    def __init__(
        self, *, momentum: float = 0.99, epsilon: float = 0.001, input_shape: Any = None
    ) -> None:
        self.momentum = number("momentum", momentum, least=0, below=1)
        self.epsilon, self.input_shape = (
            number("epsilon", epsilon, above=0),
            sample_shape(input_shape),
        )

    def build(self, input_shape: Shape, rng: np.random.Generator) -> None:
        super().build(input_shape, rng)
        self.moving_mean = Value(np.zeros(input_shape[-1]), requires_grad=False)
        self.moving_variance = Value(np.ones(input_shape[-1]), requires_grad=False)

    def forward(self, x: Value) -> Value:
        running = self.moving_mean, self.moving_variance
        if not self.training or x.size == x.shape[-1]:
            mean, variance = (kept.payload.astype(x.dtype) for kept in running)
            return self._scaled(x - mean, variance)
        axes = tuple(range(x.ndim - 1))
        mean = x.mean(axes)
        variance = ((centred := x - mean) ** 2).mean(axes)
        for kept, now in zip(running, (mean, variance), strict=True):
            kept.data = self.momentum * kept.payload + (1 - self.momentum) * now.payload
        return self._scaled(centred, variance)


class LayerNormalization(_Normalization):
    """γ · (x − mean) / √(variance + ε) + β, with the mean and the variance along the last axis."""

    @usage("LayerNormalization(epsilon=1e-5)")
    def __init__(self, *, epsilon: float = 0.001, input_shape: Any = None) -> None:
        self.epsilon, self.input_shape = (
            number("epsilon", epsilon, above=0),
            sample_shape(input_shape),
        )

    def forward(self, x: Value) -> Value:
        centred = x - x.mean(-1, keepdims=True)
        return self._scaled(centred, (centred**2).mean(-1, keepdims=True))
