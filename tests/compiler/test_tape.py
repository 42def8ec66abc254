"""Graphs of single numbers, which run on the tape."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from op_table import CASES, sample
from plain_loops import assert_close

import tinygrad_vn as tg
from tinygrad_vn.compiler.trace import tracer
from tinygrad_vn.testing import strategies


@pytest.fixture
def from_the_start(monkeypatch):
    monkeypatch.setattr(tracer, "_FEW_NUMBERS", 0)


def network(samples):
    rng = np.random.default_rng(0)
    layers = [
        [[*map(tg.Value, row)] for row in rng.normal(size=s).tolist()] for s in ((8, 3), (1, 9))
    ]
    weights = [w for layer in layers for neuron in layer for w in neuron]
    data = rng.normal(size=(samples, 2)).tolist()

    def model(x):
        for layer, f in zip(layers, (tg.Value.relu, tg.Value.tanh), strict=True):
            x = [f(sum((w * a for w, a in zip(ws, x, strict=True)), b)) for b, *ws in layer]
        return x[0]

    def step(k):
        scores = [model(x) * (1 if x[0] * x[1] > 0 else -1) for x in data]
        loss = sum((1 - s) ** 2 for s in scores) / len(data) + 1e-3 * sum(w * w for w in weights)
        for w in weights:
            w.grad = 0
        loss.backward()
        for w in weights:
            w.data -= (0.1 - 0.001 * k) * w.grad
        return loss.data, sum(s.data > 0 for s in scores) / len(data)

    return step, weights


def test_a_network_of_scalars_trains_as_it_does_eagerly_in_a_few_kernels():
    (eager, expected), (step, weights) = network(200), network(200)
    step = tg.jit(step)
    for k in range(5):
        assert_close(step(k), eager(k))
        weights[3].data = expected[3].data = 0.5
    assert_close([(w.data, w.grad) for w in weights], [(w.data, w.grad) for w in expected])
    assert step.report().compiled and step.report().kernels < 30


@pytest.mark.usefixtures("from_the_start")
@pytest.mark.parametrize(("row", "shapes"), [case for case in CASES if not any(case[1])])
def test_every_op_on_numbers_and_its_two_derivatives(row, shapes):
    every = tuple(range(len(shapes)))
    slopes = tg.grad(lambda *xs: np.sum(row.function(*(x * 1.25 for x in xs))), every)

    def f(*xs):
        return slopes(*xs), tg.grad(lambda *xs: sum(slopes(*xs)), every)(*xs)

    compiled = tg.jit(f)
    for seed in range(3):
        xs = [*map(float, sample(row, shapes, seed))]
        assert_close(compiled(*xs), f(*xs))


@given(strategies.expressions(2), st.floats(0.1, 2), st.floats(-2, -0.1))
def test_numbers_and_arrays_may_take_turns(f, a, b):
    def mixed(a, b):
        for i in range(40):
            a, b = np.tanh(f(a, b)), a if i % 8 else np.sum(np.sin(np.arange(5) * b)) / 5
        return a + b

    both = tg.value_and_grad(mixed, (0, 1))
    assert_close(tg.jit(both)(a, b), both(a, b), 1e-6)


@pytest.mark.usefixtures("from_the_start")
def test_a_division_by_zero_raises_as_python_does():
    f = tg.jit(lambda x: 1 / (x * 2 - 4))
    assert f(3.0) == 0.5
    with pytest.raises(ZeroDivisionError):
        f(2.0)


@pytest.mark.usefixtures("from_the_start")
def test_a_branch_that_is_not_taken_may_have_an_infinite_slope():
    slope = tg.jit(tg.grad(lambda x: np.sqrt(tg.relu(x * 2))))
    assert slope(2.0) == 0.5
    with pytest.warns(tg.UncompiledWarning):
        assert slope(-1.0) == 0
