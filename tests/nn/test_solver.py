"""The default fit of the linear models, against a solver that shares no code with it."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize
from scipy.special import expit, logsumexp, softmax

import tinygrad_vn as tg
from tinygrad_vn.nn import ConvergenceWarning

LINEAR, LOGISTIC, SOFTMAX = KINDS = tg.LinearRegression, tg.LogisticRegression, tg.SoftmaxRegression


def loss_and_slope(kind, z, y):
    """The mean loss at linear sums z of shape (m, C), and its gradient by them."""
    if kind is LINEAR:
        return np.mean((z - y[:, None]) ** 2), 2 * (z - y[:, None]) / len(z)
    hot = y[:, None] == (np.arange(z.shape[1]) if z.shape[1] > 1 else 1)
    if kind is SOFTMAX:
        return np.mean(logsumexp(z - z[hot][:, None], axis=1)), (softmax(z, axis=1) - hot) / len(z)
    sign = np.where(hot, -1, 1)
    return np.mean(np.logaddexp(0, sign * z)), sign * expit(sign * z) / z.size


def least_loss(kind, X, y, ridge=0.0):
    """The lowest loss that SciPy's BFGS finds, on columns of full rank made orthonormal."""
    centred = X - np.median(X, axis=0).astype(float)
    size = abs(centred).max(axis=0)
    q, r = np.linalg.qr(np.c_[np.ones(len(X)), centred / size])
    to_weights = np.linalg.inv(r)[1:] / size[:, None]
    classes = len(np.unique(y))
    outputs = 1 if kind is LINEAR or (kind is LOGISTIC and classes == 2) else classes

    def objective(flat):
        t = flat.reshape(-1, outputs)
        (loss, slope), w = loss_and_slope(kind, q @ t, y), to_weights @ t
        return loss + ridge * np.sum(w**2), (q.T @ slope + 2 * ridge * to_weights.T @ w).ravel()

    start = q.T @ y if kind is LINEAR else np.zeros(q.shape[1] * outputs)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return minimize(objective, start, jac=True, method="BFGS", tol=1e-13).fun


def loss_of(model, X, y):
    """The loss of the model's θ, in float64 and with no digits lost to a column's offset."""
    theta, centre = np.atleast_2d(model.theta).astype(float), np.median(X, axis=0).astype(float)
    z = (X - centre) @ theta[:, 1:].T + (theta[:, 0] + theta[:, 1:] @ centre)
    return loss_and_slope(type(model), z, y)[0]


def targets(kind, signal, rng, classes=3):
    """Noisy values or labels that depend on the columns of `signal`."""
    z = signal @ rng.normal(size=(signal.shape[1], classes))
    if kind is LINEAR:
        return z[:, 0] + rng.normal(size=len(z))
    y = (z + rng.gumbel(size=z.shape)).argmax(axis=1)
    y[:classes] = range(classes)
    return y


def table(kind, rows=200, width=3, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width))
    return X, targets(kind, X / np.sqrt(width), rng, classes)


TROUBLES = ["scaled", "shifted", "duplicated", "nearly constant", "heavy-tailed", "correlated"]


@st.composite
def troubled_tables(draw, kind):
    """X, the columns of it that carry information, and y."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, dtype = draw(st.sampled_from([12, 60, 400, 3000])), draw(st.sampled_from("df"))
    columns = draw(st.lists(st.sets(st.sampled_from(TROUBLES)), min_size=1, max_size=4))
    signal, digits = rng.normal(size=(rows, len(columns))), 8 if dtype == "d" else 2
    real, spare = [], []
    for x, troubles in zip(signal.T, columns, strict=True):
        if "correlated" in troubles:
            x = signal[:, 0] + x * 10 ** -rng.uniform(0, digits / 2)
        if "heavy-tailed" in troubles:
            x = np.exp(3 * x) if rng.random() < 0.5 else x / rng.random(rows) ** 2
        if "shifted" in troubles:
            x = x + 10 ** rng.uniform(0, digits / 2)
        if "scaled" in troubles:
            x = x * 10 ** rng.uniform(-12, 12)
        real.append(x.astype(dtype))
        if "duplicated" in troubles:
            spare.append(real[-1])
        if "nearly constant" in troubles:
            level = np.full(rows, x[0], dtype)
            spare.append(np.where(rng.random(rows) < 0.5, level, np.nextafter(level, np.inf)))
    y = targets(kind, signal, rng, draw(st.integers(2, 4)))
    return np.column_stack(real + spare), np.column_stack(real), y


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8 * settings.default.max_examples)
@given(data=st.data())
def test_troubled_columns_are_fitted_as_well_as_by_an_independent_solver(kind, data):
    X, real, y = data.draw(troubled_tables(kind))
    model = kind(seed=0).fit(X, y)
    assert model.converged
    assert loss_of(model, X, y) <= least_loss(kind, real, y) * (1 + 1e-7) + 1e-8


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=4 * settings.default.max_examples)
@given(data=st.data(), dtype=st.sampled_from("fd"), epochs=st.sampled_from([1, 3, 8, 1000]))
def test_converged_is_never_true_away_from_the_optimum(kind, data, dtype, epochs):
    X, real, y = data.draw(troubled_tables(kind))
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = kind(seed=0, dtype=dtype).fit(X, y, epochs)
    if model.converged:
        assert not caught
        assert loss_of(model, X, y) <= least_loss(kind, real, y) * (1 + 2e-6) + 1e-8
    else:
        assert [w.category for w in caught] == [ConvergenceWarning] or model.score(X, y) == 1


# Rank


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_column_that_is_constant_but_for_rounding_gets_no_weight(dtype):
    shares = np.random.default_rng(0).dirichlet(np.ones(7), 6).astype(dtype)
    x = np.arange(1, 7, dtype=dtype)
    for column in (np.array([0.3, 0.1 + 0.2] * 3, dtype), shares.sum(axis=1)):
        model = LINEAR(seed=0).fit(np.c_[x, column], 2 * x + 1)
        assert model.converged
        assert model.theta.tolist() == [pytest.approx(1), pytest.approx(2), 0]


@pytest.mark.parametrize("days", [np.arange(30), np.arange(30) % 7, np.arange(30) * 7 % 30])
def test_float32_dates_do_not_hide_another_column(days):
    X = np.c_[np.arange(30, 60), 20240101 + days].astype(np.float32)
    model = LINEAR(seed=0).fit(X, 2 * X[:, 0] + 5)
    assert model.converged
    np.testing.assert_allclose(model.theta, [5, 2, 0], atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_copies_share_their_weight_and_constants_get_none(kind):
    X, y = table(kind)
    alone = np.atleast_2d(kind(seed=0).fit(X, y).theta)
    theta = np.atleast_2d(kind(seed=0).fit(np.c_[X, X[:, 0], np.full(200, 7.0)], y).theta)
    expected = np.c_[alone * [1, 0.5, 1, 1], alone[:, 1] / 2, 0 * alone[:, 1]]
    np.testing.assert_allclose(theta, expected, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_a_rounded_multiple_of_a_float32_column_is_a_copy(kind):
    X, y = table(kind, width=1)
    w = kind(seed=0).fit(X, y).theta[..., 1:]
    theta = kind(seed=0).fit(np.c_[X, 3 * X].astype(np.float32), y).theta
    np.testing.assert_allclose(theta[..., 1:], w * [1 / 2, 1 / 6], rtol=1e-4)


def test_a_column_that_varies_only_in_rows_of_no_weight_is_constant():
    X, y = table(LINEAR)
    weights = np.arange(200) % 4 == 0
    X[:, 2] = np.where(weights, 5, 1e6 * X[:, 2])
    model = LINEAR(seed=0).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(model.theta, [*LINEAR().fit(X[::4, :2], y[::4]).theta, 0])


def test_powers_of_a_year_are_told_apart():
    year = np.arange(1990.0, 2025)
    X, y = year[:, None] ** [1, 2, 3, 4], np.sin(year / 5)
    best = np.polynomial.Polynomial.fit(year, y, 4)(year)
    np.testing.assert_allclose(LINEAR(seed=0).fit(X, y).predict(X), best, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_the_unit_of_a_column_does_not_matter(kind, scale):
    X, y = table(kind)
    model = kind(seed=0).fit(X * [scale, 1, 1], y)
    assert model.converged
    np.testing.assert_allclose(model.theta * [1, scale, 1, 1], kind().fit(X, y).theta, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_column_too_extreme_to_square_is_not_dropped_in_silence(scale):
    X, y = table(LOGISTIC)
    with pytest.warns(ConvergenceWarning):
        assert not LOGISTIC().fit(X * [scale, 1, 1], y, epochs=20).converged


# Outliers and rare events


def steps():
    x = np.arange(1.0, 41)
    return x, (x > 20) ^ np.isin(x, [18, 23])


@pytest.mark.parametrize("far", [1e7, 1e12, 1e20])
@pytest.mark.parametrize("kind", [LOGISTIC, SOFTMAX])
def test_a_far_row_on_its_own_side_changes_nothing(kind, far):
    x, y = steps()
    model = kind().fit(np.r_[x, far], np.r_[y, True])
    theta = model.theta if kind is LOGISTIC else model.theta[1] - model.theta[0]
    assert model.converged
    np.testing.assert_allclose(theta, [-11.80668, 0.575936], rtol=1e-5)


@pytest.mark.parametrize("kind", [LOGISTIC, SOFTMAX])
def test_a_row_beyond_all_precision_is_overcome_or_reported(kind):
    x, y = steps()
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = kind().fit(np.r_[x, 1e37], np.r_[y, True])
    assert model.converged == (model.score(x, y) > 0.9) == (not caught)


@pytest.mark.parametrize("far", [1e7, 1e12])
def test_a_far_row_on_the_other_side_holds_back_only_its_own_column(far):
    X, y = table(LOGISTIC, classes=2)
    X *= np.sign(LOGISTIC().fit(X, y).theta[1:])
    model = LOGISTIC().fit(np.r_[X, [[far, 0, 0], [0, far, 0]]], np.r_[y, 0, 1])
    without = LOGISTIC().fit(X[:, 1:], y).theta
    assert model.converged
    np.testing.assert_allclose(model.theta, np.insert(without, 1, 0), atol=1e-4)


def test_a_lognormal_feature_gets_its_full_slope():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 3, (5000, 1))
    y = (2 * X[:, 0] - 2 + rng.logistic(size=5000) > 0).astype(int)
    model = LOGISTIC().fit(X, y)
    assert model.theta[1] == pytest.approx(2, abs=0.15)
    assert loss_of(model, X, y) <= least_loss(LOGISTIC, X, y) + 1e-10


@pytest.mark.parametrize("far", [0, 1e12])
def test_a_rare_class_gets_its_true_slope(far):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 1))
    y = (2 * X[:, 0] - 11 + rng.logistic(size=100_000) > 0).astype(int)
    model = LOGISTIC().fit(np.r_[X, [[-far]]], np.r_[y, 0])
    assert (y.sum() < 20, model.converged) == (True, True)
    assert loss_of(model, X, y) == pytest.approx(least_loss(LOGISTIC, X, y), rel=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_a_feature_of_a_few_rows_in_a_tall_table_is_fitted(kind):
    X, y = table(kind, rows=20_000)
    X[:, 2] = np.isin(np.arange(20_000), np.arange(1, 20) * 600 + 1)
    model = kind(seed=0).fit(X, y)
    assert loss_of(model, X, y) == pytest.approx(least_loss(kind, X, y), rel=1e-8)


@pytest.mark.parametrize("kind", [LOGISTIC, SOFTMAX])
def test_many_weights_reach_the_optimum(kind):
    X, y = table(kind, rows=2000, width=50, classes=5)
    X = np.cumsum(X, axis=1)
    X[:, 0] = np.exp(3 * X[:, 0])
    model = kind().fit(X, y)
    assert model.converged
    assert loss_of(model, X, y) == pytest.approx(least_loss(kind, X, y), rel=1e-7)


# No finite optimum


@pytest.mark.parametrize("kind", [LOGISTIC, SOFTMAX])
def test_separable_classes_end_quietly_with_moderate_weights(kind):
    model = kind().fit([1, 2, 3, 4], [0, 0, 1, 1])
    assert model.converged
    assert abs(model.theta).max() < 200
    assert model.classify([2.49, 2.51]).tolist() == [0, 1]


@pytest.mark.parametrize("kind", [LOGISTIC, SOFTMAX])
def test_one_separable_class_leaves_the_others_their_optimum(kind):
    X, y = table(kind)
    X[y == 0, 0] += 10
    model = kind().fit(X, y)
    assert model.converged
    assert abs(model.theta).max() < 200
    assert loss_of(model, X, y) <= least_loss(kind, X, y) + 1e-8


def test_pixels_are_separated_by_weights_that_suit_new_images():
    (X, y), (new_X, new_y) = tg.datasets.mnist_sample()
    model = SOFTMAX().fit(X[::5, ::2, ::2].reshape(-1, 196), y[::5])
    assert model.converged
    assert model.score(new_X[:, ::2, ::2].reshape(-1, 196), new_y) > 0.75  # Undamped, 0.72.


def test_a_category_of_one_class_gets_a_moderate_weight():
    X, y = table(LOGISTIC, classes=2)
    rare = (y == 1) & (np.arange(200) < 20)
    model = LOGISTIC().fit(np.c_[X, rare], y)
    assert model.converged
    assert 10 < model.theta[4] < 50
    np.testing.assert_allclose(model.theta[:4], LOGISTIC().fit(X[~rare], y[~rare]).theta, atol=1e-6)


# Rounding


def test_a_float32_model_that_cannot_hold_the_optimum_says_so():
    x = 1e8 + np.random.default_rng(0).normal(size=50)
    with pytest.warns(ConvergenceWarning, match="float32 has too few digits"):
        assert not LINEAR(seed=0, dtype="float32").fit(x, 3.3 * (x - 1e8)).converged
    assert LINEAR(seed=0).fit(x, 3.3 * (x - 1e8)).converged


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("level", [0, 0.1, 1e9])
def test_a_constant_target_is_fitted_quietly(dtype, level):
    model = LINEAR(seed=0, dtype=dtype).fit(table(LINEAR)[0], np.full(200, level))
    np.testing.assert_allclose(model.theta, [level, 0, 0, 0], atol=1e-6 * level + 1e-12)


@pytest.mark.parametrize("kind", [LINEAR, LOGISTIC])
def test_float32_features_are_never_copied_whole(kind):
    X, y = table(kind, rows=100_000, width=50, classes=2)
    X = (X + 100).astype(np.float32)
    tracemalloc.start()
    kind(dtype="float32").fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


# Other losses


def penalised(kind, X, y, penalty, **options):
    model = kind(seed=0, **options)
    own = model.objective.loss
    return model.compile(loss=lambda p, y: own(p, y) + penalty(model.layers[0].w)).fit(X, y)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_penalty_on_raw_correlated_features_reaches_its_optimum(kind, dtype):
    X, y = table(kind, width=12)
    X = (np.cumsum(X, axis=1) + 20) * np.logspace(-3, 3, 12)
    model = penalised(kind, X, y, lambda w: 0.01 * (w**2).sum(), dtype=dtype)
    reached = loss_of(model, X, y) + 0.01 * np.sum(model.theta[..., 1:].astype(float) ** 2)
    assert model.converged
    assert reached == pytest.approx(least_loss(kind, X, y, ridge=0.01), rel=1e-7)


def test_a_penalty_decides_what_the_data_leaves_open():
    X, y = table(LINEAR, rows=5, width=8)
    X *= np.arange(1, 9)
    centred = X - X.mean(axis=0)
    ridge = np.linalg.solve(centred.T @ centred / 5 + 0.1 * np.eye(8), centred.T @ y / 5)
    model = penalised(LINEAR, X, y, lambda w: 0.1 * (w**2).sum())
    np.testing.assert_allclose(model.theta[1:], ridge, atol=1e-6)


@pytest.mark.parametrize(
    "loss",
    [
        lambda p, y: np.sqrt(tg.losses.mse(p, y)),
        lambda p, y: ((p - y) ** 2).sum(),
        lambda p, y: tg.losses.mse(p, y) - 100,
        lambda p, y: np.log(tg.losses.mse(p, y)),
    ],
)
def test_a_loss_need_not_be_a_positive_mean_over_rows(loss):
    X, y = tg.datasets.advertising()
    model = LINEAR(seed=0).compile(loss=loss).fit(X, y, batch_size=32)
    assert model.converged
    np.testing.assert_allclose(model.theta, LINEAR().fit(X, y).theta, atol=1e-4)


def test_the_absolute_error_is_brought_to_its_least_with_a_warning_of_its_corners():
    X, y = tg.datasets.advertising()
    rows = np.c_[np.ones(200), X, np.eye(200), -np.eye(200)]
    bounds = [(None, None)] * 4 + [(0, None)] * 400
    least = linprog(np.r_[np.zeros(4), np.ones(400)] / 200, A_eq=rows, b_eq=y, bounds=bounds).fun
    with pytest.warns(ConvergenceWarning, match="corner"):
        model = LINEAR(seed=0).compile(loss="mae").fit(X, y)
    assert model.evaluate(X, y)["loss"] == pytest.approx(least, rel=1e-6)


def test_a_penalty_with_no_slope_at_zero_is_fitted_from_the_given_start():
    model = penalised(LINEAR, *table(LINEAR), lambda w: 0.01 * np.sqrt((w**2).sum()))
    assert model.converged


def test_a_loss_that_starts_at_zero_is_not_taken_for_a_perfect_fit():
    model = LINEAR(theta=[0, 0]).compile(loss=lambda p, y: (p * p - 2 * p * y).mean())
    np.testing.assert_allclose(model.fit([1, 2, 3], [-1, 0, 1]).theta, [-2, 1])


def test_a_loss_with_no_least_value_is_not_called_converged():
    with pytest.warns(ConvergenceWarning):
        LINEAR(seed=0).compile(loss=lambda p, y: -p.mean()).fit(*table(LINEAR), epochs=3)


def test_a_loss_of_your_own_with_a_rate_is_plain_descent():
    X, y = table(LINEAR)
    start = partial(LINEAR, theta=np.zeros(4))
    by_rate = start().compile(loss="mae").fit(X, y, lr=0.01, jit=False)
    by_optimiser = start().compile(loss="mae", optimizer="sgd").fit(X, y, jit=False)
    assert by_rate.theta_path.tolist() == by_optimiser.theta_path.tolist()


# The rest of `fit`


@pytest.mark.parametrize("frozen", ["w", "b"])
def test_frozen_weights_stay_and_the_others_are_the_best_beside_them(frozen):
    X, y = table(LINEAR)
    X, model = X + 100, LINEAR(theta=[0.1, 0.2, 0.3, 0.4])
    getattr(model.layers[0], frozen).requires_grad = False
    theta = model.fit(X, y).theta
    if frozen == "b":
        assert theta.tolist() == [0.1, *map(pytest.approx, np.linalg.lstsq(X, y - 0.1)[0])]
    else:
        assert theta.tolist() == [pytest.approx(np.mean(y - X @ theta[1:])), 0.2, 0.3, 0.4]


def test_the_fit_goes_on_from_what_a_callback_sets_and_freezes():
    X, y = table(LINEAR)

    def reset(model, epoch, logs):
        if epoch == 2:
            model.theta, model.layers[0].b.requires_grad = [5, 0, 0, 0], False

    model = LINEAR(seed=0).fit(X, y, callbacks=[reset])
    assert model.theta_path[2].tolist() == [5, 0, 0, 0]
    np.testing.assert_allclose(model.theta, [5, *np.linalg.lstsq(X, y - 5)[0]])


def test_weights_that_a_callback_leaves_at_the_end_are_the_ones_judged():
    class Spoil(tg.nn.Callback):
        def on_train_end(self, model):
            model.theta = model.theta + 1

    with pytest.warns(ConvergenceWarning):
        assert not LINEAR(seed=0).fit(*table(LINEAR), callbacks=[Spoil()]).converged


@pytest.mark.parametrize("kind", [LOGISTIC, SOFTMAX])
@pytest.mark.parametrize("factor", [-1e4, 1e12, 1.5])
def test_a_start_that_is_too_sure_still_reaches_the_optimum(kind, factor):
    X, y = table(kind)
    model = kind().fit(X, y)
    best, model.theta = model.theta, factor * model.theta
    np.testing.assert_allclose(model.fit(X, y).theta, best, atol=1e-6)


def test_each_epoch_is_a_step_down_from_the_loss_that_the_history_shows():
    X, y = table(LINEAR)
    model = LINEAR(theta=np.zeros(4)).fit(X, y, validation_data=(X, y))
    losses = [np.mean((t[0] + X @ t[1:] - y) ** 2) for t in model.theta_path]
    np.testing.assert_allclose(model.history["loss"], losses[:-1])
    np.testing.assert_allclose(model.history["val_loss"], losses[1:])


def test_ctrl_c_inside_a_step_leaves_a_model_that_fits_on():
    (X, y), calls = table(LINEAR), iter(range(1000))

    def loss(p, y):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return tg.losses.mse(p, y)

    model = LINEAR(theta=[1, 2, 3, 4], dtype="float32").compile(loss=loss)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert (model.theta.tolist(), model.theta.dtype) == ([1, 2, 3, 4], np.float32)
    assert model.fit(X, y).converged


@pytest.mark.parametrize("kind", KINDS)
def test_a_second_fit_takes_the_weight_off_a_column_that_became_constant(kind):
    X, y = table(kind)
    model = kind(seed=0).fit(X, y)
    X[:, 2] = 0.01
    assert not model.fit(X, y).theta[..., 3].any()


def test_the_default_fit_works_while_recording_is_off():
    with tg.no_grad():
        assert LOGISTIC().fit(*table(LOGISTIC)).converged


def test_a_model_with_added_layers_is_refused_by_the_default_fit():
    model = LINEAR(theta=[0, 0, 0, 0]).add(tg.nn.Rescale(2))
    with pytest.raises(ValueError, match="one dense layer"):
        model.fit(*table(LINEAR))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_l2_reaches_its_optimum_from_any_start(kind, dtype):
    X, y = table(kind, width=12)
    X = (np.cumsum(X, axis=1) + 20) * np.logspace(-3, 3, 12)
    model, least = kind(l2=0.01, dtype=dtype), least_loss(kind, X, y, ridge=0.01)
    for _ in range(2):
        assert model.fit(X, y).converged
        assert model.evaluate(X, y)["loss"] == pytest.approx(least, rel=1e-5)
        model.theta = model.theta + 0.001


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l2", [1e-6, 1e-2])
def test_separable_classes_have_a_penalised_optimum(kind, classes, l2):
    y = np.arange(23) % classes
    X = np.random.default_rng(0).normal(size=(23, 3)) + 10 * np.eye(3)[y]
    model = kind(l2=l2).fit(X, y)
    assert (model.converged, model.score(X, y)) == (True, 1)
    assert model.evaluate(X, y)["loss"] == pytest.approx(least_loss(kind, X, y, l2), rel=1e-7)
    with pytest.warns(ConvergenceWarning):
        kind(l2=l2).fit(X, y, epochs=2)
