"""What the library's layers share: their activations, starting weights and labels."""

import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np

from ...checks import choice, whole_number
from ...engine import activations
from ...engine.ops import Shape
from ...engine.value import Value
from ..data import Array
from ..module import Module, is_builtin

ACTIVATIONS: dict[str, Callable[[Any], Any] | None] = {
    "linear": None,
    "sigmoid": activations.sigmoid,
    "tanh": np.tanh,
    "relu": activations.relu,
    "leaky_relu": activations.leaky_relu,
    "gelu": activations.gelu,
    "softplus": activations.softplus,
    "softmax": activations.softmax,
}
_INITIALIZERS = {
    name: name for name in ("glorot_uniform", "glorot_normal", "he_uniform", "he_normal")
}
_CUT_SPREAD = 0.87962566103423978  # That of a standard normal which is cut off at ±2.
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
SYMBOLS = {"gamma": "γ", "beta": "β"}


def sample_shape(shape: Any, name: str = "input_shape") -> Shape | None:
    """An `input_shape` argument as a tuple."""
    if shape is None:
        return None
    lengths = shape if isinstance(shape, Iterable) else (shape,)
    return tuple(whole_number(f"each length in {name}", n) for n in lengths)


def activation_of(given: Any) -> Any:
    """An `activation` argument as its name, or as the function if it has none."""
    function = given if callable(given) else choice("activation", given or "linear", ACTIVATIONS)
    return next((name for name, known in ACTIVATIONS.items() if known is function), function)


def initializer_of(given: Any) -> str | None:
    return None if given is None else choice("kernel_initializer", given, _INITIALIZERS)


def drawn(initializer: str | None, shape: Shape, rng: np.random.Generator) -> Array:
    """Starting weights of shape (…, inputs, outputs), by default Glorot-uniform.

    Glorot's variance keeps the size of a signal in both directions. He's doubles it going
    forwards, since a relu drops half.
    """
    family, distribution = (initializer or "glorot_uniform").split("_")
    fans = math.prod(shape[:-2]) * (shape[-2] + shape[-1] * (family == "glorot"))
    if distribution == "uniform":
        return rng.uniform(-(limit := math.sqrt(6 / fans)), limit, shape)
    weights = rng.standard_normal(shape)
    while (far := np.abs(weights) > 2).any():
        weights[far] = rng.standard_normal(far.sum())
    return weights * (math.sqrt(2 / fans) / _CUT_SPREAD)


class Layer(Module):
    """One of the library's layers. It can tell its shapes without running."""

    _trained: ClassVar[tuple[str, ...]] = ()  # The attributes that hold its weights.
    _measured: ClassVar[tuple[str, ...]] = ()  # Those that `get_weights` gives after them.
    _mark, _output = "", None

    def _shape_after(self, shape: Shape) -> Shape:
        """That of the output for one sample. It refuses an input `shape` that does not fit."""
        return shape

    def _entries(self, shape: Shape) -> int:
        """About how many numbers `build` makes."""
        return 0

    def _check_data(self, X: Array) -> None:
        """Refuse samples that are unfit for this layer as a model's first."""

    def set_place(self, position: int | None, output: str | None = None) -> None:
        """Label the values as the lesson does for layer `position`, and the result as `output`."""
        self._mark = "" if position is None else f"⁽{position}⁾".translate(_RAISED)
        self._output = output
        for name in self._trained:
            if isinstance(weights := vars(self).get(name), Value):
                weights.label = SYMBOLS.get(name, name) + self._mark

    def _make(self, **arrays: Any) -> None:
        for name, array in arrays.items():
            setattr(self, name, Value(array, SYMBOLS.get(name, name) + self._mark))

    def _result(self, letter: str, out: Value) -> Value:
        return out.named(self._output or letter + self._mark)

    def _activated(self, z: Value, activation: Any) -> Value:
        function = ACTIVATIONS.get(activation, activation)
        if function is None:
            return self._result("z", z)
        return self._result("a", function(z.named(f"z{self._mark}")))


def weights_of(layer: Module) -> dict[str, Value]:
    """A layer's parameters. Those of the library's layers count even while they are frozen."""
    own = layer._trained if isinstance(layer, Layer) else ()
    values = layer.named_values().items()
    return {name: v for name, v in values if v.requires_grad or name in own}


def arrays_of(layer: Module) -> dict[str, Value]:
    """What `get_weights` gives for a layer: its weights, then any statistics that Keras lists."""
    measured = layer._measured if isinstance(layer, Layer) else ()
    return weights_of(layer) | {name: getattr(layer, name) for name in measured}


def shape_after(layer: Module, shape: Shape) -> Shape | None:
    """That of a layer's output for one sample, if it is known without running any user's code."""
    known = is_builtin(layer) and getattr(layer, "activation", "linear") in ACTIVATIONS
    return layer._shape_after(shape) if known and isinstance(layer, Layer) else None
