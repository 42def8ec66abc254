import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.nn import Dense, Sequential

X = np.random.default_rng(0).normal(size=(40, 3))


@pytest.mark.parametrize("compiled", [False, True])
def test_a_classifier_scores_its_accuracy_without_being_asked_for_that_metric(compiled):
    model, y = Sequential([Dense(3, "softmax")], input_shape=3, seed=0), X.argmax(1)
    if compiled:
        model.compile(loss="categorical_crossentropy")
    assert model.score(X, y) == model.score(X, np.eye(3)[y]) == np.mean(model.classify(X) == y)


def test_several_outputs_score_the_mean_of_their_r2():
    model, y = tg.MLP([3, 4, 2], output="linear", seed=0), X[:, :2] * [1, 100]
    each = 1 - np.mean((model.predict(X) - y) ** 2, axis=0) / y.var(axis=0)
    assert model.score(X, y) == pytest.approx(each.mean())


def test_an_mlp_learns_tiny_targets_by_rmsprop():
    model = tg.MLP([3, 8, 1], "tanh", output="linear", seed=0)
    model.compile(loss="mse", optimizer="rmsprop").fit(X, 1e-5 * X[:, 0], 500, verbose=False)
    assert model.score(X, 1e-5 * X[:, 0]) > 0.9
