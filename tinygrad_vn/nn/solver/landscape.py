"""The loss of a linear model as a function of θ. The engine gives all derivatives but l2's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ...compiler import Compiled
from ...engine.mode import no_grad, recording
from ...engine.transforms import grad, vjp
from ...engine.value import Value
from ..data import Array, Data
from ..layers import ACTIVATIONS, Dense
from ..objective import Objective
from .features import Features


class Estimate(NamedTuple):
    """What is known of the loss at one θ."""

    theta: Array
    loss: float
    gradient: Array  # By θ.
    z: Array  # The linear sums, (m, C).
    by_z: Array  # The gradient by them.
    by_penalty: Array  # The part of `gradient` that comes from l2 or a loss reading the weights.
    figures: Array  # For the history.
    gain: float = 0  # How much lower the loss is than a step before.


class Landscape:
    """The loss of `layer` on `data`, in float64. The engine gets up to `size` rows at a time."""

    def __init__(self, layer: Dense, objective: Objective, data: Data, size: int) -> None:
        self.layer, self.objective, self.data = layer, objective, data
        self.columns = Features(data.X, centred=layer.b.requires_grad)
        self.free = np.repeat([layer.b.requires_grad, layer.w.requires_grad], [1, len(layer.w)])
        # A loss of the user's need not be a mean over rows, so it gets them all at once.
        self.size = min(size, 1 + 2**15 // layer.units) if objective.is_builtin else len(data.X)

    def read(self) -> Array:
        """The layer's weights as a θ."""
        w = self.layer.w.payload.astype(np.float64)
        return np.vstack([self.layer.b.payload + self.columns.centre @ w, w])

    def write(self, theta: Array) -> None:
        """Put θ in the layer. The bias comes last, to make up for the rounding of w."""
        self.layer.w.data = theta[1:]
        self.layer.b.data = theta[0] - self.columns.centre @ self.layer.w.payload

    @contextmanager
    def _holding(self, theta: Array) -> Iterator[None]:
        """Lend the layer θ in float64, for a loss that reads the weights."""
        kept = {p: p.detach() for p in (self.layer.w, self.layer.b)}
        try:
            for p in kept:
                p.cast(np.float64)
                p.zero_grad()
            self.write(theta)
            yield
        finally:
            for p, old in kept.items():
                p.cast(old.dtype)
                p.data = old.payload

    def at(self, theta: Array, z: Array | None = None) -> Estimate:
        """The loss and its gradient. `z` stands in for the linear sums that θ gives."""
        z = self.columns.times(theta) if z is None else z
        by_z, figures = np.empty_like(z), np.zeros(len(self.objective.names))
        with self._holding(theta), recording(True):
            for rows in self.batches():
                by_z[rows], found = self._on_batch(_slopes, rows, z[rows])
                figures += [found[0], *np.multiply(found[1:], z[rows].size / z.size)]
            by_penalty = np.vstack([self.layer.b.grad, self.layer.w.grad])
        by_penalty[1:] -= np.outer(self.columns.centre, by_penalty[0])
        if l2 := self.objective.l2:
            figures[0] += l2 * np.vdot(theta[1:], theta[1:])
            by_penalty[1:] += 2 * l2 * theta[1:]
        gradient = self.columns.pull(by_z) + by_penalty
        return Estimate(theta, figures[0], gradient, z, by_z, by_penalty, figures)

    def batches(self, stride: int = 1) -> list[slice]:
        """Every `stride`-th row, in batches."""
        span = self.size * stride
        return [slice(start, start + span, stride) for start in range(0, len(self.data.X), span)]

    def bends(self, point: Estimate, rows: slice) -> Iterator[Array]:
        """For each output c, the second derivatives ∂²L/∂z[i, c]∂z[i, :] of all `rows` i."""
        z = point.z[rows]
        with self._holding(point.theta), no_grad():
            bends = self._on_batch(_bends, rows, z)
        # Where the loss slopes but does not bend upwards, as with |x|, a step must still be finite.
        least = 1e-8 * len(point.z) * point.by_z[rows] ** 2 / (abs(point.loss) or 1)
        if self.layer.activation != "linear":  # Nor may it fling a row that is sure of its class.
            least += min(point.gain, 1e-10 * abs(point.loss)) / (1 + z**2)
        for c, bend in enumerate(bends):
            bend[:, c] = np.fmax(abs(bend[:, c]), least[:, c])
            yield bend

    def penalty_bend(self, point: Estimate) -> Array:
        """For each row of θ, the second derivative of what the loss adds for its size."""
        if self.objective.is_builtin:
            return 2 * self.objective.l2 * (np.arange(len(point.theta)) > 0)
        # A penalty does not get the weights as an argument, so `grad` cannot be applied twice.
        nudge = 1e-4 * abs(point.theta) + 1e-12
        change = self.at(point.theta + nudge, point.z).by_penalty - point.by_penalty
        return np.asarray(np.nan_to_num(abs(change / nudge), posinf=0).mean(axis=1))

    def _on_batch(self, function: Callable[..., Any], rows: slice, z: Array) -> Any:
        """Call `_slopes` or `_bends`. With enough full batches, compiling the first pays."""
        _, y, *weights = (array[rows] for array in self.data.arrays())
        objective, count = self.objective, len(self.data.X)
        share = rows.step * (1.0 if objective.reduction == "sum" else len(z) / count)
        many = count * z.shape[1] >= _WORTH_COMPILING and len(z) == self.size
        if many and objective.is_builtin and function is _slopes:
            function, z = _compiled_slopes, np.asfortranarray(z)
        settings = self.layer.activation, objective.loss, objective.reduction, objective.metrics
        return function(z, settings, share, y, *weights)

    def is_balanced(self, point: Estimate, certain: Array) -> bool:
        """Whether the rows' pulls on each weight cancel, as they do at an optimum.

        This needs no curvature, which can mislead: a far outlier that is all but certain of its
        class still bends the loss so sharply that it hides the pull of every other row. So those
        others must cancel among themselves, unless the `certain` rows are what holds them back.
        """
        columns, settled = self.columns, np.zeros(point.theta.shape, bool)
        for g in (point.by_z, np.where(certain, 0, point.by_z)):
            by_weights = sum(abs(block).T @ abs(g[place]) for place, block in columns.blocks())
            pulls = np.vstack([abs(g).sum(axis=0), by_weights])
            slack = 1e-3 * pulls + columns.eps * np.outer(columns.offsets, pulls[0])
            # Against l2, a pull g that is left over can gain no more than g² / (4 · l2).
            slack[1:] += np.sqrt(4e-10 * self.objective.l2 * abs(point.loss) / slack.size)
            settled |= abs(columns.pull(g) + point.by_penalty) <= slack
            if settled[self.free].all():
                return True
        return False


def _measure(z: Value, settings: Any, share: float, *targets: Any) -> tuple[Value, list[Any]]:
    """The `share` of the whole loss that these rows stand for, and their metrics."""
    activation, *objective = settings
    activation = ACTIVATIONS.get(activation, activation)
    output = activation(z) if activation else z
    output = output.reshape(len(z)) if z.shape[1] == 1 else output
    loss, figures = Objective(*objective).measure(output, *targets)
    return loss * share, figures[1:]


def _slopes(z: Array, *batch: Any) -> tuple[Array, list[Any]]:
    """The gradient by z, and the figures. A loss that reads the weights adds to their `.grad`."""
    sums = Value(z.T)  # Transposed, so that its copy keeps the order in memory.
    loss, metrics = _measure(sums.T, *batch)
    loss.backward()
    return sums.grad.T, [loss.data, *metrics]


def _bends(z: Array, *batch: Any) -> list[Array]:
    """Rows do not affect one another, so one more backward pass for each output serves them all."""
    _, pull = vjp(grad(lambda z: _measure(z, *batch)[0]), z)
    return [pull(np.ones(z.shape) * unit)[0] for unit in np.eye(z.shape[1])]


_WORTH_COMPILING = 150_000  # Entries of z.
_compiled_slopes = Compiled(_slopes, library_only=True)
