"""Minimise Rosenbrock's function with SciPy, which gets its gradient and Hessian from us."""

import numpy as np
from scipy.optimize import minimize

import tinygrad_vn as tg


def rosenbrock(x):
    """A narrow, curved valley, lowest at (1, 1)."""
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


start = np.array([-1.2, 1.0])
runs = {
    "no derivatives": minimize(rosenbrock, start, method="Nelder-Mead"),
    "gradient": minimize(tg.value_and_grad(rosenbrock), start, jac=True, method="BFGS"),
    "gradient and Hessian": minimize(
        rosenbrock,
        start,
        jac=tg.grad(rosenbrock),
        hess=tg.hessian(rosenbrock),
        method="trust-exact",
    ),
}
for name, run in runs.items():
    print(f"{name:>20}: {run.nfev:4} evaluations, x = {run.x.round(3)}")
