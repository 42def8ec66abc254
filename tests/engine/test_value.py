import copy
import math
import pickle

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest

import tinygrad_vn as tg
from tinygrad_vn import Value


def test_a_node_used_twice_adds_both_shares():
    x = Value(3)
    h = x * x
    (h * h + h).backward()
    assert (x.grad, h.grad) == (114, 19)


def test_backward_again_adds_to_leaves_and_overwrites_intermediates():
    x = Value(2)
    h = x * 3
    y = h * x
    y.backward()
    assert (x.grad, h.grad) == (12, 2)
    y.backward()
    assert (x.grad, h.grad) == (24, 2)


def test_a_million_additions_need_no_recursion():
    x, s = Value(1.0), 0.0
    for _ in range(1_000_000):
        s = s + x
    s.backward()
    assert len(tg.draw(s).graph.source) < 100_000
    del s
    assert x.grad == 1_000_000


@pytest.mark.parametrize(
    ("f", "point", "value", "slopes"),
    [
        (lambda x: x**-2, [2], 0.25, [-0.25]),
        (lambda x: x**0 + x**1 + x**2, [0], 1, [1]),
        (lambda a, b: a**b, [3, 2], 9, [6, 9.887510598012987]),
        (lambda a, b: a**b, [0, 2], 0, [0, 0]),
        (lambda v: np.sqrt(np.sum(v * v)) ** 2, [[0, 0]], 0, [[0, 0]]),
        (lambda v: np.linalg.norm(v) ** 2, [[0, 0]], 0, [[0, 0]]),
        (lambda x: np.where(x > 0, np.sqrt(x), 2 * x).sum(), [[-9, 0, 4]], -16, [[2, 2, 0.25]]),
        (lambda x: np.sqrt(np.maximum(x, 0)).sum(), [[-1, 4]], 2, [[0, 0.25]]),
        (np.max, [[5, 1, 5]], 5, [[0.5, 0, 0.5]]),
        (lambda x: np.maximum(x, x), [3], 3, [1]),
        (tg.relu, [0], 0, [0]),
        (lambda x: (x[[2, 0, 2]] * [1, 10, 100]).sum(), [[1, 2, 3]], 313, [[10, 0, 101]]),
        (
            lambda A, v: ((A @ v) * [1, 10]).sum(),
            [[[1, 2], [3, 4]], [5, 6]],
            407,
            [[[5, 6], [50, 60]], [31, 42]],
        ),
    ],
)
def test_hard_cases(f, point, value, slopes):
    values = [Value(x) for x in point]
    with np.errstate(invalid="ignore"):
        out = f(*values)
    out.backward()
    assert out.data == value
    for v, slope in zip(values, slopes, strict=True):
        np.testing.assert_allclose(v.grad, slope, rtol=1e-15)


def test_scalars_give_inf_and_nan_as_arrays_do():
    with np.errstate(all="ignore"):
        results = [1 / Value(0.0), Value(0.0).log(), Value(-8.0) ** (1 / 3), Value(1e3).exp()]
    np.testing.assert_equal([v.data for v in results], [np.inf, -np.inf, np.nan, np.inf])


@pytest.mark.parametrize(("z", "slope"), [(-1000, 0), (40, 4.248354255291589e-18), (1000, 0)])
def test_a_saturated_sigmoid_keeps_its_slope_without_a_warning(z, slope):
    for v in (Value(z), Value([z])):
        v.sigmoid().backward()
        np.testing.assert_allclose(v.grad, slope, rtol=1e-14)


def test_micrograd_idioms_work():
    weights = [Value(1.0), Value(2)]
    sum(w * w for w in weights).backward()
    for w in weights:
        w.data -= 0.25 * w.grad
        w.grad = 0
    assert [(w.data, w.grad) for w in weights] == [(0.5, 0), (1, 0)]
    assert all(type(w.data) is float and type(w.grad) is float for w in weights)
    assert len({*weights, *weights}) == 2


def test_op_and_inputs_show_the_graph():
    a = Value(2.0, label="a")
    out = 3 - a
    assert out.op.name == "subtract"
    assert [(x.data, x.requires_grad) for x in out.inputs] == [(3, False), (2, True)]
    assert out.inputs[1] is a
    assert (a.op, a.inputs) == (None, ())


@pytest.mark.parametrize("left", [np.array([1.0, 2.0]), pd.Series([1, 2]), [1, 2]])
def test_an_array_on_the_left_makes_one_node(left):
    w = Value(3.0)
    product = left * w
    product.sum().backward()
    assert (product.shape, w.grad) == ((2,), 3)
    assert (product.op.name, product.inputs[1] is w) == ("multiply", True)


def test_unsigned_constants_do_not_wrap_around_in_rules():
    x = Value([2.0, 2.0])
    (x ** np.array([0, 3], np.uint8)).sum().backward()
    assert x.grad.tolist() == [0, 12]


class TestAGradientBelongsToItsForwardPass:
    def test_when_a_constant_changes(self):
        w, a = Value([1.0, 1.0]), np.array([2.0, 3.0])
        loss = (w * a).sum()
        a[:] = 100
        loss.backward()
        assert w.grad.tolist() == [2, 3]

    def test_when_an_earlier_view_of_a_leaf_changes(self):
        w = Value([1.0, 2.0])
        view = w.data[:]
        loss = (w.reshape(2, 1) ** 2).sum() + (w * w).sum()
        view[:] = 100
        loss.backward()
        assert w.grad.tolist() == [4, 8]
        assert w.data.tolist() == [100, 100]

    @pytest.mark.parametrize("start", [0.0, [0.0]])
    def test_when_an_intermediate_changes(self, start):
        x = Value(start)
        h = x.exp()
        loss = h * h
        h.data += 5
        x.data += 5
        loss.backward()
        assert x.grad == 2

    def test_when_an_index_changes(self):
        x, index = Value([1.0, 2.0]), np.array([0])
        picked = x[index]
        index[0] = 1
        picked.backward()
        assert x.grad.tolist() == [1, 0]


def test_no_two_gradients_share_memory():
    a, b, seed = Value([1.0, 2.0]), Value([3.0, 4.0]), np.ones(2)
    c = a + b
    d = c + 0
    d.backward(seed)
    for v in (a, b, c, d):
        v.grad[0] += 1
    assert [v.grad[0] for v in (a, b, c, d)] == [2] * 4
    assert seed[0] == 1


def test_augmented_assignment_rebinds_updates_or_refuses():
    p = start = total = Value(3.0)
    total += p * p
    assert total is not start
    total.backward()
    with pytest.raises(RuntimeError, match=r"p\.data -="):
        p -= 0.5 * p.grad
    with tg.no_grad():
        p -= 0.5 * p.grad
    assert p is start
    assert p.data == -0.5


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda w: float(w[0]), r"\.item\(\)"),
        (lambda w: math.exp(w[0]), r"np\.exp"),
        (np.asarray, r"\.data"),
        (lambda w: np.ones((2, 2)).dot(w), "X @ w"),
        (lambda w: np.mean([w[0], w[1]]), r"np\.stack"),
        (lambda w: matplotlib.figure.Figure().gca().plot([w[0], w[1]]), r"\.item\(\)"),
        (lambda w: Value([w[0], w[1]]), r"np\.stack"),
        (lambda w: w.__setitem__(0, 1), r"np\.stack.*np\.where"),
        (np.fft.fft, r"np\.fft\.fft has no derivative"),
        (lambda w: np.sum(w, out=np.zeros(())), "out"),
        (lambda w: np.zeros(2).__iadd__(w), "total = total"),
        (lambda w: w * 1j, "complex"),
        (lambda w: w + "1", "text"),
        (lambda w: w.astype(int), "float32 or float64"),
    ],
)
def test_the_graph_is_never_dropped_in_silence(mistake, message):
    with pytest.raises(TypeError, match=message):
        mistake(Value([1.0, 2.0]))


def test_a_value_with_no_graph_converts_freely():
    constant = Value([1.0, 2.0]).detach()
    assert float(constant[0]) == 1
    assert np.asarray(constant).tolist() == [1, 2]
    assert np.fft.fft(constant)[0] == 3
    assert f"{Value(1 / 3):.3f}" == "0.333"


def test_shape_errors_name_the_labels_and_the_fix():
    W, x = Value(np.ones((784, 120)), "W1"), Value(np.ones((64, 784)), "x")
    with pytest.raises(ValueError, match=r"W1 \(784, 120\) by x \(64, 784\): 120 ≠ 64.*x @ W1"):
        W @ x
    with pytest.raises(ValueError, match=r"add to W1 \(784, 120\) and x"):
        W + x
    with pytest.raises(ValueError, match="seed"):
        W.backward()
    with pytest.raises(ValueError, match=r"needs shape \(784, 120\)"):
        W.data = np.ones(120)


def test_backward_without_a_graph_says_so():
    with tg.no_grad():
        out = Value(1.0) * 2
    with pytest.raises(RuntimeError, match="no_grad"):
        out.backward()


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))]
)
def test_a_copy_is_a_separate_leaf(clone):
    a = Value([1.0, 2.0], label="a")
    b = clone(a)
    (a + 3 * b).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist(), b.label) == ([1, 1], [3, 3], "a")


def test_an_update_under_no_grad_reaches_a_live_array():
    p = Value([3.0])
    live = p.data
    with tg.no_grad():
        p -= 1
    assert live.tolist() == p.data.tolist() == [2]
