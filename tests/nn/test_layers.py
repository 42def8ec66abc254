"""The layers for images and sequences in whole models. `tests/compiler` checks their numbers."""

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn import nn
from tinygrad_vn.nn.training import train_step

RNG, QUIET = np.random.default_rng(0), {"verbose": False}
IMAGES, WORDS, Y = RNG.random((25, 9, 8)), RNG.integers(6, size=(25, 5)), RNG.integers(3, size=25)


def model_of(*layers, **options):
    model = nn.Sequential([*layers, nn.Dense(3, "softmax")], seed=0, dtype="float64", **options)
    return model.compile(
        loss="categorical_crossentropy", optimizer=tg.optim.SGD(lr=0.1, momentum=0.5)
    )


def for_images():
    first = nn.Conv2D(3, (2, 3), padding="same", kernel_initializer="he_normal")
    block = (
        first,
        nn.BatchNormalization(),
        nn.Activation("leaky_relu"),
        nn.MaxPooling2D(3, 2, "same"),
    )
    return model_of(*block, nn.Conv2D(2, 2, 2), nn.AveragePooling2D(), nn.Reshape(-1))


def for_words():
    recurrent = nn.SimpleRNN(4, return_sequences=True), nn.LSTM(3)
    return model_of(nn.Embedding(6, 3), *recurrent, nn.LayerNormalization())


both = pytest.mark.parametrize(("make", "X"), [(for_images, IMAGES), (for_words, WORDS)])


def assert_same(a, b, tolerance=0):
    for x, y in zip(a.get_weights(), b.get_weights(), strict=True):
        np.testing.assert_allclose(x, y, rtol=0, atol=tolerance)


@both
def test_fit_is_native_by_default_and_equals_eager(make, X):
    pytest.importorskip("llvmlite")
    compiled, eager = (make().fit(X, Y, 2, 8, jit=jit, **QUIET) for jit in (None, False))
    report = compiled._loop(train_step, None).report()
    assert (report.compiled, report.numpy_calls) == (True, 0)
    assert_same(compiled, eager, 1e-10)
    np.testing.assert_allclose(compiled.predict(X[:1]), eager(X[:1]).data, atol=1e-10)


@both
def test_a_saved_model_resumes_exactly(make, X, tmp_path):
    make().fit(X, Y, 2, 8, **QUIET).save(tmp_path / "m")
    resumed = tg.load(tmp_path / "m").fit(X, Y, 1, 8, **QUIET)
    assert_same(resumed, make().fit(X, Y, 3, 8, **QUIET))


@both
def test_each_kind_of_weight_is_explained_drawn_and_offered(make, X, capsys):
    model = make().fit(X, Y, **QUIET)
    tg.losses.categorical_crossentropy(model(X[:2]), Y[:2]).backward()
    names = []
    for stem, tensor in model.weights.tensors.items():
        last = tuple(n - 1 for n in tensor.shape)
        names.append(name := "_".join([stem, *map(str, tensor.shape)]))
        why = model.explain(X[:2], Y[:2], name)
        assert why.gradient == pytest.approx(tensor.grad[last], abs=1e-12)
        assert model.explain(X[:2], Y[:2], tensor, last).text() == why.text()
        assert "digraph" in model.draw(name).graph.source
    assert set(names) <= set(model.explore(X[:2], Y[:2], weights=names).weights)
    flow = model.gradient_flow(X, Y).layers
    assert len(flow) == len(model.weighted_layers()) and all(x.weight_gradient > 0 for x in flow)
    model.summary()
    assert f"{sum(w.size for w in model.get_weights())}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("layers", "X", "message"),
    [
        ([nn.Conv2D(2, 9), nn.Flatten()], IMAGES, "9 × 9 is larger than its image of 9 × 8"),
        ([nn.Conv2D(2, 3), nn.MaxPooling2D(7)], IMAGES, "larger than its image of 7 × 6"),
        ([nn.Conv2D(2, 3), nn.Flatten()], IMAGES[:, None], "Channels go last"),
        ([nn.Rescale(2), nn.Conv2D(2, 3)], np.ones((25, 3, 8, 8)), "Channels go last"),
        ([nn.Conv2D(2, 3)], IMAGES[:, 0], "Put a Reshape before it"),
        ([nn.LSTM(2), nn.LSTM(2)], IMAGES, "return_sequences=True"),
        ([nn.Reshape((5, -1))], IMAGES, r"cannot give shape \(5, -1\)"),
        (
            [nn.Embedding(6, 2), nn.Flatten()],
            np.r_[WORDS[1:], [[0, 0, 6, 0, 0]]],
            "0 to 5, but got 6",
        ),
        ([nn.Embedding(6, 2), nn.Flatten()], WORDS - 1, "but got -1"),
        ([nn.Embedding(6, 2), nn.Flatten()], WORDS + 1e-9, r"whole numbers .* got \d\.0+1"),
    ],
)
def test_unfit_data_is_named_before_anything_is_built(layers, X, message):
    model = model_of(*layers)
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y, batch_size=4, shuffle=False, **QUIET)
    assert model.parameters() == []


def test_a_bad_word_is_refused_for_one_row_and_in_a_loop_of_your_own():
    model = for_words().fit(WORDS, Y, **QUIET)
    model.predict(WORDS[0])
    for call in (model.predict, model):
        with pytest.raises(ValueError, match=r"but got 2\.5"):
            call(np.array([0, 1, 2.5, 3, 4]))


def test_batch_normalisation_keeps_running_means_and_takes_a_batch_of_one():
    layer, X = nn.BatchNormalization(momentum=0.75), IMAGES[:, 0]
    model = model_of(layer, input_shape=8)
    model(X, training=True)
    expected = [X.mean(0) / 4, 0.75 + X.var(0) / 4]
    np.testing.assert_allclose(model.get_weights()[2:4], expected)
    np.testing.assert_allclose(model(X[:1], training=True).data, model.predict(X[:1]))
    np.testing.assert_allclose(model.get_weights()[2:4], expected)


@pytest.mark.parametrize(
    ("name", "variance"),
    [
        (None, 2 / (180 + 540)),
        ("glorot_normal", 2 / 720),
        ("he_normal", 2 / 180),
        ("he_uniform", 2 / 180),
    ],
)
def test_starting_weights_have_the_variance_of_their_rule(name, variance):
    model = model_of(nn.Conv2D(60, 3, kernel_initializer=name), input_shape=(4, 4, 20))
    assert model.get_weights()[0].var() == pytest.approx(variance, rel=0.05)


def test_an_lstm_starts_orthogonal_and_remembering():
    _, u, b, *_ = model_of(nn.LSTM(2), input_shape=(3, 1)).get_weights()
    np.testing.assert_allclose(u @ u.T, np.eye(2), atol=1e-12)
    assert b.tolist() == [0, 0, 1, 1, 0, 0, 0, 0]


def test_a_small_file_cannot_ask_for_a_huge_layer(tmp_path):
    model = model_of(nn.LSTM(2), input_shape=(3, 1))
    model.layers[0].units = 10**6
    model.save(tmp_path / "m")
    with pytest.raises(ValueError, match="far more numbers"):
        tg.load(tmp_path / "m")


@pytest.mark.parametrize("first", [lambda: tg.nn.Conv2D(8, 3), lambda: tg.nn.LSTM(48)])
def test_few_weights_that_are_used_often_predict_and_evaluate_compiled(first):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3001, 28, 28)), rng.integers(3, size=3001)
    model = tg.nn.Sequential([first(), tg.nn.Flatten(), tg.nn.Dense(3, "softmax")], seed=0)
    model.compile(loss="categorical_crossentropy")
    expected = model(X, training=False)
    np.testing.assert_allclose(model.predict(X), expected.data, atol=1e-5)
    loss = tg.losses.categorical_crossentropy(expected, y).item()
    assert model.evaluate(X, y)["loss"] == pytest.approx(loss, rel=1e-5)
    assert [loop.report().compiled for loop in model._kept.values()] == [True, True]


@pytest.mark.parametrize(("last", "formula"), [(1.0, "[x[1] = p] = 1"), (5.0, "[x[1] = p]/(")])
def test_a_maximums_slope_counts_the_winners_only_at_a_tie(last, formula):
    x = tg.Value([2.0, 5.0, last], "x")
    assert formula in str(tg.explain(x.max().named("p"), x, index=1))
