"""Gradient descent that is as quick on raw, correlated features as on ideal ones."""

from typing import Any

import numpy as np

from ..engine.value import Value
from ..optim import Optimizer
from .batches import Batches
from .data import Array, Data, in_blocks
from .layers import mean_and_std


class WhitenedDescent(Optimizer):
    """Descent on the `w` and `b` of one dense layer, as if its features had been whitened.

    Whitened features are centred, uncorrelated and of variance 1, which makes the squared error
    a round bowl. Each gradient is carried into those coordinates and the step is carried back, so
    the weights stay in the data's units and the data is never copied.

    The weights move once in each epoch, by the gradient over all rows. A step for each batch would
    never settle on the best weights.

    Args:
        size: The rows in each batch.
        summed: Whether the loss is the sum of its terms. `lr` is the rate for their mean.
        damping: Added to each variance first, so that directions in which the features hardly
            vary are learnt last, as plain descent would learn them.

    Attributes:
        slope: The length of the latest gradient in whitened coordinates.
    """

    def __init__(
        self,
        w: Value,
        b: Value,
        data: Data,
        size: int,
        summed: bool,
        *,
        lr: float,
        momentum: float = 0,
        damping: float = 0,
    ) -> None:
        mean, directions, spreads, std = _principal_axes(data)
        weight = 1 if data.weights is None else float(data.weights.mean())
        super().__init__([w, b], lr=lr / weight / (len(data.X) * b.size if summed else 1))
        batches = Batches(len(data.X), size)
        self._batches = batches.per_epoch
        if self._batches > 1:  # State that is not needed would still slow a short fit.
            self._shares = [
                1.0 if summed else float(n / batches.rows) for n in batches.sizes[[0, -1]]
            ]
            self.batches_done = Value(0.0, requires_grad=False)
            self.w_total, self.b_total = _zeros_like(w), _zeros_like(b)
        basis = directions / np.sqrt(spreads**2 + damping) / std[:, None]
        self._mean, self._basis = mean.astype(w.dtype)[:, None], basis.astype(w.dtype)
        self.momentum = momentum
        self.slope = Value(0.0, requires_grad=False)
        self.w_velocity, self.b_velocity = _zeros_like(w), _zeros_like(b)
        if np.count_nonzero(directions.any(axis=0)) < len(mean):
            # No step can move the weights in a direction that the data lacks, so they start at
            # zero there: a constant feature gets no weight, and copies share theirs equally.
            w.data = directions @ (directions.T @ (w.payload * std[:, None])) / std[:, None]

    def step(self) -> None:
        w, b = self.params
        w_grad, b_grad, due = (w.grad, b.grad, None) if self._batches == 1 else self._gathered()
        white = self._basis.T @ (w_grad - self._mean * b_grad)
        self.slope.data = ((white * white).sum() + (b_grad * b_grad).sum()) ** 0.5
        w_step = self._basis @ white
        b_step = b_grad - (self._mean * w_step).sum(axis=0)
        for p, step, velocity in ((w, w_step, self.w_velocity), (b, b_step, self.b_velocity)):
            faster = self.momentum * velocity.payload + step
            change = self.lr * (step + self.momentum * faster)
            velocity.data = faster if due is None else np.where(due, faster, velocity.payload)
            p.data -= change if due is None else np.where(due, change, 0)

    def _gathered(self) -> tuple[Any, Any, Any]:
        """The gradients of w and b over this epoch so far, and whether this batch is its last."""
        done = self.batches_done.data + 1
        due = done >= self._batches
        self.batches_done.data = np.where(due, 0.0, done)
        full, last = self._shares
        totals = []
        for p, kept in zip(self.params, (self.w_total, self.b_total), strict=True):
            totals.append(kept.payload + np.where(due, last * p.grad, full * p.grad))
            kept.data = np.where(due, 0, totals[-1])
        return totals[0], totals[1], due


def _zeros_like(p: Value) -> Value:
    return Value(np.zeros(p.shape, p.dtype), requires_grad=False)


def _principal_axes(data: Data) -> tuple[Array, Array, Array, Array]:
    """The features' means, the directions and spreads of their standardised form, and their stds.

    QR, block by block, keeps the digits that forming XᵀX would lose on correlated features.
    """
    X, weights = data.X, data.weights
    _, mean, std = mean_and_std([X])
    if weights is not None:
        mean = np.einsum("i,ij->j", weights, X, dtype=np.float64) / weights.sum()
    constant = std == 0
    std = np.where(constant, 1, std)
    factor: Any = np.empty((0, len(mean)))
    start = 0
    for block in in_blocks(X, max(2**17, 4 * len(mean) ** 2)):
        rows = np.where(constant, 0, (block - mean) / std)
        if weights is not None:
            rows *= np.sqrt(weights[start : start + len(rows), None] / weights.mean())
        factor, start = np.linalg.qr(np.vstack([factor, rows]), mode="r"), start + len(rows)
    _, spreads, directions = np.linalg.svd(factor / np.sqrt(len(X)), full_matrices=False)
    # Below this, a spread is only the rounding of the data.
    precision = np.finfo(X.dtype if X.dtype.kind == "f" else np.float64).eps
    noise = max(1e-11, 4 * precision * np.max(np.where(constant, 0, np.hypot(mean / std, 1))))
    real = spreads > noise * max(spreads[0], 1)
    return mean, directions.T * real, np.where(real, spreads, 1), std
