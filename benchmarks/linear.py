"""The default fits of the linear models beside scikit-learn's with no penalty."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tinygrad_vn as tg

from .timing import OURS, Result, race

CLASSES = 10
Array = np.ndarray[Any, Any]


def _drawn(rng: np.random.Generator, rows: int, width: int, likeness: float) -> list[Array]:
    """Normal features, each correlated by `likeness` with the last, and a target for each model."""
    X = rng.normal(size=(rows, width))
    for j in range(1, width):
        X[:, j] = likeness * X[:, j - 1] + np.sqrt(1 - likeness**2) * X[:, j]
    z = X @ rng.normal(size=(width, CLASSES)) / np.sqrt(width)
    values, signs = z[:, 0] + rng.normal(size=rows), z[:, 0] + rng.logistic(size=rows) > 0
    return [X, values, signs.astype(int), (z + rng.gumbel(size=z.shape)).argmax(axis=1)]


def _tables(seed: int) -> Iterator[tuple[str, list[Array]]]:
    rng = np.random.default_rng(seed)
    yield "tall", _drawn(rng, 200_000, 30, 0)
    yield "wide", _drawn(rng, 5_000, 784, 0)
    yield "correlated", _drawn(rng, 20_000, 100, 0.99)
    (images, digits), _ = tg.datasets.mnist_sample()
    yield "MNIST", [images.reshape(len(images), -1) / 255, 1.0 * digits, digits % 2, digits]


def _fit(make: Any, X: Array, y: Array) -> Any:
    with warnings.catch_warnings(action="ignore"):  # scikit-learn may stop at its 100 steps.
        return make().fit(X, y)


def linear(seed: int) -> Iterator[Result]:
    """Default linear, logistic and softmax fits, with the loss that each reaches."""
    from sklearn.linear_model import LinearRegression, LogisticRegression

    unpenalised = partial(LogisticRegression, C=np.inf)
    pairs = {
        tg.LinearRegression: LinearRegression,
        tg.LogisticRegression: unpenalised,
        tg.SoftmaxRegression: unpenalised,
    }
    for name, (X, *targets) in _tables(seed):
        for (ours, theirs), y in zip(pairs.items(), targets, strict=True):
            fits = {OURS: partial(_fit, ours, X, y), "scikit-learn": partial(_fit, theirs, X, y)}
            work = f"`{ours.__name__}`, {name}, {len(X):,} × {X.shape[1]}"
            result = race(work, 1, {**fits}, rounds=3)
            model, peer = (fit() for fit in fits.values())
            reached = model.evaluate(X, y)["loss"]
            model.theta = np.column_stack([peer.intercept_, np.atleast_2d(peer.coef_)])
            result.note = f"loss {reached:.10g} against {model.evaluate(X, y)['loss']:.10g}"
            yield result
