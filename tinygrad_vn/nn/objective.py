"""What a model is trained for: its loss and metrics, and the form that they need targets in."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .. import losses
from ..checks import choice, number
from ..engine.mode import no_grad
from ..engine.ops import ASTYPE, RESHAPE, Shape
from ..engine.value import Value
from .data import Array, in_blocks
from .layers import ACTIVATIONS, Dense, weights_of
from .module import Module

LOSSES: dict[str, Callable[..., Any]] = {
    **{name: getattr(losses, name) for name in losses.__all__},
    "mean_squared_error": losses.mse,
    "mean_absolute_error": losses.mae,
    "sparse_categorical_crossentropy": losses.categorical_crossentropy,
}


def class_numbers(outputs: Any, threshold: float = 0.5) -> Any:
    """The classes (m, …) of (m, …, C) scores, or of (m,) or (m, …, 1) probabilities."""
    if math.prod(outputs.shape[1:]) == 1:
        return (outputs.reshape(-1) >= threshold).astype(np.int64)
    if outputs.shape[-1] == 1:
        return (outputs.reshape(outputs.shape[:-1]) >= threshold).astype(np.int64)
    return np.argmax(outputs, axis=-1)


def labels_in(y: Any, output: Shape) -> Any:
    """The class numbers that encoded targets stand for, given one sample's `output` shape."""
    return class_numbers(y) if y.size == len(y) * math.prod(output) else y


def accuracy(outputs: Any, y: Any) -> Any:
    """The share of all positions whose class is right, for encoded targets."""
    return (class_numbers(outputs) == labels_in(y, outputs.shape[1:])).astype(np.float64).mean()


METRICS: dict[str, Callable[[Value, Any], Any]] = {
    "accuracy": lambda prediction, y: accuracy(prediction.payload, y),
    "mse": lambda prediction, y: losses.mse(prediction.payload, _rows(y, prediction).payload),
    "mae": lambda prediction, y: losses.mae(prediction.payload, _rows(y, prediction).payload),
}


def _one_hot(y: Any, prediction: Value) -> Any:
    return RESHAPE(
        y[..., None] == np.arange(prediction.shape[-1], dtype=np.int32), shape=prediction.shape
    )


def _rows(y: Any, prediction: Value) -> Value:
    """Targets in the prediction's shape and dtype. Class numbers become one-hot rows."""
    if y.size < prediction.size:
        y = _one_hot(y, prediction)
    y = ASTYPE(RESHAPE(y, shape=prediction.shape), dtype=prediction.dtype)
    return Value.wrap(y).named("y")


@dataclass(frozen=True)
class Objective:
    """A loss function, whether it takes the mean or the sum of a batch, and the metrics' names.

    Attributes:
        l2: The factor of the penalty Σ w².
        rows: If a summed loss comes in batches, the rows of them all, which share one penalty.
    """

    loss: Callable[..., Any]
    reduction: str = "mean"
    metrics: tuple[str, ...] = ()
    l2: float = 0.0
    rows: int | None = None

    @classmethod
    def of(cls, loss: Any, metrics: Sequence[str] | None, l2: float = 0.0) -> "Objective":
        """From the arguments of `compile`."""
        names = [metrics] if isinstance(metrics, str) else metrics or ()
        known = {name: name for name in METRICS}
        names = tuple(dict.fromkeys(choice("metric", name, known) for name in names))
        reduction = "mean"
        if isinstance(loss, partial) and loss.func in LOSSES.values() and not loss.args:
            loss, given = loss.func, loss.keywords.get("reduction", "mean")
            reduction = choice("reduction", given, {"mean": "mean", "sum": "sum"})
        loss = loss if callable(loss) else choice("loss", loss, LOSSES)
        return cls(loss, reduction, names, number("l2", l2, least=0))

    def in_batches_of(self, rows: int) -> "Objective":
        """The objective for one batch out of `rows` rows."""
        return _replaced(self, rows=rows) if self.l2 and self.reduction == "sum" else self

    @property
    def is_builtin(self) -> bool:
        return self.loss in LOSSES.values()

    @property
    def is_crossentropy(self) -> bool:
        return self.loss in (losses.binary_crossentropy, losses.categorical_crossentropy)

    @property
    def names(self) -> tuple[str, ...]:
        """What `measure` gives, in order."""
        return ("loss", *self.metrics)

    def classifies(self, last: Module) -> bool:
        """Whether a model that ends in the layer `last` predicts classes."""
        probabilities = getattr(last, "activation", None) in ("sigmoid", "softmax")
        return probabilities or self.is_crossentropy or "accuracy" in self.metrics

    def check_output(self, last: Module, shape: Shape) -> None:
        """Refuse a last layer, with this output shape, that cannot suit the loss."""
        if self.is_crossentropy and isinstance(last, Dense):
            binary = self.loss is losses.binary_crossentropy
            fitting = ("sigmoid", "softmax") if binary else ("softmax",)
            if not binary and shape == (1,):
                raise ValueError("one output needs a sigmoid and binary_crossentropy")
            if last.activation in ACTIVATIONS and last.activation not in fitting:
                raise ValueError(
                    f"{self.loss.__name__} needs probabilities, but the last layer's "
                    f'activation is {last.activation}. Give it activation="{fitting[0]}".'
                )

    def loss_of(self, prediction: Value, y: Any, weights: Any = None) -> Value:
        """The loss of a batch. With weights, each row's or position's is multiplied first."""
        # One-hot rows that are still bool need no check of their range at each step.
        as_flags = self.is_crossentropy and y.size < prediction.size
        target = _one_hot(y, prediction) if as_flags else _rows(y, prediction)
        if weights is None:
            options = {"reduction": self.reduction} if self.is_builtin else {}
            loss = self.loss(prediction, target, **options)
        elif "reduction" in inspect.signature(self.loss).parameters:
            terms = self.loss(prediction, target, reduction="none").reshape(*weights.shape, -1)
            loss = getattr(terms * weights.astype(terms.dtype)[..., None], self.reduction)()
        else:
            raise TypeError('sample_weight needs a loss that takes reduction="none"')
        if not isinstance(loss, Value):
            raise TypeError(f"the loss function must return a Value, not {type(loss).__name__}")
        return loss.mean() if loss.shape else loss

    def penalty(self, layers: Sequence[Module], share: float = 1.0) -> Value | None:
        """l2 · Σ w² over the parameters with two or more axes, which biases and scales lack."""
        tensors = (w for layer in layers for w in weights_of(layer).values() if w.ndim > 1)
        if not self.l2 or not (squares := [(w**2).sum() for w in dict.fromkeys(tensors)]):
            return None
        factor = Value(self.l2 * share, "λ", requires_grad=False, dtype=squares[0].dtype)
        penalty: Value = factor * sum(squares[1:], squares[0])
        return penalty.named("R")

    def penalised(self, loss: Value, layers: Sequence[Module], rows: int, name: str = "L") -> Value:
        """The `loss` of a batch of `rows` rows plus the penalty, each with a label."""
        penalty = self.penalty(layers, rows / (self.rows or rows))
        return loss if penalty is None else loss.named(loss.label or f"{name}₀") + penalty

    def measure(
        self, prediction: Value, y: Any, weights: Any = None, layers: Sequence[Module] = ()
    ) -> tuple[Value, list[Any]]:
        """The loss of a batch with the penalty of `layers`, and the payloads of all of `names`."""
        loss = self.penalised(self.loss_of(prediction, y, weights), layers, len(y))
        with no_grad():
            return loss, [loss.payload, *(METRICS[name](prediction, y) for name in self.metrics)]

    def combine(self, figures: Array, sizes: Array) -> Array:
        """(…, batches, names) figures of batches of `sizes` rows as (…, names) for all rows."""
        combined: Array = np.einsum("...bn,b->...n", figures, sizes) / sizes.sum()
        if self.reduction == "sum":
            combined[..., 0] = figures[..., 0].sum(axis=-1)
        return combined

    def ordinary_loss(self, y: Array) -> float:
        """About the loss for each row of a model that has learnt nothing."""
        if self.loss not in (losses.mse, losses.mae):
            return 1.0
        with np.errstate(over="ignore"):
            return sum(self.loss(0.0 * part, part, "sum") for part in in_blocks(y)) / y.size


# Compiled code is kept for an object, so each fit must get the same one again.
_replaced = lru_cache(maxsize=32)(replace)


def encode(
    y: Array, output: Shape, objective: Objective, classes: Array | None, classifies: bool
) -> tuple[Array, Array | None]:
    """Targets as class numbers or in the shape (m, *output), and the class names if there are any.

    Args:
        classes: The names that the model already knows.
        classifies: Whether one number in place of several outputs is a class.
    """
    positions, width, text = output[:-1], math.prod(output[-1:]), y.dtype.kind == "U"
    count, given = max(width, 2), _squeezed(y.shape[1:])
    if given == _squeezed(positions) and (
        text or classes is not None or (classifies and width > 1)
    ):
        y = y.reshape(len(y), *given)
        if text and not classifies:
            raise ValueError("y holds text, which needs a classifier and a cross-entropy loss")
        if text and classes is None:
            classes = np.unique(y)
            if len(classes) != count:
                raise ValueError(
                    f"y has {len(classes)} classes ({_some(classes)}), but the model's "
                    f"{width} output(s) stand for {count}"
                )
        known = np.arange(count) if classes is None else np.asarray(classes)
        if len(known) != count:
            raise ValueError(f"model.classes has {len(known)} labels for {count} classes")
        if text != (known.dtype.kind == "U") or not (fits := np.isin(y, known)).all():
            first = 0 if text != (known.dtype.kind == "U") else int(np.argmin(fits))
            at = ", ".join(map(str, np.unravel_index(first, y.shape)))
            from_one = classes is None and not text and (y.min(), y.max()) == (1, count)
            raise ValueError(
                f"y[{at}] is {y.item(first)!r}, but this model's labels are {_some(known)}"
                + ". Classes are counted from 0: pass y - 1." * from_one
            )
        order = np.argsort(known).astype(np.int32)
        numbers = order[np.searchsorted(known, y, sorter=order)]
        return numbers.reshape(len(y), *(positions if width > 1 else output)), classes

    if text or given != _squeezed(output):
        labels = (
            f". Its labels have shape {(len(y), *positions)}" if classifies and positions else ""
        )
        raise ValueError(
            f"y has shape {y.shape}, but the model gives shape {(len(y), *output)}{labels}"
        )
    if objective.is_crossentropy and not 0 <= y.min() <= y.max() <= 1:
        row = np.argwhere((y < 0) | (y > 1))[0][0]
        raise ValueError(
            f"y[{row}] is {y[row]}, but cross-entropy needs labels from 0 to 1"
            + (f". {_advice_for_one_output(np.unique(y))}" if width == 1 else "")
        )
    if objective.loss is losses.categorical_crossentropy:
        off = np.abs(y.sum(axis=-1, dtype=np.float64) - 1) > 1e-3
        if off.any():
            raise ValueError(f"y[{np.argwhere(off)[0][0]}] is not one-hot: it must add up to 1")
    return y.reshape(len(y), *output), classes


def _squeezed(shape: Shape) -> list[int]:
    return [n for n in shape if n != 1]


def _advice_for_one_output(labels: Array) -> str:
    if len(labels) <= 2:
        return f"Pass y == {labels[-1]} in place of y."
    return (
        f"One output tells two classes apart, and y has {len(labels)} values. Give the model a "
        "softmax with one unit for each class, or a linear output to predict values."
    )


def _some(labels: Array) -> str:
    shown = [repr(label) for label in labels.tolist()]
    return ", ".join(shown if len(shown) <= 6 else [*shown[:3], "...", shown[-1]])
