"""Derivatives at the points where a textbook formula divides by zero."""

import itertools
import math

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.testing import gradcheck


@pytest.mark.parametrize(
    ("f", "point", "slopes"),
    [
        (np.prod, [2, 0, 3], [0, 6, 0]),
        (np.prod, [0, 0, 3], [0, 0, 0]),
        (np.prod, [1e-200, 1e-200, 1e200], [1, 1, 0]),
        (lambda x: np.cumprod(x).sum(), [2, 0, 3], [1, 8, 0]),
        (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        (np.linalg.det, [[0]], [[1]]),
        (np.linalg.det, [[1e-9, 2e-9], [0, 0]], [[0, 0], [-2e-9, 1e-9]]),
        (np.linalg.det, np.arange(1, 10).reshape(3, 3), [[-3, 6, -3], [6, -12, 6], [-3, 6, -3]]),
        (lambda a: np.linalg.slogdet(a)[1], [[1, 2], [2, 4]], np.full((2, 2), np.nan)),
        (np.linalg.norm, [0, 0], [0, 0]),
        (lambda v: np.linalg.norm(v) ** 2, [0, 0], [0, 0]),
        (lambda v: np.linalg.norm(v, 3), [0, 0], [0, 0]),
        (lambda v: np.linalg.norm(v, 0.5), [0, 4], [0, 1]),
        (lambda v: np.linalg.norm(v, axis=1).sum(), [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
        (lambda v: np.linalg.norm(v, np.inf), [-2, 1, 2], [-0.5, 0, 0.5]),
        (lambda v: np.hypot(*v), [0, 0], [0, 0]),
        (lambda v: np.hypot(*v), [3e200, 4e200], [0.6, 0.8]),
        (lambda v: np.arctan2(*v), [3e-200, 4e-200], [0.16e200, -0.12e200]),
        (np.std, [2, 2, 2], [0, 0, 0]),
        (lambda v: np.logaddexp(*v), [-np.inf, -np.inf], [0.5, 0.5]),
        (lambda v: np.logaddexp(*v), [-np.inf, 1000], [0, 1]),
        (np.expm1, -100, math.exp(-100)),
        (np.arcsinh, 1e200, 1e-200),
        (np.sinc, 0, 0),
        (np.sinc, 1e-9, -(math.pi**2) / 3e9),
        (lambda x: np.clip(x, 0, 1).sum(), [-1, 0, 0.5, 1, 2], [0, 0.5, 1, 0.5, 0]),
        (lambda x: np.sort(x) @ [1, 10, 100], [5, 1, 5], [10, 1, 100]),
        (np.median, [4, 1, 3, 2], [0, 0, 0.5, 0.5]),
        (lambda x: np.nan_to_num(x).sum(), [np.nan, np.inf, 1], [0, 0, 1]),
        (np.nanmean, [np.nan, 3, 1], [0, 0.5, 0.5]),
        (lambda x: np.where(~(x > 0), 0, x), 2, 1),
        (lambda x: np.floor(x) + x % 1, 2.5, 1),
    ],
)
def test_the_gradient_at_an_edge(f, point, slopes):
    with np.errstate(invalid="ignore"):
        found = tg.grad(f)(np.array(point, float))
    np.testing.assert_allclose(found, slopes, rtol=1e-12, atol=1e-14 * np.max(np.abs(slopes)))


@pytest.mark.parametrize("zeros", list(itertools.product([0, 1], repeat=4)), ids=str)
def test_products_are_right_to_the_third_order_wherever_the_zeros_are(zeros):
    gradcheck(lambda x: (np.prod(x), np.cumprod(x)), np.array([2, -3, 0.5, 1.5]) * zeros, order=3)


@pytest.mark.parametrize("rank", range(5))
def test_a_determinant_is_right_to_the_third_order_at_any_rank(rank):
    u, v = np.random.default_rng(rank).integers(-2, 3, (2, 4, rank))
    gradcheck(np.linalg.det, u @ v.T, order=3)


def test_a_stack_may_mix_singular_matrices_with_others():
    gradcheck(np.linalg.det, np.array([[[1, 2], [2, 4]], [[1, 2], [3, 4]], [[0, 0], [0, 0]]]))


def test_sinc_has_every_derivative_at_0_and_where_its_formula_changes():
    slopes, f = [], np.sinc
    for _ in range(4):
        f = tg.grad(f)
        slopes.append(f(0.0))
    np.testing.assert_allclose(slopes, [0, -(math.pi**2) / 3, 0, math.pi**4 / 5])
    gradcheck(np.sinc, np.array([0, 1e-7, 1 / math.pi, -1, 40.3]), order=3)


def test_curvature_survives_zero_entries_ties_and_a_perfect_fit():
    gradcheck(np.linalg.norm, np.array([0.0, 2.0]))
    gradcheck(np.logaddexp, 1.0, 1.0)
    gradcheck(lambda x: np.corrcoef(x, [2, 4, 8])[0, 1], np.array([1.0, 2.0, 4.0]))


def test_a_norm_of_zero_spoils_no_other_rows_curvature():
    hessian = tg.hessian(lambda v: np.linalg.norm(v, axis=1).sum())(np.array([[0.0, 0], [0, 2]]))
    np.testing.assert_array_equal(hessian.reshape(4, 4), np.diag([0, 0, 0.5, 0]))


def test_cholesky_gives_the_gradient_to_the_triangle_that_numpy_reads():
    a = np.array([[4.0, 2.0], [2.0, 3.0]])
    slopes = tg.grad(lambda a: 2 * np.log(np.diag(np.linalg.cholesky(a))).sum())(a)
    assert slopes[0, 1] == 0
    np.testing.assert_allclose((slopes + slopes.T) / 2, np.linalg.inv(a))


def test_arguments_that_change_later_do_not_change_the_gradient():
    x, repeats, weights = tg.Value([1.0, 2.0]), np.array([1, 3]), np.array([1.0, 3.0])
    loss = np.repeat(x, repeats).sum() + np.average(x, weights=weights) + np.convolve(x, weights)[1]
    repeats[:], weights[:] = 0, 100
    loss.backward()
    assert x.grad.tolist() == [1 + 0.25 + 3, 3 + 0.75 + 1]


def test_a_copy_does_not_follow_later_updates():
    w = tg.Value([1.0, 2.0])
    w.data[0] = 3
    with tg.no_grad():
        best = w.copy()
        w -= 1
    assert (best.data.tolist(), w.data.tolist()) == ([3, 2], [2, 1])


@pytest.mark.parametrize(("entry", "total"), [(np.uint8(200), 2400), (True, 12)])
def test_einsum_adds_up_small_integers_as_floats(entry, total):
    X = np.full((4, 3), entry)
    value, slope = tg.value_and_grad(lambda w: np.einsum("ij,j->", X, w))(np.ones(3))
    assert (value, slope.tolist()) == (total, [total / 3] * 3)
