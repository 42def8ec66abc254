"""A network that meets data: checking it, predicting from it, and scoring the predictions."""

import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import losses
from ..checks import number, whole_number
from ..compiler import jit
from ..engine.errors import anywhere
from ..engine.mode import no_grad
from ..engine.value import Value
from .batches import Batches
from .data import Array, Data, features, in_blocks, require_finite, row_weights, targets
from .eager import EagerLoop
from .layers import ACTIVATIONS, Dense
from .module import training_mode
from .network import Network
from .objective import Objective, class_numbers, encode
from .steps import Steps, is_all_builtin
from .training import all_finite, run_steps

_SCORING_ROWS = 256
_WORTH_COMPILING = 10**9  # Products of a weight and an input.
_predicting = threading.Lock()


class Predictor(Network):
    """A network that knows its loss and what its columns and classes are called."""

    objective: Objective | None = None
    classes: Array | None = None
    feature_names: list[str] | None = None
    target_name: str | None = None
    readings: dict[str, Any] | None = None

    def __call__(self, x: Any, training: bool | None = None) -> Value:
        return super().__call__(self._in_fitted_order(x), training)

    def predict(self, X: Any, *, verbose: object = None) -> Array:
        """The outputs, values or probabilities, of shape (m, *output_shape).

        It prints nothing. `verbose` is accepted, here and in `evaluate`, so that Keras code runs.
        """
        size, one_row = self._kept.get("one row", (-1, None))
        if type(X) is np.ndarray and X.size == size and X.dtype.kind in "fiu":
            return one_row(X)  # type: ignore[no-any-return]
        rows, single = self._features(X)
        if len(rows) == 1 and is_all_builtin(self):
            one_row = self._kept.setdefault("one row", (rows.size, jit(self._predict_one)))[1]
            return one_row(rows[0] if single else rows)  # type: ignore[no-any-return]
        if len(rows) * self.count_params() >= _WORTH_COMPILING and self._suits_a_compiled_loop():
            outputs = self._predict_many(rows)
        else:
            outputs = np.concatenate([*self._through(rows, self._on_rows)])
        return outputs[0] if single else outputs

    def _predict_one(self, x: Any) -> Any:
        """Compiled, since on one row Python's overhead is ten times the arithmetic."""
        if anywhere(~(abs(x.astype(np.float64)) <= float(np.finfo(self.dtype).max))):
            self._features(x)  # It names the bad entry.
        with no_grad():
            return self(x, training=False).payload

    def _suits_a_compiled_loop(self) -> bool:
        """Such a loop may skip the zeros in the data, which is right only for finite weights."""
        values = self.named_values().values()
        return is_all_builtin(self) and all_finite([value.payload for value in values])

    def _predict_many(self, rows: Array) -> Array:
        # Weights too many for the cache are worth more rows each time that they are fetched.
        batches = Batches(len(rows), _SCORING_ROWS * (4 if self.count_params() > 10**6 else 1))
        with _predicting:  # The compiled loop and its buffers are the model's, not the thread's.
            loop, cuts = Steps.of(self, None, jit=True).loop, batches.between(0, batches.per_epoch)
            parts = [loop.run(self._predict_step, [rows], cut)[0] for cut in cuts]
        return np.concatenate([part.reshape(-1, *self.output_shape) for part in parts])

    def _predict_step(self, x: Any) -> list[Any]:
        with no_grad(), training_mode(False):
            return [self._on_rows(x).payload]

    def classify(self, X: Any, threshold: float = 0.5) -> Array:
        """The label of each sample, of shape (m,).

        With one output, a probability of at least `threshold` means the second class. With
        several, the largest wins.
        """
        threshold = number("threshold", threshold)
        outputs = self.predict(X)
        if self.objective and not self._classifies:
            raise ValueError("this model predicts values, not classes; use predict")
        single = outputs.shape == self.output_shape
        numbers = class_numbers(outputs[None] if single else outputs, threshold)
        labels = numbers if self.classes is None else np.asarray(self.classes)[numbers]
        return labels[0] if single else labels  # type: ignore[no-any-return]

    def evaluate(
        self,
        X: Any,
        y: Any,
        batch_size: int | None = None,
        *,
        sample_weight: Any = None,
        verbose: object = None,
    ) -> dict[str, float]:
        """The loss and the metrics over all rows. `batch_size` changes only the memory used."""
        size = None if batch_size is None else whole_number("batch_size", batch_size)
        return self._score(EagerLoop([]), self._data(X, y, sample_weight, self.classes)[0], size)

    def _meet(self, X: Array, y: Array) -> None:
        """Get ready for the first data. The linear models take their size from it."""

    @property
    def _objective(self) -> Objective:
        if self.objective is None:
            raise ValueError("this model has no loss yet; call model.compile(loss=…, optimizer=…)")
        return self.objective

    @property
    def _last_activation(self) -> Any:
        return getattr(self.layers[-1], "activation", None)

    @property
    def _classifies(self) -> bool:
        objective = self._objective
        probabilities = self._last_activation in ("sigmoid", "softmax")
        return probabilities or objective.is_crossentropy or "accuracy" in objective.metrics

    def _features(self, X: Any) -> tuple[Array, bool]:
        return super()._features(self._in_fitted_order(X))

    def _in_fitted_order(self, X: Any) -> Any:
        names = column_names(X)
        if not names or not self.feature_names or names == self.feature_names:
            return X
        if missing := [name for name in self.feature_names if name not in names]:
            raise ValueError(f"X lacks the column(s) {missing} that the model was fitted on")
        return X[self.feature_names]

    def _data(
        self, X: Any, y: Any, sample_weight: Any, classes: Array | None, learning: bool = False
    ) -> tuple[Data, Array | None]:
        """Checked rows, and the class labels: `classes`, or else those in `y`."""
        objective = self._objective
        rows, single = features(self._in_fitted_order(X), self.input_shape, self.dtype)
        given, weights = (
            targets(y, len(rows), single),
            row_weights(sample_weight, len(rows), self.dtype),
        )
        if learning and not self._shapes:
            self._meet(rows, given)
            classes = self.classes
        self.build(rows.shape[1:])
        self._check_output(objective)
        if single and given.size not in (1, math.prod(self.output_shape)):
            raise ValueError(
                f"X is one sample, but y has shape {np.shape(y)}. Pass that sample's target, as "
                "in X[0], y[0], or all the rows of both."
            )
        if given.dtype.kind == "U" and classes is None and not learning and self._classifies:
            raise ValueError("y holds text labels, but this model was not fitted on any")
        encoded, classes = encode(given, self.output_shape, objective, classes, self._classifies)
        require_finite("y", encoded, self.dtype)
        return Data(rows, encoded, weights), classes

    def _check_output(self, objective: Objective) -> None:
        if objective.is_crossentropy and isinstance(self.layers[-1], Dense):
            binary = objective.loss is losses.binary_crossentropy
            fitting = ("sigmoid", "softmax") if binary else ("softmax",)
            if not binary and self._shapes[-1] == (1,):
                raise ValueError("one output needs a sigmoid and binary_crossentropy")
            if self._last_activation in ACTIVATIONS and self._last_activation not in fitting:
                raise ValueError(
                    f"{objective.loss.__name__} needs probabilities, but the last layer's "
                    f'activation is {self._last_activation}. Give it activation="{fitting[0]}".'
                )

    def _through(self, rows: Array, forward: Callable[[Array], Value]) -> Iterator[Array]:
        for block in in_blocks(
            rows, 2**20 * rows[0].size // max(map(np.prod, [rows.shape[1:], *self._shapes]))
        ):
            with no_grad(), training_mode(False):
                out = forward(block).payload
            yield out

    def _score_step(self, x: Any, y: Any, weights: Any = None) -> list[Any]:
        with no_grad(), training_mode(False):
            return self._objective.measure(self._on_rows(x), y, weights)[1]

    def _score(self, loop: Any, data: Data, size: int | None = None) -> dict[str, float]:
        rows = len(data.X)
        # Batches of one size need only one compiled step.
        even = (n for n in range(_SCORING_ROWS, _SCORING_ROWS // 2, -1) if rows % n == 0)
        batches = Batches(rows, size or next(even, _SCORING_ROWS))
        results = run_steps(loop, self._score_step, data, batches, 0, batches.per_epoch)
        figures = self._objective.combine(np.stack(results, -1, dtype=np.float64), batches.sizes)
        return dict(zip(self._objective.names, figures.tolist(), strict=True))


def column_names(X: Any) -> list[str] | None:
    """The names of a pandas frame's columns, if they are text."""
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
