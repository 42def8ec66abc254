"""Fit a damped wave to noisy measurements. The Jacobian gives the steps and the error bars."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import least_squares

import tinygrad_vn as tg

NAMES, TRUTH = ["amplitude", "decay", "frequency", "phase"], np.array([2.0, 0.4, 3.0, 0.5])


def wave(parameters, t):
    amplitude, decay, frequency, phase = parameters
    return amplitude * np.exp(-decay * t) * np.cos(frequency * t + phase)


t = np.linspace(0, 6, 80)
measured = wave(TRUTH, t) + np.random.default_rng(0).normal(0, 0.1, len(t))


def residuals(parameters):
    return wave(parameters, t) - measured


guess = np.array([1.0, 1.0, 2.5, 0.0])
fit = least_squares(residuals, guess, jac=tg.jacobian(residuals))

J = tg.jacobian(residuals)(fit.x)  # (80, 4): how each residual changes with each parameter
noise = np.sum(fit.fun**2) / (len(t) - len(guess))
errors = np.sqrt(noise * np.diag(np.linalg.inv(J.T @ J)))
for name, found, error, true in zip(NAMES, fit.x, errors, TRUTH, strict=True):
    print(f"{name:>9} = {found:.2f} ± {error:.2f}   (true value {true})")

fine = np.linspace(0, 6, 400)
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
axes.plot(t, measured, "k.", label="measured")
axes.plot(fine, wave(guess, fine), "--", color="gray", label="first guess")
axes.plot(fine, wave(fit.x, fine), label="fit")
axes.set(xlabel="t", ylabel="y", title="A damped wave, fitted by least squares")
axes.legend()
figure.savefig("curve_fit.png", dpi=120)
print("wrote curve_fit.png")
