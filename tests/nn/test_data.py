import tracemalloc

import numpy as np
import pandas as pd
import pytest
from model_state import assert_same_weights, blobs, state_of

import tinygrad_vn as tg
from tinygrad_vn.nn import Dense, EarlyStopping, Sequential, Standardize

X, Y = blobs()
NAMES = np.array(["a", "b", "c"])


def changed(array, index, entry):
    array = array.astype(object if entry is None else type(entry))
    array[index] = entry
    return array


def classifier(**options):
    model = Sequential([Standardize(), Dense(3, "softmax")], seed=0, **options)
    return model.compile(loss="categorical_crossentropy", optimizer="adam", metrics=["accuracy"])


MODELS = {
    "unbuilt": classifier,
    "built": lambda: classifier(input_shape=4),
    "trained": lambda: classifier().fit(X, Y, verbose=False, jit=False),
    "mlp": lambda: tg.MLP([4, 3]),
    "softmax": tg.SoftmaxRegression,
}
BAD_FOR_ALL = [
    ({"X": changed(X, (7, 2), np.nan)}, r"X\[7, 2\] is NaN"),
    ({"X": changed(X, (7, 2), -np.inf)}, r"X\[7, 2\] is -inf"),
    ({"X": changed(X, (7, 2), None)}, r"X\[7, 2\] is NaN"),
    ({"X": np.ma.masked_greater(X, 2)}, "masked"),
    ({"X": X.astype(str)}, "text"),
    ({"X": X + 1j}, "real numbers"),
    ({"X": [[1, 2], [3]]}, "same length"),
    ({"X": X[:0], "y": Y[:0]}, "empty"),
    ({"y": Y[:-1]}, "60 rows but y has 59"),
    ({"y": changed(Y, 3, np.nan)}, r"y\[3\] is NaN"),
    ({"y": changed(Y, 3, 0.5)}, "0.5"),
    ({"y": changed(NAMES[Y], 3, None)}, r"y\[3\] is None"),
    ({"y": [np.nan, *NAMES[Y[1:]].tolist()]}, r"y\[0\] is nan"),
    ({"y": np.ones((60, 3))}, "not one-hot"),
    ({"y": np.sort(Y), "validation_split": 0.2}, "sorted by class.*Shuffle.*split"),
    ({"y": NAMES[Y], "validation_split": 1.5}, "validation_split"),
    ({"validation_split": 0.999}, "one side empty"),
    ({"validation_split": 0.2, "validation_data": (X, Y)}, "not both"),
    ({"validation_data": X}, "a pair"),
    ({"validation_data": (X[:, :3], Y)}, r"in validation_data, X has shape \(60, 3\)"),
    ({"validation_data": (X, Y + 1)}, "in validation_data, y.* is 3"),
    ({"sample_weight": np.ones(5)}, r"shape \(60,\)"),
    ({"sample_weight": -np.ones(60)}, "negative"),
    ({"epochs": 0}, "epochs"),
    ({"batch_size": 2.5}, "batch_size"),
    ({"lr": -1}, "learning rate"),
    ({"callbacks": [EarlyStopping]}, "calling it: EarlyStopping"),
    ({"callbacks": [EarlyStopping()], "lr": 0.5}, "need validation_split"),
    ({"callbacks": EarlyStopping(), "X": pd.DataFrame(99 * X, columns=[*"pqrs"])}, "val_loss"),
]


@pytest.mark.parametrize(("given", "message"), BAD_FOR_ALL, ids=[m for _, m in BAD_FOR_ALL])
def test_bad_input_is_refused_and_changes_nothing(given, message):
    for name, make in MODELS.items():
        model = make()
        before = state_of(model)
        with pytest.raises((TypeError, ValueError), match=message):
            model.fit(**{"X": X, "y": Y, "verbose": False} | given)
        assert state_of(model) == before, name


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"X": X[:, :3]}, r"shape \(60, 3\).*\(m, 4\)"),
        ({"X": X.T}, r"X\.T"),
        ({"X": X.reshape(60, 2, 2)}, r"X.reshape\(-1, 4\)"),
        ({"X": X * 1e300}, "too large for float32"),
        ({"y": Y + 1}, "is 3, but this model's labels are 0, 1, 2"),
        ({"y": Y - 1}, "is -1"),
        ({"y": NAMES[Y % 2]}, "2 classes"),
        ({"y": np.eye(4)[Y]}, r"y has shape \(60, 4\)"),
    ],
)
def test_data_that_does_not_suit_the_layers_is_refused(given, message):
    model = MODELS["trained"]()
    before = state_of(model)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y} | given)
    assert state_of(model) == before


def test_a_refused_first_fit_does_not_fix_the_input_shape():
    model = classifier()
    with pytest.raises(ValueError, match="labels"):
        model.fit(X[:, :2], Y + 1)
    assert_same_weights(model.fit(X, Y, verbose=False, jit=False), MODELS["trained"]())


def test_a_loss_that_cannot_run_changes_nothing():
    model = MODELS["trained"]().compile(loss=lambda p, y: ((p - y) ** 2).mean())
    before = state_of(model)
    with pytest.raises(TypeError, match='reduction="none"'):
        model.fit(X, Y, sample_weight=np.ones(60), lr=0.3)
    assert state_of(model) == before


def test_cross_entropy_needs_a_last_layer_that_gives_probabilities():
    with pytest.raises(ValueError, match='activation="softmax"'):
        Sequential([Dense(3)]).compile(loss="categorical_crossentropy").fit(X, Y)


def mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize("jit", [True, False])
def test_every_container_trains_to_the_same_weights(tmp_path, jit):
    whole = np.round(10 * X + 20)
    forms = [
        (whole.tolist(), Y.tolist()),
        (whole.astype(np.uint8), Y.astype(np.uint8)[:, None]),
        (whole.astype(">i4"), tg.one_hot(Y)),
        (np.asfortranarray(whole, np.float16), Y.astype(float)),
        (pd.DataFrame(whole).astype({0: "Int64"}), pd.Series(NAMES[Y], dtype="category")),
        (mapped(whole, tmp_path / "X.npy"), mapped(Y, tmp_path / "y.npy")),
    ]
    expected = classifier().fit(whole, Y, verbose=False, jit=False)
    for features, labels in forms:
        model = classifier().fit(features, labels, verbose=False, jit=jit)
        assert_same_weights(model, expected, 1e-6)
        np.testing.assert_allclose(model.predict(features), expected.predict(whole), atol=1e-6)


def test_a_frames_columns_are_matched_by_name_everywhere():
    frame = pd.DataFrame(X, columns=[*"pqrs"])
    turned = frame[[*"srqp"]]
    model = classifier().fit(frame, Y, validation_data=(turned, Y), verbose=False, jit=False)
    assert model.history["val_loss"] == [pytest.approx(model.evaluate(X, Y)["loss"])]
    np.testing.assert_allclose(model.predict(turned.assign(extra="text")), model.predict(X))
    np.testing.assert_allclose(model(turned).data, model.predict(X), atol=1e-6)
    with pytest.raises(ValueError, match=r"lacks the column.*'q'"):
        model.predict(frame.drop(columns="q"))


def test_class_names_may_be_given_in_any_order():
    model = classifier(input_shape=4)
    model.classes = np.array(["z", "x", "y"])
    model.fit(X, model.classes[Y], verbose=False, jit=False)
    assert_same_weights(model, MODELS["trained"]())


@pytest.mark.parametrize("jit", [True, False])
@pytest.mark.parametrize("kind", ["network", "regression"])
def test_fit_and_predict_do_not_copy_the_data(tmp_path, kind, jit):
    rng = np.random.default_rng(0)
    big = mapped(rng.random((100_000, 100), np.float32), tmp_path / "X.npy")
    labels = rng.integers(0, 3, len(big))

    def run(rows):
        if kind == "regression":
            model = tg.LinearRegression(theta=np.zeros(101), dtype="float32")
            model.fit(big[:rows], labels[:rows], epochs=2, lr=0.001, jit=jit)
        else:
            options = {"validation_split": 0.2, "verbose": False, "jit": jit}
            model = classifier().fit(big[:rows], labels[:rows], batch_size=500, **options)
        model.predict(big[:rows])
        model.evaluate(big[:rows], labels[:rows])

    run(100)  # What is imported on first use must not count.
    tracemalloc.start()
    try:
        run(len(big))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < big.nbytes / 2
