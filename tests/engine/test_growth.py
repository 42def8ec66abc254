"""The backward pass does work in proportion to the forward pass. These count, and time nothing."""

import inspect
import sys
import tracemalloc

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.engine import pieces


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("pole", [False, True])
def test_a_loop_over_rows_fills_one_array(monkeypatch, recorded, pole):
    filled, scatter = [], pieces.SCATTER.forward
    monkeypatch.setattr(
        pieces.SCATTER, "forward", lambda *parts, **at: filled.append(1) or scatter(*parts, **at)
    )
    x = np.full((300, 4), 1.0 - pole)
    with np.errstate(all="ignore"):
        found = tg.grad(lambda x: sum(row.sum() for row in np.sqrt(x)))(
            tg.Value(x) if recorded else x
        )
    assert (found == (np.inf if pole else 0.5)).all()
    assert len(filled) <= 3


@pytest.mark.parametrize("join", [np.stack, np.concatenate])
def test_joining_many_values_does_not_hand_each_rule_all_of_them(join):
    values, handed = [tg.Value([1.0]) for _ in range(300)], []
    loss = join(values).sum()

    def count(frame, event, _):
        if event == "call" and (rest := inspect.getargvalues(frame).varargs):
            handed.append(len(frame.f_locals[rest]))

    sys.setprofile(count)
    try:
        loss.backward()
    finally:
        sys.setprofile(None)
    assert {v.grad[0] for v in values} == {1}
    assert sum(handed) < 20 * len(values)


@pytest.mark.parametrize("matrix", [lambda A: A, lambda A: A.T, lambda A: A.astype(np.float32)])
def test_an_array_that_is_used_many_times_is_copied_once(matrix):
    A, h = matrix(np.eye(300)), (start := tg.Value(np.ones(300)))
    tracemalloc.start()
    for _ in range(50):
        h = A @ h
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 2 * A.nbytes
    A *= 2
    (A @ h).sum().backward()
    assert (start.grad == 2).all()
