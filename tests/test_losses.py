import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.losses import binary_crossentropy, categorical_crossentropy, mae, mse


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("logit", "label", "loss", "slope"),
    [(40, 0, 40, 1), (0, 1, 0.6931471805599453, -0.5), (-1000, 1, 1000, -1), (1000, 1, 0, 0)],
)
def test_binary_crossentropy_is_computed_from_the_logits(logit, label, loss, slope, dtype):
    z = tg.Value([[logit]], dtype=dtype)
    out = binary_crossentropy(z.sigmoid().reshape(-1), [label])
    out.backward()
    with tg.no_grad():
        quiet = binary_crossentropy(z.sigmoid().reshape(-1), [label])
    tolerance = 4 * np.finfo(dtype).eps
    np.testing.assert_allclose([out.data, quiet.data, z.grad[0, 0]], [loss, loss, slope], tolerance)


@pytest.mark.parametrize("target", [1, [0, 1, 0]])
def test_categorical_crossentropy_is_computed_from_the_logits(target):
    z = tg.Value([1000, 0, -1000])
    out = categorical_crossentropy(z.softmax(), target)
    out.backward()
    assert (out.data, z.grad.tolist()) == (1000, [1, -1, 0])


def test_the_prediction_keeps_its_gradient():
    p = tg.Value(0.3).sigmoid()
    binary_crossentropy(p, 1).backward()
    assert p.grad == pytest.approx(-1 / p.data)
    q = tg.Value([0.1, 0.5]).softmax()
    np.testing.assert_allclose(q.data.sum(), 1)
    categorical_crossentropy(q, 1).backward()
    np.testing.assert_allclose(q.grad, [0, -1 / q.data[1]])


def test_a_prediction_made_under_no_grad_leaks_no_gradient():
    z = tg.Value(0.3)
    with tg.no_grad():
        p = z.sigmoid()
    assert not binary_crossentropy(p, 1).requires_grad


def test_a_column_of_predictions_meets_a_vector_of_targets_row_by_row():
    assert mse(tg.Value([[1], [2], [3]]), [1, 2, 3]).data == 0


def test_plain_arrays_give_plain_numbers():
    assert mse([1, 3], [0, 0]) == 5
    assert mae(np.array([1, 3], np.uint8), np.array([2, 0], np.uint8), "sum") == 4
    assert binary_crossentropy([0.0, 1.0], [0, 1]) == 0
    assert categorical_crossentropy([[0.5, 0.5, 0]], [1]) == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    ("loss", "arguments", "message"),
    [
        (mse, ([1, 2, 3], [1, 2]), r"\(3,\).*\(2,\)"),
        (mse, ([], []), "empty"),
        (mse, ([1], [1], "average"), "reduction"),
        (binary_crossentropy, ([2.5], [1]), "sigmoid first"),
        (binary_crossentropy, ([0.5], [2]), "targets"),
        (categorical_crossentropy, ([[0.5, 0.5]], [2]), "label 2"),
        (categorical_crossentropy, ([[1.0]], [0]), "sigmoid"),
    ],
)
def test_bad_input_is_named(loss, arguments, message):
    with pytest.raises(ValueError, match=message):
        loss(*arguments)
