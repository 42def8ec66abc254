"""The first lesson on bare values: a line through house prices, by gradient descent."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import tinygrad_vn as tg

from .script import options, save


class LinearRegression:
    """h = θ₀x₀ + θ₁x₁ + … + θₙxₙ, with x₀ = 1. `theta` (n + 1,) is the start."""

    def __init__(self, theta: ArrayLike) -> None:
        self.theta = tg.Value(theta, label="θ")
        self.theta_path = np.array([self.theta.data])  # (steps + 1, n + 1)
        self.losses: list[float] = []  # Before each step.

    def __call__(self, X: NDArray[Any]) -> tg.Value:
        """h (m,) for the features X (m, n)."""
        with_x0 = np.column_stack([np.ones(len(X)), X])
        h: tg.Value = with_x0 @ self.theta
        return h.named("h")

    def loss(self, X: NDArray[Any], y: NDArray[Any]) -> tg.Value:
        """J = (1/m) Σ (h − y)², for y (m,)."""
        J: tg.Value = ((self(X) - y) ** 2).mean()
        return J.named("J")

    def fit(self, X: NDArray[Any], y: NDArray[Any], eta: float = 0.01, steps: int = 50) -> None:
        """Batch gradient descent at the learning rate η."""
        for _ in range(steps):
            J = self.loss(X, y)
            self.theta.zero_grad()
            J.backward()  # ∂J/∂θⱼ = (2/m) Σ (h − y) xⱼ
            self.theta.data -= eta * self.theta.grad
            self.losses.append(J.item())
            self.theta_path = np.vstack([self.theta_path, self.theta.data])

    def predict(self, X: NDArray[Any]) -> NDArray[Any]:
        """h (m,) as plain numbers."""
        return np.array(self(X).data)


def main(argv: Sequence[str] | None = None) -> None:
    out = options(__doc__, argv).out
    X, y = tg.datasets.house_prices()
    from_zero = LinearRegression([0, 0])
    model = LinearRegression(np.random.default_rng(0).normal(size=2))
    for name, run in (("zero", from_zero), ("a random start", model)):
        run.fit(X, y)
        first, *_, last = run.losses
        print(f"House prices from {name}: theta = {run.theta.data}, loss {first:.7g} -> {last:.7g}")
    print(f"Least squares: theta = {tg.LinearRegression().fit(X, y).theta}")

    units: dict[str, Any] = {"xlabel": "area (100 m²)", "ylabel": "price (ten taels of gold)"}
    save(tg.plot.scatter(X, y, **units), out / "houses_data.png")
    save(tg.plot.history(model.losses, xlabel="step"), out / "houses_loss.png")
    save(tg.plot.fitted_line(model, X, y, **units), out / "houses_line.png")
    save(tg.plot.descent_path(model, X, y), out / "houses_descent.png")

    X, y = tg.datasets.advertising()
    raw = LinearRegression(np.zeros(4))
    raw.fit(X, y)
    print(f"\nAdvertising at the same rate: loss {raw.losses[0]:.4g} -> {raw.losses[-1]:.4g}")
    print(f"Its features reach {X.max():g}, so each step overshoots further than the last.")
    best = tg.LinearRegression().fit(X, y)
    print(f"tg.LinearRegression scales them: theta = {best.theta}, R^2 {best.score(X, y):.4f}")
    save(tg.plot.fitted_line(best, X, y), out / "advertising_fit.png")


if __name__ == "__main__":
    main()
