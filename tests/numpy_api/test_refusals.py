"""What is not supported is refused by name, and what NumPy refuses is refused too."""

import inspect

import numpy as np
import pytest
import scipy.special

import tinygrad_vn as tg
from tinygrad_vn.engine.dispatch import NUMPY_FUNCTIONS, numpy_name

A = np.array([[2.0, 1.0], [1.0, 3.0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: np.sum(a, where=A > 1), r"np\.sum with where="),
        (lambda a: a.max(initial=0), r"np\.max with initial="),
        (lambda a: np.max(a, 0, None, False, 5.0), r"np\.max with initial="),
        (lambda a: np.exp(a, dtype=np.float32), r"np\.exp with dtype="),
        (lambda a: np.square(a, dtype=np.float32), r"np\.square with dtype="),
        (lambda a: np.add.reduce(a, initial=1), r"np\.add\.reduce with initial="),
        (lambda a: np.ravel(a, "K"), r"np\.ravel with order='K'"),
        (lambda a: np.pad(a, 1, "mean"), r"np\.pad with mode='mean'"),
        (lambda a: np.pad(a, 1, "reflect", reflect_type="odd"), "reflect_type="),
        (lambda a: np.quantile(a, 0.5, method="lower"), "method="),
        (lambda a: np.einsum("ii", a, dtype=float), "dtype="),
        (lambda a: np.gradient(np.tile(a, (2, 2)), edge_order=2), "edge_order"),
        (lambda a: np.linalg.norm(a, 2), r"np\.linalg\.norm with ord=2 on a matrix"),
        (np.linalg.eigvalsh, r"np\.linalg\.eigvalsh has no derivative"),
        (np.maximum.accumulate, r"np\.maximum\.accumulate has no derivative"),
        (scipy.special.erf, "^erf has no derivative"),
    ],
)
def test_what_has_no_derivative_is_named_and_still_works_without_a_graph(call, message):
    with pytest.raises(TypeError, match=message):
        call(tg.Value(A))
    np.testing.assert_array_equal(call(tg.Value(A).detach()), call(A))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: np.sum(a, out=np.zeros(())), "out="),
        (lambda a: np.cumsum(a, 0, None, np.zeros((2, 2))), "out="),
        (lambda a: np.dot(a, a, np.zeros((2, 2))), "out=|argument 3"),
        (lambda a: np.round(a, 1, out=a), "out="),
        (lambda a: np.add.at(a, 0, 1), "in place"),
        (lambda a: np.nan_to_num(a, copy=False), "copy=False"),
        (lambda a: np.sin(a) * 1j, "complex"),
        (lambda a: np.dot(a, [1j, 1]), "complex"),
        (lambda a: np.concatenate([a, A * 1j]), "complex"),
        (lambda a: np.linalg.solve(a, [1j, 1]), "complex"),
        (lambda a: np.pad(a, 1, constant_values=1j), "complex"),
        (lambda a: np.cov(a, A * 1j), "complex"),
        (lambda a: np.interp(a, [0, 1], np.array([1j, 1])), "complex"),
        (lambda a: a.astype(complex), "complex"),
        (lambda a: np.sum(a, dtype=complex), "complex"),
    ],
)
def test_writing_in_place_and_complex_numbers_are_refused(call, message):
    with pytest.raises(TypeError, match=message):
        call(tg.Value(A))


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.sum(a, 2),
        lambda a: np.prod(a, (0, -2)),
        lambda a: np.cumsum(a, -3),
        lambda a: a.reshape(3, -1),
        lambda a: a.reshape(2.0, 2),
        lambda a: a[2],
        lambda a: a[a[0, 1]],
        lambda a: np.take(a, 4),
        lambda a: np.take(a, 0, mode="mirror"),
        lambda a: np.take_along_axis(a, np.array([0]), 0),
        lambda a: np.where(a > 0, a),
        lambda a: np.select([a > 0], [a, a]),
        lambda a: np.clip(a, 0, 1, min=0),
        lambda a: np.split(a, 3),
        lambda a: np.dsplit(a, 1),
        lambda a: np.pad(a, -1),
        lambda a: np.pad(a, 1, "edge", constant_values=3),
        lambda a: np.diff(a, -1),
        lambda a: np.gradient(a, 1, 2, 3),
        lambda a: np.linspace(0, a, -1),
        lambda a: np.interp(0, a, a),
        lambda a: np.correlate(a, a),
        lambda a: np.var(a, ddof=1, correction=1),
        lambda a: np.average(a, 0, [1, -1]),
        lambda a: np.average(a, 0, [1, 2, 3]),
        lambda a: np.percentile(a, 101),
        lambda a: np.cov(a[None]),
        lambda a: np.tensordot(a, np.ones((1, 4))),
        lambda a: np.cross(a.ravel(), a.ravel()),
        lambda a: np.einsum("ij,jk->iz", a, a),
        lambda a: np.einsum("...i->i", a),
        lambda a: np.einsum("ii", a[:1]),
        lambda a: np.einsum("ij,j", a, np.ones(3)),
        lambda a: np.linalg.norm(a, 3),
        lambda a: np.linalg.norm(a[0], "fro"),
        lambda a: np.linalg.norm(a[None], 1),
        lambda a: np.linalg.inv(0 * a),
        lambda a: np.linalg.solve(0 * a, a),
        lambda a: np.linalg.cholesky(-a),
        lambda a: np.linalg.det(a[:1]),
        lambda a: np.linalg.matrix_power(a, 0.5),
    ],
    ids=lambda call: f"line{call.__code__.co_firstlineno}",
)
def test_numpys_errors_keep_their_type(call):
    with pytest.raises(Exception) as expected:
        call(A)
    with pytest.raises(expected.type):
        call(tg.Value(A))


def test_signatures_are_numpys_own_with_some_parameters_left_out():
    checked = 0
    for function, meaning in NUMPY_FUNCTIONS.items():
        # Only a function written in Python has a signature in every version of NumPy.
        if not inspect.isfunction(inspect.unwrap(function)):
            continue
        theirs = list(inspect.signature(function).parameters.values())
        for i, ours in enumerate(inspect.signature(meaning).parameters.values()):
            if ours.kind == ours.POSITIONAL_OR_KEYWORD:
                named = theirs[i].kind == ours.kind
                assert not named or ours.name == theirs[i].name, numpy_name(function)
                checked += 1
            elif ours.kind == ours.KEYWORD_ONLY and theirs[-1].kind != ours.VAR_KEYWORD:
                assert ours.name in [parameter.name for parameter in theirs], numpy_name(function)
    assert checked > 150
