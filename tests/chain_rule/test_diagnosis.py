import numpy as np
import pytest

import tinygrad_vn as tg


def diagnosis(function, start=1.0, dtype=None):
    w = tg.Value(start, "w", dtype=dtype)
    with np.errstate(all="ignore"):
        loss = function(w)
    why = tg.explain(loss, w)
    assert (tg.explain(loss, w, lang="vi").diagnosis != why.diagnosis) == bool(why.diagnosis)
    return why.diagnosis


def given(value):
    return tg.Value(value, "x", requires_grad=False)


def repeated(step, times):
    def function(x):
        for _ in range(times):
            x = step(x).named("a")
        return x

    return function


def test_an_ordinary_gradient_has_none():
    assert diagnosis(lambda w: (2 * w).named("z").tanh()) is None


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda w: (w * given(0)).named("z") + 1, "∂z/∂w = x = 0. The input x is 0"),
        (
            lambda w: (-2 * w).named("z").relu().named("a") ** 2,
            "ReLU is dead here: its input is −2",
        ),
        (lambda w: w * tg.Value(-1).relu().named("a"), "a is 0 because its ReLU is dead"),
        (lambda w: (9 * w).named("z").sigmoid().named("a") * 0.5, "sigmoid is saturated"),
        (lambda w: (w + 1000).named("z").sigmoid(), "flat at its input of 1001"),
        (lambda w: (w + 9).named("z").tanh(), "tanh is saturated"),
        (lambda w: np.maximum(w, 3), "maximum ignores this input"),
        (lambda w: np.stack([w, 3]).named("v").max(), "max ignores this input"),
        (lambda w: ((2 * w).named("h") - 2) ** 2, "loss is already only 0"),
        (repeated(tg.sigmoid, 12), "vanishing gradient. 12 are slopes of a sigmoid"),
        (repeated(lambda x: 3 * x, 12), "12 of the 12 on the largest path are above 1"),
        (lambda w: (w * given(5e4)).named("z") + 1, "huge (50000). The factor at fault is ∂z/∂w"),
        (lambda w: (w * np.ones(5000)).named("v").sum(), "5,000 paths add up"),
        (lambda w: (3 * w).named("a") - (3 * w).named("b"), "paths cancel: the largest is"),
        (lambda w: tg.Value(2.0) * w.detach(), "L does not use w"),
        (lambda w: np.where(False, w, tg.Value(1.0)), "L does not use w"),
        (lambda w: (w - 3).log().exp() * w, "The first operation to give NaN is log(−2)"),
        (lambda w: (w * 1000).exp(), "The first operation to give inf is exp(1000)"),
        (lambda w: w * given(np.nan), "x was already NaN when multiply used it"),
        (lambda w: (w - 1).sqrt(), "the derivative of sqrt at 0 is inf"),
        (lambda w: np.where(False, (-w).log(), (w - 2).sqrt()), "give NaN is sqrt(−1)"),
    ],
)
def test_the_cause_is_named(function, expected):
    assert expected in diagnosis(function)


def test_the_limits_of_float32_are_not_taken_for_something_else():
    assert "too small for float32" in diagnosis(repeated(lambda x: x / 100, 30), 1.0, "float32")
    assert "too large for float32" in diagnosis(repeated(lambda x: x * 100, 30), 1e-35, "float32")


def test_a_wrong_saturated_output_is_no_fault_under_cross_entropy():
    def loss(w):
        return tg.losses.binary_crossentropy((12 * w).named("z").sigmoid().named("ŷ"), 0)

    assert diagnosis(loss) is None
    assert "little left to learn" in diagnosis(loss, start=-1.0)
