import subprocess
import sys

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.testing import GradientError, gradcheck


def raw(x):
    return x.detach() if isinstance(x, tg.Value) else x


def test_a_wrong_first_derivative_is_caught_with_its_input_entry_and_both_numbers():
    cube = tg.Op("cube", lambda x: x**3, lambda out, x: np.where(x > 3, 2, 3) * x**2)
    W = tg.Value([[1.0, 2.0], [5.0, 3.0]], label="W")
    with pytest.raises(GradientError) as caught:
        gradcheck(lambda a, W: a * cube(W), 1.0, W, order=1)
    assert str(caught.value).startswith(
        "wrong derivative of order 1: the slope of the result at [1, 0] by input 1 (W) at [1, 0] "
        "is 50 by the rules, but 75 by finite differences."
    )


def test_a_wrong_second_derivative_is_caught_although_the_first_is_right():
    cube = tg.Op("cube", lambda x: x**3, lambda out, x: 3 * x * raw(x))
    gradcheck(cube, 2.0, order=1)
    with pytest.raises(GradientError, match=r"order 2: .* by input 0 is 6 by the rules, but 12 by"):
        gradcheck(cube, 2.0)


def test_a_wrong_third_derivative_needs_order_3():
    square = tg.Op("square", lambda x: x**2, lambda out, x: 2 * raw(x))
    cube = tg.Op("cube", lambda x: x**3, lambda out, x: 3 * square(x))
    gradcheck(cube, 2.0)
    with pytest.raises(GradientError, match="order 3"):
        gradcheck(cube, 2.0, order=3)


def test_a_linear_rule_that_drops_the_graph_of_g_is_caught():
    mirror = tg.Op("mirror", np.flip, lambda g, out, x: np.flip(raw(g)), kind="move")
    with pytest.raises(GradientError, match=r"order 2: .* by the incoming gradient"):
        gradcheck(mirror, np.arange(3.0))


def test_a_gradient_sent_to_the_wrong_entry_is_caught():
    mirror = tg.Op("mirror", np.flip, lambda g, out, x: g, kind="move")
    with pytest.raises(GradientError, match="order 1"):
        gradcheck(mirror, np.ones(2))


@pytest.mark.parametrize("scale", [1e-3, 1, 1e9])
def test_an_error_of_one_in_a_thousand_is_caught_at_any_scale(scale):
    gradcheck(lambda x: scale * np.sin(x), np.arange(3.0))
    sine = tg.Op("sine", np.sin, lambda out, x: 1.001 * np.cos(x))
    with pytest.raises(GradientError):
        gradcheck(lambda x: scale * sine(x), np.arange(3.0))


def test_a_huge_output_hides_no_error_in_a_small_one():
    sine = tg.Op("sine", np.sin, lambda out, x: 2 * np.cos(x))
    with pytest.raises(GradientError, match=r"the result\[1\] by input 0"):
        gradcheck(lambda x: (1e12 * x, sine(x)), 1.0, order=1)


def test_nested_inputs_and_results_are_named_by_their_path():
    def f(p):
        return {"fine": p["w"].tanh(), "cut": p["rest"][1].detach() * 2}

    with pytest.raises(GradientError, match=r"result\['cut'\] by input 0\['rest'\]\[1\] is 0 .* 2"):
        gradcheck(f, {"w": np.ones(2), "rest": [1, 2]})


@pytest.mark.parametrize(
    ("f", "message"),
    [(tg.relu, "kink"), (np.sqrt, "inf by the rules"), (np.log, "not finite")],
)
def test_a_point_with_no_slope_never_passes(f, message):
    with np.errstate(all="ignore"), pytest.raises(GradientError, match=message):
        gradcheck(f, 0.0)


def test_float32_and_integers_are_checked_in_float64_and_no_grad_changes():
    w, x = tg.Value([1.0, 2.0]), tg.Value([0.5, 1e5], dtype="float32")
    gradcheck(lambda x, n: np.log(x) * w**n, x, np.array([1, 2]))
    assert (w.grad.tolist(), x.grad.tolist(), x.data.tolist()) == ([0, 0], [0, 0], [0.5, 1e5])


def test_checking_nothing_is_refused():
    with pytest.raises(ValueError, match="order"):
        gradcheck(np.sin, 1.0, order=0)
    with pytest.raises(TypeError, match="inputs"):
        gradcheck(np.sin)


def test_only_the_strategies_need_hypothesis():
    code = (
        "import sys; sys.modules['hypothesis'] = None\n"
        "import tinygrad_vn as tg\n"
        "tg.testing.gradcheck(tg.sigmoid, 1.0); print('checked')\n"
        "tg.testing.strategies"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "checked\n"
    assert "pip install hypothesis" in done.stderr
