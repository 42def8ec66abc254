import numpy as np
import pytest

import tinygrad_vn as tg


@pytest.mark.parametrize("data", [-1.0, [4.0, -1.0]])
def test_the_first_nan_names_its_op_and_line(data):
    x = tg.Value(data)
    with pytest.raises(tg.AnomalyError) as error, tg.detect_anomaly():
        (x.log() * 2).exp()
    assert str(error.value).startswith("log gave NaN")
    assert "from -1, in test_anomaly.py, line" in str(error.value)
    assert "`(x.log() * 2).exp()`" in str(error.value)


def test_an_overflow_is_found_under_no_grad_too():
    with pytest.raises(tg.AnomalyError, match="exp gave inf"), tg.detect_anomaly(), tg.no_grad():
        tg.Value(1000.0).exp()


@pytest.mark.parametrize("data", [0.0, [1.0, 0.0]])
def test_a_bad_derivative_names_the_line_of_the_forward_op(data):
    with tg.detect_anomaly():
        root = np.sqrt(tg.Value(data))
        loss = root.sum()
        with pytest.raises(tg.AnomalyError, match=r"backward.*sqrt.*inf.*`root = np\.sqrt"):
            loss.backward()


def test_a_mask_of_minus_infinity_is_no_anomaly():
    z = tg.Value([1.0, 2.0])
    with tg.detect_anomaly():
        (z + np.array([0, -np.inf])).softmax()[0].backward()
    assert z.grad.tolist() == [0, 0]


def test_it_works_inside_transforms_and_ends_with_its_block():
    with pytest.raises(tg.AnomalyError), tg.detect_anomaly():
        tg.grad(np.sqrt)(0.0)
    assert tg.grad(np.sqrt)(0.0) == np.inf
