"""A student's mistake gets a message that says what to write."""

import re

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.nn import Dense, Sequential

X, Y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])

MISTAKES = [
    (lambda _: tg.MLP(2, 3, 1), "MLP([2, 3, 3, 1]"),
    (lambda _: tg.MLP([2, 1], lr=0.1), "model.fit(X, y, lr=0.01)"),
    (lambda _: tg.LinearRegression(epochs=5), "model.fit(X, y, epochs=50)"),
    (lambda _: tg.LogisticRegression(random_state=0), "seed=0"),
    (lambda _: tg.LinearRegression().predict(X), "fit it first, with model.fit(X, y)"),
    (lambda _: Sequential(Dense(3), Dense(1)), "Sequential([Dense("),
    (lambda _: Sequential([Dense(3), "relu"]), 'Dense(10, "relu")'),
    (lambda _: Dense(784, 120), "Dense(120)"),
    (lambda _: Dense(10, input_dim=784), "input_shape=(784,)"),
    (lambda _: tg.MLP([2, 3]).fit(X, [1, 2, 3, 1]), "pass y - 1"),
    (lambda _: tg.MLP([4, 1]).predict(np.ones((2, 2))), "X.reshape(-1, 4)"),
    (lambda model: model.compile("adam", "mse"), "model.compile(loss="),
    (lambda model: model.compile(loss="mse", optimizer=tg.optim.SGD), "calling it: SGD("),
    (lambda model: model.fit(X, Y, learning_rate=0.1), "lr=0.01"),
    (lambda model: model.fit(X, Y, epoch=3), "epochs=10"),
    (lambda model: model.fit(X, Y, callbacks=["stop"]), "function(model, epoch, logs)"),
    (lambda model: model.fit(X, Y + 1), "Pass y == 2"),
    (lambda model: model.fit(X, [0, 1, 2, 3]), "one unit for each class"),
    (lambda model: model.explain(X[0], "w1_1_1"), "model.explain(x, y, "),
    (lambda model: model.explain(X[0], Y, "w1_1_1"), "X[0], y[0]"),
]


@pytest.mark.parametrize(("mistake", "advice"), MISTAKES, ids=[advice for _, advice in MISTAKES])
def test_a_mistake_is_answered_with_what_to_write(mistake, advice):
    with pytest.raises((TypeError, ValueError), match=re.escape(advice)):
        mistake(tg.MLP([2, 3, 1]))


def test_an_error_from_inside_a_call_keeps_its_own_message():
    with pytest.raises(TypeError, match=r"^epochs must be a whole number, not 0\.5$"):
        tg.MLP([2, 1]).fit(X, Y, 0.5)


def test_predict_and_evaluate_accept_the_verbose_of_keras_code():
    model = tg.MLP([2, 1])
    assert model.predict(X, verbose=0).tolist() == model.predict(X).tolist()
    assert model.evaluate(X, Y, verbose=0) == model.evaluate(X, Y)
