import numpy as np
import pytest
from hypothesis import find, given, settings

import tinygrad_vn as tg
from tinygrad_vn.testing import GradientError, gradcheck, strategies

search = settings(max_examples=500)


@given(strategies.values((2, 3), 0.1, 0.7, np.float32))
def test_values_are_leaves_of_the_shape_range_and_dtype_asked_for(v):
    assert (v.shape, v.dtype, v.op, v.requires_grad) == ((2, 3), np.float32, None, True)
    assert np.float32(0.1) <= v.data.min() <= v.data.max() <= np.float32(0.7)


@given(strategies.broadcastable_values(3))
def test_broadcastable_values_broadcast(values):
    assert sum(values).shape == np.broadcast_shapes(*(v.shape for v in values))


def test_shapes_include_scalars_stretched_axes_and_on_request_empty_ones():
    assert find(strategies.shapes(), lambda shape: True, settings=search) == ()
    assert find(strategies.shapes(min_side=0), lambda shape: 0 in shape, settings=search) == (0,)
    pairs = strategies.broadcastable_shapes()
    a, b = find(pairs, lambda pair: np.broadcast_shapes(*pair) not in pair, settings=search)
    assert a != b


@settings(max_examples=10 * settings().max_examples)
@given(strategies.expressions(), strategies.broadcastable_values())
def test_an_expression_prints_as_source_that_computes_the_same(f, values):
    same = eval(repr(f), {"np": np, "tg": tg})
    np.testing.assert_array_equal(same(*values).data, f(*values).data)


def test_random_expressions_expose_a_wrong_rule(monkeypatch):
    monkeypatch.setattr(tg.numpy_api.elementwise.SIN, "rules", (lambda out, x: out,))

    def fails(f):
        try:
            gradcheck(f, 0.3, -1.2, order=1)
        except GradientError:
            return True
        return False

    smallest = find(strategies.expressions(), fails, settings=search)
    assert repr(smallest) == "lambda v0, v1: [v2 := np.sin(v0)][-1]"


@given(strategies.expressions(inputs=3))
def test_an_expression_counts_its_inputs(f):
    with pytest.raises(TypeError, match="takes 3"):
        f(1.0)
