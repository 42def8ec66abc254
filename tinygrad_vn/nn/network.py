"""A stack of layers: building it, running it forward, and reaching its weights."""

import math
import secrets
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from ..checks import whole_number
from ..engine.mode import no_grad
from ..engine.ops import ASTYPE, Shape
from ..engine.payload import copy_of
from ..engine.value import Value
from .allowance import claim
from .data import Array, as_numbers, batch_shape, features
from .layers import Dense, sample_shape
from .module import Module, building, training_mode
from .undo import undone_on_error
from .usage import require_instance
from .weights import Weights


class _Kept(dict[str, Any]):
    """Compiled code, which a copy or a pickle of the model leaves behind."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Kept, ()


class Network(Module):
    """Layers that run one after another. `Sequential` adds training to this."""

    _output_label = "ŷ"
    _flat_output = False  # Whether one output for each sample has shape (m,) and not (m, 1).

    def __init__(
        self,
        layers: Iterable[Module] = (),
        *,
        input_shape: Any = None,
        seed: int | None = None,
        dtype: Any = "float32",
    ) -> None:
        self.dtype: np.dtype[Any] = copy_of([0], dtype).dtype
        self.seed = secrets.randbits(48) if seed is None else whole_number("seed", seed, least=0)
        self.input_shape = sample_shape(input_shape)
        self.layers: list[Module] = []
        self._kept = _Kept()
        self._shapes: list[Shape] = []  # Of one sample after each layer, once they are built.
        self._arguments = (), {}  # `config` has no use for them, and they may not pickle.
        self._arrange([layers] if isinstance(layers, Module) else list(layers))

    def add(self, layer: Module) -> Self:
        """Put `layer` after the others. A model as a layer adds its own layers, shared with it."""
        self._arrange([*self.layers, layer], keep=len(self._shapes))
        return self

    def _arrange(self, layers: list[Module], keep: int = 0) -> None:
        """Take these layers, of which the first `keep` are known to fit, and build what can be."""
        for layer in layers[keep:]:
            require_instance(layer)
            if not isinstance(layer, Module):
                raise TypeError(
                    f"a layer is a tg.nn.Module, such as Dense(10), not {layer!r}. An activation "
                    'goes inside its layer: Dense(10, "relu").'
                )
        input_shape = self.input_shape or (layers[0].input_shape if layers else None)
        layers = [inner for layer in layers for inner in _unpacked(layer)]
        with undone_on_error(layers[keep:]):
            self._shapes = self._built_shapes(layers, keep, input_shape) if input_shape else []
        self.layers, self.input_shape = layers, input_shape
        self._label_layers()
        self._kept.clear()

    def _built_shapes(self, layers: list[Module], keep: int, input_shape: Shape) -> list[Shape]:
        shapes = self._shapes[:keep]
        for i, layer in enumerate(layers[keep:], keep):
            shape = shapes[-1] if shapes else input_shape
            if layer.input_shape not in (None, shape):
                raise ValueError(
                    f"layer {i + 1} has input_shape={layer.input_shape}, but gets shape {shape}"
                )
            claim(math.prod(shape))
            rng = np.random.default_rng([self.seed, 0, i])
            with (
                no_grad(),
                training_mode(False),
                building(self.dtype, rng),
                np.errstate(all="ignore"),
            ):
                shapes.append(layer(Value.wrap(np.zeros((2, *shape), self.dtype))).shape[1:])
        return shapes

    def _label_layers(self) -> None:
        for position, layer in enumerate(self.weighted_layers(), 1):
            if isinstance(layer, Dense):
                layer.set_place(position, self._output_label if layer is self.layers[-1] else None)

    def build(self, input_shape: Any, rng: np.random.Generator | None = None) -> None:
        """Make the weights now, for samples of `input_shape`, and not when data first comes."""
        if not self.layers:
            raise ValueError("this model has no layers yet; add some, such as Dense(10)")
        if self.input_shape is None:
            with undone_on_error([self]):
                self.input_shape = sample_shape(input_shape)
                self._arrange(self.layers)

    def _require_built(self) -> None:
        if not self._shapes:
            raise ValueError(
                "this model has no weights yet: fit it first, or give it layers and an input_shape"
            )

    @property
    def output_shape(self) -> Shape:
        """The shape of the output for one sample."""
        self._require_built()
        return () if self._flat_output and self._shapes[-1] == (1,) else self._shapes[-1]

    def forward(self, x: Value) -> Value:
        for layer in self.layers:
            x = layer(x)
        if x.label is None and x.op is not None:
            x.label = self._output_label
        return x.reshape(len(x)) if not self.output_shape else x

    def _on_rows(self, rows: Any) -> Value:
        """The forward pass on checked rows, which are not copied if they have the right dtype."""
        return self.forward(Value.wrap(ASTYPE(rows, dtype=self.dtype)).named("x"))

    def _features(self, X: Any) -> tuple[Array, bool]:
        rows, single = features(X, self.input_shape, self.dtype)
        self.build(rows.shape[1:])
        return rows, single

    def __call__(self, x: Any, training: bool | None = None) -> Value:
        """The forward pass as a `Value`, for a batch (m, *input_shape) or for one sample.

        Args:
            training: True turns dropout on.
        """
        if not isinstance(x, Value):
            data = x if hasattr(x, "_rank") else as_numbers("x", x)
            x = Value(data, label="x", requires_grad=False, dtype=self.dtype)
        shape, single = batch_shape(x.shape, self.input_shape)
        self.build(shape[1:])
        rows = x if x.shape == shape else x.reshape(shape)
        rows = rows if rows.dtype == self.dtype else rows.astype(self.dtype)
        if not rows.requires_grad:
            rows.label = x.label
        with training_mode(self.training if training is None else training):
            out = self.forward(rows)
        return out[0] if single else out

    def _attributes(self) -> dict[str, Any]:
        """Those that the forward pass may use. The rest are records of training."""
        skipped = {"history", "theta_path", "_epochs_done", "_plain_lr", "converged", "optimizer"}
        skipped |= {"_shapes", "feature_names", "classes", "objective", "_kept", "readings"}
        return {name: x for name, x in super()._attributes().items() if name not in skipped}

    def weighted_layers(self) -> list[Module]:
        """The layers that have weights. A weight's name counts these, from 1."""
        return [layer for layer in self.layers if _weights_of(layer)]

    @property
    def weights(self) -> Weights:
        """Every single weight by name, to read or assign: `model.weights["w2_1_3"] = 0.5`."""
        return Weights(
            {
                f"{name}{position}": value
                for position, layer in enumerate(self.weighted_layers(), 1)
                for name, value in _weights_of(layer).items()
            }
        )

    def get_weights(self) -> list[Array]:
        """Copies of the weights: for each layer the (inputs, units) matrix, then the bias."""
        self._require_built()
        return [np.array(value.payload) for value in self.weights.tensors.values()]

    def set_weights(self, arrays: Sequence[Any]) -> None:
        """Set all weights, given as `get_weights` gives them. If one does not fit, none is set."""
        self._require_built()
        tensors = self.weights.tensors
        if len(arrays) != len(tensors):
            raise ValueError(
                f"the model has {len(tensors)} weight arrays ({', '.join(tensors)}), "
                f"but got {len(arrays)}"
            )
        checked = [as_numbers(name, array) for name, array in zip(tensors, arrays, strict=True)]
        for (name, value), array in zip(tensors.items(), checked, strict=True):
            if array.shape != value.shape:
                raise ValueError(f"{name} has shape {value.shape}, but got shape {array.shape}")
            if not (np.abs(array) <= np.finfo(value.dtype).max).all():
                raise ValueError(f"the new {name} holds NaN or inf, as {value.dtype}")
        for value, array in zip(tensors.values(), checked, strict=True):
            value.data = array

    def count_params(self) -> int:
        """The number of single weights, biases included."""
        self._require_built()
        return sum(value.size for value in set(self.weights.tensors.values()))

    def summary(self) -> None:
        """Print each layer with its activation, its output shape and its number of parameters."""
        total = self.count_params()
        rows = [("Layer", "Activation", "Output shape", "Parameters")]
        for layer, shape in zip(self.layers, self._shapes, strict=True):
            activation = getattr(layer, "activation", "")
            count = sum(math.prod(value.shape) for value in _weights_of(layer).values())
            name = getattr(activation, "__name__", str(activation))
            rows.append(
                (
                    type(layer).__name__,
                    name,
                    f"({', '.join(map(str, ['m', *shape]))})",
                    f"{count:,}",
                )
            )
        rows.append(("Total", "", "", f"{total:,}"))
        a, b, c, d = (max(map(len, column)) + 2 for column in zip(*rows, strict=True))
        lines = [f"{row[0]:{a}}{row[1]:{b}}{row[2]:{c}}{row[3]:>{d - 2}}" for row in rows]
        rule = "-" * len(lines[0])
        text = "\n".join([lines[0], rule, *lines[1:-1], rule, lines[-1]])
        print(text.encode("ascii", "backslashreplace").decode())  # Safe in any console.

    def config(self) -> dict[str, Any]:
        """Whatever a model's own constructor takes, what it comes to is a stack of layers."""
        settings = {"input_shape": self.input_shape, "seed": self.seed, "dtype": self.dtype.name}
        return {"layers": self.layers, **settings}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.layers!r}, input_shape={self.input_shape})"


def _unpacked(layer: Module) -> list[Module]:
    """A plain stack as its layers, so that they get the outer model's seed, names and scaling."""
    if isinstance(layer, Network) and type(layer).forward is Network.forward:
        return layer.layers
    return [layer]


def _weights_of(layer: Module) -> dict[str, Value]:
    """A layer's parameters. Those of a dense layer count even while they are frozen."""
    values = layer.named_values().items()
    return {name: v for name, v in values if v.requires_grad or isinstance(layer, Dense)}
