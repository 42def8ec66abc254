"""A table from a spreadsheet as arrays to train on, or to predict from."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinygrad_vn.checks import choice
from tinygrad_vn.datasets.columns import MAX_ENTRIES, Columns
from tinygrad_vn.datasets.sheet import Sheet, TableError, listed, read_sheet

Names = Iterable[str | int] | str | int
Read = dict[int, NDArray[Any]]  # Columns by their position: numbers with NaN, or text with "".

_COUNTER = re.compile(r"#|s?tt|số (tt|thứ tự)|id|no\.?|index|unnamed: 0|column 1", re.IGNORECASE)
_TOTAL = re.compile(r"((grand )?totals?|sum|tổng( cộng| số)?|cộng):?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    """What `read_table` gives.

    Attributes:
        X: float64, of shape (m, n).
        y: float64 or text, of shape (m,).
        feature_names: For each column of X, its name, or "column=category" if it is one-hot.
        rows: For each sample, its row in the file as a spreadsheet counts them, shape (m,).
        notes: A sentence for each thing that was left out or filled in.
    """

    X: NDArray[np.float64]
    y: NDArray[Any]
    feature_names: list[str]
    target_name: str
    rows: NDArray[np.int64]
    notes: list[str]


def read_table(
    path: str | PathLike[str],
    target: str | int | None = None,
    features: Names | None = None,
    missing: str = "error",
    *,
    ignore: Names = (),
    categorical: Names = (),
    header: bool | None = None,
    decimal: str | None = None,
) -> Table:
    """Read a CSV file as a spreadsheet saves it. A column is given by name, or by number from 1.

    Args:
        target: The column to predict; by default the last.
        features: The columns to predict from; by default all others but a row counter.
        missing: What to do about an empty cell: "error", "drop" its row, or use the "mean".
        ignore: Columns to leave out.
        categorical: Columns to take as categories, exactly as they are typed.
        header: Whether a row names the columns, where the file leaves that in doubt.
        decimal: "." or ",", where the file leaves that in doubt.

    Raises:
        TableError: A `ValueError` with the row and the column of a cell that cannot be read.
    """
    sheet = read_sheet(path, header, decimal)
    columns, ignored = Columns(sheet, decimal), _find_all(sheet, ignore)
    notes = [f"skipped row {r.number} above the table: {listed(r.filled)}" for r in sheet.titles]
    available = [j for j in range(len(sheet.names)) if j not in ignored]
    if len(available) < 2:
        raise TableError(
            f"{path} needs a column to predict and one to predict from, but has "
            f"{listed([sheet.names[j] for j in available]) or 'none'}",
            "Columns are separated by commas, semicolons or tabs.",
        )
    goal = available[-1] if target is None else sheet.find(target)
    if features is None:
        inputs = [j for j in available if j != goal]
        if len(inputs) > 1 and _counts_rows(sheet, inputs[0]):
            notes.append(f"left out {sheet.names[inputs.pop(0)]!r}, which only counts the rows")
    else:
        inputs = [j for j in _find_all(sheet, features) if j not in ignored]
        if goal in inputs or not inputs:
            raise TableError(
                f"the features must be one column or more other than {sheet.names[goal]!r}, "
                "which is the target",
                "To predict another column, pass target=COLUMN.",
            )

    typed, read = _find_all(sheet, categorical), {}
    for j in [*inputs, goal]:
        sheet.find(sheet.names[j])  # A name that two columns share could not be matched later.
        numeric = j not in typed and columns.is_numeric(j)
        read[j] = columns.numbers(j) if numeric else columns.labels(j, as_typed=j in typed)
    _refuse_totals(sheet, read)
    kept = _complete_rows(sheet, read, goal, missing, notes)

    layout: list[tuple[int, str | None]] = []
    for j in inputs:
        text = read[j].dtype.kind == "U"
        layout += (
            [(j, c) for c in sorted(set(read[j][kept].tolist()) - {""})] if text else [(j, None)]
        )
    names = [sheet.names[j] + ("" if c is None else f"={c}") for j, c in layout]
    return _table(sheet, read, layout, names, goal, kept, notes)


def read_like(
    columns: Columns, feature_names: Sequence[str], target: int | None, missing: str
) -> Table:
    """New rows as the features that a model was trained on. With no `target`, `y` is empty."""
    sheet = columns.sheet
    layout = _locate(sheet, feature_names)
    read: Read = {}
    for j, first in dict(layout).items():
        read[j] = columns.numbers(j) if first is None else columns.labels(j, as_typed=True)
        known = [category for column, category in layout if column == j and category]
        if known and not (fits := np.isin(read[j], [*known, ""])).all():
            index = int(fits.argmin())
            problem = f"the model knows {listed(known)}, but not {read[j][index].item()!r}"
            raise sheet.error(index, j, problem)
    if target is not None:
        numeric = columns.is_numeric(target)
        read[target] = columns.numbers(target) if numeric else columns.labels(target, True)
    notes: list[str] = []
    kept = _complete_rows(sheet, read, target, missing, notes)
    return _table(sheet, read, layout, list(feature_names), target, kept, notes)


def _locate(sheet: Sheet, feature_names: Sequence[str]) -> list[tuple[int, str | None]]:
    """For each feature its column, and its category if it is one-hot."""

    def source(name: str) -> tuple[str, str | None]:
        # A column's own name may hold "=" too, so the file decides where to cut.
        cuts = [i for i, letter in enumerate(name) if letter == "="]
        found = [i for i in cuts if sheet.matching(name[:i])] or cuts
        if sheet.matching(name) or not found:
            return name, None
        return name[: found[0]], name[found[0] + 1 :]

    sources = [source(name) for name in feature_names]
    wanted = list(dict.fromkeys(column for column, _ in sources))
    if not sheet.has_header and len(sheet.names) == len(wanted):
        return [(wanted.index(column), category) for column, category in sources]
    if not sheet.has_header and not all(map(sheet.matching, wanted)):
        raise TableError(
            f"{sheet.path} has {len(sheet.names)} column(s) and no header, but the model needs "
            f"{listed(wanted)}",
            "Add a row that names the columns.",
        )
    return [(sheet.find(column), category) for column, category in sources]


def _find_all(sheet: Sheet, names: Names) -> list[int]:
    several = [names] if isinstance(names, str | int) else names
    return list(dict.fromkeys(map(sheet.find, several)))


def _counts_rows(sheet: Sheet, column: int) -> bool:
    """A counter predicts the class of sorted rows perfectly, and nothing about new ones."""
    cells = sheet.cells(column)
    named = sheet.has_header and _COUNTER.fullmatch(sheet.names[column])
    return bool(named) and all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)


def _refuse_totals(sheet: Sheet, read: Read) -> None:
    numbers = [x for x in read.values() if x.dtype.kind == "f" and np.nan_to_num(x[-1])]
    with np.errstate(over="ignore", invalid="ignore"):  # A sum that overflows is no cell's value.
        sums = [np.isclose(x[-1], np.nansum(x[:-1]), rtol=1e-3, atol=0) for x in numbers]
    labelled = any(
        _TOTAL.fullmatch(cell) and sheet.cells(j).count(cell) == 1
        for j, cell in enumerate(sheet.rows[-1].cells)
    )
    if labelled or (len(sheet.rows) > 5 and len(sums) > 1 and all(sums)):
        raise TableError(
            f"{sheet.path}, row {sheet.rows[-1].number} holds the totals of the rows above it",
            "Delete that row.",
        )


def _complete_rows(
    sheet: Sheet, read: Read, target: int | None, missing: str, notes: list[str]
) -> NDArray[np.bool]:
    """A mask (m,) of the rows to use. Only with "mean" may they still have gaps."""
    missing = choice("way with missing cells", missing, {x: x for x in ("error", "drop", "mean")})
    kept = np.ones(len(sheet.rows), bool)
    for j, values in read.items():
        gaps = np.isnan(values) if values.dtype.kind == "f" else values == ""
        if not gaps.any():
            continue
        rows = f"row(s) {listed([sheet.rows[i].number for i in np.flatnonzero(gaps)])}"
        if missing == "drop":
            kept &= ~gaps
            notes.append(f"dropped {rows}, with no {sheet.names[j]!r}")
        elif missing == "mean" and j != target and not gaps.all():
            notes.append(f"filled in the mean of {sheet.names[j]!r} in {rows}")
        else:
            cell = sheet.rows[index := int(gaps.argmax())].cells[j]
            ways = 'missing="drop"' + ("" if j == target or gaps.all() else ' or missing="mean"')
            problem = f"{cell!r} stands for no value" if cell else "the cell is empty"
            raise sheet.error(index, j, problem, f"Fill it in, or pass {ways}.")
    if not kept.any():
        raise TableError(f"{sheet.path} has no row without an empty cell")
    return kept


def _table(
    sheet: Sheet,
    read: Read,
    layout: list[tuple[int, str | None]],
    names: list[str],
    target: int | None,
    kept: NDArray[np.bool],
    notes: list[str],
) -> Table:
    shape = int(kept.sum()), len(layout)
    if shape[0] * shape[1] > MAX_ENTRIES:
        ((widest, count),) = Counter(j for j, _ in layout).most_common(1)
        raise TableError(
            f"{sheet.path} would give X the shape {shape}, over the limit of {MAX_ENTRIES:,} "
            f"entries: {sheet.names[widest]!r} has {count:,} categories",
            "Pass ignore=[COLUMN].",
        )
    X = np.empty(shape)
    for feature, (j, category) in zip(X.T, layout, strict=True):
        values = read[j][kept]
        feature[:] = (
            values if category is None else np.where(values == "", np.nan, values == category)
        )
        if (gaps := np.isnan(feature)).any():
            feature[gaps] = np.sum(feature[~gaps] / np.count_nonzero(~gaps))  # Cannot overflow.
    y, name = (np.empty(0), "") if target is None else (read[target][kept], sheet.names[target])
    return Table(X, y, names, name, np.array([row.number for row in sheet.rows])[kept], notes)
