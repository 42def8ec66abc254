import numpy as np
import pandas as pd
import pytest

from tinygrad_vn.labels import one_hot
from tinygrad_vn.metrics import accuracy, classification_report, confusion_matrix, r2

TRUE = np.array([0, 0, 0, 1, 1, 2, 2, 2])
PREDICTED = np.array([0, 0, 1, 1, 0, 1, 1, 0])
COUNTS = [[2, 1, 0], [1, 1, 0], [1, 2, 0]]
NAMES = np.array(["cúc", "lan", "sen"])

# Printed by scikit-learn 1.9.
REPORT = """\
                  precision    recall  f1-score   support

             cúc      0.500     0.667     0.571         3
a very long name      0.250     0.500     0.333         2
             sen      0.000     0.000     0.000         3

        accuracy                          0.375         8
       macro avg      0.250     0.389     0.302         8
    weighted avg      0.250     0.375     0.298         8
"""


def test_the_report_is_scikit_learns_to_the_character():
    names = ["cúc", "a very long name", "sen"]
    assert classification_report(TRUE, PREDICTED, target_names=names, digits=3) == REPORT


@pytest.mark.parametrize("y_true", [TRUE, TRUE[:, None], TRUE.astype(float), one_hot(TRUE)])
@pytest.mark.parametrize(
    "y_pred", [list(PREDICTED), PREDICTED[:, None], 0.1 + 0.7 * one_hot(PREDICTED, 3)]
)
def test_every_form_of_the_same_classes_scores_the_same(y_true, y_pred):
    assert accuracy(y_true, y_pred) == 3 / 8
    assert confusion_matrix(y_true, y_pred).tolist() == COUNTS
    assert classification_report(y_true, y_pred) == classification_report(TRUE, PREDICTED)


@pytest.mark.parametrize("y_pred", [NAMES[PREDICTED], one_hot(PREDICTED, 3)])
def test_text_labels_are_taken_in_sorted_order(y_pred):
    expected = classification_report(TRUE, PREDICTED, target_names=NAMES)
    assert classification_report(pd.Series(NAMES[TRUE]), y_pred) == expected


@pytest.mark.parametrize("y_true", [[0, 1, 1], [False, True, True], ["no", "yes", "yes"]])
@pytest.mark.parametrize("y_pred", [[0.2, 0.5, 0.49], [[0.2], [0.9], [0.1]], [0.0, 1.0, 0.0]])
def test_one_probability_is_cut_at_a_half(y_true, y_pred):
    assert confusion_matrix(y_true, y_pred).tolist() == [[1, 0], [1, 1]]


def test_a_class_that_is_only_predicted_gets_a_row():
    assert confusion_matrix([5, 5], [5, -1]).tolist() == [[0, 0], [1, 1]]


def test_many_classes_in_bytes_do_not_overflow():
    labels = np.arange(200, dtype=np.uint8)
    np.testing.assert_array_equal(confusion_matrix(labels, labels), np.eye(200))


def test_names_keep_their_numbers_when_a_class_is_absent():
    lines = classification_report([0, 2], [0, 2], target_names=NAMES).splitlines()
    assert [line.split()[0] for line in lines[2:4]] == ["cúc", "sen"]


def test_too_few_names_are_refused():
    with pytest.raises(ValueError, match="2 names for the 3 classes"):
        classification_report(TRUE, PREDICTED, target_names=["a", "b"])


@pytest.mark.parametrize(
    ("y_true", "y_pred", "message"),
    [
        ([0, 1, 1], [1], r"\(3,\) and y_pred \(1,\)"),
        ([], [], "empty"),
        ([0.2, 0.9], [0, 1], "y_true holds 0.2 in row 0"),
        ([0, 1], [0.1, np.nan], "y_pred has NaN or infinity in row 1"),
        ([0, 1], [-2.5, 3.5], "neither classes nor probabilities"),
        ([0, 1, 2], [0.1, 0.9, 0.9], "probabilities for 2 classes"),
        ([1, 2], np.eye(2), "cannot be matched"),
        (["a", "c"], np.eye(3)[:2], "cannot be matched"),
        (["0", "1"], [0, 1], "text in both"),
        ([0, 1], ["a", "b"], "text in both"),
        (np.eye(2), np.eye(3)[:2], "num_classes=3"),
        ([[1, 1], [0, 1]], [0, 1], "not one-hot"),
    ],
)
def test_arguments_that_cannot_be_compared_are_refused(y_true, y_pred, message):
    with pytest.raises(ValueError, match=message):
        accuracy(y_true, y_pred)


def test_r2_is_the_share_of_the_variance_explained():
    assert r2([1, 2, 3], [[1], [2], [4]]) == pytest.approx(0.5)
    assert (r2([0.1] * 3, [0.1] * 3), r2([0.1] * 3, [0, 0, 0])) == (1, 0)
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        r2([1, 2, 3], [1, 2])
    with pytest.raises(TypeError, match="accuracy"):
        r2(["a"], ["a"])


def test_r2_of_several_outputs_is_the_mean_of_theirs():
    assert r2([[1, 5], [2, 5], [3, 5]], [[1, 5], [2, 5], [4, 5]]) == pytest.approx(0.75)


@pytest.mark.parametrize("shape", [(6, 4), (2, 3, 4), (24, 1)])
@pytest.mark.parametrize("score", [accuracy, confusion_matrix, classification_report])
def test_each_position_counts_as_a_row(shape, score):
    actual, predicted = np.random.default_rng(0).integers(3, size=(2, *shape))
    expected, hot = score(actual.ravel(), predicted.ravel()), np.eye(3)
    for truth in (actual, hot[actual]):
        for guess in (predicted, 0.1 + 0.7 * hot[predicted]):
            np.testing.assert_equal(score(truth, guess), expected)


def test_what_could_be_one_hot_rows_or_positions_is_one_hot_rows():
    actual, predicted = np.array([[1, 0, 0], [0, 1, 0]]), np.array([[1, 0, 0], [0, 0, 1]])
    assert accuracy(actual, predicted) == 1 / 2
    assert accuracy(actual.ravel(), predicted.ravel()) == 4 / 6
    assert accuracy(actual, np.eye(2)[predicted]) == 4 / 6
