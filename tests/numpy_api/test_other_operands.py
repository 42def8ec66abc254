"""The same functions serve the compiler's tracers and the explainer."""

import importlib

import numpy as np
import pytest
from op_table import CASES, NAMES, sample

import tinygrad_vn as tg

every_case = pytest.mark.parametrize(("row", "shapes"), CASES, ids=NAMES)


@every_case
def test_an_explanation_adds_up_to_the_gradient(row, shapes):
    values = [tg.Value(x, f"x{i}") for i, x in enumerate(sample(row, shapes, 0))]
    out = row.function(*values)
    loss = np.sum(out * np.linspace(1, 2, out.size).reshape(out.shape)) + sum(map(np.sum, values))
    loss.backward()
    for v in values:
        entry = tuple(n - 1 for n in v.shape)
        why = tg.explain(loss, v, index=entry or None, detail=True)
        total = sum(path.value for path in why.paths) + why.remainder
        assert total == pytest.approx(np.asarray(v.grad)[entry], rel=1e-9, abs=1e-12)


def assert_compiles(f, traced, fresh):
    pytest.importorskip("llvmlite")
    compiled = tg.jit(f)
    compiled(*traced)
    np.testing.assert_allclose(np.asarray(compiled(*fresh)), f(*fresh), rtol=1e-12, strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sort(x) @ [1, 10, 100, 1000],
        np.median,
        lambda x: np.quantile(x, 0.3),
        lambda x: np.interp(x, [-1, 0, 1], [3, 1, 2]).sum(),
        lambda x: x[np.argmax(x)],
        lambda x: np.take(x, np.argsort(x)[[0, 0]]).sum(),
    ],
)
def test_an_index_that_depends_on_the_data_compiles_with_its_gradient(f):
    traced, fresh = np.array([[0.1, 0.2, 0.3, 2], [0.5, -0.4, -3, 0.2]])
    assert_compiles(tg.grad(f), [traced], [fresh])
    assert_compiles(f, [traced], [fresh])


@every_case
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_pixels_give_the_same_compiled_or_not(row, shapes):
    pytest.importorskip("llvmlite")
    xs = [np.array(3 * abs(x) + 1, np.uint8) for x in sample(row, shapes, 0)]
    # Two inner ops only ever meet floats, and NumPy has no negative powers of integers.
    if row.op in ("cofactors", "sigmoid_crossentropy", "power"):
        xs = [x.astype(float) for x in xs]
    expected = np.asarray(row.function(*xs))
    found = np.asarray(tg.jit(row.function)(*xs))
    tolerance = 4 * np.finfo(expected.dtype).resolution if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(found, expected, tolerance + 1e-12, tolerance, strict=True)


def test_numpys_own_function_compiles_while_masked_arrays_are_loaded():
    importlib.import_module("numpy.ma")  # As Matplotlib and pandas do.
    assert_compiles(np.sum, [np.ones(3)], [np.arange(3.0)])


def test_a_keyword_with_no_derivative_still_compiles_on_plain_arrays():
    assert_compiles(lambda x: np.sum(x, where=x > 0), [np.ones(3)], [np.array([1.0, -2, 4])])
