"""Comparing whole models, for the tests of `nn`."""

import numpy as np

from tinygrad_vn.nn.saving import optimizer_state


def state_of(model):
    """All that training can change, in a form that `==` compares exactly."""
    values = model.named_values() | optimizer_state(model)
    return {
        "values": {name: np.asarray(value.payload).tolist() for name, value in values.items()},
        "layers": repr(model),
        "history": {name: list(figures) for name, figures in model.history.items()},
        "classes": None if model.classes is None else model.classes.tolist(),
        "features": model.feature_names,
        "epochs": model._epochs_done,
    }


def assert_same_weights(first, second, tolerance=0.0):
    for ours, theirs in zip(first.get_weights(), second.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def blobs(rows=60, classes=3, features=4, seed=0):
    """X (rows, features) in well-separated groups, and their class numbers, in mixed order."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % classes)
    return 2 * np.eye(features)[y] + 0.4 * rng.normal(size=(rows, features)), y
