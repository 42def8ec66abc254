"""The float shortcut gives what the plain loop gives. `pytest --plain-floats` leaves it out."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_vn as tg
from tinygrad_vn.engine import scalars

STEPS = [
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.pow, np.maximum),
    *(lambda a, b, name=name: getattr(a, name)() for name in ("exp", "log", "sqrt", "tanh")),
    *(lambda a, b: a.sigmoid(), lambda a, b: a.relu(), lambda a, b: -a, lambda a, b: abs(a)),
    *(lambda a, b: 2 - a, lambda a, b: 0 * a, lambda a, b: a**2, lambda a, b: 3 / a),
    *(lambda a, b: 2**a, lambda a, b: a * np.float64(0.3), lambda a, b: a * b.detach()),
    lambda a, b: (np.stack([a, b]) * [1, 2])[1],
    lambda a, b: np.where(a > b, a, b),
]
numbers = st.sampled_from([0.0, 1.0, -1.0, 0.5, 2.0, 800.0]) | st.floats(-3, 3).map(
    lambda x: round(x, 2)
)
programs = st.lists(
    st.tuples(st.sampled_from(STEPS), st.integers(0, 9), st.integers(0, 9)), max_size=8
)


@pytest.fixture(scope="module", autouse=True)
def shortcut_as_it_was(pytestconfig):
    yield
    scalars.use_shortcut(not pytestconfig.getoption("plain_floats"))


@settings(max_examples=60 * settings().max_examples)
@given(program=programs, start=st.lists(numbers, min_size=1, max_size=3))
def test_any_program_gives_the_same_with_and_without_the_shortcut(program, start):
    def run(shortcut):
        scalars.use_shortcut(shortcut)
        values = [tg.Value(x) for x in start]
        with np.errstate(all="ignore"):
            for step, i, j in program:
                values.append(step(values[-1 - i % len(values)], values[j % len(values)]))
            (loss := values[-1] + 0).backward()
        assert isinstance(loss, scalars.Scalar) == shortcut
        ops = [v.op for v in values], [type(v.payload) for v in values]
        return [v.data for v in values] + [v.grad for v in values], ops

    (fast, fast_ops), (plain, plain_ops) = run(True), run(False)
    assert fast_ops == plain_ops
    np.testing.assert_allclose(fast, plain, rtol=1e-9, atol=1e-12)
