"""Scores of predictions, with scikit-learn's argument order, figures and layout.

For a classifier, `y_true` is class numbers or text, (m,) or (m, 1), or one-hot rows (m, C).
`y_pred` is any of those, or probabilities: (m, C), where the largest wins, or (m,) for two
classes, where 0.5 and above means the second. Against text, the columns are the sorted names.

With a label at each position, (m, …) stands for (m,) in all of these, and each position counts as
a row. Where both have one shape and `y_true` could be one-hot rows, it is read as those.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tinygrad_vn.labels import class_labels, is_one_hot, is_text, is_whole, label_array

__all__ = ["accuracy", "classification_report", "confusion_matrix", "r2"]


def accuracy(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The share of the rows, or of all positions, whose class is predicted correctly."""
    actual, predicted = paired_labels(y_true, y_pred)
    return float(np.mean(actual == predicted))


def r2(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """R²: the share of the variance of the values `y_true` (m,) that `y_pred` (m,) explains.

    For several outputs, (m, k), it is the mean of their R².
    """
    actual, predicted = label_array(y_true, "y_true"), label_array(y_pred, "y_pred")
    if is_text(actual) or is_text(predicted):
        raise TypeError("R² compares numbers. For class labels use accuracy.")
    if actual.ndim not in (1, 2) or actual.shape != predicted.shape or not actual.size:
        raise ValueError(
            f"y_true {actual.shape} and y_pred {predicted.shape} must both have shape (m,) or "
            "(m, k), with m of at least 1."
        )
    actual = actual.astype(np.float64)
    error, varies = np.mean((predicted - actual) ** 2, axis=0), np.ptp(actual, axis=0) > 0
    spread = np.where(varies, np.var(actual, axis=0), 1)
    return float(np.where(varies, 1 - error / spread, error == 0).mean())


def confusion_matrix(y_true: ArrayLike, y_pred: ArrayLike) -> NDArray[np.intp]:
    """Counts (C, C): entry [i, j] is how many rows of class i were predicted as class j.

    The classes are those that occur in either argument, in sorted order.
    """
    return tally(y_true, y_pred)[1]


def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    target_names: Iterable[object] | None = None,
    digits: int = 2,
) -> str:
    """A table of precision, recall, F1 and support for each class, and their averages.

    `target_names` names the classes in sorted order. A ratio with nothing to divide by, such as
    the precision of a class that is never predicted, is 0.
    """
    if digits < 0:
        raise ValueError(f"digits is the number of decimals and cannot be {digits}.")
    classes, counts = tally(y_true, y_pred)
    names = class_names(classes, target_names)
    correct, support, claimed = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    # Wherever a denominator is 0, so is `correct`, and dividing by 1 gives the 0 we want.
    scores = [correct, correct, 2 * correct] / np.maximum([claimed, support, claimed + support], 1)
    total = support.sum()
    width = max(len("weighted avg"), digits, *map(len, names))

    def line(name: str, cells: Iterable[object]) -> str:
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def rounded(figures: Iterable[float]) -> list[str]:
        return [f"{figure:.{digits}f}" for figure in figures]

    header = line("", ["precision", "recall", "f1-score", "support"])
    body = "".join(line(name, [*rounded(scores[:, k]), support[k]]) for k, name in enumerate(names))
    averages = (
        line("accuracy", ["", "", *rounded([correct.sum() / total]), total])
        + line("macro avg", [*rounded(scores.mean(axis=1)), total])
        + line("weighted avg", [*rounded(np.average(scores, axis=1, weights=support)), total])
    )
    return "\n".join([header, body, averages])


def tally(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The sorted classes (C,) and their confusion matrix (C, C)."""
    classes, codes = np.unique(np.concatenate(paired_labels(y_true, y_pred)), return_inverse=True)
    actual, predicted = codes.reshape(2, -1)
    size = len(classes)
    return classes, np.bincount(actual * size + predicted, minlength=size**2).reshape(size, size)


def class_names(classes: NDArray[Any], target_names: Iterable[object] | None) -> list[str]:
    """A name for each of the sorted `classes` (C,)."""
    names = [str(name) for name in (classes if target_names is None else target_names)]
    if len(names) == len(classes):
        return names
    # A small test set may lack a class. Its number still says which name is whose.
    if not is_text(classes) and classes.min() >= 0 and classes.max() < len(names):
        return [names[int(number)] for number in classes]
    raise ValueError(
        f"target_names has {len(names)} names for the {len(classes)} classes {classes}. "
        "Give one name for each class, in that order."
    )


def paired_labels(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
    """The actual and the predicted class of each row, both (m,) and comparable."""
    truth, guess = label_array(y_true, "y_true"), label_array(y_pred, "y_pred")
    if count := _positions(truth, guess):
        truth = label_array(truth.reshape(count, -1), "y_true")
        guess = label_array(guess.reshape(count, -1), "y_pred")
    if truth.ndim not in (1, 2) or guess.ndim not in (1, 2) or len(truth) != len(guess):
        raise ValueError(
            f"y_true {truth.shape} and y_pred {guess.shape} must each have one row per sample: "
            "shape (m,) or (m, classes), with the same m, or (m, …) and (m, …, classes) with "
            "the same positions."
        )
    if truth.size == 0 or guess.size == 0:
        raise ValueError("y_true or y_pred is empty. A score needs at least one sample.")
    if truth.ndim == guess.ndim == 2 and truth.shape != guess.shape:
        raise ValueError(
            f"y_true has {truth.shape[1]} classes but y_pred has {guess.shape[1]}. "
            f"Encode the labels with one_hot(labels, num_classes={guess.shape[1]})."
        )

    actual = class_labels(truth, "y_true")
    # A saturated sigmoid gives exact zeros and ones, which against text can only be probabilities.
    if not is_text(guess) and (guess.ndim == 2 or not is_whole(guess) or _saturated(actual, guess)):
        return actual, _likeliest(guess, actual)
    if is_text(actual) != is_text(guess):
        raise ValueError(
            f"y_true holds labels like {actual[0].item()!r} but y_pred like {guess.item(0)!r}. "
            "Use text in both or class numbers in both."
        )
    return actual, class_labels(guess, "y_pred")


def _positions(truth: NDArray[Any], guess: NDArray[Any]) -> int:
    """How many labels there are if each position has one, and otherwise 0."""
    short, long = sorted([truth.shape, guess.shape], key=len)
    if short == long and len(long) > 1 and truth.size:
        whole = all(is_text(x) or is_whole(x) for x in (truth, guess))
        if whole and not is_one_hot(truth.reshape(-1, long[-1])):
            return truth.size
    paired = len(long) > 2 and long[:-1] in (short, short[:-1], (*short, 1))
    return math.prod(long[:-1]) if paired and truth.size and guess.size else 0


def _saturated(actual: NDArray[Any], guess: NDArray[Any]) -> bool:
    return is_text(actual) and guess.dtype.kind == "f" and bool(np.isin(guess, (0, 1)).all())


def _likeliest(probabilities: NDArray[Any], actual: NDArray[Any]) -> NDArray[Any]:
    """The class (m,) that each row of `probabilities` favours, in the labels `actual` uses."""
    if probabilities.ndim == 2:
        count, winners = probabilities.shape[1], probabilities.argmax(axis=1)
    elif probabilities.min() >= 0 and probabilities.max() <= 1:
        count, winners = 2, (probabilities >= 0.5).astype(np.intp)
    else:
        raise ValueError(
            f"y_pred runs from {probabilities.min():g} to {probabilities.max():g}, so it holds "
            "neither classes nor probabilities. Pass model.classify(X)."
        )

    classes = np.unique(actual)
    if is_text(classes) and len(classes) == count:
        return np.asarray(classes[winners])
    if not is_text(classes) and classes.min() >= 0 and classes.max() < count:
        return np.asarray(winners.astype(bool) if count == 2 and actual.dtype == bool else winners)
    raise ValueError(
        f"y_pred holds probabilities for {count} classes, which cannot be matched to y_true's "
        f"classes {classes}. Pass the predicted labels instead: model.classify(X)."
    )
