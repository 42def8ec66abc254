"""The properties that every row of the table has. `tests/compiler` adds compiled against eager."""

import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from op_table import CASES, NAMES, ROWS, sample

import tinygrad_vn as tg
from tinygrad_vn import losses, numpy_api
from tinygrad_vn.engine import activations, ops, pieces, windows
from tinygrad_vn.testing import gradcheck

MODULES = [
    ops,
    pieces,
    windows,
    activations,
    losses,
    *(getattr(numpy_api, name) for name in numpy_api.__all__),
]
OPS = list(dict.fromkeys(x for m in MODULES for x in vars(m).values() if isinstance(x, tg.Op)))
EXTREMES = [0.0, -8.0, 1 / 3, 1e308, -1000.0, np.inf]

every_case = pytest.mark.parametrize(("row", "shapes"), CASES, ids=NAMES)
seeds = given(seed=st.integers(0, 2**32 - 3))
few = settings(max_examples=max(2, settings().max_examples // 10))


def run(function, arrays):
    """The result on values, and the values, after a backward pass with an uneven seed."""
    values = [tg.Value(x) for x in arrays]
    out = function(*values)
    out.backward(np.linspace(1, 2, out.size).reshape(out.shape))
    return out, values


def assert_same(out, expected, rtol=1e-12):
    assert (out.shape, out.dtype) == (np.shape(expected), np.asarray(expected).dtype)
    np.testing.assert_allclose(out.data, expected, rtol=rtol, atol=rtol)


def test_every_op_has_a_row():
    rows = {row.op.removeprefix("linalg.") for row in ROWS}
    assert {op.name for op in OPS if op.differentiable} <= rows


@every_case
@few
@seeds
def test_values_and_two_derivatives_match_numpy_and_finite_differences(row, shapes, seed):
    xs = sample(row, shapes, seed)
    assert_same(row.function(*map(tg.Value, xs)), row.function(*xs))
    gradcheck(row.function, *xs, order=2)

    # ⟨u, Jv⟩ = ⟨Jᵀu, v⟩
    vs = sample(row, shapes, seed + 1)
    y, pull = tg.vjp(row.function, *xs)
    u = np.random.default_rng(seed).normal(size=np.shape(y))
    forward = np.vdot(u, tg.jvp(row.function, xs, vs)[1])
    assert forward == pytest.approx(sum(map(np.vdot, pull(u), vs)), rel=1e-9, abs=1e-11)


@every_case
def test_any_one_input_may_be_the_only_value(row, shapes):
    xs = sample(row, shapes, 0)
    out, values = run(row.function, xs)
    for i, x in enumerate(xs):
        if (row.op, i) in {("full_like", 0), ("take_along_axis", 1)}:
            continue  # These inputs give only a shape or an order.
        if (row.op, i) in {("full_like", 1), ("pad", 1)}:
            with pytest.raises(TypeError, match=r"\.data"):  # NumPy does not hand these calls over.
                row.function(xs[0], tg.Value(x))
            continue
        alone, (value,) = run(lambda v, i=i: row.function(*xs[:i], v, *xs[i + 1 :]), [x])
        assert_same(alone, out.data)
        np.testing.assert_allclose(value.grad, values[i].grad, rtol=1e-12, atol=1e-14)


@every_case
def test_float32_stays_float32(row, shapes):
    xs = sample(row, shapes, 0, np.float32)
    out, values = run(row.function, xs)
    assert out.dtype == (np.float64 if row.float64 else np.float32)
    assert_same(out, row.function(*xs), rtol=1e-5)
    exact = run(row.function, [x.astype(np.float64) for x in xs])[1]
    for v, wide in zip(values, exact, strict=True):
        assert not v.shape or v.grad.dtype == np.float32
        np.testing.assert_allclose(v.grad, wide.grad, rtol=1e-4, atol=1e-4)


@every_case
def test_0d_and_empty_inputs_give_what_numpy_gives(row, shapes):
    lengths = set(itertools.chain(*shapes))
    emptied = [[tuple(0 if n == m else n for n in shape) for shape in shapes] for m in lengths]
    for odd in [[()] * len(shapes), *emptied]:
        xs = sample(row, odd, 0)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            try:
                expected = row.function(*xs)
            except (ValueError, IndexError, TypeError, ZeroDivisionError):
                with pytest.raises((ValueError, IndexError, TypeError, ZeroDivisionError)):
                    row.function(*map(tg.Value, xs))
                continue
            # A polynomial with no coefficients is a plain 0, so a value is added to it.
            out, values = run(lambda *v: row.function(*v) + tg.Value(0.0), xs)
        assert_same(out, expected)
        assert [np.shape(v.grad) for v in values] == odd


@every_case
def test_the_layout_in_memory_does_not_matter(row, shapes):
    def scattered(x):
        """A view with the entries of `x`, backwards in memory and with gaps between them."""
        return np.flip(np.stack([np.flip(x).T] * 2, -1)[..., 0].T)

    def through_views(*stores):
        return row.function(*map(scattered, stores))

    xs = sample(row, shapes, 0)
    out, values = run(row.function, xs)
    for function, arrays in ((through_views, xs), (row.function, list(map(scattered, xs)))):
        other, others = run(function, arrays)
        assert_same(other, out.data)
        for a, b in zip(others, values, strict=True):
            np.testing.assert_allclose(a.grad, b.grad, rtol=1e-12, atol=1e-13)


@every_case
def test_no_input_changes_and_no_two_gradients_share_memory(row, shapes):
    xs = sample(row, shapes, 0)
    out, values = run(lambda *values: row.function(*values) + 0, xs)
    for x, v, original in zip(xs, values, sample(row, shapes, 0), strict=True):
        np.testing.assert_array_equal(x, original)
        np.testing.assert_array_equal(v.data, original)
    nodes = {*values, out, out.inputs[0]}
    seed = np.ones(out.shape)
    pulled = tg.vjp(row.function, *xs)[1](seed)
    arrays = [*xs, seed, *pulled, *(v.grad for v in nodes), *(v.data for v in nodes)]
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))


@pytest.mark.parametrize("op", [op for op in OPS if op.formulas != op.rules], ids=repr)
@seeds
def test_textbook_formulas_agree_with_the_stable_rules(op, seed):
    z, y = np.random.default_rng(seed).uniform(0.1, 0.9, (2, 4))
    p = tg.sigmoid(z)
    special = {losses.BINARY: (p, y, z)}
    inputs = special.get(op, (z, y)[: len(op.rules)])
    for rule, formula in zip(op.rules, op.formulas, strict=True):
        if rule is not None:
            seen = (op(*inputs), *inputs)
            np.testing.assert_allclose(formula(*seen), rule(*seen), rtol=1e-9)


ELEMENTWISE = {op.name for op in OPS if op.kind == "elementwise"} - {"crossentropy"}


@pytest.mark.parametrize(
    "row", [row for row in ROWS if () in row.shapes[0] or row.op in ELEMENTWISE], ids=lambda r: r.op
)
def test_scalars_and_arrays_agree_on_extreme_numbers(row):
    for point in itertools.product(EXTREMES, repeat=len(row.shapes[0])):
        results = []
        for values in ([tg.Value(x) for x in point], [tg.Value([x]) for x in point]):
            with np.errstate(all="ignore"):
                out = row.function(*values).sum()
            out.backward()
            results.append([out.item(), *(np.sum(v.grad) for v in values)])
        np.testing.assert_allclose(*results, rtol=1e-12, atol=1e-18, err_msg=str(point))


@every_case
@pytest.mark.parametrize("dtype", [np.uint8, bool])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_input_of_small_integers_counts_as_it_does_in_numpy(row, shapes, dtype):
    for i in range(len(shapes) if len(shapes) > 1 else 0):
        xs = sample(row, shapes, 0)
        xs[i] = np.array(200 + 9 * abs(xs[i]), dtype)
        try:
            expected = row.function(*xs)
            exact = row.function(*(x.astype(float) for x in xs))
            out = row.function(*(x if j == i else tg.Value(x) for j, x in enumerate(xs)))
        except (TypeError, ValueError):  # NumPy refuses some of these, and hands others not over.
            continue
        if isinstance(out, tg.Value) and np.allclose(expected, exact, 1e-12, 0):
            np.testing.assert_allclose(out.data, expected, 1e-9)
            slopes = [
                tg.grad(lambda *xs: np.sum(row.function(*xs)), 1 if i == 0 else 0)(*given)
                for given in (xs, [x.astype(float) for x in xs])
            ]
            np.testing.assert_allclose(*slopes, 1e-9)
