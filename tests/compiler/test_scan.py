import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_loops import assert_close, looped, stepped

import tinygrad_vn as tg
from tinygrad_vn.testing import strategies

RNG = np.random.default_rng(0)


def compiled(f, *args, calls=0):
    """The result of the second call, after a first one on other numbers."""
    g = tg.jit(f)
    g(*(x * 0.5 if np.result_type(x).kind == "f" else x for x in args))
    out = g(*args)
    assert (g.report().compiled, g.report().numpy_calls) == (True, calls)
    return out


def total(f):
    return lambda *xs: sum(np.sum(np.sin(y)) for y in f(*xs))


def curvature(f):
    return tg.grad(total(tg.grad(total(f), (0, 1, 2))), (0, 1, 2))


ORDERS = {"value": lambda f: f, "slope": lambda f: tg.grad(total(f), (0, 1, 2)), "curve": curvature}


def simple(scan, over, step):
    return lambda w, h, xs: scan(lambda c, x: (new := step(w, c, x), new * x), h, xs)


def only_results(scan, over, step):
    return lambda w, h, xs: scan(lambda c, x: (step(w, c, x), c), h, xs)[1:]


def two_in_a_row(scan, over, step):
    first = simple(scan, over, step)
    return lambda w, h, xs: first(w, *first(2 * w, h, xs))


def scan_in_scan(scan, over, step):
    inner = simple(scan, over, step)

    def outer(w, h, xs):
        def body(c, x):
            last, ys = inner(w, c, xs[:2] * x)
            return last, ys[0]

        return scan(body, h, xs)

    return outer


def scan_in_vmap(scan, over, step):
    inner = simple(scan, over, step)
    return lambda w, h, xs: over(lambda x: inner(w, h, xs * x))(xs[:2])


def vmap_in_scan(scan, over, step):
    return simple(
        scan, over, lambda w, c, x: over(lambda k: step(w * k, c, x))(np.arange(2.0)).mean(0)
    )


def grad_in_scan(scan, over, step):
    return simple(scan, over, lambda w, c, x: c - 0.1 * tg.grad(lambda w: step(w, c, x).sum())(w))


def grad_of_scan_in_vmap(scan, over, step):
    inner = tg.grad(total(simple(scan, over, step)), (0, 1))
    return lambda w, h, xs: over(lambda x: inner(w, h, xs * x))(xs[:2])


SHAPES = [simple, only_results, two_in_a_row, scan_in_scan, scan_in_vmap, vmap_in_scan]
SHAPES += [grad_in_scan, grad_of_scan_in_vmap]


def compare(nesting, order, step, shape, length=3):
    args = [RNG.uniform(-1, 1, size) for size in (shape, shape, (length, *shape))]
    ours, plain = (
        ORDERS[order](nesting(*how, step)) for how in ((tg.scan, tg.vmap), (stepped, looped))
    )
    expected = plain(*args)
    assert_close(ours(*args), expected, 1e-8)
    function = tg.jit(ours)
    assert_close(function(*args), expected, 1e-8)
    assert function.report().compiled


@pytest.mark.parametrize("shape", [(2,), (19,)], ids=["numbers", "vectors"])
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("nesting", SHAPES)
def test_every_nesting_equals_the_plain_loop(nesting, order, shape):
    compare(nesting, order, lambda w, c, x: np.tanh(w * c[::-1] + x), shape)


@given(
    st.sampled_from(SHAPES),
    st.sampled_from([*ORDERS]),
    strategies.expressions(3, max_steps=3),
    st.sampled_from([(), (3,), (2, 2), (5, 4)]),
    st.integers(2, 4),
)
def test_any_step_equals_the_plain_loop(nesting, order, f, shape, length):
    compare(nesting, order, lambda w, c, x: np.tanh(f(w, c, x) + 0 * c), shape, length)


@pytest.mark.parametrize("rows", [1, 5, 40])
def test_a_recurrent_network_trains_as_it_does_eagerly(rows):
    x, start = RNG.normal(size=(6, rows, 3)), [RNG.normal(size=s) / 4 for s in ((3, 33), (33, 33))]

    def train(how):
        u, w = weights = [*map(tg.Value, start)]
        optimizer = tg.optim.Adam(weights, lr=0.01)

        def step(x):
            optimizer.zero_grad()
            _, hs = tg.scan(lambda h, x: (np.tanh(x @ u + h @ w),) * 2, np.zeros((rows, 33)), x)
            (hs**2).mean().backward()
            optimizer.step()

        step = how(step)
        for _ in range(3):
            step(x)
        return u.data, w.data

    assert_close(train(tg.jit), train(lambda f: f))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: tg.scan(lambda c, x: (c + x, c), 0.0, x.astype(np.float32)[:, 0]),
        lambda x: tg.scan(lambda c, _: ((c[1], c[0] + c[1]), c[0]), (0, 1), length=9),
        lambda x: tg.scan(lambda i, _: (i + 1, x[i] * x[-1 - i]), 0, length=len(x)),
        lambda x: tg.scan(
            lambda c, x: ({"a": x["p"], "b": c["a"]}, None), {"a": x[0], "b": x[1]}, {"p": x}
        ),
        lambda x: tg.scan(lambda c, x: (c, [2.0, x > 0, c]), x[0], x),
        lambda x: tg.scan(lambda c, x: (c.__iadd__(x), c), np.zeros(3), x),
        lambda x: tg.scan(lambda c, x: (x, c), x[0], x[:1]),
        lambda x: tg.scan(lambda c, x: (c + x, c), 0, (x > 0).astype(np.uint8)[:, 0]),
        lambda x: tg.scan(lambda c, _: (c + np.stack([c[1], -9.8, x[0, 0]]), None), x[1], length=3),
        lambda x: tg.scan(lambda c, y: (c, np.concatenate([y, x[0]])), 0.0, x),
        lambda x: tg.scan(lambda c, _: ((c[0] * 2, c[1]), None), (x[0], x[1]), length=3)[0][1],
        lambda x: tg.scan(
            lambda c, y: ({"b": [y], "a": c["b"][0]}, None), {"a": x[0], "b": (x[1],)}, x
        ),
        tg.grad(lambda x: tg.scan(lambda c, x: (x * x, None), np.ones(3), x)[0].sum()),
        tg.grad(lambda x: tg.scan(lambda c, _: (np.ones(3), c * c), x[0], length=3)[1].sum()),
        tg.grad(
            lambda x: tg.scan(lambda c, i: (c * x[i], None), np.ones(3), np.array([1, 1, 3]))[
                0
            ].sum()
        ),
        tg.jacobian(lambda x: tg.scan(lambda c, x: (np.sin(c * x), c), x[0], x)[1]),
        lambda x: tg.jvp(lambda x: tg.scan(lambda c, x: (np.sin(c * x), c), x[0], x), (x,), (x,)),
    ],
)
def test_carries_and_results_of_every_kind(f):
    x = RNG.normal(size=(4, 3))
    assert_close(compiled(f, x), f(x), 1e-6)


def test_a_numpy_call_in_a_step_runs_at_every_step():
    def f(a, xs):
        return tg.scan(lambda c, x: (np.linalg.solve(a, c + x), c), xs[0], xs)

    a, xs = RNG.normal(size=(3, 3)) + 4 * np.eye(3), RNG.normal(size=(5, 3))
    slope = tg.grad(total(f), (0, 1))
    assert_close(compiled(slope, a, xs, calls=3), slope(a, xs))


def test_neither_the_code_nor_the_memory_of_a_step_grows_with_the_length():
    def plan(length):
        f = tg.jit(
            tg.grad(
                lambda w: tg.scan(lambda c, _: (np.tanh(c * w), None), w, length=length)[0].sum()
            )
        )
        f(np.ones(40))
        return f._latest[1].plan

    short, long = plan(1000), plan(10_000)
    assert short.kernels == long.kernels
    assert long._memory[0].nbytes < 1.1 * 10_000 * 40 * 8


def test_a_step_that_is_on_no_path_may_have_an_infinite_slope():
    slope = tg.grad(lambda x: tg.scan(lambda c, x: (c, np.sqrt(x)), 0.0, x)[1][0])
    with pytest.warns(tg.UncompiledWarning):
        assert tg.jit(slope)(np.array([4.0, 0.0])).tolist() == [0.25, 0]


def test_an_index_that_leaves_its_range_at_a_later_step_raises():
    f = tg.jit(lambda x, start: tg.scan(lambda i, _: (i + 1, x[i]), start[0], length=3)[1])
    assert f(np.arange(4.0), np.array([1])).tolist() == [1, 2, 3]
    with pytest.raises(IndexError):
        f(np.arange(4.0), np.array([2]))


def appends(x):
    log = []
    tg.scan(lambda c, x: (c, log.append(x)), 0.0, x)
    return len(log) * x


def counts(x):
    calls = 0

    def step(c, x):
        nonlocal calls
        calls += 1
        return c + calls * x, None

    return tg.scan(step, 0.0, x)[0]


def adds_in_place(x):
    sums = x * 1
    tg.scan(lambda c, x: (c, sums.__iadd__(x)), 0.0, x)
    return sums


def changes_a_value(x):
    w = tg.Value(1.0)
    tg.scan(lambda c, x: (c, setattr(w, "data", w.data + x)), 0.0, x)
    return w.data


@pytest.mark.parametrize("f", [appends, counts, adds_in_place, changes_a_value])
def test_a_step_that_changes_something_outside_runs_uncompiled(f):
    with pytest.warns(tg.UncompiledWarning, match="function of a scan changes"):
        assert_close(tg.jit(f)(np.arange(3.0)), f(np.arange(3.0)))


def test_a_number_printed_after_a_scan_is_the_right_one(capsys):
    with pytest.warns(tg.UncompiledWarning, match="prints"):
        tg.jit(lambda x: print(tg.scan(lambda c, x: (c + x, None), 0.0, x)[0]))(np.ones(5))
    assert capsys.readouterr().out == "5.0\n"


def test_a_loss_finds_the_logits_behind_the_last_carry():
    def loss(z):
        last = tg.scan(lambda c, x: (tg.sigmoid(x + c).reshape(1), None), tg.Value([0.0]), z)[0]
        return tg.losses.binary_crossentropy(last, [0.0])

    z = np.array([0, 50.0])
    assert_close(compiled(tg.value_and_grad(loss), z), (50.5, np.array([0.25, 1])))


def test_a_delay_line_of_length_one_has_an_empty_slice():
    slope = tg.grad(lambda x: tg.scan(lambda c, _: (np.append(c[1:], c * 2), 0), x, length=2)[0][0])
    assert compiled(slope, np.ones(1), calls=1).tolist() == [4]
