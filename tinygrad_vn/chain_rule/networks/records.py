"""All that an explanation needs to know of a model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from ...engine.ops import Shape
from ...engine.value import Value


@dataclass(eq=False)
class Layer:
    """One layer, and once data has gone through it, what it got and gave."""

    name: str  # That of its class.
    title: str  # The name with its main setting, as in "Dropout 0.2".
    shape: Shape  # Of its output for one sample.
    tensors: dict[str, Value]  # Its weights.
    activation: str | None  # None if it has none, or is the user's own.
    is_dense: bool
    is_wired: bool  # Whether it computes activation(x @ w + b), so that each weight is a line.
    is_known: bool  # Whether its class is the library's.
    keeps_rows_apart: bool
    input: Value | None = None  # None if the model has not called it.
    output: Value | None = None

    @property
    def kind(self) -> str:
        """What a column or a row of a table calls it: "relu" if it is dense, or "Conv2D relu"."""
        if self.is_dense:
            return self.activation or self.name
        return (
            self.name if self.activation in (None, "linear") else f"{self.name} {self.activation}"
        )


class WeightNames(Protocol):
    """Single weights by name, such as "w2_1_3"."""

    tensors: dict[str, Value]

    def __iter__(self) -> Iterator[str]: ...

    def find(self, name: str) -> tuple[Value, Shape]: ...

    def name_of(self, stem: str, index: Shape) -> str: ...


@dataclass
class Network:
    layers: list[Layer]
    input_shape: Shape
    weights: WeightNames
    output_label: str

    @property
    def weighted(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.tensors]

    @property
    def is_first_lesson(self) -> bool:
        """Whether it is linear regression, which is written with h, θ, J and η."""
        return self.output_label == "h"


@dataclass
class Trial:
    """A network with a batch of data.

    Attributes:
        run: Given a number of rows, the loss on the first so many, and the layers of that pass.
        known_loss: Whether the loss is one of the library's.
        rate: The learning rate, if the model's next step would be w ← w − α ∂L/∂w.
    """

    network: Network
    samples: int
    run: Callable[[int], tuple[Value, list[Layer]]]
    known_loss: bool
    rate: float | None
