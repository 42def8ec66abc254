import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from op_table import CASES, NAMES, sample

import tinygrad_vn as tg
from tinygrad_vn.compiler import Loop
from tinygrad_vn.compiler.passes import builder

with_fixture = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
lengths = st.sampled_from([1, 2, 3, 5, 8, 16, 17, 31, 64, 70, 130])
dtypes = st.sampled_from([np.float32, np.float64])


def compiled(step, traced, fresh, dtype=np.float64):
    """The results of `step` on `fresh`, after tracing it on other arrays."""
    loop = Loop(step, jit=True)
    next(loop.run((), traced, [1]))
    first = loop.report()
    results = [result[0] for result in next(loop.run((), fresh, [1]))]
    assert first.compiled and loop.report() is first
    return results


def assert_same_as_eager(step, traced, fresh, dtype=np.float64, tolerance=200):
    for ours, eager in zip(compiled(step, traced, fresh, dtype), step(*fresh), strict=True):
        assert (ours.shape, ours.dtype) == (np.shape(eager), np.asarray(eager).dtype)
        scale = max(1, np.abs(np.asarray(eager, float)).max())
        np.testing.assert_allclose(ours, eager, atol=tolerance * np.finfo(dtype).eps * scale)


@pytest.mark.parametrize(("row", "shapes"), CASES, ids=NAMES)
@settings(max_examples=max(2, settings().max_examples // 10))
@given(seed=st.integers(0, 2**32 - 2), dtype=dtypes)
def test_every_op_and_its_gradient_match_eager_on_new_inputs(row, shapes, seed, dtype):
    def step(*xs):
        loss = tg.grad(lambda *xs: np.sum(row.function(*xs) ** 2), range(len(xs)))
        return [row.function(*xs), *loss(*xs)]

    inputs = [sample(row, shapes, s, dtype) for s in (seed, seed + 1)]
    if dtype is np.float32 and () in shapes:
        inputs, dtype = [[x.astype(float) for x in xs] for xs in inputs], np.float64
    assert_same_as_eager(step, *inputs, dtype)


def two_sets(seed, dtype, *shapes, order="C"):
    rng = np.random.default_rng(seed)
    return [[np.array(rng.normal(size=s), dtype, order=order) for s in shapes] for _ in range(2)]


@with_fixture
@given(m=lengths, k=lengths, n=lengths, dtype=dtypes, order=st.sampled_from("CF"))
def test_products_of_any_size_and_layout(m, k, n, dtype, order):
    def step(a, b):
        c = np.tanh(a @ b)
        return [c, c @ b.T, a.T @ c, c[0] @ b.T, a[::-1] @ b[:, -1]]

    assert_same_as_eager(step, *two_sets(m + k, dtype, (m, k), (k, n), order=order), dtype)


@with_fixture
@given(shape=st.lists(lengths, min_size=1, max_size=3), dtype=dtypes, data=st.data())
def test_reductions_and_moves_of_any_size(shape, dtype, data):
    axes = tuple(data.draw(st.sets(st.integers(0, len(shape) - 1))))

    def step(x):
        y = x * 2
        joined = np.concatenate([y, x[..., 1:]], axis=-1)
        moved = [y.T + 1, y.reshape(-1)[::2], joined, np.stack([x, y])]
        return [x.sum(axes), y.max(axes), y.T.min(axes), np.argmax(y, -1), (y > 0).sum(0), *moved]

    assert_same_as_eager(step, *two_sets(0, dtype, shape), dtype)


@pytest.mark.parametrize("shape", [(3_000_001,), (16_000,), (1_000_000, 3), (700, 41, 100)])
def test_a_long_float32_sum_keeps_its_digits(shape):
    x = np.full(shape, 0.1, np.float32)
    total, columns = compiled(lambda x: [x.sum(), x.sum(0)], [x], [x], np.float32)
    assert total == pytest.approx(x.size / 10, rel=1e-6)
    np.testing.assert_allclose(columns, len(x) / 10, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", [np.exp, np.log, np.log1p, np.tanh, np.cosh])
def test_our_maths_is_within_4_ulp(function, dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    odd = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    every_size = rng.integers(0, 256, 8 * 20_000, np.uint8).view(dtype)
    with np.errstate(all="ignore"):
        spreads = [rng.uniform(-top, top, 20_000) for top in (1, 2, 20, 110, 750)]
        x = np.concatenate([odd, every_size, *spreads]).astype(dtype)
        exact = function(x.astype(np.longdouble))
        expected = exact.astype(dtype)
        (ours,) = compiled(lambda x: [function(x)], [np.ones_like(x)], [x], dtype)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(ours[~finite], expected[~finite])
    below = np.nextafter(np.abs(expected[finite]), 0)
    assert (np.abs(ours[finite] - exact[finite]) <= 4 * np.spacing(below)).all()


def test_an_op_with_no_lowering_runs_as_a_numpy_call():
    def plain(x):
        return np.array([float(entry) ** 2 for entry in x])

    square = tg.Op("square", plain, lambda out, x: 2 * x)

    def step(x):
        return [np.exp(square(x + 1)), tg.grad(lambda x: square(x).sum())(x), np.fft.fftshift(x)]

    assert_same_as_eager(step, *two_sets(0, np.float64, (5,)))


def both_ways(step, values, arrays, cut):
    start, results = [value.detach() for value in values], []
    for jit in (True, False):
        for value, data in zip(values, start, strict=True):
            value.data = data
        parts = zip(*Loop(step, jit).run((), arrays, [cut]), strict=True)
        results.append([*map(np.concatenate, parts), *(value.data for value in values)])
    for ours, eager in zip(*results, strict=True):
        np.testing.assert_allclose(ours, eager, rtol=1e-12)


def test_updates_in_place_come_after_the_last_read():
    rng = np.random.default_rng(0)
    a, b, c, d = values = [tg.Value(rng.normal(size=(20, 20)) / 4) for _ in range(4)]

    def step(x):
        old = c.data.copy()
        a.data, b.data = b.data, a.data.T
        c.data = np.tanh(c.data @ c.data + c.data.T)
        d.data = d.data[::-1] + c.data.sum(0) * old
        return [(old @ c.data * x).sum()]

    both_ways(step, values, [rng.normal(size=20)], 3)


@pytest.mark.parametrize("shape", [(), (1,), (3,), (40,), (2, 5)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float64, bool])
@pytest.mark.parametrize("size", [1, 19])
def test_batches_take_the_rows_that_they_name(shape, dtype, size):
    rng = np.random.default_rng(0)
    X = np.asfortranarray(rng.integers(0, 5, (50, *shape)).astype(dtype))
    both_ways(lambda x: [x * 1.5], [], [X], rng.integers(0, 50, (3, size)))


def test_a_row_that_does_not_exist_is_refused():
    with pytest.raises(IndexError):
        next(Loop(lambda x: [x], jit=True).run((), [np.zeros(5)], [np.array([[0, 5]])]))


def test_a_step_too_long_to_compile_runs_eagerly(monkeypatch):
    monkeypatch.setattr(builder, "_MOST_BUFFERS", 20)
    w = tg.Value([0.5, 1.0])

    def step(x):
        for _ in range(30):
            w.data = np.tanh(w.data + x)
        return [w.payload]

    with pytest.warns(tg.UncompiledWarning, match="too many operations"):
        both_ways(step, [w], [np.ones(2)], 2)


@pytest.mark.parametrize("shape", [(5003,), (9, 1001)])
def test_the_gradient_of_long_slices_matches_eager(shape):
    def f(x):
        return np.sum(
            100 * (x[..., 3:] - x[..., :-3] ** 2) ** 2
            + np.where(x[..., 40:] > 0, x[..., :-40], 0).sum()
        )

    assert_same_as_eager(
        lambda x: [tg.grad(f)(x), x[1:] * 2], *two_sets(0, np.float32, shape), np.float32
    )


@pytest.mark.parametrize(
    ("check", "error"),
    [
        (lambda x: tg.losses.binary_crossentropy(x / 3, np.ones(1)), ValueError),
        (lambda x: np.linalg.inv((x - 4).reshape(1, 1)).sum(), np.linalg.LinAlgError),
    ],
)
def test_a_loop_stops_at_the_step_that_python_would_stop_at(check, error):
    total = tg.Value([0.0])

    def step(x):
        result = check(x)
        total.data += x
        return [result]

    with pytest.raises(error):
        [*Loop(step, jit=True).run((), [np.arange(1.0, 7)], [np.array([[0], [1], [2], [3], [0]])])]
    assert total.data == 6
