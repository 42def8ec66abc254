import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tinygrad_vn.datasets import split
from tinygrad_vn.labels import one_hot

ROWS = np.arange(100)
SORTED_CLASSES = np.repeat([0, 1, 2], [70, 20, 10])


@given(st.lists(st.integers(0, 5), min_size=2, max_size=60), st.floats(0.01, 0.99), st.integers(0))
def test_rows_are_kept_once_with_their_labels_and_classes_share_the_test_part(labels, share, seed):
    y = np.array(labels)
    (train, y_train), (test, y_test) = split(np.arange(len(y)), y, share, seed=seed, stratify=True)
    assert sorted([*train, *test]) == list(range(len(y)))
    assert (y[train] == y_train).all()
    assert (y[test] == y_test).all()
    assert 0 < len(test) < len(y)
    assert abs(len(test) - share * len(y)) < 1
    fair = np.bincount(y, minlength=6) * len(test) / len(y)
    assert np.abs(np.bincount(y_test, minlength=6) - fair).max() <= 1


@pytest.mark.parametrize(
    "y",
    [
        SORTED_CLASSES,
        SORTED_CLASSES[:, None].astype(float),
        one_hot(SORTED_CLASSES),
        pd.Series(np.array(["cúc", "lan", "sen"])[SORTED_CLASSES]),
    ],
    ids=["numbers", "column", "one-hot", "text"],
)
def test_every_form_of_label_is_stratified(y):
    _, (test, y_test) = split(ROWS, y)
    assert np.bincount(SORTED_CLASSES[test]).tolist() == [14, 4, 2]
    assert y_test.shape[1:] == y.shape[1:]


def test_sorted_rows_come_out_shuffled():
    (_, y_train), _ = split(ROWS, SORTED_CLASSES)
    assert set(y_train[-40:]) == {0, 1, 2}


def test_the_seed_decides_the_split():
    first, again, other = (split(ROWS, SORTED_CLASSES, seed=seed)[1][0] for seed in (1, 1, 2))
    assert first.tolist() == again.tolist()
    assert set(first) != set(other)


def test_a_class_with_one_row_stays_in_training():
    (_, y_train), _ = split(np.arange(10), ["rare"] + ["common"] * 9, 0.7)
    assert "rare" in y_train


@pytest.mark.parametrize("y", [ROWS / 7, ROWS * 1000, np.column_stack([ROWS, -ROWS])])
def test_a_regression_target_is_split_at_random(y):
    by_default, unstratified = split(ROWS, y, 25)[1][0], split(ROWS, y, 25, stratify=False)[1][0]
    assert by_default.tolist() == unstratified.tolist()
    assert len(by_default) == 25


@pytest.mark.parametrize("test_size", [0, 1.0, 100, -0.2, 20.0, float("nan"), "0.2"])
def test_an_impossible_size_is_refused(test_size):
    with pytest.raises(ValueError, match="test_size must be"):
        split(ROWS, SORTED_CLASSES, test_size)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([1, 2, 3], [0, 1], "same number of rows"),
        ([], [], "at least 2 rows"),
        ([1, 2], [0, np.nan], "NaN or infinity in row 1"),
        ([1, 2], [0, 0.5], "not a class"),
    ],
)
def test_rows_that_cannot_be_stratified_are_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        split(X, y, stratify=True)
