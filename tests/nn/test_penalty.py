"""`l2`: in the figures, the steps, the default fit, explanations and files."""

from functools import partial

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.nn import LSTM, Dense, Embedding, LayerNormalization, Sequential
from tinygrad_vn.nn.training import train_step

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(23, 3)), RNG.normal(size=23)
SUMMED = partial(tg.losses.mse, reduction="sum")


def network(l2, loss="mse", optimizer="sgd"):
    model = Sequential([Dense(4, "tanh"), Dense(1)], input_shape=3, seed=0, dtype="float64")
    model.set_weights([w + 0.1 for w in model.get_weights()])
    return model.compile(loss=loss, optimizer=optimizer, metrics=["mae"], l2=l2)


def squares(*tensors):
    return sum(np.sum(w.data**2) for w in tensors)


@pytest.mark.parametrize("loss", ["mse", SUMMED])
@pytest.mark.parametrize("size", [1, 5, 23])
def test_the_figures_hold_the_penalty_once_at_any_batch_size(loss, size):
    model, expected = network(0.3, loss), network(0, loss).evaluate(X, Y)
    expected["loss"] += 0.3 * squares(*(layer.w for layer in model.layers))
    assert model.evaluate(X, Y, size) == pytest.approx(expected)
    for rows in (10, 23):  # What was compiled for fewer rows must not serve for more.
        model.fit(X[:rows], Y[:rows], 1, size, lr=0, validation_data=(X, Y), verbose=False)
    for name in ("loss", "val_loss"):
        assert model.history[name] == pytest.approx([expected["loss"]])


@pytest.mark.parametrize("loss", ["mse", SUMMED])
def test_a_native_step_shrinks_the_weights_and_not_the_biases(loss):
    model, plain = network(0.3, loss), network(0, loss)
    start = model.get_weights()
    for each in (model, plain):
        each.fit(X, Y, lr=0.01, verbose=False)
    for w, ours, theirs in zip(start, model.get_weights(), plain.get_weights(), strict=True):
        np.testing.assert_allclose(theirs - ours, 0.01 * 0.6 * w * (w.ndim > 1), atol=1e-12)
    report = model._loop(train_step, None).report()
    assert (report.compiled, report.numpy_calls) == (True, 0)


def test_each_parameter_with_two_axes_counts_once():
    class Own(tg.nn.Module):
        def build(self, input_shape, rng):
            self.mix, self.gain = tg.Value(np.ones((2, 2))), tg.Value(np.ones(2))

        def forward(self, x):
            return x @ self.mix * self.gain

    words, lstm, own, twice = Embedding(5, 3), LSTM(2), Own(), Dense(2)
    model = Sequential([words, lstm, LayerNormalization(), own, twice, twice], seed=0)
    data = np.ones((2, 4)), np.ones((2, 2))
    plain, penalised = (model.compile(loss="mse", l2=l2).evaluate(*data)["loss"] for l2 in (0, 1))
    expected = squares(words.w, lstm.w, lstm.u, own.mix, twice.w)
    assert penalised - plain == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("l2", [-1, np.nan, np.inf, "0.1"])
def test_a_bad_factor_is_refused(l2):
    for make in (network, lambda l2: tg.LogisticRegression(l2=l2)):
        with pytest.raises((TypeError, ValueError), match="l2 must be"):
            make(l2)


@pytest.mark.parametrize("l2", [1e-6, 0.1, 1e4])
@pytest.mark.parametrize(("loss", "divisor"), [("mse", len(X)), (SUMMED, 1)])
def test_ridge_is_the_closed_form_also_with_copied_and_constant_columns(l2, loss, divisor):
    A = np.c_[X * [1, 100, 0.01] + 50, X[:, 0], np.full(len(X), 7)]
    model = tg.LinearRegression(l2=l2).compile(loss=loss).fit(A, Y)
    centred = A - A.mean(axis=0)
    w = np.linalg.solve(centred.T @ centred + divisor * l2 * np.eye(5), centred.T @ Y)
    assert model.converged
    np.testing.assert_allclose(model.theta, [Y.mean() - A.mean(axis=0) @ w, *w], 1e-5, 1e-7)


@pytest.mark.parametrize(("lang", "route"), [("en", "via R"), ("vi", "qua R")])
def test_the_penalty_is_a_path_of_its_own(lang, route):
    model, plain = network(0.3), network(0)
    why, without = (m.explain(X[0], Y[0], "w1_2_1", lang=lang) for m in (model, plain))
    expected = [without.gradient, 0.6 * model.weights["w1_2_1"]]
    assert sorted(path.value for path in why.paths) == pytest.approx(sorted(expected))
    assert all(part in why.text() for part in (route, "L = L₀ + R", "2·λ·w⁽¹⁾₂₁"))
    assert len(model.explain(X[0], Y[0], "b1_1").paths) == 1
    assert "L₀" not in without.text()


@pytest.mark.parametrize("loss", ["mse", SUMMED])
def test_a_resumed_fit_equals_an_uninterrupted_one(loss, tmp_path):
    whole, half = (network(0.1, loss, "rmsprop").fit(X, Y, n, 5, verbose=False) for n in (4, 2))
    half.save(tmp_path / "half")
    resumed = tg.load(tmp_path / "half").fit(X, Y, 2, 5, verbose=False)
    np.testing.assert_equal(resumed.get_weights(), whole.get_weights())
    assert resumed.history["loss"] == whole.history["loss"][2:]


def test_a_loaded_linear_model_keeps_its_penalty_until_it_is_given_another(tmp_path):
    model = tg.LinearRegression(l2=0.5).fit(X, Y)
    model.save(tmp_path / "ridge")
    loaded = tg.load(tmp_path / "ridge").compile(loss="mse")
    np.testing.assert_allclose(loaded.fit(X, Y).theta, model.theta)
    loaded.compile(loss="mse", l2=0).fit(X, Y)
    np.testing.assert_allclose(loaded.theta, tg.LinearRegression().fit(X, Y).theta)


@pytest.mark.parametrize("weight", ["b1_1", "w1_1_1"])
def test_on_a_batch_the_datas_loss_and_the_penalty_are_each_stated_once(weight):
    model = tg.MLP([2, 2, 1], seed=0).compile(loss="mse", l2=0.1)
    text = str(model.explain([[1, 2], [3, 4]], [0, 1], weight))
    assert text.count("\n  L₀ = ((ŷ⟨1⟩ − y⟨1⟩)² + (ŷ⟨2⟩ − y⟨2⟩)²)/2") == 1
    assert text.count("\n  L₀ = ") == text.count("\n  R = ") == 1
