"""Linear, logistic and softmax regression: one dense layer, ready to fit."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from ..engine.errors import users_stacklevel
from ..engine.ops import Shape
from ..engine.value import Value
from ..optim import SGD, Optimizer
from .callbacks import Callback
from .data import Array, Data, as_numbers, in_blocks
from .divergence import likely_cause
from .layers import Dense
from .sequential import Sequential
from .solver.newton import Newton
from .usage import usage
from .weights import Entry, Weights


class ConvergenceWarning(UserWarning):
    """`fit` ended without making sure of the best weights."""


class _UntilSolved(Callback):
    """Stops when the solver has no more to do, and warns unless the weights are then the best."""

    def __init__(self, solver: Newton) -> None:
        self.solver = solver

    def on_epoch_end(self, model: Any, epoch: int, logs: dict[str, float]) -> bool:
        with np.errstate(all="ignore"):
            return self.solver.search().done

    def on_train_end(self, model: Any) -> None:
        with np.errstate(all="ignore"):
            search = self.solver.search()
            model.converged = search.is_optimum(search.land.read())
        # Classes that a plane separates have no best weights, unless large ones are penalised.
        separated = model.objective.is_crossentropy and search.point.figures[1] == 1
        if model.converged or (separated and not model.objective.l2):
            return
        advice = "Allow more epochs, or fit again."
        if search.done:
            advice = (
                "More epochs would not help: either the loss has a corner, as mae does, or "
                f"{model.dtype} has too few digits for these features, and they need scaling."
            )
        warnings.warn(
            f"{type(model).__name__} did not converge in {len(model.history['loss'])} epochs, so "
            f"its weights may not be the best. {advice}",
            ConvergenceWarning,
            stacklevel=users_stacklevel(),
        )


class _LinearModel(Sequential):
    """One dense layer that takes its size from the first data, and is fitted in one of two ways.

    `fit(X, y)` takes a Newton step in each epoch, until it has the best weights. If it cannot make
    sure of them within `epochs` (1,000) it warns, and `.converged` is false. `fit(X, y, lr=…)` is
    the lesson's plain gradient descent on the raw features. Only then does `batch_size` give a step
    for each batch; without `lr` it changes only the memory used.
    """

    _flat_output, _verbose = True, False
    _records = (*Sequential._records, "theta_path", "converged", "_plain_lr")
    _loss: ClassVar[str]
    _activation: ClassVar[str] = "linear"
    _plain_epochs = 1000
    _plain_lr: float | None = None  # That of the latest `fit(lr=…)`, for `explain`'s update line.
    converged: bool | None = None  # None unless the latest `fit` chose its own rate.

    @usage("LogisticRegression().fit(X, y)")
    def __init__(self, *, l2: float = 0.0, seed: int | None = None, dtype: Any = "float64") -> None:
        super().__init__(seed=seed, dtype=dtype)
        self.compile(loss=self._loss, l2=l2)

    def compile(
        self,
        *,
        loss: str | Callable[..., Any],
        optimizer: str | Optimizer | None = None,
        metrics: Sequence[str] | None = None,
        l2: float | None = None,
    ) -> Self:
        """As for `Sequential`. With no `optimizer`, `fit` looks for the optimum of any loss.

        With no `l2`, the model keeps the one that it has.
        """
        if l2 is None:
            l2 = self.objective.l2 if self.objective else 0.0
        scored = [] if self._loss == "mse" else ["accuracy"]
        named = [metrics] if isinstance(metrics, str) else metrics or ()
        super().compile(loss=loss, optimizer=optimizer or "sgd", metrics=[*scored, *named], l2=l2)
        if optimizer is None:
            self.optimizer = None
        return self

    @property
    def _layer(self) -> Dense:
        self._require_built()
        (layer,) = (layer for layer in self.layers if isinstance(layer, Dense))
        return layer

    def build(self, input_shape: Any, rng: np.random.Generator | None = None) -> None:
        self._require_built()

    def _require_built(self) -> None:
        if not self._shapes:
            raise ValueError("this model has no weights yet: fit it first, with model.fit(X, y)")

    def _start(self, shape: Shape, units: int) -> None:
        """Make the layer, for features of `shape` (m, n)."""
        if len(shape) != 2:
            raise ValueError(f"X has shape {shape}, but needs shape (m, n): X.reshape(len(X), -1)")
        self.add(Dense(units, self._activation, input_shape=shape[1:]))
        self._layer.w.data = 0

    def _plain_rate(self) -> float | None:
        return self._plain_lr if self.optimizer is None else super()._plain_rate()

    def _meet_file(self, record: dict[str, Any], arrays: dict[str, Array]) -> None:
        if not self._shapes:
            self._start((1, *record["input_shape"]), len(arrays.get("layers.0.b", [0, 0])))

    @property
    def theta(self) -> Array:
        """The weights, bias first: shape (n + 1,), or (C, n + 1) with one row for each output."""
        rows = np.vstack([self._layer.b.payload, self._layer.w.payload]).T
        theta = rows[0] if len(rows) == 1 else rows
        theta.flags.writeable = False  # It is a copy, so a write to it would be lost.
        return theta

    @theta.setter
    def theta(self, theta: Any) -> None:
        rows = np.atleast_2d(as_numbers("theta", theta))
        if rows.shape != np.atleast_2d(self.theta).shape:
            raise ValueError(f"theta has shape {self.theta.shape}, not {np.shape(theta)}")
        self.set_weights([rows[:, 1:].T, rows[:, 0]])

    def _plan(
        self,
        data: Data,
        epochs: int | None,
        size: int | None,
        lr: float | None,
        hooks: list[Callback],
    ) -> tuple[int, int, Optimizer]:
        rows, self.converged = len(data.X), None
        size = min(size or rows, rows)
        if self.optimizer is not None:  # The user compiled the model with one.
            return super()._plan(data, epochs or self._plain_epochs, size, lr, hooks)
        if lr is not None:
            self._plain_lr = lr
            plain = self._kept.setdefault("plain descent", SGD())  # Its compiled step is kept.
            plain.lr = lr
            return epochs or self._plain_epochs, size, plain
        if len(self.layers) > 1 or type(self).forward is not Sequential.forward:
            raise ValueError(
                "the default fit solves for one dense layer, but this model computes more. "
                "Pass lr=…, or compile it with an optimiser."
            )
        solver = Newton(self, data, size)
        hooks.append(_UntilSolved(solver))  # Last, to judge the weights that the others leave.
        return epochs or 1000, rows, solver


class LinearRegression(_LinearModel):
    """h = θ₀ + θ₁x₁ + … + θₙxₙ, trained on the mean squared error.

    `fit(X, y)` finds the least-squares θ on features of any scale, or warns that it could
    not. `fit(X, y, lr=0.01, epochs=50)` is the lesson's run on the raw features.

    Args:
        theta: The start, of shape (n + 1,), bias first. By default it is drawn from N(0, 1).
        l2: Adds l2 · (θ₁² + … + θₙ²) to the loss, which is ridge regression.

    Attributes:
        theta_path: θ before each step of the latest `fit` and after the last: (steps + 1, n + 1).
    """

    _loss, _plain_epochs, _output_label = "mse", 50, "h"

    @usage("LinearRegression().fit(X, y)")
    def __init__(
        self, theta: Any = None, seed: int | None = None, *, l2: float = 0.0, dtype: Any = "float64"
    ) -> None:
        super().__init__(l2=l2, seed=seed, dtype=dtype)
        self.theta_path: Array = np.empty((0, 0))
        if theta is not None:
            start = as_numbers("theta", theta)
            if start.ndim != 1 or len(start) < 2:
                raise ValueError(
                    f"theta is the bias and one weight for each feature, not {theta!r}"
                )
            self._start((1, len(start) - 1), 1)
            self.theta = start

    def _meet(self, X: Array, y: Array) -> None:
        if y.size != len(y) or y.dtype.kind == "U":
            raise ValueError(f"y must be one number for each row, not {y.dtype} of shape {y.shape}")
        self._start(X.shape, 1)
        self.theta = np.random.default_rng(self.seed).normal(size=X.shape[1] + 1)

    @property
    def weights(self) -> Weights:
        """θ by name, to read or assign: "theta_0" is the bias."""
        if not self._shapes:
            return super().weights
        w, b = self._layer.w, self._layer.b
        entries = [Entry(b, (0,)), *(Entry(w, (j, 0)) for j in range(len(w)))]
        return Weights(super().weights.tensors, {f"theta_{j}": e for j, e in enumerate(entries)})

    def _watched(self) -> list[Value]:
        return [self._layer.b, self._layer.w]

    def _keep_watched(self, logs: list[Array]) -> None:
        theta = self.theta
        self.theta_path = path = np.empty(
            (1 + (len(logs[0]) if logs else 0), len(theta)), self.dtype
        )
        path[-1] = theta
        if logs:
            path[:-1, 0], path[:-1, 1:] = logs[0][:, 0], logs[1][..., 0]

    def _divergence_cause(self, rate: float, data: Data) -> str:
        blocks = (np.hstack([np.ones((len(block), 1)), block]) for block in in_blocks(data.X))
        moments = sum(block.T @ block for block in blocks) / len(data.X)
        moments += self._objective.l2 * np.diag(np.arange(data.X.shape[1] + 1) > 0)
        return (
            f"{likely_cause(rate, [data.X])} On these rows plain descent is stable only below "
            f"{1 / np.linalg.eigvalsh(moments)[-1]:.3g}; without lr, fit handles any scale."
        )


class _LinearClassifier(_LinearModel):
    def _meet(self, X: Array, y: Array) -> None:
        classes, count = None, y.shape[-1]
        if y.size == len(y):
            classes = np.unique(y)
            count = len(classes)
            if classes.dtype.kind == "f" and (classes % 1).any():
                raise ValueError(
                    f"y holds fractions such as {classes[classes % 1 != 0][0]}, not class labels. "
                    "To predict values, use LinearRegression."
                )
            if count < 2:
                raise ValueError(
                    f"y holds only the label {classes[0].item()!r}; it needs two or more"
                )
            if count == 2 and self._activation == "sigmoid":
                count = 1
        self._start(X.shape, count)
        numbered = classes is None or classes.tolist() == list(range(len(classes)))
        self.classes = None if numbered else classes


class LogisticRegression(_LinearClassifier):
    """A sigmoid of a linear sum, trained on binary cross-entropy; one-vs-rest for more classes.

    `fit(X, y)` finds the best weights on features of any scale, within 1,000 epochs by
    default. `fit(X, y, lr=…)` is plain gradient descent. The weights start at zero.

    Args:
        l2: Adds l2 · Σ w² to the loss. The biases are not penalised.
    """

    _loss, _activation = "binary_crossentropy", "sigmoid"


class SoftmaxRegression(_LinearClassifier):
    """A softmax of one linear sum for each class. It is fitted as `LogisticRegression` is."""

    _loss, _activation = "categorical_crossentropy", "softmax"
