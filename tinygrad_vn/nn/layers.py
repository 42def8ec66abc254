"""The library's layers."""

import math
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import numpy as np

from ..checks import choice, number, whole_number
from ..engine import activations
from ..engine.batched import sample_number
from ..engine.ops import Shape
from ..engine.value import Value
from .data import features, in_blocks
from .module import Module
from .usage import usage

ACTIVATIONS: dict[str, Callable[[Any], Any] | None] = {
    "linear": None,
    "sigmoid": activations.sigmoid,
    "tanh": np.tanh,
    "relu": activations.relu,
    "gelu": activations.gelu,
    "softplus": activations.softplus,
    "softmax": activations.softmax,
}
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def sample_shape(shape: Any) -> Shape | None:
    """An `input_shape` argument as a tuple."""
    if shape is None:
        return None
    lengths = shape if isinstance(shape, Iterable) else (shape,)
    return tuple(whole_number("each length in input_shape", n) for n in lengths)


class Dense(Module):
    """activation(x @ w + b), from (m, inputs) to (m, units).

    `w` is (inputs, units) and starts Glorot-uniform. `b` is (units,) and starts at zero.

    Args:
        activation: None or "linear", "sigmoid", "tanh", "relu", "gelu", "softplus", "softmax",
            or a function of a `Value`.
        input_shape: The shape of one sample, if this is the first layer of a model.
    """

    w: Value
    b: Value

    @usage("Dense(10, activation='relu', input_shape=(784,))")
    def __init__(
        self,
        units: int,
        activation: str | Callable[[Any], Any] | None = None,
        *,
        input_shape: Any = None,
    ) -> None:
        self.units, self.input_shape = whole_number("units", units), sample_shape(input_shape)
        if isinstance(activation, int):
            raise TypeError(
                f"Dense finds its number of inputs itself. Give only the units: Dense({activation})"
            )
        function = activation
        if not callable(activation):
            function = choice("activation", activation or "linear", ACTIVATIONS)
        names = [name for name, known in ACTIVATIONS.items() if known is function]
        self.activation: Any = names[0] if names else function
        if self.activation == "softmax" and units == 1:
            raise ValueError(
                'a softmax over one unit always gives 1. Use activation="sigmoid" with '
                "binary_crossentropy, or one unit for each class."
            )
        self.set_place(None)

    def set_place(self, position: int | None, output: str | None = None) -> None:
        """Label the values as the lesson does for layer `position`, and the result as `output`."""
        self._mark = "" if position is None else f"⁽{position}⁾".translate(_RAISED)
        self._output = output
        if "w" in vars(self):
            self.w.label, self.b.label = f"w{self._mark}", f"b{self._mark}"

    def build(self, input_shape: Shape, rng: np.random.Generator) -> None:
        limit = math.sqrt(6 / (input_shape[-1] + self.units))
        self.w = Value(rng.uniform(-limit, limit, (input_shape[-1], self.units)), f"w{self._mark}")
        self.b = Value(np.zeros(self.units), f"b{self._mark}")

    def forward(self, x: Value) -> Value:
        z: Value = x @ self.w + self.b
        function = ACTIVATIONS.get(self.activation, self.activation)
        if function is None:
            return z.named(self._output or f"z{self._mark}")
        a: Value = function(z.named(f"z{self._mark}"))
        return a.named(self._output or f"a{self._mark}")


def _scramble(bits: Any) -> Any:
    """Make each of 32 bits depend on all of them. The constants are MurmurHash3's."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


class Dropout(Module):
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


class Flatten(Module):
    """From (m, …) to (m, n): each sample becomes one row."""

    def __init__(self, *, input_shape: Any = None) -> None:
        self.input_shape = sample_shape(input_shape)

    def forward(self, x: Value) -> Value:
        flat = x.reshape(len(x), math.prod(x.shape[1:]))
        flat.label = None if x.requires_grad else x.label
        return flat


class Rescale(Module):
    """x · scale + offset, in the shape of x. `Rescale(1 / 255)` suits pixels.

    Each is one number, or a list with one for each feature.
    """

    def __init__(self, scale: Any, offset: Any = 0.0, *, input_shape: Any = None) -> None:
        self.scale, self.offset = _one_or_each("scale", scale), _one_or_each("offset", offset)
        self.input_shape = sample_shape(input_shape)

    def forward(self, x: Value) -> Value:
        scale, offset = (
            n if type(n) is float else np.array(n, x.dtype) for n in (self.scale, self.offset)
        )
        return _like_input(x * scale + offset if np.any(offset) else x * scale, x)


def _one_or_each(name: str, given: Any) -> float | list[float]:
    return [number(name, x) for x in given] if np.ndim(given) == 1 else number(name, given)


class Standardize(Module):
    """(x − mean) / std for each feature, in the shape of x.

    The first `fit` measures both on its training rows, unless `adapt` was called before. A
    feature that varies by no more than its rounding is not scaled up.
    """

    def __init__(self, *, input_shape: Any = None) -> None:
        self.input_shape = sample_shape(input_shape)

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


def weights_of(layer: Module) -> dict[str, Value]:
    """A layer's parameters. Those of a dense layer count even while they are frozen."""
    values = layer.named_values().items()
    return {name: v for name, v in values if v.requires_grad or isinstance(layer, Dense)}


LAYERS = (Dense, Dropout, Flatten, Rescale, Standardize)
