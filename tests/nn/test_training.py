import io
import signal
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from model_state import assert_same_weights, blobs, state_of

import tinygrad_vn as tg
from tinygrad_vn import optim
from tinygrad_vn.nn import (
    Callback,
    Dense,
    Dropout,
    EarlyStopping,
    Module,
    Sequential,
    Standardize,
)
from tinygrad_vn.nn.training import Training, train_step

X, Y = blobs()
both_ways = pytest.mark.parametrize("jit", [True, False])

OPTIMIZERS = {
    "sgd": optim.SGD,
    "momentum": partial(optim.SGD, momentum=0.9),
    "nesterov": partial(optim.SGD, momentum=0.5, nesterov=True),
    "adam": optim.Adam,
    "adamw": partial(optim.AdamW, weight_decay=0.1),
}
SCHEDULES = [None, optim.StepSchedule(every=2, factor=0.5), optim.CosineSchedule(steps=7)]
HEADS = {
    "categorical_crossentropy": (3, "softmax"),
    "binary_crossentropy": (3, "sigmoid"),
    "mse": (1, None),
    "mae": (1, None),
}


def network(optimizer="sgd", loss="categorical_crossentropy", activation="tanh", rate=0.25):
    layers = [Standardize(), Dense(9, activation), Dropout(rate), Dense(*HEADS[loss])]
    metrics = ["accuracy"] if "entropy" in loss else ["mae"]
    model = Sequential(layers, input_shape=4, seed=0, dtype="float64")
    return model.compile(loss=loss, optimizer=optimizer, metrics=metrics)


@settings(max_examples=3 * settings().max_examples)
@given(
    kind=st.sampled_from(list(OPTIMIZERS)),
    schedule=st.sampled_from(SCHEDULES),
    loss=st.sampled_from(list(HEADS)),
    activation=st.sampled_from([None, "sigmoid", "tanh", "relu", "gelu", "softplus"]),
    rate=st.sampled_from([0, 0.3]),
    size=st.integers(5, 70),
    weighted=st.booleans(),
)
@example("adam", SCHEDULES[2], "categorical_crossentropy", "gelu", 0.3, 47, True)
@example("adamw", SCHEDULES[1], "binary_crossentropy", "relu", 0.3, 7, True)
def test_compiled_training_equals_eager(kind, schedule, loss, activation, rate, size, weighted):
    weights = np.arange(60) % 4 / 2 if weighted else None
    compiled, eager = (
        network(OPTIMIZERS[kind](lr=0.01, schedule=schedule), loss, activation, rate).fit(
            X, Y, 3, size, validation_split=0.2, sample_weight=weights, verbose=False, jit=jit
        )
        for jit in (True, False)
    )
    assert_same_weights(compiled, eager, 1e-8)
    for name, figures in eager.history.items():
        assert compiled.history[name] == pytest.approx(figures, rel=1e-8)


def test_fit_compiles_unless_the_step_holds_the_users_code():
    pytest.importorskip("llvmlite")

    class Twice(Module):
        def forward(self, x):
            return 2 * x

    def compiles(model, **options):
        model.fit(X, Y, verbose=False, **options)
        return model._loop(train_step, options.get("jit")).report().compiled

    own_layer = Sequential([Dense(1), Twice()]).compile(loss="mse")
    assert compiles(network("adamw"))
    assert compiles(network().compile(loss=tg.losses.categorical_crossentropy))
    assert compiles(own_layer, jit=True)
    assert not compiles(own_layer)
    assert not compiles(network(activation=lambda z: z * z))
    assert not compiles(network(optim.SGD(schedule=lambda done: 1)))
    assert not compiles(network().compile(loss=lambda p, y: (p - y) ** 2))


@both_ways
def test_a_seed_gives_the_same_bits_in_one_fit_or_several(jit):
    once = network("adam").fit(X, Y, 4, 16, verbose=False, jit=jit)
    twice = network("adam")
    for epochs in (1, 3):
        twice.fit(X, Y, epochs, 16, verbose=False, jit=jit)
    assert_same_weights(once, twice)
    assert twice.history["loss"] == once.history["loss"][1:]


def test_shuffling_can_be_turned_off():
    options = {"batch_size": 30, "shuffle": False, "verbose": False, "jit": False}
    whole, halves = tg.MLP([4, 3], seed=0), tg.MLP([4, 3], seed=0)
    whole.fit(X, Y, 1, lr=0.1, **options)
    for part in (np.s_[:30], np.s_[30:]):
        halves.fit(X[part], Y[part], 1, lr=0.1, **options)
    assert_same_weights(whole, halves)


def test_validation_split_scores_the_tail_and_never_trains_on_it():
    split = network().fit(X, Y, 2, validation_split=0.25, verbose=False)
    assert_same_weights(split, network().fit(X[:45], Y[:45], 2, verbose=False))
    assert list(split.history) == ["loss", "accuracy", "val_loss", "val_accuracy"]
    last = {name: split.history[f"val_{name}"][-1] for name in ("loss", "accuracy")}
    assert last == pytest.approx(split.evaluate(X[45:], Y[45:]))


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize(("reduction", "loss"), [("mean", 3), ("sum", 9)])
def test_a_short_last_batch_counts_by_its_rows(size, reduction, loss):
    model = tg.LinearRegression(theta=[0, 0])
    model.compile(loss=partial(tg.losses.mse, reduction=reduction))
    assert model.evaluate([1, 2, 3], [0, 0, 3], batch_size=size) == {"loss": loss}
    assert model.fit([1, 2, 3], [0, 0, 3], 1, size, lr=0, jit=False).history == {"loss": [loss]}


@both_ways
def test_fit_leaves_gradients_and_frozen_weights_alone(jit):
    model = network("adamw")
    first, last = model.weighted_layers()
    first.w.requires_grad, last.b.grad = False, 7
    before = model.get_weights()
    model.fit(X, Y, verbose=False, jit=jit)
    same = list(map(np.array_equal, before, model.get_weights()))
    assert (same, last.b.grad.tolist()) == ([True, False, False, False], [7, 7, 7])


def test_an_optimiser_for_some_of_the_weights_is_refused():
    model = network()
    model.compile(loss="mse", optimizer=optim.SGD(model.parameters()))
    with pytest.raises(ValueError, match="requires_grad"):
        model.compile(loss="mse", optimizer=optim.SGD(model.layers[-1].parameters()))


def test_training_after_the_schedule_has_run_out_is_refused():
    model = network(optim.SGD(schedule=optim.CosineSchedule(steps=2)))
    model.fit(X, Y, verbose=False, jit=False)
    with pytest.raises(ValueError, match="rate of 0 after its 2 steps"):
        model.fit(X, Y)


CHANGES = {
    "rate": lambda model: setattr(model.optimizer, "lr", 0.5),
    "weight": lambda model: model.weights.__setitem__("w1_1_1", 3),
    "momentum": lambda model: setattr(model.optimizer, "momentum", 0.9),
    "dropout": lambda model: setattr(model.layers[2], "rate", 0.6),
    "freezing": lambda model: setattr(model.layers[1].w, "requires_grad", False),
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_a_callback_changes_takes_effect_in_compiled_training(change):
    def at_first_epoch(model, epoch, logs):
        if epoch == 1:
            CHANGES[change](model)

    expected = network().fit(X, Y, 1, 30, verbose=False, jit=False)
    CHANGES[change](expected)
    expected.fit(X, Y, 2, 30, verbose=False, jit=False)
    model = network().fit(X, Y, 3, 30, callbacks=[at_first_epoch], verbose=False)
    assert_same_weights(model, expected, 1e-10)


def test_a_callback_runs_at_its_own_pace_and_can_stop_training():
    class Log(Callback):
        every, seen = 2, ()

        def on_epoch_end(self, model, epoch, logs):
            self.seen += ((epoch, logs["loss"]),)
            return np.bool(epoch == 4)

    losses = network().fit(X, Y, 9, callbacks=[log := Log()], verbose=False).history["loss"]
    assert (len(losses), log.seen) == (4, ((2, losses[1]), (4, losses[3])))


@both_ways
@pytest.mark.parametrize(("monitor", "best"), [("val_loss", min), ("val_accuracy", max)])
def test_early_stopping_goes_back_to_the_best_epoch(jit, monitor, best):
    validation = X, np.where(np.arange(60) % 2, Y, (Y + 1) % 3)
    stop = EarlyStopping(monitor, patience=2)
    model = network(optim.SGD(lr=0.2))
    model.fit(X, Y, 99, validation_data=validation, callbacks=[stop], verbose=False, jit=jit)
    figures = model.history[monitor]
    assert len(figures) - 2 == stop.best_epoch == figures.index(best(figures)) + 1
    shorter = network(optim.SGD(lr=0.2)).fit(X, Y, stop.best_epoch, verbose=False, jit=jit)
    assert_same_weights(model, shorter)


@both_ways
def test_ctrl_c_in_mid_step_leaves_the_last_checkpoint(monkeypatch, jit):
    steps = Training._steps

    def interrupted(self, start, stop):
        results = steps(self, start, stop)
        if start >= 4:
            signal.raise_signal(signal.SIGINT)
        return results

    model = network("adam")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Training, "_steps", interrupted)
        model.fit(X, Y, 99, validation_data=(X, Y), verbose=False, jit=jit)
    unbroken = network("adam").fit(X, Y, 2, validation_data=(X, Y), verbose=False, jit=jit)
    assert state_of(model) == state_of(unbroken)
    assert_same_weights(*(m.fit(X, Y, verbose=False, jit=jit) for m in (model, unbroken)))


@both_ways
def test_divergence_names_the_scale_that_the_weights_see(jit):
    model = Sequential([tg.nn.Rescale(0.001), Dense(8), Dense(1)], seed=0).compile(loss="mse")
    with pytest.raises(tg.DivergenceError, match=r"rate 5 .*up to 3\.\d+\)\. Lower the rate\."):
        model.fit(1000 * X, Y, 50, 8, lr=5, verbose=False, jit=jit)
    assert np.isfinite(model.predict(X)).all()


def test_a_loss_that_is_nan_from_the_start_does_not_blame_the_rate():
    model = Sequential([Dense(1)]).compile(loss=lambda p, y: np.log(-1 - p * p))
    with pytest.raises(tg.DivergenceError, match="learning rate is not the cause"):
        model.fit(X, Y, verbose=False)


@pytest.mark.parametrize("encoding", ["cp1252", "cp1258", "utf-8"])
def test_progress_and_summary_can_be_redirected(monkeypatch, encoding):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stderr", stream)
    network().fit(X, Y, 2, validation_split=0.2, jit=False).summary()
    stream.seek(0)
    text = stream.read()
    assert all(part in text for part in ("Epoch 2/2", "val_accuracy=", "Total"))


def test_a_quiet_fit_prints_nothing(capsys):
    network().fit(X, Y, verbose=0, jit=False)
    tg.LinearRegression().fit(X, Y, jit=False)
    assert capsys.readouterr() == ("", "")
