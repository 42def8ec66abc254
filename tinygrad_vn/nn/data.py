"""Checks of the data that a model is given. They all run before any weight changes."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..checks import number
from ..engine.ops import Shape
from ..engine.value import Value

Array = np.ndarray[Any, Any]


class Data(NamedTuple):
    """Checked rows. `y` has the output's shape, or is class numbers without its last axis."""

    X: Array
    y: Array
    weights: Array | None = None

    def arrays(self) -> tuple[Array, ...]:
        return tuple(array for array in self if array is not None)


def in_blocks(array: Array, entries: int = 2**17) -> Iterator[Array]:
    """Views of a few rows at a time, so that no temporary is as large as the data."""
    rows = max(1, entries // max(1, math.prod(array.shape[1:])))
    return (array[start : start + rows] for start in range(0, len(array), rows))


def as_array(name: str, data: Any) -> Array:
    """Any container of rows as an array, without a copy if it holds one."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise ValueError(f"{name} has masked entries; fill them in or drop their rows")
    try:
        return np.asarray(data.payload if isinstance(data, Value) else data)
    except ValueError:
        raise ValueError(f"the rows of {name} do not all have the same length") from None


def as_numbers(name: str, data: Any) -> Array:
    """`data` as an array of a plain real dtype."""
    array = as_array(name, data)
    kind = array.dtype.kind
    if kind in "biu" or array.dtype.char in "fd":
        usable = array.dtype.isnative and array.flags.aligned
        return array if usable else array.astype(array.dtype.newbyteorder("="))
    try:
        if kind in "fO":
            return array.astype(np.float64)
        cause = f"it holds {'text' if kind in 'US' else array.dtype}"
    except (TypeError, ValueError) as error:
        cause = str(error)
    raise TypeError(f"{name} must hold only real numbers, but {cause}")


def require_finite(name: str, array: Array, dtype: Any) -> None:
    """Refuse NaN, inf, and numbers that would become inf in `dtype`."""
    if array.dtype.kind != "f":
        return
    largest, start = float(np.finfo(dtype).max), 0
    for block in in_blocks(array):
        if not -largest <= float(block.min()) <= float(block.max()) <= largest:
            row, *rest = np.argwhere(~(np.abs(block.astype(np.float64)) <= largest))[0]
            entry = block[row, *rest]
            advice = f"That is too large for {dtype}" if np.isfinite(entry) else "Fill it in"
            raise ValueError(
                f"{name}[{', '.join(map(str, [start + row, *rest]))}] is "
                f"{'NaN' if np.isnan(entry) else entry}. {advice}, or drop that row."
            )
        start += len(block)


def batch_shape(shape: Shape, input_shape: Shape | None) -> tuple[Shape, bool]:
    """`shape` as (m, *input_shape), and whether it was one sample with no axis for m."""
    if len(shape) < 2 and input_shape in (None, (1,)):
        return (*(shape or (1,)), 1), not shape  # A flat list holds one feature of many samples.
    if input_shape is None or shape[1:] == input_shape:
        return shape, False
    if shape == input_shape:
        return (1, *shape), True
    hint = ""
    if math.prod(input_shape) in (math.prod(shape[1:]), math.prod(shape)):
        hint = f" Write X.reshape(-1, {', '.join(map(str, input_shape))})."
    elif shape[:-1] == input_shape:
        hint = " Samples go in rows: did you mean X.T?"
    raise ValueError(
        f"X has shape {shape}, but this model takes shape (m, {', '.join(map(str, input_shape))}) "
        f"for m samples.{hint}"
    )


def features(X: Any, input_shape: Shape | None, dtype: Any) -> tuple[Array, bool]:
    """`X` as finite rows of shape (m, *input_shape), and whether it was one bare sample."""
    array = as_numbers("X", X)
    if array.size == 0:
        raise ValueError(f"X is empty: its shape is {array.shape}")
    shape, single = batch_shape(array.shape, input_shape)
    require_finite("X", np.atleast_1d(array), dtype)
    return array.reshape(shape), single


def targets(y: Any, rows: int, single: bool) -> Array:
    """`y` as an array with one entry or row for each sample."""
    array = as_array("y", y)
    if array.dtype.kind == "U" and isinstance(y, list | tuple):
        array = np.array(y, dtype=object)  # NumPy would turn a missing label into the text "nan".
    if array.ndim == 0 or (single and len(array) != 1):
        array = array[None]
    if len(array) != rows:
        raise ValueError(f"X has {rows} rows but y has {len(array)}; they must pair up")
    if array.dtype.kind in "OSUT" and any(isinstance(x, str | bytes) for x in array.flat):
        for i, label in enumerate(array.flat if array.dtype.kind == "O" else ()):
            if not isinstance(label, str):
                raise ValueError(f"y holds text labels, but y[{i}] is {label!r}")
        return np.array(array.tolist(), dtype=str)
    array = as_numbers("y", array)
    require_finite("y", array, np.dtype(np.float64))
    return array


def row_weights(sample_weight: Any, shape: Shape, dtype: Any) -> Array | None:
    """`sample_weight` as one finite weight for each row, or for each position of `shape`."""
    if sample_weight is None:
        return None
    weights = as_numbers("sample_weight", sample_weight)
    if weights.shape not in (shape[:1], shape):
        fitting = " or ".join(map(str, dict.fromkeys([shape[:1], shape])))
        raise ValueError(f"sample_weight needs shape {fitting}, but has shape {weights.shape}")
    require_finite("sample_weight", weights, dtype)
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must not be negative, nor zero in every row")
    return weights


def hold_out(data: Data, fraction: float, labels: Array | None) -> tuple[Data, Data]:
    """The first rows and the last `fraction` of them. `labels` are the classes, if any."""
    rows = len(data.X)
    cut = math.floor(rows * (1 - number("validation_split", fraction, above=0, below=1)) + 1e-9)
    if not 0 < cut < rows:
        raise ValueError(f"validation_split={fraction} of {rows} rows leaves one side empty")
    if labels is not None and labels.size == rows:  # Sequences of labels have no order by class.
        classes, runs = len(np.unique(labels)), 1 + np.count_nonzero(labels[1:] != labels[:-1])
        if runs == classes > 1 and rows >= 2 * classes:
            raise ValueError(
                "validation_split holds out the last rows, but these rows are sorted by class. "
                "Shuffle them first, or use tg.datasets.split and validation_data."
            )
    head, tail = ([array[part] for array in data.arrays()] for part in (np.s_[:cut], np.s_[cut:]))
    return Data(*head), Data(*tail)


def column_names(X: Any) -> list[str] | None:
    """The names of a pandas frame's columns, if they are text."""
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def in_order(X: Any, fitted: list[str] | None) -> Any:
    """A frame's columns in the order of the names `fitted`, and any other rows as they are."""
    names = fitted and column_names(X)
    if not names or not fitted or names == fitted:
        return X
    if missing := [name for name in fitted if name not in names]:
        raise ValueError(f"X lacks the column(s) {missing} that the model was fitted on")
    return X[fitted]
