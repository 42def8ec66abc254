"""Gathers, scatter-adds and stacked products."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from plain_loops import assert_close

import tinygrad_vn as tg


def assert_native_and_right(f, *args, tolerance=1e-9):
    compiled = tg.jit(f)
    assert_close(compiled(*args), f(*args), tolerance)
    assert (compiled.report().compiled, compiled.report().numpy_calls) == (True, 0)


def with_pullback(f):
    def both(x, *others):
        y, pull = tg.vjp(lambda x: f(x, *others), x)
        return y, pull(y * y)

    return both


@given(st.integers(0, 2**32 - 1))
def test_any_index_and_its_gradient(seed):
    rng = np.random.default_rng(seed)
    for _ in range(6):
        shape = rng.choice([1, 2, 5, 19, 40], 3)
        picked = tuple(rng.choice([1, 3, 18], rng.integers(3)))
        numbers = [rng.integers(-n, n, picked[rng.integers(2) :], np.int32) for n in shape]
        kinds, steps = (
            rng.choice(["slice", "int", "fixed", "input"], 3),
            rng.choice([1, -1, 2, -3], 3),
        )
        extra, at = rng.choice([None, ..., "neither"]), rng.integers(4)

        def f(x, given, kinds=kinds, steps=steps, extra=extra, at=at, numbers=numbers):
            parts = [
                {"slice": slice(None, None, int(n)), "int": -1, "fixed": a, "input": b}[kind]
                for kind, n, a, b in zip(kinds, steps, numbers, given, strict=True)
            ]
            parts[at:at] = [] if extra == "neither" else [extra]
            return x[tuple(parts)]

        assert_native_and_right(with_pullback(f), rng.normal(size=shape), numbers)


def test_a_fixed_mask():
    mask = np.tri(5, 4, dtype=bool)
    assert_native_and_right(with_pullback(lambda x: x[:, mask]), np.arange(60.0).reshape(3, 5, 4))


def test_a_large_table_gets_every_share_of_a_repeated_row():
    rng = np.random.default_rng(0)
    table, words = rng.normal(size=(3000, 70)), rng.integers(0, 3000, (64, 50)) // 7
    assert_native_and_right(with_pullback(lambda x, i: x[i]), table, words)


@pytest.mark.parametrize("wrong", [4, -5, 2**40, -(2**63)])
def test_an_index_out_of_range_raises_before_any_weight_changes(wrong):
    table = tg.Value(np.ones((4, 20)))

    @tg.jit
    def step(rows):
        table.zero_grad()
        table[rows].sum().backward()
        table.data -= table.grad

    step(np.array([0, -1]))
    with pytest.raises(IndexError, match="out of bounds"):
        step(np.array([1, wrong]))
    assert table.data[:, 0].tolist() == [0, 1, 1, 0]


def test_a_row_picked_by_an_input_is_that_calls_row():
    f, x = tg.jit(lambda x, i: x[i[0]]), np.arange(6.0).reshape(3, 2)
    assert [f(x, np.array([i])).tolist() for i in (0, 2)] == [[0, 1], [4, 5]]


@given(st.data())
def test_stacks_of_matrices_and_their_gradients(data):
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    left, right = data.draw(
        hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=2, max_side=5)
    )[0]
    for _ in range(5):
        m, k, n = rng.choice([1, 2, 5, 17, 32, 45], 3)
        dtype, turned = rng.choice([np.float32, np.float64]), rng.integers(2)
        a = rng.normal(size=(*left, m, k)).astype(dtype) / 3
        b = rng.normal(size=(*right, *((n, k) if turned else (k, n)))).astype(dtype) / 3
        f = with_pullback(lambda pair, turned=turned: pair[0] @ (pair[1].mT if turned else pair[1]))
        assert_native_and_right(f, (a, b), tolerance=2e-4 if dtype == np.float32 else 1e-9)


def test_each_samples_gradient_is_native():
    rng = np.random.default_rng(0)
    slopes = tg.vmap(tg.grad(lambda w, x: np.tanh(np.tanh(x @ w[0]) @ w[1]).sum()), (None, 0))
    weights = [rng.normal(size=(7, 33)), rng.normal(size=(33, 3))]
    assert_native_and_right(slopes, weights, rng.normal(size=(21, 7)))
