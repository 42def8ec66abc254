"""Class labels: read them in any of their usual forms, and encode them as one-hot rows."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


def one_hot(
    labels: ArrayLike, num_classes: int | None = None, *, dtype: DTypeLike = np.float32
) -> NDArray[Any]:
    """Turn labels (m,) or (m, 1) into rows (m, num_classes), and one label into one row.

    Class number k gets a 1 in column k. Text labels take the columns in sorted order.
    `num_classes` defaults to the largest class number plus one, or to the number of names.
    The default dtype is float32 because it widens neither float32 nor float64 predictions.

    >>> one_hot([2, 0]).tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    array = label_array(labels, "labels")
    if array.ndim > 1:
        raise ValueError(
            f"labels must have shape (m,), not {array.shape}. "
            "If they are one-hot rows already, use them as they are."
        )
    if num_classes is not None and (not isinstance(num_classes, Integral) or num_classes < 1):
        raise ValueError(f"num_classes must be a whole number from 1 up, not {num_classes!r}.")
    if array.size == 0 and num_classes is None:
        raise ValueError("labels is empty, so the classes cannot be counted. Pass num_classes.")

    flat = array.reshape(-1)
    columns = _name_columns(flat, num_classes) if is_text(flat) else _number_columns(flat)
    needed = int(columns.max(initial=0)) + 1
    width = needed if num_classes is None else int(num_classes)
    if needed > width:
        raise ValueError(
            f"label {needed - 1} in row {columns.argmax()} is out of range: num_classes={width} "
            f"allows 0 to {width - 1}. Count the classes from 0, or pass num_classes={needed}."
        )
    rows = np.zeros((len(columns), width), dtype)
    rows[np.arange(len(columns)), columns] = 1
    return rows.reshape(*array.shape, width)


def label_array(values: ArrayLike, name: str) -> NDArray[Any]:
    """Read `values` as an array of text or of finite numbers, with (m, 1) flattened to (m,)."""
    array = np.asarray(values)
    if array.dtype.kind in "OT":
        array = _from_objects(array, name)
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8")
    if array.dtype.kind not in "biufU":
        raise TypeError(f"{name} must hold real numbers or text, not {array.dtype}.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise ValueError(f"{name} has NaN or infinity in row {row}. Drop or fill that row.")
    return array[:, 0] if array.shape[1:] == (1,) else array


def class_labels(values: ArrayLike, name: str) -> NDArray[Any]:
    """Read class numbers, text or one-hot rows (m, C) as one label for each row, shape (m,)."""
    array = label_array(values, name)
    if array.ndim == 1:
        return _whole_numbers(array, name) if array.dtype.kind == "f" else array
    if not is_one_hot(array):
        raise ValueError(
            f"{name} has shape {array.shape} but is not one-hot rows, which each add up to 1. "
            "Pass those, or one class for each row, shape (m,)."
        )
    return np.asarray(array.argmax(axis=1))


def holds_classes(array: NDArray[Any]) -> bool:
    """Tell classes from quantities: text, one-hot rows, or whole numbers that mostly repeat."""
    if array.ndim != 1:
        return is_one_hot(array)
    return is_text(array) or (is_whole(array) and len(np.unique(array)) <= max(2, len(array) // 2))


def is_text(array: NDArray[Any]) -> bool:
    return array.dtype.kind == "U"


def is_whole(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "biu" or bool((array == np.round(array)).all())


def is_one_hot(array: NDArray[Any]) -> bool:
    if array.ndim != 2 or is_text(array):
        return False
    # The tolerance admits smoothed labels, also in half precision.
    return bool((array >= 0).all() and np.allclose(array.sum(axis=1), 1, atol=1e-2))


def _from_objects(array: NDArray[Any], name: str) -> NDArray[Any]:
    """pandas hands over text as Python objects, with NaN or None for an empty cell."""
    items = array.reshape(-1).tolist()
    kind = str if any(isinstance(item, str) for item in items) else (int, float, np.number, np.bool)
    for position, item in enumerate(items):
        if not isinstance(item, kind):
            row = position // (array.size // len(np.atleast_1d(array)))
            raise ValueError(
                f"{name} must be all text or all numbers, but row {row} holds {item!r}. "
                "Drop or fill that row."
            )
    return np.array(items).reshape(array.shape)


def _whole_numbers(array: NDArray[Any], name: str) -> NDArray[np.int64]:
    if not is_whole(array):
        row = np.argmax(array != np.round(array))
        raise ValueError(
            f"{name} holds {array[row]} in row {row}, which is not a class. "
            "Classes are whole numbers or text; a regression target has none."
        )
    return array.astype(np.int64)


def _number_columns(labels: NDArray[Any]) -> NDArray[np.int64]:
    columns = _whole_numbers(labels, "labels")
    if (columns < 0).any():
        raise ValueError(
            f"label {columns.min()} in row {columns.argmin()} is negative, but classes count "
            "from 0. Renumber them with np.unique(labels, return_inverse=True)[1]."
        )
    return columns


def _name_columns(labels: NDArray[Any], num_classes: int | None) -> NDArray[np.intp]:
    names, columns = np.unique(labels, return_inverse=True)
    if num_classes not in (None, len(names)):
        raise ValueError(
            f"num_classes is {num_classes} but the labels hold {len(names)} different names, so "
            "their columns are unknown. Encode all the labels at once, before splitting them."
        )
    return columns
