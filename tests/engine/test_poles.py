"""Where 0 meets inf, a derivative is the true one or NaN, and never a plausible 0."""

import math
import warnings

import numpy as np
import pytest

import tinygrad_vn as tg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INF = np.inf


def by_backward(f, x):
    value = tg.Value(x)
    f(value).backward()
    return value.grad


def by_explain(f, x):
    value = tg.Value(x, "x")
    whys = [tg.explain(f(value), value, index=index) for index in np.ndindex(value.shape)]
    sums = [sum(path.value for path in why.paths) + why.remainder for why in whys]
    np.testing.assert_allclose(sums, [why.gradient for why in whys])
    return np.reshape(sums, value.shape)


def by_jvp(f, x):
    directions = np.eye(np.size(x)).reshape(-1, *np.shape(x))
    return np.reshape([tg.jvp(f, (x,), (d,))[1] for d in directions], np.shape(x))


def by_jit(f, x):
    pytest.importorskip("llvmlite")
    slope = tg.jit(tg.grad(f))
    slope(x + 0.25)  # Compiled where there is no pole.
    with warnings.catch_warnings(action="error"):
        return slope(x)


def by_jacobian(f, x):
    return tg.jacobian(lambda x: f(x) * np.ones(2))(x)[0]


def by_recording(f, x):
    return tg.grad(f)(tg.Value(x)).data


every_way = pytest.mark.parametrize(
    "slope", [by_backward, by_explain, by_jvp, by_jit, by_jacobian, by_recording]
)


@every_way
@pytest.mark.parametrize(
    ("f", "x", "true"),
    [
        (lambda x: np.cos(np.sqrt(x)), 0.0, -0.5),
        (lambda x: np.sqrt(x) ** 2, 0.0, 1),
        (lambda x: np.sqrt(x) * np.sqrt(x), 0.0, 1),
        (lambda x: np.arccos(x) ** 2, 1.0, -2),
        (lambda x: np.exp(np.log(x)), 0.0, 1),
        (lambda x: np.cbrt(x) ** 3, 0.0, 1),
        (lambda x: np.cbrt(x**3), 0.0, 1),
        (lambda x: abs(np.sqrt(x)), 0.0, INF),
        (lambda x: abs(np.sqrt(x)) ** 2, 0.0, 1),
        (lambda x: np.linalg.det(np.sqrt(x)), np.eye(2), np.eye(2) / 2),
        (lambda x: np.log(abs(x)), 0.0, INF),
        (lambda x: np.log(x**2), 0.0, INF),
        (lambda x: np.cos(np.sqrt(x) @ np.ones((2, 2))).sum(), np.zeros(2), -1),
        (lambda x: np.exp(np.linalg.slogdet(x).logabsdet), np.diag([0.0, 2]), np.diag([2, 0])),
    ],
)
def test_a_computed_zero_does_not_hide_a_pole(slope, f, x, true):
    found = np.asarray(slope(f, x))
    assert (np.isnan(found) | (found == true)).all()


SOME = np.array([False, True])


@every_way
@pytest.mark.parametrize(
    ("f", "x", "true"),
    [
        (lambda x: np.where(x > 0, np.tanh(np.sqrt(x)), 2 * x), -1.0, 2),
        (lambda x: 0 * np.sqrt(x) + x, 0.0, 1),
        (lambda x: np.sqrt(0 * x) + x, 3.0, 1),
        (lambda x: tg.relu(np.sqrt(x) - 1), 0.0, 0),
        (lambda x: np.sqrt(tg.relu(x)), -1.0, 0),
        (lambda x: np.sqrt(x)[1], [0, 4], [0, 0.25]),
        (lambda x: np.sqrt(x).max(), [0, 4], [0, 0.25]),
        (lambda x: np.sqrt(x) @ [0, 1], [0, 4], [0, 0.25]),
        (lambda x: np.cumsum(np.sqrt(x))[0], [4, 0], [0.25, 0]),
        (lambda x: np.concatenate([np.sqrt(x), x])[1:].sum(), [0, 4], [1, 1.25]),
        (
            lambda x: np.where(SOME, np.log(x) @ np.ones((1, 1))[0], 0).sum(),
            [[0], [2]],
            [[0], [0.5]],
        ),
        (lambda x: np.where(SOME, tg.logsumexp(np.log(x), 1), 0).sum(), [[-1], [2]], [[0], [0.5]]),
        (lambda x: np.where(SOME, np.sqrt(x).prod(1), 0).sum(), [[-1], [4]], [[0], [0.25]]),
        (lambda x: np.cos(np.sqrt((x * x).sum())), [0, 0], [0, 0]),
        (lambda x: np.exp(-((np.sqrt(x[0] ** 2 + x[1] ** 2) / 2) ** 2)), [0, 0], [0, 0]),
        (lambda x: tg.logsumexp(np.stack([tg.logsumexp(x + np.full(2, -INF)), 2 * x])), 1.0, 2),
    ],
)
def test_what_is_on_no_path_adds_nothing(slope, f, x, true):
    np.testing.assert_allclose(slope(f, np.array(x, float)[()]), true)


def test_a_product_with_a_masked_row_of_nan_says_so():
    X = np.array([[1, 2], [np.nan, 1]])
    found = tg.grad(lambda w: np.where([True, False], X @ w, 0).sum())(np.ones(2))
    np.testing.assert_array_equal(found, [np.nan, 2])


def test_a_jacobian_keeps_a_pole_to_its_own_entry():
    assert tg.jacobian(np.sqrt)(np.array([0.0, 4])).tolist() == [[INF, 0], [0, 0.25]]


X = np.array([[1.0, 2], [3, 5]])


@pytest.mark.parametrize(
    ("f", "true"),
    [
        (lambda v: np.linalg.norm(X @ v - X @ [0, 0]) ** 2, 2 * X.T @ X),
        (lambda v: np.cos(np.linalg.norm(v)), -np.eye(2)),
        (lambda v: np.hypot(*v) ** 2, 2 * np.eye(2)),
        (lambda v: (abs(v) ** 2).sum(), 2 * np.eye(2)),
        (lambda v: np.std(v) ** 2, np.eye(2) - 0.5),
        (lambda v: np.linalg.norm(v, 1) ** 2, np.nan),
        (lambda v: np.linalg.norm(v, 3) ** 2, np.nan),
        (lambda v: np.linalg.norm(v, np.inf) ** 2, np.nan),
    ],
)
def test_a_kink_that_is_smoothed_away_has_no_made_up_curvature(f, true):
    assert tg.grad(f)(np.zeros(2)).tolist() == [0, 0]
    found = tg.hessian(f)(np.zeros(2))
    assert (np.isnan(found) | (found == true) | (np.isnan(true) & (found == 0))).all()
    assert found.any()


def test_a_power_has_its_true_curvature_at_a_base_of_zero():
    hessian = tg.hessian(lambda v: v[0] ** v[1])
    assert hessian(np.array([0.0, 3])).tolist() == [[0, 0], [0, 0]]
    assert hessian(np.array([0.0, 2])).tolist() == [[2, 0], [0, 0]]
    assert not np.isfinite(hessian(np.array([0.0, 1]))[[0, 1], [1, 0]]).any()


def test_a_zero_factor_outweighs_an_overflow_in_a_product():
    assert tg.grad(np.prod)(np.array([1e200, 1e200, 0, 0])).tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("slope", [by_backward, by_jit])
@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_saturated_activation_keeps_its_slope(slope, shape):
    def at(f, x):
        return slope(lambda x: f(x).sum(), np.full(shape, x)[()] if shape else x)

    np.testing.assert_allclose(at(lambda x: x.tanh(), 25.0), 4 * math.exp(-50), 1e-13)
    np.testing.assert_allclose(at(tg.gelu, -10.0), -2.7576380638540e-36, 1e-9)
    assert at(np.tanh, 800.0) == 0 == tg.grad(tg.grad(np.tanh))(800.0)
