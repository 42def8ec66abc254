from functools import partial

import numpy as np
import pytest
from model_state import blobs
from scipy.optimize import minimize

import tinygrad_vn as tg

HOUSES, ADVERTISING = tg.datasets.house_prices(), tg.datasets.advertising()


def least_squares(X, y):
    """Centred and scaled first, so that it is a fair reference on badly scaled features too."""
    mean, std = X.mean(axis=0), X.std(axis=0)
    w = np.linalg.lstsq((X - mean) / std, y - y.mean())[0] / std
    return np.array([y.mean() - mean @ w, *w])


@pytest.mark.parametrize("jit", [True, False])
def test_the_lessons_fifty_steps(jit):
    model = tg.LinearRegression(theta=[0, 0]).fit(*HOUSES, lr=0.01, epochs=50, jit=jit)
    np.testing.assert_allclose(model.theta, [0.3710785807, 1.28776124122], rtol=0, atol=1e-9)
    losses = model.history["loss"]
    assert (len(losses), model.theta_path.shape) == (50, (51, 2))
    assert [losses[0], losses[-1]] == pytest.approx([37.63421, 0.117555385287], abs=1e-9)
    assert model.theta_path[[0, -1]].tolist() == [[0, 0], model.theta.tolist()]


@pytest.mark.parametrize(
    ("table", "theta", "loss", "r2"),
    [
        (HOUSES, [1.088832038, 1.13783502], 0.04859906538, 0.9861813914),
        (
            ADVERTISING,
            [4.625124079, 0.05444578034, 0.1070012282, 0.0003356579223],
            2.706006148,
            0.90259129,
        ),
    ],
)
def test_the_default_fit_reaches_least_squares(table, theta, loss, r2):
    model = tg.LinearRegression(seed=0).fit(*table)
    np.testing.assert_allclose(model.theta, theta, rtol=1e-8)
    assert model.converged
    assert model.evaluate(*table) == {"loss": pytest.approx(loss)}
    assert model.score(*table) == pytest.approx(r2)
    assert model.predict(table[0]).shape == model(table[0]).shape == table[1].shape


def awkward_tables():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 100))
    y, t = 3 + 2 * a - b + 0.1 * noise, np.linspace(1, 3, 100)
    return {
        "correlated": (np.c_[a, a + 1e-5 * b], y),
        "offset": (np.c_[a + 1e6, b + 2024], y),
        "scales": (np.c_[a * 1e9, b * 1e-9], y),
        "huge target": (np.c_[a, b], y * 1e12),
        "tiny target": (np.c_[a, b], y * 1e-12),
        "exact": (np.c_[a, b], 3 + 2 * a - b),
        "powers": (t[:, None] ** np.arange(1, 6), np.sin(3 * t)),
        "integers": (np.c_[a * 100, b * 100].astype(np.int16), (10 * y).astype(int)),
    }


@pytest.mark.parametrize("name", awkward_tables())
def test_least_squares_on_awkward_features(name):
    X, y = awkward_tables()[name]
    model = tg.LinearRegression(seed=0).fit(X, y)
    np.testing.assert_allclose(model.theta, least_squares(X, y), rtol=1e-6)


def test_a_constant_feature_gets_no_weight_and_copies_share_theirs():
    X, y = HOUSES
    model = tg.LinearRegression(seed=0).fit(np.c_[X, np.full(20, 0.1), X], y)
    np.testing.assert_allclose(model.theta, [1.088832038, 0.56891751, 0, 0.56891751], atol=1e-8)


@pytest.mark.parametrize("rows", [1, 3])
def test_more_features_than_rows_are_fitted_exactly(rows):
    X, y = np.random.default_rng(0).normal(size=(rows, 6)), np.arange(rows) + 1.0
    np.testing.assert_allclose(tg.LinearRegression(seed=0).fit(X, y).predict(X), y)


def test_a_weight_of_two_counts_as_two_rows():
    (X, y), counts = ADVERTISING, np.arange(200) % 3
    model = tg.LinearRegression(seed=0).fit(X, y, sample_weight=counts)
    expected = least_squares(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(model.theta, expected, rtol=1e-8)


def test_the_summed_loss_and_more_metrics_keep_the_default_descent():
    summed = partial(tg.losses.mse, reduction="sum")
    model = tg.LinearRegression(seed=0).compile(loss=summed, metrics=["mae"]).fit(*ADVERTISING)
    np.testing.assert_allclose(model.theta, least_squares(*ADVERTISING), rtol=1e-8)
    assert list(model.history) == ["loss", "mae"]


def test_float32_gets_as_near_as_it_can():
    model = tg.LinearRegression(seed=0, dtype="float32").fit(*ADVERTISING)
    assert model.theta.dtype == np.float32
    np.testing.assert_allclose(model.theta, least_squares(*ADVERTISING), atol=1e-4)


def test_too_few_epochs_are_reported():
    X, y = ADVERTISING[0], ADVERTISING[1] > 15
    with pytest.warns(tg.nn.ConvergenceWarning, match="3 epochs") as caught:
        model = tg.LogisticRegression().fit(X, y, epochs=3)
    assert caught[0].filename == __file__
    assert model.converged is False
    assert model.fit(X, y).converged


@pytest.mark.parametrize("jit", [True, False])
def test_the_lessons_rate_diverges_on_the_advertising_table(jit):
    model = tg.LinearRegression(theta=np.zeros(4))
    with pytest.raises(tg.DivergenceError, match=r"learning rate 0.01.*feature scale.*3\.3\de-05"):
        model.fit(*ADVERTISING, lr=0.01, epochs=50, jit=jit)
    assert np.isfinite(model.theta).all()
    assert model.history["loss"] == sorted(model.history["loss"]) != []
    assert model.theta_path[-1].tolist() == model.theta.tolist()


@pytest.mark.parametrize("lr", [0.05, 0.048])
def test_a_rate_just_past_the_stable_one_diverges_while_the_loss_is_finite(lr):
    model = tg.LinearRegression(theta=[0, 0])
    with pytest.raises(tg.DivergenceError, match=r"0\.0476"):
        model.fit(*HOUSES, lr=lr, epochs=50)
    assert np.isfinite(model.history["loss"]).all()


def test_a_rate_just_short_of_it_does_not():
    losses = tg.LinearRegression(theta=[0, 0]).fit(*HOUSES, lr=0.047).history["loss"]
    assert losses[-1] < losses[0]


def test_theta_by_name_and_by_assignment():
    model = tg.LinearRegression(theta=[1, 2, 3])
    model.weights["theta_2"] = 5
    assert dict(model.weights) == {"theta_0": 1, "theta_1": 2, "theta_2": 5}
    assert model.predict([10, 100]) == 521
    with pytest.raises(ValueError, match="read-only"):
        model.theta[0] = 7
    with pytest.raises(ValueError, match=r"theta has shape \(3,\), not \(2,\)"):
        model.theta = [1, 2]


def test_logistic_regression_finds_the_maximum_likelihood_on_raw_features():
    X, sales = ADVERTISING
    y = sales + 3 * np.random.default_rng(0).normal(size=200) > 15
    design = np.c_[np.ones(200), X / 100]
    best = minimize(lambda t: np.mean(np.logaddexp(0, design @ t) - y * (design @ t)), np.zeros(4))
    model = tg.LogisticRegression().fit(X, y)
    np.testing.assert_allclose(model.theta * [1, 100, 100, 100], best.x, atol=5e-3)
    assert model.predict(X).shape == (200,)
    assert model.classify(X, threshold=0.9).sum() < model.classify(X).sum()


@pytest.mark.parametrize("kind", [tg.LogisticRegression, tg.SoftmaxRegression])
@pytest.mark.parametrize("names", [[0, 1, 2], [-1, 5, 7], ["mèo", "chó", "gà"]])
def test_classifiers_give_back_the_labels_they_were_given(kind, names):
    X, numbers = blobs()
    X, y = X * [1e4, 1, 1e-3, 1] + 50, np.array(names)[numbers]
    model = kind().fit(X, y)
    assert model.classify(X).tolist() == y.tolist()
    assert (model.score(X, y), model.theta.shape) == (1, (3, 5))


def test_one_vs_rest_is_one_binary_model_for_each_class():
    X, y = blobs()
    # The mean runs over the three outputs too, so each gets a third of the rate.
    together = tg.LogisticRegression().fit(X, y, lr=0.3, epochs=20, jit=False)
    alone = tg.LogisticRegression().fit(X, y == 1, lr=0.1, epochs=20, jit=False)
    np.testing.assert_allclose(together.theta[1], alone.theta)


@pytest.mark.parametrize(("size", "jit"), [(1, True), (32, True), (150, False)])
def test_batches_without_a_rate_still_reach_least_squares(size, jit):
    model = tg.LinearRegression(seed=0).fit(*ADVERTISING, batch_size=size, jit=jit)
    np.testing.assert_allclose(model.theta, least_squares(*ADVERTISING), rtol=1e-8)
    assert model.converged


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_batches_without_a_rate_do_not_change_a_classifiers_answer(reduction):
    X, sales = ADVERTISING
    y = sales + 3 * np.random.default_rng(0).normal(size=200) > 15
    loss = partial(tg.losses.binary_crossentropy, reduction=reduction)
    whole, batched = (
        tg.LogisticRegression().compile(loss=loss).fit(X, y, batch_size=size, sample_weight=sales)
        for size in (None, 64)
    )
    np.testing.assert_allclose(batched.theta, whole.theta, rtol=1e-8)


def test_the_rate_for_the_update_line_survives_saving(tmp_path):
    X, y = HOUSES
    model = tg.LinearRegression(theta=[0, 0]).fit(X, y, lr=0.01)
    model.save(tmp_path / "model")
    before, after = (
        m.explain(X, y, "theta_1").text() for m in (model, tg.load(tmp_path / "model"))
    )
    assert "Update" in before
    assert after == before
