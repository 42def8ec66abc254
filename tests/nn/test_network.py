import numpy as np
import pytest
from model_state import assert_same_weights, blobs

import tinygrad_vn as tg
from tinygrad_vn.nn import Dense, Dropout, Flatten, Module, Rescale, Sequential, Standardize


def test_the_lessons_spelling_and_its_summary(capsys):
    model = Sequential()
    model.add(Dense(120, input_shape=(784,)))
    for units, activation in [(120, "sigmoid"), (84, "sigmoid"), (10, "softmax")]:
        model.add(Dense(units, activation=activation))
    model.summary()
    counts = [line.split()[-1] for line in capsys.readouterr().out.splitlines() if "," in line]
    assert counts == ["94,200", "14,520", "10,164", "850", "119,734"]
    w, b, *_ = model.get_weights()
    assert (w.dtype, b.any()) == (np.float32, False)
    assert np.abs(w).max() == pytest.approx(np.sqrt(6 / (784 + 120)), rel=1e-3)


def test_a_seed_fixes_the_weights_however_the_model_is_put_together():
    at_once = Sequential([Dense(3), Dense(2)], input_shape=4, seed=1)
    late = Sequential(seed=1).add(Dense(3)).add(Dense(2))
    late.predict(np.ones((1, 4)))
    nested = Sequential([Sequential([Dense(3)]), Dense(2)], input_shape=4, seed=1)
    assert_same_weights(at_once, late)
    assert dict(nested.weights) == dict(at_once.weights)
    assert dict(Sequential([Dense(3), Dense(2)], input_shape=4).weights) != dict(at_once.weights)


def test_a_weights_name_is_layer_source_target():
    model = Sequential([Rescale(2), Dense(3), Dropout(0.5), Dense(4)], input_shape=2)
    model.weights["w2_1_3"], model.weights["b1_3"] = 7, 8
    _, b1, w2, _ = model.get_weights()
    assert (w2[0, 2], b1[2], len(model.weights)) == (7, 8, 25)
    for name in ["w2_4_1", "w2_0_1", "w3_1_1", "w2_1", "theta_1"]:
        with pytest.raises(KeyError, match="w2_1_1 to w2_3_4"):
            model.weights[name]


@pytest.mark.parametrize("bias", [np.ones(3), [np.nan, 0], [1e300, 0], ["a", "b"]])
def test_set_weights_sets_all_or_none(bias):
    model = Sequential([Dense(2)], input_shape=2)
    before = dict(model.weights)
    with pytest.raises((TypeError, ValueError), match="b1"):
        model.set_weights([np.ones((2, 2)), bias])
    assert dict(model.weights) == before


def test_weights_go_in_and_out_as_copies():
    model, given = Sequential([Dense(1)], input_shape=1), np.ones((1, 1), np.float32)
    model.set_weights([given, [0]])
    given[:] = model.get_weights()[0][:] = 5
    assert model.weights["w1_1_1"] == 1


def test_a_loop_of_your_own_takes_the_steps_of_fit():
    X, y = blobs()
    ours, fitted = tg.MLP([4, 5, 3], seed=0), tg.MLP([4, 5, 3], seed=0)
    for _ in range(3):
        ours.zero_grad()
        tg.losses.categorical_crossentropy(ours(X), y).backward()
        for p in ours.parameters():
            p.data -= 0.1 * p.grad
    assert_same_weights(ours, fitted.fit(X, y, 3, 60, lr=0.1, verbose=False), 1e-12)


def test_dropout_acts_only_in_training_with_a_new_mask_each_time():
    model, x = Sequential([Dropout(0.25)], input_shape=100, seed=0), np.ones((200, 100))
    first, second = (model(x, training=True).data for _ in range(2))
    assert np.unique(first).tolist() == pytest.approx([0, 4 / 3])
    assert np.mean(first == 0) == pytest.approx(0.25, abs=0.01)
    assert np.mean((first == 0) & (second == 0)) == pytest.approx(0.25**2, abs=0.01)
    assert (model.predict(x) == 1).all()


def test_standardize_measures_the_first_training_rows_after_earlier_layers():
    X = np.random.default_rng(0).normal(1e7, 3, (50, 2, 2))
    X[:, 0, 0] = 4
    scaling = [Flatten(), Rescale(2, 1), Standardize()]
    model = Sequential([*scaling, Dense(1)], dtype="float64").compile(loss="mse")
    model.fit(X, np.zeros(50), validation_split=0.2, verbose=False, jit=False)
    model.fit(X + 1, np.zeros(50), lr=0, verbose=False, jit=False)
    seen = Sequential(scaling, dtype="float64").predict(X[:40])
    np.testing.assert_allclose([seen.mean(0), seen.std(0)], [[0] * 4, [0, 1, 1, 1]], atol=1e-8)


class Residual(Module):
    def __init__(self, units):
        self.inner, self.gain, self.modes = [Dense(units, "tanh")], tg.Value(0.5), set()

    def build(self, input_shape, rng):
        self.back = tg.Value(rng.normal(size=(self.inner[0].units, *input_shape)))

    def forward(self, x):
        self.modes.add(self.training)
        self.latest = self.inner[0](x)
        return x + self.gain * self.latest @ self.back


def test_a_modules_values_are_its_parameters_and_all_of_them_train():
    layer = Residual(2)
    model = Sequential([layer, Dense(3, "softmax")], input_shape=4, seed=0)
    model.predict(blobs()[0])
    assert list(layer.named_values()) == ["inner.0.w", "inner.0.b", "gain", "back"]
    assert layer.modes == {False}
    before = model.get_weights()
    model.compile(loss="categorical_crossentropy").fit(*blobs(), verbose=False)
    assert all((old != new).all() for old, new in zip(before, model.get_weights(), strict=True))
    assert {p.dtype.name for p in model.parameters()} == {"float32"}
    assert (layer.modes, layer.training) == ({False, True}, False)


def test_layers_that_were_refused_can_be_used_again():
    first = Dense(3)
    with pytest.raises(ValueError, match=r"layer 2 has input_shape=\(5,\), but gets shape \(3,\)"):
        Sequential([first, Dense(1, input_shape=5)], input_shape=2)
    assert Sequential([first], input_shape=7).count_params() == 24


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Dense(1, "softmax"), "sigmoid"),
        (lambda: Dense(2, "rleu"), "choose from.*relu"),
        (lambda: Dense(0), "units"),
        (lambda: Dropout(1), "dropout rate"),
        (lambda: Sequential([Dense]), r"is a class.*calling it: Dense\("),
        (lambda: Sequential([Dense(1)]).summary(), "no weights yet"),
        (lambda: Sequential().predict([[1]]), "no layers"),
        (lambda: Sequential([Dense(1)]).fit([1], [1]), "compile"),
        (lambda: Sequential().compile(loss="hinge"), "unknown loss"),
        (lambda: Sequential().compile(loss="mse", metrics=["f1"]), "unknown metric"),
        (lambda: tg.LinearRegression(theta=[0, 1]).classify([1]), "use predict"),
    ],
)
def test_a_mistake_in_making_a_model_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
