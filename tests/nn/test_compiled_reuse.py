"""A model keeps its compiled code between calls, and never uses it once it is out of date."""

import pickle

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.nn import sequential
from tinygrad_vn.nn.training import train_step

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(50, 20)), rng.integers(3, size=50)


def make():
    layers = [tg.nn.Dense(8, "tanh"), tg.nn.Dropout(0.2), tg.nn.Dense(3, "softmax")]
    model = tg.nn.Sequential(layers, input_shape=20, seed=0, dtype="float64")
    return model.compile(loss="categorical_crossentropy", optimizer=tg.optim.SGD(momentum=0.5))


CHANGES = {
    "nothing": lambda model: None,
    "weight": lambda model: model.weights.__setitem__("w1_1_1", 3),
    "rate": lambda model: setattr(model.optimizer, "lr", 0.5),
    "momentum": lambda model: setattr(model.optimizer, "momentum", 0.9),
    "schedule": lambda model: setattr(model.optimizer, "schedule", tg.optim.StepSchedule(every=2)),
    "dropout": lambda model: setattr(model.layers[1], "rate", 0.6),
    "activation": lambda model: setattr(model.layers[0], "activation", "relu"),
    "frozen": lambda model: setattr(model.layers[0].w, "requires_grad", False),
    "new value": lambda model: setattr(model.layers[0], "b", tg.Value(np.ones(8))),
    "loss": lambda model: model.compile(loss="mse", optimizer=model.optimizer),
    "layer": lambda model: model.add(tg.nn.Dense(3, "softmax")),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_between_calls_takes_effect(change, monkeypatch):
    monkeypatch.setattr(sequential, "_WORTH_COMPILING", 0)
    ours, eager = make(), make()
    for _ in range(2):
        for model, jit in ((ours, True), (eager, False)):
            model.fit(X, Y, batch_size=25, jit=jit, verbose=False)
        np.testing.assert_allclose(ours.predict(X), eager(X).data, atol=1e-12)
        for model in (ours, eager):
            model.predict(X[:1])
            change(model)
        np.testing.assert_allclose(ours.predict(X[:1]), eager(X[:1]).data, atol=1e-12)


def test_predicting_one_row_between_many_fits_compiles_once():
    model = make()
    reports = []
    for _ in range(25):
        model.fit(X, Y, batch_size=25, verbose=False)
        np.testing.assert_allclose(model.predict(X[0]), model(X[0]).data, atol=1e-12)
        reports += [model._kept[id(model)][1].report(), model._loop(train_step, None).report()]
    assert len(set(map(id, reports))) == 2
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(X[0]), model.predict(X[0])
    )


@pytest.mark.parametrize(
    ("row", "message"), [(np.full(20, np.nan), r"X\[0\] is NaN"), (np.zeros((2, 10)), "shape")]
)
def test_one_bad_row_is_refused_after_good_ones(row, message):
    model = make()
    model.predict(X[0])
    with pytest.raises(ValueError, match=message):
        model.predict(row)
