from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_vn as tg


def rosenbrock(v):
    return 100 * (v[1] - v[0] ** 2) ** 2 + (1 - v[0]) ** 2


def test_the_hessian_is_right_where_the_gradient_is_zero():
    assert tg.hessian(rosenbrock)(np.ones(2)).tolist() == [[802, -400], [-400, 200]]


def test_nested_derivatives_keep_their_arguments_apart():
    assert tg.grad(lambda a: tg.grad(lambda b: a * b)(1.0))(2.0) == 1
    assert tg.grad(lambda x: x * tg.grad(lambda y: x + y)(x))(1.0) == 1


def test_the_fourth_derivative():
    assert tg.grad(tg.grad(tg.grad(tg.grad(lambda x: x**5))))(2.0) == 240


def test_gradients_are_nested_like_the_arguments():
    def f(p, k):
        return k * np.sum(p["w"] ** 2) + p["rest"][0]

    value, found = tg.value_and_grad(f)({"w": np.array([1.0, 2.0]), "rest": (5.0, 6.0)}, 3)
    assert (value, found["w"].tolist(), found["rest"]) == (20, [6, 12], (1, 0))


def test_results_are_plain_unless_they_depend_on_an_outer_value():
    w = tg.Value(3.0)
    assert type(tg.grad(lambda x: x * x + w)(2.0)) is float
    slope = tg.grad(lambda x: x * x * w)(2.0)
    assert w.grad == 0
    slope.backward()
    assert (slope.data, w.grad) == (12, 4)
    with tg.no_grad():
        assert type(tg.grad(lambda x: x * x * w)(2.0)) is float


def test_jvp_and_vjp_agree_with_the_jacobian():
    rng = np.random.default_rng(0)
    A, x, u, v = rng.normal(size=(2, 3)), rng.normal(size=3), rng.normal(size=2), rng.normal(size=3)

    def f(x):
        return np.tanh(A @ x)

    J = tg.jacobian(f)(x)
    np.testing.assert_allclose(J, (1 - f(x) ** 2)[:, None] * A)
    np.testing.assert_allclose(tg.vjp(f, x)[1](u)[0], u @ J)
    np.testing.assert_allclose(tg.jvp(f, (x,), (v,))[1], J @ v)
    assert type(tg.jvp(f, (x,), (v,))[1]) is np.ndarray


def test_jvp_ignores_the_branch_not_taken():
    with np.errstate(invalid="ignore"):
        _, dy = tg.jvp(
            lambda x: np.where(x > 0, np.sqrt(x), 2 * x), (np.array([-9.0, 0, 4]),), (np.ones(3),)
        )
    assert dy.tolist() == [2, 2, 0.25]


def test_grad_passes_through_jvp():
    assert tg.grad(lambda x: tg.jvp(lambda y: y**3, (x,), (x,))[1])(2.0) == 36


def test_threads_do_not_disturb_each_other():
    w = tg.Value(2.0)

    def work(x):
        with tg.no_grad():
            return tg.grad(lambda y: sum(y * y * w for _ in range(300)))(x)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(40))) == [1200 * x for x in range(40)]


def test_grad_of_many_numbers_points_to_jacobian():
    with pytest.raises(ValueError, match=r"shape \(2,\).*jacobian"):
        tg.grad(np.exp)(np.ones(2))
