"""The multi-layer perceptron, ready to fit."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..checks import choice
from ..optim import SGD, Adam, Optimizer, RMSprop
from .callbacks import Callback, EarlyStopping
from .data import Array, Data
from .divergence import DivergenceError
from .layers import Dense, Rescale, Standardize, mean_and_std
from .module import Module
from .sequential import Sequential
from .state import Snapshot
from .training import Training
from .usage import usage

_LOSSES = {"sigmoid": "binary_crossentropy", "softmax": "categorical_crossentropy", "linear": "mse"}
_LEAST_EPOCHS = 5
_ROWS_FOR_A_TRIAL = 40  # Fewer are a truth table or an exercise, which is there to be learnt whole.


class MLP(Sequential):
    """Dense layers of the given sizes: `MLP([2, 3, 3, 1])` is the lesson's network.

    A classifier with sigmoid layers trains by SGD at rate 1, and all others by Adam at 0.003. By
    default `fit` takes batches of 32, for 5 epochs or 5,000 steps, whichever is more. It takes
    fewer if a trial with a fifth of the rows held out shows that so many would overfit.

    If the features or regression targets of the first `fit` are far from the scale that the
    starting weights suit, the model gains a layer that scales them.

    Args:
        sizes: The number of inputs, then the units of each layer.
        activation: That of the hidden layers.
        output: "linear" for regression. By default "sigmoid" for one unit and else "softmax".
    """

    _flat_output = True

    @usage("MLP([2, 3, 3, 1], activation='sigmoid', seed=0)")
    def __init__(
        self,
        sizes: Sequence[int],
        activation: Any = "sigmoid",
        *,
        output: str | None = None,
        seed: int | None = None,
        dtype: Any = "float64",
    ) -> None:
        if not isinstance(sizes, Sequence | np.ndarray) or len(sizes) < 2:
            raise ValueError(
                f"sizes lists the inputs and each layer's units: [2, 3, 1], not {sizes}"
            )
        output = output or ("sigmoid" if sizes[-1] == 1 else "softmax")
        loss = choice("output", output, _LOSSES)
        layers = [*(Dense(units, activation) for units in sizes[1:-1]), Dense(sizes[-1], output)]
        super().__init__(layers, input_shape=(sizes[0],), seed=seed, dtype=dtype)
        classifier = loss != "mse"
        lesson = classifier and layers[0].activation == "sigmoid"
        self.compile(
            loss=loss,
            optimizer=SGD(lr=1.0) if lesson else Adam(lr=0.003),
            metrics=["accuracy"] if classifier else [],
        )

    def _is_untouched(self) -> bool:
        """Whether the weights are still those of the seed. Scaling would spoil any others."""
        if self._epochs_done or not all(type(layer) is Dense for layer in self.layers):
            return False
        layers = [Dense(shape[-1]) for shape in self._shapes]
        fresh = Sequential(**{**self.config(), "layers": layers})
        return all(map(np.array_equal, self.get_weights(), fresh.get_weights()))

    def _plan(
        self,
        data: Data,
        epochs: int | None,
        size: int | None,
        lr: float | None,
        hooks: list[Callback],
    ) -> tuple[int, int, Optimizer]:
        if self._is_untouched():
            self._add_scaling(data)
        size = size or 32
        epochs = epochs or max(_LEAST_EPOCHS, math.ceil(5000 / math.ceil(len(data.X) / size)))
        return super()._plan(data, epochs, size, lr, hooks)

    def _default_epochs(
        self, planned: int, data: Data, hooks: list[Callback], start: Callable[..., Training]
    ) -> int:
        """Train on four fifths of the rows, see where the rest is served best, and undo it all."""
        rows, stops_itself = len(data.X), any(isinstance(x, EarlyStopping) for x in hooks)
        if planned <= _LEAST_EPOCHS or rows < _ROWS_FOR_A_TRIAL or stops_itself:
            return planned
        order = np.random.default_rng([self.seed, 2]).permutation(rows)
        held, kept = (
            Data(*(x[part] for x in data.arrays())) for part in np.split(order, [rows // 5])
        )
        before, losses = Snapshot([self, self.optimizer], settings=True), {}
        marks = np.unique(np.geomspace(_LEAST_EPOCHS, planned, 24).round().astype(int)).tolist()
        try:
            for done, mark in pairwise([0, *marks]):
                start(kept, None).run(mark - done, [], verbose=False)
                losses[mark] = self._score(held, jit=False)["loss"] - self._penalty()
        except DivergenceError:
            return planned  # The real run reports it.
        finally:
            before.restore()
        # Where longer training costs next to nothing on new rows, it fits the known ones better.
        bar = min(losses.values()) + 0.01 * abs(losses[marks[0]])
        return max((mark for mark, loss in losses.items() if loss <= bar), default=planned)

    def _add_scaling(self, data: Data) -> None:
        after, y = [], data.y.reshape(len(data.y), -1)
        if getattr(self.layers[-1], "activation", None) == "linear" and _scaling_for(y):
            _, mean, std = mean_and_std([y])
            scale = np.where(std > 0, std, 1)
            after = [Rescale(scale.tolist(), mean.tolist())]
            if isinstance(self.optimizer, Adam):  # Tiny targets give gradients far below its eps.
                self.optimizer.eps *= min(1.0, float(scale.min())) ** 2
            elif isinstance(self.optimizer, RMSprop):  # Its eps is under the root.
                eps = self.optimizer.eps * min(1.0, float(scale.min())) ** 4
                self.optimizer.eps = max(eps, float(np.finfo(self.dtype).tiny))
        self._arrange([*_scaling_for(data.X), *self.layers, *after])

    def _meet_file(self, record: dict[str, Any], arrays: dict[str, Array]) -> None:
        layers = [layer for layer in self.layers if not isinstance(layer, Standardize | Rescale)]
        if "layers.0.std" in arrays:
            layers.insert(0, Standardize())
        for name, settings in record["rescale"].items():
            layers.insert(0 if name == "layers.0" else len(layers), Rescale(*settings))
        self._arrange(layers)


def _scaling_for(X: Array) -> list[Module]:
    """The layer that brings the columns of `X` (m, n) to a scale of about 1, if they need one."""
    _, mean, std = mean_and_std([X])
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    span, whole = high - low, high.max() - low.min()
    rare = span > 10 * std  # Like a pixel that is nearly always dark.
    small = (span > 0) & (span < 0.3) & ~rare
    if np.hypot(mean, std).max() <= 3 and not small.any() and not 0 < std.max() < 0.1:
        return []
    if rare.mean() > 0.1 and np.median(span) > whole / 2:
        # Pixels share one range, and standardising each would blow the rare ones up.
        return [Rescale(1 / whole, -low.min() / whole)]
    return [Standardize()]
