"""The one training loop, which every model's `fit` runs."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..engine.mode import recording
from ..engine.storage import stored_grad
from ..engine.value import Value
from ..optim import Optimizer
from .batches import Batches
from .callbacks import Callback
from .data import Array, Data
from .divergence import DivergenceError, ended_badly, first_bad_step
from .module import training_mode
from .objective import Objective
from .progress import Progress
from .state import Snapshot

# Steps run in chunks of about this long. Between chunks come progress, Ctrl-C and checkpoints.
_CHUNK_SECONDS = 0.05


def train_step(
    model: Any, objective: Objective, optimizer: Optimizer, x: Any, y: Any, weights: Any = None
) -> list[Any]:
    """One step of descent. Gives the figures and the watched values from before it."""
    watched = [value.detach().payload for value in model._watched()]
    figures = optimizer._train_on(partial(_measure, model, objective), x, y, weights)
    optimizer.zero_grad()  # So compiled code need not store the gradients.
    return [*figures, *watched]


def _measure(model: Any, objective: Objective, x: Any, y: Any, weights: Any) -> tuple[Value, Any]:
    with training_mode(True), recording(True):
        return objective.measure(model._on_rows(x), y, weights, model.layers)


class _Checkpoint(NamedTuple):
    steps_done: int
    state: Snapshot


class Training:
    """One call of `fit` on a `Sequential`, with checked data."""

    def __init__(
        self,
        model: Any,
        optimizer: Optimizer,
        data: Data,
        batches: Batches,
        validation: Data | None,
        jit: bool | None,
    ) -> None:
        self.model, self.optimizer, self.jit = model, optimizer, jit
        self.objective: Objective = model.objective
        self.data, self.batches, self.validation = data, batches, validation
        self.validation_batch = validation and model._scoring_rows(len(validation.X))
        self.loop = model._loop(train_step, jit if optimizer._compiles else False)
        self.loop.restart()
        self._start_from(0)
        self.unfinished = np.empty((0, len(self.objective.names)))  # The current epoch's figures.
        self.first_loss = self.reference = math.nan
        self.watched: list[list[Array]] = []

    def _start_from(self, steps_done: int) -> None:
        """Take the model as it is now, whatever has been changed, frozen or replaced."""
        self.optimizer.attach(self.model.parameters())
        self.step_objective = self.model.objective.in_batches_of(self.batches.rows)
        self.good = self.older = _Checkpoint(steps_done, Snapshot([self.model, self.optimizer]))

    def run(self, epochs: int, callbacks: Sequence[Callback], verbose: bool) -> None:
        """Train. However this ends, the model is left with the state of a good step."""
        model, per_epoch = self.model, self.batches.per_epoch
        prefixes = ["", "val_"] if self.validation else [""]
        model.history = {prefix + name: [] for prefix in prefixes for name in self.objective.names}
        progress = Progress(epochs, per_epoch, verbose)
        pauses = [callback.every for callback in callbacks]
        pauses += [1] if self.validation or progress.each_epoch else []
        pause, chunk = math.gcd(epochs, *pauses) * per_epoch, 1
        grads = {p: g for p in self.optimizer.params if (g := stored_grad(p)) is not None}
        try:
            self._call([partial(callback.on_train_begin, model) for callback in callbacks])
            while (start := self.good.steps_done) < epochs * per_epoch:
                stop = min(start + chunk, (start // pause + 1) * pause)
                chunk = self._train_chunk(start, stop, chunk)
                progress.show(stop, figures := self._latest_figures())
                epoch, step = divmod(stop, per_epoch)
                due = [
                    partial(c.on_epoch_end, model, epoch, self._logs_for(c, figures))
                    for c in callbacks
                    if not step and epoch % c.every == 0
                ]
                if any(answer in (True,) for answer in self._call(due)):
                    break
            self._call([partial(callback.on_train_end, model) for callback in callbacks])
        finally:
            progress.close()
            self.good.state.restore()
            for p in self.optimizer.params:
                p.grad = grads.get(p)
            self._count_epochs()
            columns = zip(*self.watched, strict=True)
            model._keep_watched([np.concatenate(c)[: self.good.steps_done] for c in columns])
        if model.history["loss"] and ended_badly(model.history["loss"], self.reference):
            raise self._failure(model.history["loss"][-1], len(model.history["loss"]))

    def _logs_for(self, callback: Callback, figures: dict[str, float]) -> dict[str, float]:
        """An epoch's own figures come from before each step, so no one set of weights has them."""
        if not callback._judges_training_rows:
            return figures
        return figures | self.model._score(self.data, self.jit)  # type: ignore[no-any-return]

    def _call(self, hooks: Sequence[Callable[[], Any]]) -> list[Any]:
        """Run callbacks, and go on from whatever they make of the model."""
        if not hooks:
            return []
        self._count_epochs()
        compiled_with = self.model.optimizer
        answers = [hook() for hook in hooks]
        if self.model.optimizer not in (compiled_with, None):
            self.optimizer = self.model.optimizer
        self._start_from(self.good.steps_done)
        return answers

    def _count_epochs(self) -> None:
        """The count picks the next shuffle, so a model saved by a callback needs it too."""
        self.model._epochs_done = self.batches.first_epoch + len(self.model.history["loss"])

    def _steps(self, start: int, stop: int) -> list[Array]:
        fixed = self.model, self.step_objective, self.optimizer
        return self.batches.run(self.loop, fixed, self.data.arrays(), start, stop)

    def _train_chunk(self, start: int, stop: int, chunk: int) -> int:
        """Take these steps, check and record them, and say how many to take next time."""
        began = time.perf_counter()
        results = self._steps(start, stop)
        ran = time.perf_counter()
        state = self.good.state.again()
        finite = state.is_finite()
        # A large model takes longer chunks, so that checkpoints stay a small part of the time.
        seconds = max(_CHUNK_SECONDS, 50 * (time.perf_counter() - ran))

        count = len(self.objective.names)
        figures = np.stack(results[:count], axis=-1, dtype=np.float64)
        self.watched.append(results[count:])
        summed, batches = self.objective.reduction == "sum", self.batches
        if start == 0:
            self.first_loss = figures[0, 0] * (batches.per_epoch if summed else 1)
            ordinary = self.objective.ordinary_loss(self.data.y) * (batches.rows if summed else 1)
            weight = 1 if self.data.weights is None else float(self.data.weights.mean())
            self.reference = max(abs(self.first_loss), ordinary * weight)
        bad = first_bad_step(figures[:, 0], 1 if summed else 1 / batches.per_epoch, self.reference)
        if bad is not None or not finite:
            loss = None if bad is None else figures[bad, 0]
            bad = len(figures) if bad is None else bad
            self._record(figures[:bad], validate=False)
            self._go_back_to(start + bad - 1)
            raise self._failure(loss, (start + bad - (loss is None)) // batches.per_epoch + 1)

        self.older, self.good = self.good, _Checkpoint(stop, state)
        self._record(figures, validate=True)
        return max(1, min(16 * chunk, int((stop - start) * seconds / (ran - began + 1e-9))))

    def _record(self, figures: Array, validate: bool) -> None:
        """Add the epochs that these steps complete to the history."""
        figures, per_epoch = np.concatenate([self.unfinished, figures]), self.batches.per_epoch
        whole = len(figures) // per_epoch * per_epoch
        self.unfinished = figures[whole:]
        if not whole or (self.validation and not validate):
            return
        by_epoch = figures[:whole].reshape(-1, per_epoch, figures.shape[-1])
        columns = self.objective.combine(by_epoch, self.batches.sizes).T.tolist()
        if self.validation:
            scores = self.model._score(self.validation, self.jit, self.validation_batch)
            columns += [[x] for x in scores.values()]
        for figures_so_far, new in zip(self.model.history.values(), columns, strict=True):
            figures_so_far += new

    def _latest_figures(self) -> dict[str, float]:
        if len(self.unfinished):
            so_far = self.objective.combine(self.unfinished, np.ones(len(self.unfinished)))
            return dict(zip(self.objective.names, so_far.tolist(), strict=True))
        return {name: figures[-1] for name, figures in self.model.history.items()}

    def _go_back_to(self, steps_done: int) -> None:
        """Replay from a checkpoint. Steps are deterministic, so this finds the same weights."""
        base = self.good if self.good.steps_done <= steps_done else self.older
        self.good = base
        if base.steps_done < steps_done:
            base.state.restore()
            self._steps(base.steps_done, steps_done)
            if (state := base.state.again()).is_finite():
                self.good = _Checkpoint(steps_done, state)

    def _failure(self, loss: float | None, epoch: int) -> DivergenceError:
        if not math.isfinite(self.first_loss):
            return DivergenceError(
                f"the loss is {self.first_loss} before any training, so the learning rate is not "
                "the cause. Check the starting weights, the size of the data and the loss."
            )
        what = "a weight became NaN or inf"
        if loss is not None:
            what = f"the loss went from {self.first_loss:.4g} to {loss:.4g}"
        self.good.state.restore()
        return DivergenceError(
            f"training diverged: {what} by epoch {epoch}. "
            f"{self.model._divergence_cause(self.optimizer.rate, self.data)} "
            "The model keeps its history and its last good weights."
        )
