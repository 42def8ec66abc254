"""Code that runs between the epochs of `fit`."""

import math
from collections.abc import Callable
from typing import Any

from ..checks import number, whole_number
from .state import Snapshot
from .usage import require_instance


class Callback:
    """Override what you need. The model's weights are current in each method, and may be changed.

    `fit` also takes a plain function in place of a callback, and calls it as `on_epoch_end`.
    """

    every = 1  # The number of epochs from one `on_epoch_end` to the next.
    _judges_training_rows = False  # Whether its logs must be those of the weights as they are now.

    def on_train_begin(self, model: Any) -> None:
        """Called before the first step."""

    def on_epoch_end(self, model: Any, epoch: int, logs: dict[str, float]) -> bool | None:
        """Called with the epoch, counted from 1, and its figures. Return True to stop training."""

    def on_train_end(self, model: Any) -> None:
        """Called after the last epoch, unless training failed."""


class _Function(Callback):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def on_epoch_end(self, model: Any, epoch: int, logs: dict[str, float]) -> Any:
        return self.function(model, epoch, logs)


def as_callback(given: Any) -> Callback:
    """A callback as it is, and a function as one."""
    require_instance(given)
    if not isinstance(given, Callback) and not callable(given):
        raise TypeError(
            f"a callback is a Callback or a function(model, epoch, logs), not {given!r}"
        )
    callback = given if isinstance(given, Callback) else _Function(given)
    whole_number("a callback's every", callback.every)
    return callback


class EarlyStopping(Callback):
    """Stop once `monitor` has not improved by more than `min_delta` for `patience` epochs.

    An accuracy improves by rising, and all else by falling. When it stops or the epochs run out,
    the model goes back to its best epoch, `best_epoch`, unless `restore_best_weights` is false.
    For a figure such as "loss", the training rows are scored again after each epoch.
    """

    def __init__(
        self,
        monitor: str = "val_loss",
        *,
        patience: int = 3,
        min_delta: float = 0.0,
        restore_best_weights: bool = True,
    ) -> None:
        self.monitor, self.restore_best_weights = monitor, restore_best_weights
        self.patience = whole_number("patience", patience, least=0)
        self.min_delta = number("min_delta", min_delta, least=0)
        self.best_epoch = 0

    def on_train_begin(self, model: Any) -> None:
        if self.monitor not in model.history:
            raise ValueError(
                f"EarlyStopping watches {self.monitor!r}, but this fit records only "
                f"{', '.join(model.history)}. The val_ figures need validation_split or "
                "validation_data."
            )
        self.best_epoch, self._best = 0, math.inf
        self._kept: Snapshot | None = None
        self._judges_training_rows = not self.monitor.startswith("val_")

    def on_epoch_end(self, model: Any, epoch: int, logs: dict[str, float]) -> bool:
        badness = -logs[self.monitor] if self.monitor.endswith("accuracy") else logs[self.monitor]
        if badness < self._best - self.min_delta:
            self.best_epoch, self._best = epoch, badness
            if self.restore_best_weights:
                self._kept = Snapshot([model])
            return False
        return epoch - self.best_epoch >= self.patience

    def on_train_end(self, model: Any) -> None:
        if self._kept:
            self._kept.restore()
