import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from op_table import CASES, NAMES, ROWS, sample

import tinygrad_vn as tg
from tinygrad_vn import losses
from tinygrad_vn.engine import activations, ops

every_case = pytest.mark.parametrize(("row", "shapes"), CASES, ids=NAMES)
seeds = given(seed=st.integers(0, 2**32 - 1))
OPS = [x for m in (ops, activations, losses) for x in vars(m).values() if isinstance(x, tg.Op)]


def finite_differences(f, xs, step=1e-6):
    slopes = [np.zeros(x.shape) for x in xs]
    for i, x in enumerate(xs):
        for entry in np.ndindex(x.shape):
            up, down = [y.copy() for y in xs], [y.copy() for y in xs]
            up[i][entry] += step
            down[i][entry] -= step
            slopes[i][entry] = (f(*up) - f(*down)) / (2 * step)
    return slopes


def to_one_number(function, xs, seed):
    """Squared, so that even a linear op has a second derivative to get wrong."""
    weights = np.random.default_rng(seed).normal(size=np.shape(function(*xs)))
    return lambda *args: np.sum(weights * (function(*args) + 0.1) ** 2)


def assert_gradient_matches(f, xs):
    found = tg.grad(f, range(len(xs)))(*xs)
    for ours, expected in zip(found, finite_differences(f, xs), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-5, strict=False)
        assert np.shape(ours) == expected.shape


def test_every_op_has_a_row():
    assert {op.name for op in OPS if op.differentiable} <= {row.op for row in ROWS}


@every_case
@seeds
def test_values_give_what_arrays_give(row, shapes, seed):
    xs = sample(row, shapes, seed)
    out = row.function(*map(tg.Value, xs))
    np.testing.assert_allclose(out.data, row.function(*xs), rtol=1e-12)
    assert out.shape == np.shape(row.function(*xs))


@every_case
@seeds
def test_first_derivatives_match_finite_differences(row, shapes, seed):
    xs = sample(row, shapes, seed)
    assert_gradient_matches(to_one_number(row.function, xs, seed), xs)


@every_case
@seeds
def test_second_derivatives_match_finite_differences(row, shapes, seed):
    xs = sample(row, shapes, seed)
    first = tg.grad(to_one_number(row.function, xs, seed), range(len(xs)))
    directions = sample(row, shapes, seed + 1)

    def slope(*args):
        return sum(np.sum(g * d) for g, d in zip(first(*args), directions, strict=True))

    assert_gradient_matches(slope, xs)


@every_case
def test_float32_stays_float32(row, shapes):
    values = [tg.Value(x) for x in sample(row, shapes, 0, np.float32)]
    out = row.function(*values)
    out.sum().backward()
    assert out.dtype == np.float32
    assert all(v.grad.dtype == np.float32 for v in values if v.shape)


@pytest.mark.parametrize("op", [op for op in OPS if op.formulas != op.rules], ids=repr)
@seeds
def test_textbook_formulas_agree_with_the_stable_rules(op, seed):
    z, y = np.random.default_rng(seed).uniform(0.1, 0.9, (2, 4))
    p = tg.sigmoid(z)
    special = {losses.BINARY: (p, y, z), losses.CATEGORICAL: (p, y, np.log(p))}
    inputs = special.get(op, (z, y)[: len(op.rules)])
    for rule, formula in zip(op.rules, op.formulas, strict=True):
        if rule is not None:
            seen = (op(*inputs), *inputs)
            np.testing.assert_allclose(formula(*seen), rule(*seen), rtol=1e-9)


@pytest.mark.parametrize("row", [row for row in ROWS if () in row.shapes[0]], ids=lambda r: r.op)
def test_scalars_and_arrays_agree_on_extreme_numbers(row):
    extremes = [0.0, -8.0, 1 / 3, 1e308, -1000.0, np.inf]
    for point in np.array(np.meshgrid(*[extremes] * len(row.shapes[0]))).T.reshape(
        -1, len(row.shapes[0])
    ):
        results = []
        for values in ([tg.Value(x) for x in point], [tg.Value([x]) for x in point]):
            with np.errstate(all="ignore"):
                out = row.function(*values).sum()
            out.backward()
            results.append([out.item(), *(np.sum(v.grad) for v in values)])
        np.testing.assert_allclose(*results, rtol=1e-12, atol=1e-18, err_msg=str(point))
