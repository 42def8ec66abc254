import copy
import pickle

import numpy as np
import pytest

import tinygrad_vn as tg

deep = pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
cube = tg.Op("cube", lambda x: x**3, lambda out, x: 3 * x**2)


@deep
def test_a_graph_of_any_depth_is_copied_whole(clone):
    x = s = tg.Value(1.0, label="x")
    for _ in range(20_000):
        s = s + x
    new_s, new_x = clone((s, x))
    new_s.backward()
    assert (new_s.data, new_x.grad, new_x.label, x.grad) == (20_001, 20_001, "x", 0)


@deep
def test_values_copied_together_keep_sharing_their_nodes(clone):
    w = tg.Value(np.array([1, 2], np.float32))
    h = cube(w[[1, 0]])
    first, second = h.sum(), (h * h).sum()
    first.backward()
    first, second, h, w = clone((first, second, h, w))
    assert (w.grad.tolist(), w.dtype) == ([3, 12], np.float32)
    (first + second).backward()
    assert (h.grad.tolist(), w.grad.tolist()) == ([17, 3], [12, 216])


@deep
def test_a_copy_shares_no_memory_with_a_live_array(clone):
    w = tg.Value([1.0])
    live = w.data
    new = clone(w)
    live[0] = 5
    assert new.data[0] == 1


def test_a_shallow_copy_keeps_the_inputs():
    x = tg.Value(3.0)
    copy.copy(x * x).backward()
    assert x.grad == 6
