"""An op that a user defines once works wherever the library's own do."""

import numpy as np
import pytest
import scipy.special

import tinygrad_vn as tg
from tinygrad_vn.testing import gradcheck

X = np.array([[0.3, -1.2, 0.8], [1.5, 0.1, -0.4]])
CUBE = tg.Op("cube", lambda x: x**3, lambda out, x: 3 * x**2)
ERF = tg.Op("erf", scipy.special.erf, lambda out, x: 2 / np.sqrt(np.pi) * np.exp(-(x**2)))
LEAKY = tg.Op(
    "leaky",
    lambda x, slope: np.where(x > 0, x, slope * x),
    lambda out, x, slope: np.where(x > 0, 1.0, slope),
)
GRAM = tg.Op("gram", lambda a: a @ a.T, lambda g, out, a: (g + g.T) @ a, kind="opaque")
ENERGY = tg.Op(
    "energy",
    lambda x, axis: np.sum(x**2, axis),
    lambda g, out, x, axis: 2 * x * np.expand_dims(g, axis),
    kind="reduce",
)

every_op = pytest.mark.parametrize(
    "op",
    [CUBE, ERF, lambda x: LEAKY(x, slope=0.1), GRAM, lambda x: ENERGY(x, axis=1)],
    ids=["cube", "erf", "leaky", "gram", "energy"],
)


@every_op
def test_it_has_higher_derivatives(op):
    gradcheck(op, X, order=3)


@every_op
def test_it_is_explained(op):
    x = tg.Value(X, "x")
    loss = np.sum(np.sin(op(x).named("y")))
    loss.backward()
    why = tg.explain(loss, x, index=(0, 1), top=10)
    assert sum(path.value for path in why.paths) == pytest.approx(x.grad[0, 1], rel=1e-12)


@every_op
def test_it_compiles(op):
    pytest.importorskip("llvmlite")
    both = tg.value_and_grad(lambda x: np.sum(np.sin(op(x))))
    compiled = tg.jit(both)
    compiled(-X)
    for ours, eager in zip(compiled(X), both(X), strict=True):
        np.testing.assert_allclose(ours, eager, rtol=1e-12)


def test_on_plain_numbers_it_is_a_plain_function():
    assert (CUBE(2.0), CUBE(np.array([1, 2])).tolist()) == (8, [1, 8])


def test_mistakes_in_its_definition_are_named():
    with pytest.raises(TypeError, match="one derivative rule"):
        tg.Op("cube", lambda x: x**3)
    with pytest.raises(ValueError, match="kind 'pointwise'"):
        tg.Op("cube", lambda x: x**3, 1, kind="pointwise")
    with pytest.raises(TypeError, match="Pass settings by keyword"):
        LEAKY(tg.Value(1.0), 0.1)
    first_row = tg.Op("first_row", lambda x: x[0], lambda g, out, x: g, kind="opaque")
    with pytest.raises(ValueError, match=r"first_row gave shape \(3,\) for an input of shape"):
        first_row(tg.Value(X)).sum().backward()


def test_a_forward_that_gives_several_results_is_refused_by_name():
    eigh = tg.Op("eigh", np.linalg.eigh, lambda g, out, a: g, kind="opaque")
    with pytest.raises(TypeError, match="op 'eigh' gave 2 results"):
        eigh(tg.Value(np.eye(2)))


@pytest.mark.parametrize("read", [lambda x: x.data, lambda x: x.item(), lambda x: (x + 0).data])
def test_a_rule_that_reads_the_bare_number_has_a_first_derivative_and_no_second(read):
    def rule(out, x):
        return 3 * (read(x) if isinstance(x, tg.Value) else x) ** 2

    cube, w = tg.Op("bare_cube", lambda x: x**3, rule), tg.Value(1.0)
    assert tg.grad(cube)(2.0) == tg.jvp(cube, (2.0,), (1.0,))[1] == 12
    slope = tg.grad(lambda x: w * cube(x))(2.0)
    assert slope.data == 12
    with pytest.raises(TypeError, match=r"rule of bare_cube reads \.data"):
        tg.grad(tg.grad(cube))(2.0)
