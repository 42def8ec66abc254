import numpy as np
import pandas as pd
import pytest

from tinygrad_vn.labels import one_hot


@pytest.mark.parametrize(
    "labels",
    [
        [2, 0, 1],
        [2.0, 0.0, 1.0],
        [[2], [0], [1]],
        np.array([2, 0, 1], np.uint8),
        np.array([2, 0, 1], object),
        ["sen", "cúc", "lan"],
        pd.Series(["sen", "cúc", "lan"]),
        pd.Series(["sen", "cúc", "lan"], dtype="category"),
    ],
)
def test_every_form_of_label_gives_the_same_rows(labels):
    assert one_hot(labels).tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]


def test_num_classes_leaves_room_for_absent_classes():
    assert one_hot([1], 3).tolist() == [[0, 1, 0]]
    assert one_hot([], 3).shape == (0, 3)


def test_one_label_gives_one_row():
    assert one_hot(1, 3).tolist() == [0, 1, 0]


def test_booleans_are_classes_and_not_a_mask():
    assert one_hot([True, False]).tolist() == [[0, 1], [1, 0]]


def test_the_largest_byte_does_not_wrap_around():
    assert one_hot(np.array([255], np.uint8)).shape == (1, 256)


def test_rows_are_float32_unless_asked():
    assert one_hot([0]).dtype == np.float32
    assert one_hot([0], dtype=np.float64).dtype == np.float64


@pytest.mark.parametrize(
    ("labels", "num_classes", "message"),
    [
        ([1, 2, 3], 3, "label 3 in row 2 is out of range.*num_classes=4"),
        ([1, -1], None, "label -1 in row 1 is negative"),
        ([0, 1.5], None, "1.5 in row 1"),
        ([0, np.nan], None, "NaN or infinity in row 1"),
        (pd.Series(["a", None]), None, "all text or all numbers, but row 1"),
        (np.eye(3), None, "one-hot rows already"),
        ([], None, "empty"),
        ([0], 0, "num_classes must be"),
        ([0], 2.5, "num_classes must be"),
        (["a", "c"], 3, "2 different names"),
    ],
)
def test_bad_labels_are_refused_with_the_cause(labels, num_classes, message):
    with pytest.raises(ValueError, match=message):
        one_hot(labels, num_classes)
