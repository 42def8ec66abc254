from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tinygrad_vn as tg
from examples import parallel_search
from models import (
    cs431,
    exercise1_convolution,
    exercise1_mnist,
    exercise2_fashion,
    exercise3_convolution,
    exercise3_fashion,
    lenet,
    linear_regression,
    sigmoid_mlp,
)
from models.recipe import Recipe
from tinygrad_vn.datasets.download import cache_folder
from tinygrad_vn.datasets.images import MNIST, SAMPLE_FOLDER


@pytest.mark.parametrize(("table", "eta"), [("house_prices", 0.01), ("advertising", 1e-5)])
def test_linear_regression_takes_the_steps_of_the_lessons_loop(table, eta):
    X, y = getattr(tg.datasets, table)()
    start = np.random.default_rng(0).normal(size=X.shape[1] + 1)
    bare, ready = linear_regression.LinearRegression(start), tg.LinearRegression(start)
    bare.fit(X, y, eta)
    ready.fit(X, y, lr=eta, epochs=50)
    np.testing.assert_allclose(ready.theta_path, bare.theta_path, atol=1e-12)
    np.testing.assert_allclose(ready.history["loss"], bare.losses, rtol=1e-12)


def test_the_bare_network_gives_the_worked_example():
    network = sigmoid_mlp.SigmoidNetwork(sigmoid_mlp.EXAMPLE)
    L = network.loss([[1, -2]], [1])
    whys = [tg.explain(L, w, index=(0, 0)) for w in network.w]
    assert L.item() == pytest.approx(0.564745946018, abs=1e-12)
    assert [why.path_count for why in whys] == [3, 1, 1]
    expected = [-0.0303545019353, -0.0372522809321, -0.250154213889]
    assert [why.gradient for why in whys] == pytest.approx(expected, abs=1e-12)


def test_the_mlp_takes_the_steps_of_the_lessons_loop():
    bare, ready = sigmoid_mlp.SigmoidNetwork(sigmoid_mlp.EXAMPLE), tg.MLP([2, 3, 3, 1])
    ready.set_weights(sigmoid_mlp.EXAMPLE)
    losses = bare.fit(*sigmoid_mlp.XOR, steps=200)
    ready.fit(*sigmoid_mlp.XOR, epochs=200, verbose=False)
    np.testing.assert_allclose(ready.history["loss"], losses, rtol=1e-12)
    for ours, theirs in zip(ready.get_weights()[::2], bare.w, strict=True):
        np.testing.assert_allclose(ours, theirs.data, atol=1e-12)


def test_the_practicals_class_uses_its_rate_and_reloads_its_weights(tmp_path):
    (images, labels), (test_images, test_labels) = tg.datasets.mnist_sample()
    network, fresh = cs431.CS431_model(5, 64, 0.5, 0.2, seed=0), cs431.CS431_model()
    network.train(cs431.pixels(images), tg.one_hot(labels))
    network.save(tmp_path / "CS431_model")
    fresh.load(tmp_path / "CS431_model")
    assert np.mean(fresh.predict(cs431.pixels(test_images)) == test_labels) > 0.75
    assert len(network.model.history["val_loss"]) == 5


def test_the_practical_on_full_mnist():
    folder = cache_folder(MNIST)
    if not all((folder / name).exists() for name in MNIST.checksums):
        pytest.skip("full MNIST is not in the cache")
    (images, labels), _ = tg.datasets.mnist(folder)
    network = cs431.CS431_model(seed=0)
    history = network.train(cs431.pixels(images), tg.one_hot(labels))
    assert network.model.count_params() == 119_734
    assert 0.73 <= history["val_accuracy"][-1] <= 0.84
    assert 0.90 <= history["loss"][-1] <= 1.22


ON_THE_SAMPLE = ["--data", str(SAMPLE_FOLDER)]


@pytest.mark.parametrize(
    ("script", "arguments", "printed", "pictures"),
    [
        (linear_regression, [], "37.63421 -> 0.1175554", 5),
        (sigmoid_mlp, [], "classes [0 1 1 0]", 6),
        (cs431, ON_THE_SAMPLE, "119,734", 4),
        (exercise1_mnist, ON_THE_SAMPLE, "Test accuracy: 0.9", 2),
        (exercise2_fashion, ON_THE_SAMPLE, "Ankle boot", 4),
        (exercise3_fashion, ON_THE_SAMPLE, "Test accuracy: 0.9", 2),
        (lenet, ON_THE_SAMPLE, "Test accuracy: 0.9", 2),
        (exercise1_convolution, ON_THE_SAMPLE, "Test accuracy: 0.9", 2),
        (exercise3_convolution, ON_THE_SAMPLE, "Test accuracy: 0.9", 2),
    ],
)
def test_a_script_prints_its_figures_and_saves_its_pictures(
    tmp_path, monkeypatch, capsys, script, arguments, printed, pictures
):
    monkeypatch.chdir(tmp_path)
    if hasattr(script, "RECIPE"):
        size = 16 if script.RECIPE.filters else 128  # The moving statistics need 500 steps or so.
        monkeypatch.setattr(script, "RECIPE", replace(script.RECIPE, epochs=3, batch_size=size))
    script.main(arguments)
    assert printed in capsys.readouterr().out
    assert len(list(Path("pictures").iterdir())) == pictures


def test_the_exercises_use_settings_from_the_search():
    assert {exercise1_mnist.RECIPE, exercise3_fashion.RECIPE} <= set(parallel_search.CANDIDATES)
    chosen = {exercise1_convolution.RECIPE, exercise3_convolution.RECIPE}
    assert chosen <= set(parallel_search.CONVOLUTIONS)


def test_the_search_gives_the_same_scores_in_other_processes():
    rows, _ = tg.datasets.mnist_sample()
    recipes = [Recipe(hidden=(16,), epochs=2, lr=lr) for lr in (1e-6, 0.01)]
    scores = parallel_search.search(recipes, *rows, jobs=2)
    assert scores == parallel_search.search(recipes, *rows, jobs=1)
    assert scores[recipes[0]] < 0.3 < 0.8 < scores[recipes[1]]
