"""Plot tanh and its first four derivatives. Each is `tg.grad` of the one before."""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_vn as tg


def derivative(f):
    """Each entry of f(x) depends on one entry of x, so the gradient of the sum is f′ at each."""
    return tg.grad(lambda x: np.sum(f(x)))


x = np.linspace(-4, 4, 401)
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
f = np.tanh
for name in ["tanh", "1st derivative", "2nd derivative", "3rd derivative", "4th derivative"]:
    axes.plot(x, f(x), label=name)
    print(f"{name:>14} at 1: {f(1.0):+.6f}")
    f = derivative(f)
axes.set(xlabel="x", title="tanh and its first four derivatives")
axes.grid(alpha=0.3)
axes.legend()
figure.savefig("tanh_derivatives.png", dpi=120)
print("wrote tanh_derivatives.png")
