"""Whatever a model holds is noticed when it changes, saved, and left alone by an explanation."""

import dataclasses
import gc
import sys
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from model_state import assert_same_weights, blobs, state_of

import tinygrad_vn as tg
from tinygrad_vn import nn, optim
from tinygrad_vn.nn import Dense, Dropout, EarlyStopping, Module, Rescale, Sequential, Standardize
from tinygrad_vn.nn.layers import LAYERS
from tinygrad_vn.nn.objective import LOSSES
from tinygrad_vn.nn.training import train_step

X, Y = blobs(24)
QUIET = {"verbose": False}


def spatial():
    images = [nn.Reshape((5, 1)), nn.Conv2D(2, 2, 1, "same", "tanh"), nn.BatchNormalization()]
    images += [nn.MaxPooling2D((2, 1), 1), nn.AveragePooling2D((2, 1), 1), nn.Activation("tanh")]
    sequences = [nn.Reshape((3, 2)), nn.SimpleRNN(2, return_sequences=True), nn.LSTM(3)]
    return [*images, *sequences, nn.LayerNormalization()]


def make(kind="sgd"):
    layers = [tg.nn.Flatten(), Rescale([1.0] * 4, 0.5), Standardize(), Dense(5, "tanh")]
    layers += [Dropout(0.2), *(spatial() if kind == "adam" else []), Dense(3, "softmax")]
    assert kind != "adam" or {type(layer) for layer in layers} == set(LAYERS) - {nn.Embedding}
    options = {"momentum": 0.5} if kind == "sgd" else {}
    optimizer = optim.BY_NAME[kind](lr=0.05, schedule=optim.StepSchedule(every=3), **options)
    model = Sequential(layers, input_shape=4, seed=0, dtype="float64")
    return model.compile(loss="categorical_crossentropy", optimizer=optimizer)


def other(name, x):
    """Another setting that suits the attribute `name`, which now holds `x`."""
    by_name = {
        "activation": "relu" if name == "activation" and x == "tanh" else "softmax",
        "schedule": optim.CosineSchedule(steps=9),
        "loss": LOSSES["mse"],
        "reduction": "sum",
        "metrics": ("mae",),
        "return_sequences": x,  # The next layer would not fit the other shape.
    }
    if name in by_name:
        return by_name[name]
    if isinstance(x, tg.Value):
        return tg.Value(x.data * 0.5 + 1, requires_grad=x.requires_grad)
    if isinstance(x, list):
        return [other(name, item) for item in x[:1]] + x[1:]
    return (
        not x if type(x) is bool else x + 1 if type(x) is int else x / 2 if type(x) is float else x
    )


def settings_of(kind):
    model = make(kind)
    # Each kind of layer once: the spatial ones are in the model that Adam trains.
    layers = {"sgd": range(6), "adam": range(5, len(model.layers) - 1)}.get(kind, ())
    owners = {f"layers[{i}]": model.layers[i] for i in layers}
    owners |= {"optimizer": model.optimizer, "objective": model.objective}
    for path, owner in owners.items():
        settable = [k for k in dir(owner) if getattr(getattr(type(owner), k, 0), "fset", None)]
        for name in [*vars(owner), *settable]:
            if name[0] != "_" and (kind == "sgd" or path != "objective"):
                yield kind, path, name


SETTINGS = [setting for kind in optim.BY_NAME for setting in settings_of(kind)]


@pytest.mark.parametrize(("kind", "path", "name"), SETTINGS)
def test_any_public_attribute_may_change_between_two_fits(kind, path, name):
    models = []
    for jit in (None, False):
        model = make(kind).fit(X, Y, 1, 12, jit=jit, **QUIET)
        model.predict(X[:1])
        owner = eval(path, vars(model))
        new = other(name, getattr(owner, name))
        if path == "objective":
            model.objective = dataclasses.replace(owner, **{name: new})
        elif isinstance(new, list):
            getattr(owner, name)[:] = new  # In place, which is the harder to notice.
        else:
            setattr(owner, name, new)
        np.testing.assert_allclose(model.predict(X[:1]), model(X[:1]).data, atol=1e-12)
        models.append(model.fit(X, Y, 2, 12, jit=jit, **QUIET))
    assert_same_weights(*models, 1e-9)
    for figure, values in models[1].history.items():
        assert models[0].history[figure] == pytest.approx(values, rel=1e-9)


def test_the_settings_that_are_tried_include_the_known_ones():
    names = {name for _, _, name in SETTINGS}
    assert names >= {"scale", "offset", "rate", "w", "std", "lr", "beta2", "weight_decay", "loss"}


def test_a_changed_setting_is_saved(tmp_path):
    model = make()
    model.layers[1].scale, model.layers[3].activation = [5.0, 1, 1, 1], "relu"
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(tg.load(tmp_path / "m").predict(X), model.predict(X))
    model.layers[3].activation = np.sin
    with pytest.raises(TypeError, match="holds no code"):
        model.save(tmp_path / "m")


class Tally:
    total = 0

    def __call__(self):
        self.total += 1
        return self.total


class Centre(Module):
    """Keeps state in each way that comes to mind."""

    def build(self, input_shape, rng):
        self.mean, self.calls, self.rng = np.zeros(input_shape), 0, rng
        self.recent = {"sums": [np.zeros(1)], "gain": tg.Value(1.0), "t": 0}
        self.columns, self.last, self.drop = slice(0, 4), deque([0.0], maxlen=2), Dropout(0.1)
        self.shift = 0.0

    def forward(self, x):
        if self.training:
            self.mean += 0.5 * (x.data.mean(0) - self.mean)
            self.calls += 1
            self.recent["sums"] = [*self.recent["sums"][-1:], x.data.sum() / 999 + np.zeros(1)]
            self.recent["t"] += 1
            self.last.append(x.data.mean())
            self.shift = x.mean().detach() / 99
            x = self.drop(x[:, self.columns] + 0.01 * self.rng.normal())
        x = x * self.recent["gain"] + self.recent["t"] / 99 + sum(self.last) / 99 + self.shift
        if "spread" not in vars(self):
            self.spread = tg.Value(1.0, requires_grad=False)
        if self.training:
            self.spread.data = 0.9 * self.spread.data + 0.1 * abs(x.data).mean()
        return (x - self.mean) / self.spread + self.calls / 100 + self.recent["sums"][0]


def with_state(**options):
    model = Sequential([Centre(), Dense(1)], seed=0, dtype="float64").compile(loss="mse")
    return model.fit(X + 9, Y, 3, 8, **QUIET, **options)


def test_a_layers_own_state_is_saved_and_training_resumes_exactly(tmp_path):
    model = with_state()
    model.save(tmp_path / "m")
    model.save_weights(tmp_path / "w")
    loaded = tg.load(tmp_path / "m", custom_layers=[Centre])
    fresh = Sequential([Centre(), Dense(1)], dtype="float64").load_weights(tmp_path / "w")
    for other_model in (loaded, fresh):
        np.testing.assert_array_equal(other_model.predict(X), model.predict(X))
    assert state_of(loaded.fit(X, Y, **QUIET)) == state_of(model.fit(X, Y, **QUIET))


@pytest.mark.parametrize("state", [threading.Lock(), np.array(["a"]), Tally()])
def test_state_that_cannot_be_saved_is_refused_by_its_name(tmp_path, state, monkeypatch):
    model = with_state()
    model.layers[0].extra = state
    with pytest.raises(TypeError, match=r"Centre\.extra.*not_saved = \['extra'\]"):
        model.save(tmp_path / "m")
    monkeypatch.setattr(Centre, "not_saved", ["extra"])
    model.save(tmp_path / "m")


@pytest.mark.parametrize("look", ["explain", "explore", "gradient_flow"])
def test_looking_at_a_training_step_changes_nothing(look):
    looked_at, untouched = with_state(), with_state()
    getattr(looked_at, look)(X[:2], Y[:2], *["w2_1_1"] * (look == "explain"), training=True)
    assert state_of(looked_at.fit(X, Y, **QUIET)) == state_of(untouched.fit(X, Y, **QUIET))


def test_a_helper_object_is_left_alone_by_an_explanation():
    class Counting(Module):
        def __init__(self):
            self.tally, self.rng = Tally(), np.random.RandomState(0)

        def forward(self, x):
            return x * self.tally() * self.rng.rand()

    looked_at, untouched = (
        Sequential([Counting(), Dense(1)], input_shape=4, seed=0).compile(loss="mse") for _ in "ab"
    )
    looked_at.explain(X[0], Y[0], "w1_1_1")
    np.testing.assert_array_equal(looked_at.predict(X), untouched.predict(X))


def test_layers_that_are_dataclasses_are_saved_apart_and_keep_their_settings(tmp_path):
    @dataclasses.dataclass
    class Gain(Module):
        k: float

        def build(self, input_shape, rng):
            self.w = tg.Value(rng.normal(size=input_shape))

        def forward(self, x):
            return x * self.w * self.k

    model = Sequential([Gain(2.0), Gain(2.0)], input_shape=4)
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(tg.load(tmp_path / "m", [Gain]).predict(X), model.predict(X))
    other_model = Sequential([Gain(2.0), Gain(6.0)]).load_weights(tmp_path / "m")
    np.testing.assert_allclose(other_model.predict(X), 3 * model.predict(X), rtol=1e-5)


def test_a_callback_may_compile_the_model_with_another_optimiser():
    def freeze(model, epoch, logs):
        model.compile(loss="categorical_crossentropy", optimizer=optim.SGD(lr=0))

    assert_same_weights(make().fit(X, Y, 3, callbacks=[freeze], **QUIET), make().fit(X, Y, **QUIET))


def test_early_stopping_brings_back_a_layers_own_state_too():
    model = Sequential([Centre(), Dense(1)], seed=0, dtype="float64").compile(loss="mse")
    model.fit(X + 9, Y, 40, 8, validation_data=(X, -Y), callbacks=[EarlyStopping()], **QUIET)
    assert len(model.history["loss"]) < 40
    assert model.evaluate(X, -Y)["loss"] == pytest.approx(min(model.history["val_loss"]))


@pytest.mark.parametrize("jit", [None, False])
def test_early_stopping_on_the_training_loss_keeps_the_model_that_scored_best(jit):
    model = Sequential([Dense(1)], input_shape=1, dtype="float64")
    model.compile(loss="mae", optimizer=optim.SGD(lr=0.9)).set_weights([[[0]], [0]])
    model.fit([[0]], [1], 9, callbacks=[EarlyStopping("loss", patience=1)], jit=jit, **QUIET)
    assert model.evaluate([[0]], [1])["loss"] == pytest.approx(0.1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_that_varies_only_by_rounding_is_not_scaled_up(dtype):
    column = np.array([0.3, np.nextafter(dtype(0.3), 1)] * 3, dtype)
    (layer := Standardize()).adapt(np.stack([column, 1e-9 * np.arange(6, dtype=dtype)], 1))
    np.testing.assert_allclose(layer([[0.31, 2.5e-9]]).data, [[0.01, 0]], atol=1e-6)


def test_threads_may_give_a_fresh_model_its_first_rows_at_once():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            for seed in range(6):
                model = Sequential([Dense(3 + seed, "tanh"), Dense(2)], seed=seed)
                batches = [X[: 1 + 4 * (i % 2)] for i in range(200)]
                for found, rows in zip(
                    list(pool.map(model.predict, batches)), batches, strict=True
                ):
                    assert type(found) is np.ndarray
                    np.testing.assert_allclose(found, model(rows).data, atol=1e-6)
    finally:
        sys.setswitchinterval(usual)


STAGES = [
    "trace.reads.Reads._visit_attributes",
    "trace.tracer.Tracer._record",
    "trace.recording.Recording._finish",
    "passes.layout.product",
    "passes.fusion._Fuser.join",
    "llvm.codegen.Module.text",
    "llvm.native.llvm.parse_assembly",
    "llvm.native.llvm.ModuleRef.verify",
    "llvm.native.llvm.create_pass_builder",
    "llvm.native.llvm.ModulePassManager.run",
    "llvm.native.llvm.create_mcjit_compiler",
    pytest.param(  # llvmlite complains as it collects its own half-made object.
        "llvm.native.llvm.ExecutionEngine.__init__",
        marks=pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
    ),
    "llvm.native.llvm.ExecutionEngine.finalize_object",
    "llvm.native.Library.function",
    "runtime.plan.Plan.run",
    "runtime.bindings.Binding.after",
]


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("stage", STAGES)
def test_ctrl_c_in_any_stage_of_compiling_leaves_a_model_that_trains_on(stage, when, monkeypatch):
    pytest.importorskip("llvmlite")
    from tinygrad_vn import compiler
    from tinygrad_vn.compiler.llvm import native

    def interrupted(*args, **options):
        if when == "after":
            original(*args, **options)
        raise KeyboardInterrupt

    def small():
        return Sequential([Dense(1)], seed=0, dtype="float64").compile(loss="mse", optimizer="adam")

    *path, name = stage.split(".")
    owner = eval(".".join(path), vars(compiler))
    original, model = getattr(owner, name), small()
    native.load.cache_clear()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as kept:
        patch.setattr(owner, name, interrupted)
        model.fit(X, Y, 2, **QUIET)
    kept.value.cycle = kept  # The traceback lives on, until the collector finds it.
    del kept
    gc.collect()
    assert_same_weights(
        model.fit(X, Y, 2, **QUIET), small().fit(X, Y, 2, jit=False, **QUIET), 1e-12
    )
    assert model._loop(train_step, None).report().compiled


@pytest.mark.parametrize("fault", ["too old", "will not load"])
def test_fit_runs_uncompiled_where_llvmlite_is_broken(fault, monkeypatch):
    llvm = pytest.importorskip("llvmlite.binding")
    from tinygrad_vn.compiler.llvm import native
    from tinygrad_vn.compiler.passes import target

    def fail():
        raise OSError("Could not load shared object file")

    native.load.cache_clear()
    monkeypatch.setattr(target, "_problem", target._problem.__wrapped__)
    if fault == "too old":
        monkeypatch.delattr(llvm, "create_new_module_pass_manager")
    else:
        monkeypatch.setattr(llvm, "check_jit_execution", fail)
    fit = partial(Sequential.fit, X=X, y=Y, **QUIET)
    with pytest.warns(tg.UncompiledWarning) as caught:
        assert state_of(fit(make())) == state_of(fit(make(), jit=False))
    assert [warning.filename for warning in caught] == [__file__]


class Block(Module):
    after = staticmethod(tg.relu)

    def __init__(self):
        self.inner, self.drop, self.shift = Dense(2, "relu"), Dropout(0.5), Rescale([1, 2, 3])
        self.first, self.others = lambda x: x + 1, [np.tanh, partial(np.multiply, 2)]

    def forward(self, x):
        x = self.first(self.drop(self.inner(self.shift(x))))
        return self.after(self.others[1](self.others[0](x)))


def test_settings_of_a_layer_inside_a_users_layer_are_saved(tmp_path):
    model, x = Sequential([block := Block()], input_shape=3), np.arange(12.0).reshape(4, 3) - 6
    block.inner.activation, block.drop.rate, block.shift.offset = "tanh", 0.1, 0.5
    model.save(tmp_path / "model.npz")
    loaded = tg.load(tmp_path / "model.npz", [Block])
    assert loaded.layers[0].drop.rate == 0.1
    np.testing.assert_array_equal(loaded.predict(x), model.predict(x))


@pytest.mark.parametrize(
    "change",
    [
        lambda block: setattr(block, "first", lambda x: x - 1),
        lambda block: setattr(block, "after", tg.sigmoid),
        lambda block: setattr(block, "drop", Rescale(2)),
        lambda block: setattr(block.inner, "activation", np.sin),
        lambda block: block.others.reverse(),
    ],
)
def test_code_that_the_constructor_would_not_bring_back_is_noticed(change, tmp_path):
    model, again = (Sequential([Block()], input_shape=3) for _ in range(2))
    change(model.layers[0])
    model.save(tmp_path / "model.npz")
    with pytest.raises(ValueError, match=r"when the model was saved.*load_weights"):
        tg.load(tmp_path / "model.npz", [Block])
    change(again.layers[0])
    again.load_weights(tmp_path / "model.npz")
    np.testing.assert_array_equal(again.predict(np.eye(3)), model.predict(np.eye(3)))
