import asyncio
import itertools
import sys
import threading
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from op_table import CASES, NAMES, sample

import tinygrad_vn as tg
from tinygrad_vn.testing import gradcheck, strategies

more = settings(max_examples=6 * settings().max_examples)
programs = given(f=strategies.expressions(2), values=strategies.broadcastable_values(2, -2, 2))

# Five ways to the derivative of a function of one number.
DERIVATIVES = {
    "grad": tg.grad,
    "value_and_grad": lambda f: lambda x: tg.value_and_grad(f)(x)[1],
    "jacobian": tg.jacobian,
    "vjp": lambda f: lambda x: tg.vjp(f, x)[1](1.0)[0],
    "jvp": lambda f: lambda x: tg.jvp(f, (x,), (1.0,))[1],
}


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


@pytest.mark.parametrize("names", list(itertools.product(DERIVATIVES, repeat=3)), ids="-".join)
def test_transforms_nest_in_any_order(names):
    def f(x):
        return x**4 * np.exp(x)

    for name in names:
        f = DERIVATIVES[name](f)
    assert f(1.0) == pytest.approx(73 * np.e, rel=1e-14)
    assert type(f(1.0)) is float


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(DERIVATIVES, repeat=2)))
def test_an_inner_derivative_treats_the_outer_argument_as_a_constant(outer, inner):
    D, d = DERIVATIVES[outer], DERIVATIVES[inner]
    assert D(lambda x: x * d(lambda y: x + y)(x))(3.0) == 1
    assert D(lambda x: d(lambda y: x * y * y)(x))(3.0) == 12
    assert D(lambda x: x + d(lambda y: x)(x))(3.0) == 1
    assert D(lambda x: d(lambda y: y)(x))(3.0) == 0


@more
@programs
def test_any_program_has_three_right_derivatives(f, values):
    gradcheck(f, *values, order=3)


@more
@programs
def test_every_transform_agrees_with_backward(f, values):
    xs = [v.data for v in values]
    out = f(*values)
    u = np.cos(np.arange(out.size)).reshape(out.shape)
    out.backward(u)
    vs = [np.sin(1.0 + np.arange(v.size)).reshape(v.shape) for v in values]
    by_grad = tg.grad(lambda *xs: np.sum(u * f(*xs)), (0, 1))(*xs)
    by_vjp = tg.vjp(f, *xs)[1](u)
    by_jacobian = [np.tensordot(u, J, u.ndim) for J in tg.jacobian(f, (0, 1))(*xs)]
    for found in (by_grad, by_vjp, by_jacobian):
        for g, v in zip(found, values, strict=True):
            np.testing.assert_allclose(g, v.grad, atol=1e-12, strict=True)
    change = sum(np.vdot(v.grad, dx) for v, dx in zip(values, vs, strict=True))
    assert np.vdot(u, tg.jvp(f, xs, vs)[1]) == pytest.approx(change, abs=1e-11)


@more
@programs
def test_the_blocks_of_a_hessian_are_symmetric(f, values):
    a, b = values
    (aa, ab), (ba, _) = tg.hessian(lambda a, b: np.sum(f(a, b)), (0, 1))(a.data, b.data)
    assert (np.shape(ab), np.shape(ba)) == (a.shape + b.shape, b.shape + a.shape)
    aa, ab, ba = np.reshape(aa, (a.size, -1)), np.reshape(ab, (a.size, -1)), np.ravel(ba)
    np.testing.assert_allclose(aa, aa.T, atol=1e-11)
    np.testing.assert_allclose(ab.T.ravel(), ba, atol=1e-11)


@programs
def test_compiling_inside_or_outside_a_derivative_changes_nothing(f, values):
    pytest.importorskip("llvmlite")

    def total(a, b):
        return np.sum(f(a, b))

    xs = [v.data for v in values]
    expected = tg.grad(total)(*xs)
    np.testing.assert_allclose(tg.grad(tg.jit(total))(*xs), expected, atol=1e-12)
    np.testing.assert_allclose(tg.jit(tg.grad(total))(*xs), expected, atol=1e-12)


def test_a_pullback_can_be_reused_and_differentiated_in_its_seed():
    x = np.array([1.0, 2.0])
    _, pull = tg.vjp(lambda x: x**2, x)
    x[:] = 100
    assert [pull([1, 0])[0].tolist(), pull([1, 1])[0].tolist()] == [[2, 0], [2, 4]]
    assert tg.jacobian(lambda u: pull(u)[0])(np.ones(2)).tolist() == [[2, 0], [0, 4]]


def test_trees_go_in_and_come_out():
    Pair = namedtuple("Pair", "w b")

    def f(p):
        return {"scaled": p.w * p.b, "same": [p.b, 7.0]}

    p = Pair(np.array([1.0, 2.0]), 3)
    J = tg.jacobian(f)(p)
    assert (J["scaled"].w.tolist(), J["scaled"].b.tolist()) == ([[3, 0], [0, 3]], [1, 2])
    assert [(part.w.tolist(), part.b) for part in J["same"]] == [([0, 0], 1), ([0, 0], 0)]
    dy = tg.jvp(f, (p,), (Pair([1, 0], 1),))[1]
    assert (dy["scaled"].tolist(), dy["same"]) == ([4, 2], [1, 0])
    (pulled,) = tg.vjp(f, p)[1]({"same": [10, 100], "scaled": [1, 1]})
    assert (pulled.w.tolist(), pulled.b) == ([3, 3], 13)


def test_one_value_passed_twice_is_two_arguments_and_keeps_its_grad():
    w = tg.Value(3.0)
    da, db = tg.grad(lambda a, b, *, k: k * a * b**2 * w, (0, -1))(w, w, k=2)
    assert (da.data, db.data, w.grad) == (54, 108, 0)
    da.backward()
    assert w.grad == 54


def test_gradients_keep_float32_and_empty_shapes():
    def f(x, nothing):
        return np.sum(x**3) + np.sum(nothing)

    xs = np.ones(2, np.float32), np.zeros((0, 3))
    assert tg.grad(f)(*xs).dtype == tg.hessian(f)(*xs).dtype == np.float32
    assert tg.jvp(np.sin, xs[:1], xs[:1])[1].dtype == np.float32
    assert tg.hessian(f, 1)(*xs).shape == (0, 3, 0, 3)


def test_no_grad_inside_a_function_stops_only_its_own_part():
    def f(x):
        with tg.no_grad():
            frozen, slope = x * x, tg.grad(lambda y: x * y**2)(x)
        return x * (frozen + slope)

    assert tg.grad(f)(2.0) == 12


def test_an_error_leaves_recording_as_it_was():
    with tg.no_grad():
        with pytest.raises(ZeroDivisionError):
            tg.grad(lambda x: 1 // 0)(1.0)
        assert not (tg.Value(1.0) * 2).requires_grad
    assert (tg.Value(1.0) * 2).requires_grad


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: tg.grad(lambda x: None)(1.0), TypeError, "return"),
        (lambda: tg.grad(np.sin, 1)(1.0), TypeError, "argnums=1"),
        (lambda: tg.grad(np.sin, (0, -1))(1.0), ValueError, "twice"),
        (lambda: tg.grad(np.sin)(1j), TypeError, "complex"),
        (lambda: tg.jvp(np.sin, 1.0, 1.0), TypeError, r"\(x,\)"),
        (lambda: tg.jvp(np.sin, (1.0,), (1.0, 2.0)), ValueError, "expected 1"),
        (lambda: tg.vjp(np.sin, np.ones(2))[1](np.ones(3)), ValueError, r"shape \(2,\)"),
    ],
)
def test_a_mistake_is_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_no_grad_in_one_thread_does_not_reach_another():
    both_inside = threading.Barrier(2, timeout=60)

    def records(quiet):
        def work():
            both_inside.wait()
            answer = (tg.Value(1.0) * 2).requires_grad
            both_inside.wait()
            return answer

        return tg.no_grad()(work)() if quiet else work()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(records, [True, False])) == [False, True]


def test_no_grad_in_one_task_does_not_reach_another():
    async def quiet():
        with tg.no_grad():
            await asyncio.sleep(0)
            return (tg.Value(1.0) * 2).requires_grad

    async def usual():
        return (tg.Value(1.0) * 2).requires_grad

    async def both():
        return await asyncio.gather(quiet(), usual())

    assert asyncio.run(both()) == [False, True]


def test_nested_derivatives_of_a_shared_graph_survive_constant_thread_switches():
    w = tg.Value([1.0, 2.0])
    shared = w * w

    def work(x):
        curvature = tg.grad(tg.grad(lambda y: sum(np.sum(shared * y**3) for _ in range(20))))(x)
        return curvature.item()

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(work, range(16))) == [600 * x for x in range(16)]
    finally:
        sys.setswitchinterval(usual)
    assert w.grad.tolist() == shared.grad.tolist() == [0, 0]


@pytest.mark.parametrize(("row", "shapes"), CASES, ids=NAMES)
def test_a_jacobian_holds_the_gradient_of_each_entry(row, shapes):
    xs = sample(row, shapes, 0)

    def f(*xs):
        return np.ravel(row.function(*xs))[:, None] * np.array([1.0, 2.0])

    y, pull = tg.vjp(f, *xs)
    blocks = tg.jacobian(f, range(len(xs)))(*xs)
    for entry, seed in zip(np.ndindex(y.shape), np.eye(y.size), strict=True):
        for block, gradient in zip(blocks, pull(seed.reshape(y.shape)), strict=True):
            np.testing.assert_allclose(block[entry], gradient, rtol=1e-12, atol=1e-14)


def test_a_large_jacobian_is_found_in_parts():
    x = np.linspace(0, 1, 300)
    np.testing.assert_allclose(
        tg.jacobian(lambda x: np.cumsum(x**2)[::2])(x), np.tri(300)[::2] * 2 * x
    )
