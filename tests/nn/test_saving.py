import copy
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from model_state import assert_same_weights, blobs, state_of

import tinygrad_vn as tg
from tinygrad_vn import optim
from tinygrad_vn.nn import Dense, Dropout, Rescale, Sequential, Standardize, archive

X, Y = blobs()
NAMES = np.array(["chó", "gà", "mèo"])[Y]
QUICK = {"epochs": 2, "verbose": False, "jit": False}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mô hình.safetensors"


def network(optimizer=None, hidden=5, scale=0.5):
    layers = [Rescale(scale), Standardize(), Dense(hidden, tg.relu), Dropout(0.2)]
    optimizer = optimizer or optim.Adam(lr=0.01, schedule=optim.CosineSchedule(steps=np.int64(20)))
    model = Sequential([*layers, Dense(3, "softmax")], input_shape=4, seed=0)
    return model.compile(loss="categorical_crossentropy", optimizer=optimizer, metrics=["accuracy"])


# Each maker, with data that makes the model take on scaling, class names or a size of its own.
KINDS = {
    "network": (network, X, NAMES),
    "momentum": (lambda: network(optim.SGD(momentum=0.9, nesterov=True)), X, Y),
    "mlp": (lambda: tg.MLP([4, 3, 3], seed=0), 100 * X, NAMES),
    "mlp, scaled target": (lambda: tg.MLP([4, 3, 1], output="linear", seed=0), X, 100.0 * Y),
    "linear": (lambda: tg.LinearRegression(seed=0), X, Y),
    "logistic": (lambda: tg.LogisticRegression(seed=0), X, 5 * (Y == 1)),
    "softmax": (lambda: tg.SoftmaxRegression(seed=0), X, NAMES),
}


def trained(kind, model=None):
    make, features, targets = KINDS[kind]
    model = model or make()
    return model.fit(features, targets, lr=None if model.optimizer else 0.01, **QUICK)


def through_a_file(model, path):
    model.save(path)
    tg.load(path).save(path)
    return tg.load(path)


COPIES = {
    "file": through_a_file,
    "pickle": lambda model, path: pickle.loads(pickle.dumps(model)),
    "deepcopy": lambda model, path: copy.deepcopy(model),
}


@pytest.mark.parametrize("way", COPIES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_is_the_same_model_and_trains_on_alike(path, kind, way):
    model = trained(kind)
    twin = COPIES[way](model, path)
    assert state_of(twin) == state_of(model)
    assert np.array_equal(twin.predict(X), model.predict(X))
    assert state_of(trained(kind, twin)) == state_of(trained(kind, model))


def test_an_mlp_saved_before_training_still_scales_its_features(path):
    twin = through_a_file(KINDS["mlp"][0](), path)
    assert state_of(trained("mlp", twin)) == state_of(trained("mlp"))


def test_a_model_pickles_after_compiled_training_and_when_made_from_a_generator():
    model = Sequential((Dense(n) for n in (2, 1)), seed=0).compile(loss="mse")
    model.fit(X, Y, verbose=False, jit=True)
    assert state_of(pickle.loads(pickle.dumps(model))) == state_of(model)


@pytest.mark.parametrize("kind", KINDS)
def test_weights_alone_bring_their_scaling_and_names_to_a_new_model(tmp_path, kind):
    model = trained(kind)
    model.save_weights(tmp_path / "CS431_model")
    fresh = KINDS[kind][0]().load_weights(tmp_path / "CS431_model")
    assert np.array_equal(fresh.predict(X), model.predict(X))
    assert state_of(fresh)["classes"] == state_of(model)["classes"]
    with pytest.raises(ValueError, match="only weights"):
        tg.load(tmp_path / "CS431_model")


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


def test_two_epochs_and_three_in_a_new_process_are_exactly_five(path, tmp_path):
    np.savez(data := tmp_path / "data.npz", X=X, y=NAMES)
    network().fit(X, NAMES, 2, 16, verbose=False).save(path)
    resume = """if True:
        import sys, numpy as np, tinygrad_vn as tg
        tg.load(sys.argv[1]).fit(**np.load(sys.argv[2]), epochs=3, batch_size=16).save(sys.argv[1])
    """
    python(resume, path, data).check_returncode()
    assert_same_weights(tg.load(path), network().fit(X, NAMES, 5, 16, verbose=False))


def test_a_checkpoint_from_a_callback_resumes_exactly(path):
    def checkpoint(model, epoch, logs):
        if epoch == 2:
            model.save(path)

    whole = network().fit(X, Y, 4, callbacks=[checkpoint], verbose=False, jit=False)
    assert_same_weights(tg.load(path).fit(X, Y, **QUICK), whole)


def test_frozen_weights_stay_frozen_and_keep_their_moments(path):
    model = trained("network")
    model.layers[2].w.requires_grad = False
    twin = through_a_file(model, path)
    assert len(twin.parameters()) == 3
    assert state_of(twin) == state_of(model)


def test_weights_in_any_memory_order_are_not_scrambled(path):
    model = Sequential([Dense(3)], input_shape=2)
    model.set_weights([np.arange(6, dtype=np.float32).reshape(3, 2).T, np.zeros(3)])
    assert through_a_file(model, path).get_weights()[0].tolist() == [[0, 2, 4], [1, 3, 5]]


def test_your_own_layer_is_never_taken_for_the_librarys(path):
    class Dense(tg.nn.Module):
        def __init__(self, units, *, powers=(1, 2)):
            self.w, self.b = tg.Value(np.ones((4, units))), tg.Value(np.zeros(units))
            self.powers = powers

        def forward(self, x):
            self.latest = sum(x**n for n in self.powers) @ self.w
            return self.latest + self.b

    model = Sequential([Dense(1, powers=(2, 3))]).compile(loss="mae").fit(X, Y, **QUICK)
    expected = model.predict(X)
    model.save(path)
    with pytest.raises(ValueError, match=r"custom_layers=\[Dense\]"):
        tg.load(path)
    assert np.array_equal(tg.load(path, custom_layers=[Dense]).predict(X), expected)


def test_a_layer_that_is_used_twice_comes_back_as_one(path):
    shared = Dense(4, "tanh")
    model = Sequential([Dense(4), shared, shared], input_shape=4)
    twin = through_a_file(model, path)
    assert twin.layers[1] is twin.layers[2]
    assert_same_weights(twin, model)
    model.layers[0].w = shared.w
    with pytest.raises(TypeError, match="share a Value"):
        model.save(path)


def test_code_is_never_saved(path):
    with pytest.raises(TypeError, match="holds no code"):
        Sequential([Dense(1, lambda z: z * z)], input_shape=4).save(path)
    assert not path.exists()
    model = through_a_file(network(optim.SGD(schedule=lambda done: 1)), path)
    with pytest.raises(ValueError, match="compile"):
        model.fit(X, Y)


def test_the_file_of_format_1_still_loads_and_resumes():
    model = tg.load(Path(__file__).with_name("fixtures") / "format_1.safetensors")
    rows, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], ["sai", "đúng", "đúng", "đúng"]
    assert (model.feature_names, model.classes.tolist()) == (["trái", "phải"], ["sai", "đúng"])
    assert model.predict(rows)[:, 0] == pytest.approx(
        [0.262009499, 0.327052486, 0.271163442, 0.41283878]
    )
    model.fit(rows, labels, 3, 3, verbose=False, jit=False)
    assert model.predict(rows)[:, 0] == pytest.approx(
        [0.482928114, 0.18474056, 0.295282335, 0.10363181]
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: b"", "cut short"),
        (lambda content: content[:100], "cut short"),
        (lambda content: content[:-1], "cut short"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "damaged"),
        (lambda content: content.replace(b"relu", b"tanh"), "damaged"),
        (lambda content: content.replace(b"format", b"formit"), "damaged"),
        (lambda content: content.replace(b'format\\": 1', b'format\\": 2'), "format 2.*newer"),
        (lambda content: pickle.dumps(print), "not a tinygrad_vn model"),
        (lambda content: b"TV,Radio\n1,2\n", "not a tinygrad_vn model"),
        (lambda content: safetensors.numpy.save({"w": X}), "safetensors file, but not"),
    ],
)
def test_an_error_says_what_is_wrong_with_a_file(path, spoil, message):
    network().save(path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        tg.load(path)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: network(hidden=6), r"layers.2.w the file has shape \(4, 5\).*\(4, 6\)"),
        (lambda: network(scale=2), "Rescale"),
        (lambda: Sequential([Dense(3)]), "the file has nothing"),
        (lambda: tg.MLP([4, 5, 3]), "does not match"),
        (tg.LinearRegression, "does not match"),
    ],
)
def test_weights_of_another_model_are_refused_and_change_nothing(path, make, message):
    trained("network").save(path)
    model = make()
    before = state_of(model)
    with pytest.raises(ValueError, match=message):
        model.load_weights(path)
    assert state_of(model) == before


def test_any_safetensors_reader_finds_the_weights_and_the_record(path):
    model = trained("network")
    model.save(path)
    with safetensors.safe_open(path, "numpy") as file:
        assert np.array_equal(file.get_tensor("layers.2.w"), model.get_weights()[0])
        assert json.loads(file.metadata()["tinygrad_vn"])["format"] == archive.FORMAT


def test_a_kill_during_save_leaves_the_old_file_whole(path):
    network().save(path)
    old = path.read_bytes()
    killed = """if True:
        import os, sys, tinygrad_vn as tg
        os.fsync = lambda file: os._exit(9)
        tg.MLP([2, 3, 1]).save(sys.argv[1])
    """
    assert (python(killed, path).returncode, path.read_bytes()) == (9, old)


def test_a_full_disk_leaves_the_old_file_and_no_other(path, monkeypatch):
    def full(file):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="cannot save the model: No space"):
        network().save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_a_place_that_cannot_hold_the_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        network().save(tmp_path / "missing" / "model")
    with pytest.raises(IsADirectoryError, match="needs a file name"):
        network().save(tmp_path)
