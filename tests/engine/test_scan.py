import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_loops import assert_close, looped, stepped

import tinygrad_vn as tg
from tinygrad_vn.testing import strategies


@given(strategies.expressions(3, max_steps=3), st.integers(1, 3), st.integers(0, 99))
def test_explanations_of_scans_and_batches_in_each_other_add_up_to_the_loops_gradient(f, n, seed):
    xs = np.random.default_rng(seed).uniform(-1, 1, (n, 2))

    def step(w):
        return lambda c, x: (np.tanh(f(w, c, x)) + w * c, c)

    for loss in (
        lambda w, scan, over: over(lambda row: scan(step(w), w, row)[0])(xs).sum(),
        lambda w, scan, over: scan(lambda c, row: over(step(w))(c, row), w * xs[0], xs)[0].sum(),
    ):
        w = tg.Value(0.3, label="w")
        why = tg.explain(loss(w, tg.scan, tg.vmap), w, top=1000)
        expected = tg.grad(loss)(0.3, stepped, looped)
        assert why.gradient == pytest.approx(expected, abs=1e-12)
        assert tg.explain(loss(w, stepped, looped), w).path_count == why.path_count


def test_changing_the_carry_in_place_leaves_the_start_and_earlier_results_alone():
    start = np.zeros(2)
    last, ys = tg.scan(lambda c, x: (c.__iadd__(x), c), start, np.ones((3, 2)))
    assert_close((start, last, ys[:, 0]), (np.zeros(2), np.full(2, 3.0), np.array([1.0, 2, 3])))


@pytest.mark.parametrize("how", [lambda f: f, tg.jit], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: tg.scan(lambda c, x: (c, x), 0.0, x[:0]), "empty sequence"),
        (lambda x: tg.scan(lambda c, x: (c, x), x, length=0), "empty sequence"),
        (lambda x: tg.scan(lambda c, x: (c, x), x), "needs xs"),
        (lambda x: tg.scan(lambda c, x: (c, x), 0.0, (x, x[1:])), r"lengths \[3, 2\]"),
        (lambda x: tg.scan(lambda c, x: (c, x), 0.0, x, 4), r"lengths \[4, 3\]"),
        (lambda x: tg.scan(lambda c, x: (c + x, x), 0.0, x), r"in as \(\) and came out as \(2,\)"),
        (lambda x: tg.scan(lambda c, x: ([c], x), 0.0, x), "must keep its shape"),
        (lambda x: tg.scan(lambda c, x: c + x, x[0], x), r"a pair \(carry, y\)"),
    ],
)
def test_a_mistake_is_named(f, message, how):
    with pytest.raises((ValueError, TypeError), match=message):
        how(f)(np.ones((3, 2)))
