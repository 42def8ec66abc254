"""Words as vectors, and recurrent layers. Sequences have shape (m, steps, features)."""

from typing import Any, ClassVar

import numpy as np

from ...checks import whole_number
from ...engine.activations import sigmoid
from ...engine.errors import anywhere
from ...engine.ops import Shape
from ...engine.scan import scan
from ...engine.value import Value
from ..data import Array, in_blocks
from ..usage import usage
from .base import ACTIVATIONS, Layer, activation_of, drawn, initializer_of, sample_shape


class Embedding(Layer):
    """Row i of `w` for each word number i: from (m, …) to (m, …, output_dim).

    `w` is (input_dim, output_dim), and starts uniform between ±0.05.
    """

    w: Value
    _trained = ("w",)

    @usage("Embedding(5000, 32)")
    def __init__(self, input_dim: int, output_dim: int, *, input_shape: Any = None) -> None:
        self.input_dim = whole_number("input_dim", input_dim)
        self.output_dim = whole_number("output_dim", output_dim)
        self.input_shape = sample_shape(input_shape)
        if input_dim > 2**24:
            raise ValueError(f"input_dim is at most {2**24:,}, up to which float32 can count")

    def _shape_after(self, shape: Shape) -> Shape:
        return (*shape, self.output_dim)

    def _entries(self, shape: Shape) -> int:
        return self.input_dim * self.output_dim

    def _check_data(self, X: Array) -> None:
        for block in in_blocks(X):
            self._numbers(block)

    def _numbers(self, words: Any) -> Any:
        count = len(self.w) if self._built else self.input_dim
        numbers = np.where((words >= 0) & (words < count), words, 0).astype(np.int32)
        if anywhere(wrong := numbers != words):
            raise ValueError(
                f"Embedding takes whole numbers from 0 to {count - 1}, but got "
                f"{words[wrong].flat[0]:.10g}. Its first argument is the number of words."
            )
        return numbers

    def build(self, input_shape: Shape, rng: np.random.Generator) -> None:
        self._make(w=rng.uniform(-0.05, 0.05, (self.input_dim, self.output_dim)))

    def forward(self, x: Value) -> Value:
        return self._result("e", self.w[self._numbers(x.payload)])


class _Recurrent(Layer):
    """At each step, z = x @ w + h @ u + b, from which `_step` makes the next state."""

    w: Value
    u: Value
    b: Value
    _trained = ("w", "u", "b")
    _gates: ClassVar[int]
    _states: ClassVar[int]

    @usage("LSTM(64, return_sequences=True)")
    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        *,
        return_sequences: bool = False,
        kernel_initializer: str | None = None,
        input_shape: Any = None,
    ) -> None:
        self.units, self.activation = whole_number("units", units), activation_of(activation)
        self.return_sequences, self.input_shape = bool(return_sequences), sample_shape(input_shape)
        self.kernel_initializer = initializer_of(kernel_initializer)

    def _shape_after(self, shape: Shape) -> Shape:
        if len(shape) != 2:
            raise ValueError(
                f"{type(self).__name__} takes sequences of shape (steps, features), but a sample "
                f"has shape {shape}. For one number at each step, write X[..., None]. A recurrent "
                "layer before this one needs return_sequences=True."
            )
        return (shape[0], self.units) if self.return_sequences else (self.units,)

    def _entries(self, shape: Shape) -> int:
        return (shape[-1] + self.units) * self._gates * self.units

    def build(self, input_shape: Shape, rng: np.random.Generator) -> None:
        self._shape_after(input_shape)
        width = self._gates * self.units
        w = drawn(self.kernel_initializer, (input_shape[-1], width), rng)
        # With orthonormal rows, a state neither grows nor fades at first.
        q, r = np.linalg.qr(rng.standard_normal((width, self.units)))
        self._make(w=w, u=(q * np.sign(np.diag(r))).T, b=np.zeros(width))

    def forward(self, x: Value) -> Value:
        self._shape_after(x.shape[1:])

        def step(state: list[Any], x: Any) -> tuple[list[Any], Any]:
            state = self._step(
                (x @ self.w + state[0] @ self.u + self.b).named(f"z{self._mark}"), *state
            )
            return state, state[0].named(f"h{self._mark}") if self.return_sequences else None

        zeros = Value(np.zeros((len(x), len(self.u))), f"h{self._mark}", False, x.dtype)
        (last, *_), every = scan(step, [zeros] * self._states, x.swapaxes(0, 1))
        return self._result("a", every.swapaxes(0, 1) if self.return_sequences else last.copy())

    def _squash(self, x: Any) -> Any:
        return (ACTIVATIONS.get(self.activation, self.activation) or np.copy)(x)

    def _step(self, z: Value, *state: Value) -> list[Value]:
        raise NotImplementedError


class SimpleRNN(_Recurrent):
    """h ← activation(x @ w + h @ u + b) at each step, from h = 0. Gives the last h, (m, units).

    `w` is (features, units), and `u` is (units, units) and starts orthogonal.

    Args:
        return_sequences: Give every step's h, in shape (m, steps, units).
    """

    _gates, _states = 1, 1

    def _step(self, z: Value, *state: Value) -> list[Value]:
        return [self._squash(z).named(f"h{self._mark}")]


class LSTM(_Recurrent):
    """`SimpleRNN` with a memory c, which gates write to, keep and read.

    The columns of `w`, `u` and `b` are four groups of `units`: the input gate i, the forget gate f,
    the candidate g and the output gate o. Then c ← f·c + i·g and h ← o·tanh(c). The forget gate's
    bias starts at 1, so that at first the memory lasts.
    """

    _gates, _states = 4, 2

    def build(self, input_shape: Shape, rng: np.random.Generator) -> None:
        super().build(input_shape, rng)
        self.b.data = np.repeat([0, 1, 0, 0], self.units)

    def _step(self, z: Any, *state: Value) -> list[Value]:
        i, f, g, o = np.split(z, 4, axis=1)
        c = (sigmoid(f) * state[1] + sigmoid(i) * self._squash(g)).named(f"c{self._mark}")
        return [(sigmoid(o) * self._squash(c)).named(f"h{self._mark}"), c]
