"""A label for each position: y (m, …) against outputs (m, …, classes)."""

import tracemalloc

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.nn import Dense, Embedding, Sequential
from tinygrad_vn.nn.training import train_step


def tagger(positions=(4,), loss="categorical_crossentropy"):
    X = np.random.default_rng(0).normal(size=(30, *positions, 3))
    model = Sequential([Dense(3, "softmax")], input_shape=X.shape[1:], seed=0, dtype="float64")
    return model.compile(loss=loss, optimizer="adam", metrics=["accuracy"]), X, X.argmax(-1)


@pytest.mark.parametrize("positions", [(4,), (3,), (1,), (2, 5)])
@pytest.mark.parametrize("loss", ["categorical_crossentropy", "mse"])
def test_labels_train_as_their_one_hot_rows_do_and_natively(positions, loss):
    (model, X, y), (twin, *_) = tagger(positions, loss), tagger(positions, loss)
    options = {"validation_split": 0.2, "sample_weight": np.arange(30.0), "verbose": False}
    model.fit(X, y, 2, 7, **options)
    twin.fit(X, np.eye(3)[y], 2, 7, jit=False, **options)
    for name, figures in twin.history.items():
        assert model.history[name] == pytest.approx(figures)
    report = model._loop(train_step, None).report()
    assert (report.compiled, report.numpy_calls) == (True, 0)


@pytest.mark.parametrize("positions", [(4,), (1,), (2, 5)])
def test_the_figures_are_means_over_all_positions(positions):
    model, X, y = tagger(positions)
    p = model.predict(X)
    terms, right = -np.log(p[np.eye(3, dtype=bool)[y]]), np.mean(p.argmax(-1) == y)
    assert model.evaluate(X, y, 7) == pytest.approx({"loss": terms.mean(), "accuracy": right})
    np.testing.assert_array_equal(model.classify(X), p.argmax(-1), strict=True)
    assert model.score(X, y) == tg.metrics.accuracy(y, p) == right
    mask = y != 0
    masked = model.evaluate(X, y, sample_weight=mask)["loss"]
    assert masked == pytest.approx(np.mean(terms * mask.ravel()))


def test_one_sigmoid_at_each_position_is_judged_by_the_threshold():
    _, X, _ = tagger()
    y = X[..., 0] > 0
    model = Sequential([Dense(1, "sigmoid")], input_shape=(4, 3), seed=0)
    model.compile(loss="binary_crossentropy", metrics=["accuracy"])
    guess = model.predict(X)[..., 0] >= 0.5
    np.testing.assert_array_equal(model.classify(X), guess)
    assert model.evaluate(X, y)["accuracy"] == pytest.approx(np.mean(guess == y))
    assert tg.metrics.accuracy(y, model.predict(X)) == np.mean(guess == y) < 1


def test_text_labels_come_back_at_each_position():
    model, X, y = tagger()
    tags = np.array(["adj", "noun", "verb"])[y]
    model.fit(X, tags, 60, lr=0.1, verbose=False)
    assert np.mean(model.classify(X) == tags) == model.score(X, tags) > 0.9


@pytest.mark.parametrize("label", [3, -1, 0.5])
def test_a_bad_label_is_named_before_any_weight_changes(label):
    model, X, y = tagger()
    y, before = y.astype(type(label)), model.get_weights()
    y[29, 2] = label
    with pytest.raises(ValueError, match=rf"y\[29, 2\] is {label}, but .* labels are 0, 1, 2"):
        model.fit(X, y, batch_size=4, shuffle=False)
    np.testing.assert_equal(model.get_weights(), before)


def test_wrong_shapes_are_told_the_right_ones():
    model, X, y = tagger()
    with pytest.raises(ValueError, match=r"labels have shape \(30, 4\)"):
        model.fit(X, y[:, 0])
    with pytest.raises(ValueError, match=r"needs shape \(30,\) or \(30, 4\)"):
        model.fit(X, y, sample_weight=np.ones((30, 3)))


@pytest.mark.parametrize("rows", [0, slice(2)])
def test_an_explanation_takes_the_labels_of_a_sample_or_a_batch(rows):
    model, X, y = tagger()
    tg.losses.categorical_crossentropy(model(X[rows]), np.eye(3)[y[rows]]).backward()
    why = model.explain(X[rows], y[rows], "w1_2_3")
    assert why.gradient == pytest.approx(model.layers[0].w.grad[1, 2])


def test_no_one_hot_rows_are_made_for_the_whole_set():
    words = np.random.default_rng(0).integers(500, size=(4000, 10))
    model = Sequential([Embedding(500, 2), Dense(500, "softmax")], seed=0)
    model.compile(loss="categorical_crossentropy").fit(words[:16], words[:16], 1, 8, verbose=False)
    tracemalloc.start()
    model.fit(words, words, 1, 8, verbose=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < words.size * 500 / 2  # Half of what they would take as bool.
