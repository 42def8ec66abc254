import numpy as np
import pytest
from model_state import blobs, state_of

import tinygrad_vn as tg

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def test_the_lessons_network_learns_xor_on_nearly_every_seed():
    models = [tg.MLP([2, 3, 3, 1], seed=seed).fit(*XOR, verbose=False) for seed in range(20)]
    assert sum(model.classify(XOR[0]).tolist() == XOR[1] for model in models) >= 19
    assert len(models[0].history["loss"]) == 5000


@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 0), (1000, 0), (0.001, 0), ([1, 0.001], 0), (1, 2000)]
)
def test_the_defaults_learn_a_circle_at_any_scale(scale, offset):
    points = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    X, y = points * scale + offset, np.hypot(*points.T) < 0.8
    model = tg.MLP([2, 8, 1], seed=0).fit(X[:300], y[:300], verbose=False)
    assert model.evaluate(X[300:], y[300:])["accuracy"] >= 0.95


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu", "gelu"])
def test_regression_predicts_in_the_targets_units(activation):
    X = np.linspace(0, 300, 64)
    y = 1e6 + (X - 100) ** 2
    model = tg.MLP([1, 16, 1], activation, output="linear", seed=0).fit(X, y, verbose=False)
    assert tg.metrics.r2(y, model.predict(X)) > 0.99


@pytest.mark.parametrize("scales", [[1e-9], [1e5, 1e-3]])
def test_regression_learns_every_target_whatever_its_scale(scales):
    X = np.linspace(-1, 1, 64)
    y = np.outer(X**2, scales)
    model = tg.MLP([1, 16, len(scales)], "tanh", output="linear", seed=0).fit(X, y, verbose=False)
    for actual, predicted in zip(y.T, model.predict(X).reshape(64, -1).T, strict=True):
        assert tg.metrics.r2(actual, predicted) > 0.99


def test_raw_pixels_train_as_pixels_divided_by_255_do(tmp_path):
    (images, labels), _ = tg.datasets.mnist_sample()
    X = images.reshape(-1, 784)
    raw, divided = (
        tg.MLP([784, 10], seed=0).fit(pixels, labels, epochs=1, verbose=False)
        for pixels in (X, X / 255)
    )
    assert len(divided.layers) == 1
    raw.save_weights(tmp_path / "raw")
    reloaded = tg.MLP([784, 10]).load_weights(tmp_path / "raw")
    np.testing.assert_allclose(reloaded.predict(X), divided.predict(X / 255), atol=1e-9)


def test_chosen_weights_keep_the_raw_features():
    X, y = blobs()
    chosen = tg.MLP([4, 3], seed=0)
    chosen.weights["w1_1_1"] = 0.5
    assert len(chosen.fit(X + 4, y, epochs=1, verbose=False, jit=False).layers) == 1


def test_giving_the_default_rate_changes_nothing():
    X, y = tg.datasets.advertising()
    plain, rated = (
        tg.MLP([3, 8, 1], "relu", output="linear", seed=0).fit(X, y, 20, verbose=False, **options)
        for options in ({}, {"lr": 0.003})
    )
    assert state_of(plain) == state_of(rated)


@pytest.mark.parametrize("seed", range(3))
def test_the_defaults_do_not_overfit_a_small_noisy_table(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2300, 10))
    y = (
        150 + 55 * X[:, :3].sum(axis=1) / 3**0.5 + 55 * rng.normal(size=len(X))
    )  # R² is at best 0.5.
    model = tg.MLP([10, 48, 1], "relu", output="linear", seed=0).fit(X[:300], y[:300], verbose=0)
    assert tg.metrics.r2(y[300:], model.predict(X[300:])) > 0.38


def test_the_trial_for_the_number_of_epochs_leaves_no_trace():
    X, y = blobs()
    chosen = tg.MLP([4, 5, 3], "relu", seed=0).fit(X, y, verbose=False)
    told = tg.MLP([4, 5, 3], "relu", seed=0).fit(X, y, len(chosen.history["loss"]), verbose=False)
    assert state_of(chosen) == state_of(told)


def test_the_output_follows_from_the_sizes():
    assert tg.MLP([2, 3, 1]).predict(XOR[0]).shape == (4,)
    probabilities = tg.MLP([2, 3, 5]).predict(XOR[0])
    assert probabilities.dtype == np.float64
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    with pytest.raises(ValueError, match=r"\[2, 3, 1\]"):
        tg.MLP([2])
