"""Set rows aside for testing."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tinygrad_vn.labels import class_labels, holds_classes, label_array

Rows = tuple[NDArray[Any], NDArray[Any]]


def split(
    X: ArrayLike,
    y: ArrayLike,
    test_size: float = 0.2,
    *,
    seed: int | None = 0,
    stratify: bool | None = None,
) -> tuple[Rows, Rows]:
    """Shuffle X (m, …) and y (m, …) into `(X_train, y_train), (X_test, y_test)`.

    `test_size` is a share between 0 and 1, or a number of rows. Each class gives its own share
    of the test rows, to within one. By default y counts as classes when it holds text, one-hot
    rows or whole numbers that mostly repeat; `stratify` overrides that. `seed=None` gives a new
    split on every call.
    """
    X, y = np.asarray(X), np.asarray(y)
    if X.ndim == 0 or y.ndim == 0 or len(X) != len(y):
        raise ValueError(f"X {X.shape} and y {y.shape} must have the same number of rows.")
    test_count = _test_count(test_size, len(y))
    targets = label_array(y, "y")
    if stratify is None:
        stratify = holds_classes(targets)
    classes = class_labels(targets, "y") if stratify else np.zeros(len(y))

    rng = np.random.default_rng(seed)
    held_out = _choose(classes, test_count, rng)
    train, test = (rng.permutation(np.flatnonzero(mask)) for mask in (~held_out, held_out))
    return (X[train], y[train]), (X[test], y[test])


def _test_count(test_size: float, rows: int) -> int:
    if rows < 2:
        raise ValueError(f"a split needs at least 2 rows, one for each part, but X has {rows}.")
    if isinstance(test_size, int | np.integer) and 0 < test_size < rows:
        return int(test_size)
    if isinstance(test_size, float | np.floating) and 0 < test_size < 1:
        return min(max(round(test_size * rows), 1), rows - 1)
    raise ValueError(
        f"test_size must be a share between 0 and 1, such as 0.2, or a number of rows from 1 to "
        f"{rows - 1}, not {test_size!r}."
    )


def _choose(classes: NDArray[Any], count: int, rng: np.random.Generator) -> NDArray[np.bool]:
    """A mask (m,) of `count` rows, shared among `classes` (m,) by largest remainder."""
    _, codes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    quotas, remainders = np.divmod(sizes * count, len(classes))
    # A model cannot learn a class that it never sees, so a class's last row is the last to go.
    would_empty = quotas + 1 == sizes
    queue = np.lexsort((rng.random(len(sizes)), -remainders, would_empty))
    quotas[queue[: count - quotas.sum()]] += 1

    chosen = np.zeros(len(classes), bool)
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])
    for rows, quota in zip(members, quotas, strict=True):
        chosen[rng.choice(rows, quota, replace=False)] = True
    return chosen
