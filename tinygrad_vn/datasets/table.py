"""A table from a spreadsheet as arrays to train on, or to predict from."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinygrad_vn.datasets.columns import MAX_ENTRIES, Columns
from tinygrad_vn.datasets.problems import Read, gaps_in, report_totals, usable_rows
from tinygrad_vn.datasets.readings import Reading, as_record, from_record
from tinygrad_vn.datasets.sheet import Sheet, TableError, listed, read_sheet

Names = Iterable[str | int] | str | int

_COUNTER = re.compile(r"#|s?tt|số (tt|thứ tự)|id|no\.?|index|unnamed: 0|column 1", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    """What `read_table` gives.

    Attributes:
        X: float64, of shape (m, n).
        y: float64 or text, of shape (m,).
        feature_names: For each column of X, its name, or "column=category" if it is one-hot.
        rows: For each sample, its row in the file as a spreadsheet counts them, shape (m,).
        notes: A sentence for each thing that was left out or filled in.
        readings: How each column was read, as plain data, for `model.readings` and `read_table`.
    """

    X: NDArray[np.float64]
    y: NDArray[Any]
    feature_names: list[str]
    target_name: str
    rows: NDArray[np.int64]
    notes: list[str]
    readings: dict[str, Any] | None = None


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
    encoding: str | None = None,
    readings: dict[str, Any] | None = None,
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
        encoding: Such as "cp1258", for a file that is neither UTF-8 nor marked as UTF-16.
        readings: Those of a training table, to read new rows as it was read. They choose the
            columns, and `y` is empty if the file lacks the target.

    Raises:
        TableError: A `ValueError` with the row and the column of each cell that cannot be read.
    """
    if readings is not None:
        if target or features or ignore or categorical:
            raise ValueError("readings choose the columns, so give no other argument that does")
        trained, answer = from_record(readings)
        sheet = read_sheet(path, header, decimal, encoding, [x.name for x in trained])
        found = answer if _named(sheet, answer.name) and len(sheet.names) > len(trained) else None
        table = read_like(Columns(sheet, decimal), trained, found, missing)
        return replace(table, readings=readings)

    sheet = read_sheet(path, header, decimal, encoding)
    columns, ignored, notes = Columns(sheet, decimal), _find_all(sheet, ignore), []
    available = [j for j in range(len(sheet.names)) if j not in ignored]
    if len(available) < 2:
        raise TableError(
            f"{path} needs a column to predict and one to predict from, but has "
            f"{listed([sheet.names[j] for j in available]) or 'none'}",
            "Columns are separated by commas, semicolons, tabs or spaces.",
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

    typed, how = set(_find_all(sheet, categorical)), {}
    read: Read = {}
    for j in [*inputs, goal]:
        name = sheet.names[j]
        if (count := len(sheet.matching(name))) > 1:  # New rows could not be matched to it.
            problem = f"{path} has {count} columns called {name!r}, such as column {j + 1}"
            sheet.problems.append((j, TableError(problem, "Rename one.")))
        if j not in typed and columns.is_numeric(j):
            read[j], how[j] = columns.numbers(j, None)
        else:
            read[j], how[j] = columns.labels(j, j in typed, None), Reading(name, unit="")
    report_totals(sheet, read)
    kept, gap_notes = usable_rows(columns, read, goal, missing, set(inputs), ignored)
    how = {j: _measured(how[j], values[kept]) for j, values in read.items()}
    layout, record = [(j, how[j]) for j in inputs], as_record([how[j] for j in inputs], how[goal])
    return _table(sheet, read, layout, goal, kept, notes + gap_notes, record)


def _measured(reading: Reading, values: NDArray[Any]) -> Reading:
    """`reading` with the categories and the means of `values` (m,)."""
    values = values[~gaps_in(values)]
    if values.dtype.kind == "f":
        return reading._replace(means=[float(np.sum(values / len(values)))])  # Cannot overflow.
    categories = sorted(counts := Counter(values.tolist()))
    shares = [counts[category] / len(values) for category in categories]
    return reading._replace(categories=categories, means=shares)


def read_like(
    columns: Columns, features: list[Reading], target: Reading | None, missing: str
) -> Table:
    """New rows as the features that a model was trained on. With no `target`, `y` is empty."""
    sheet = columns.sheet
    layout = list(zip(_locate(sheet, [x.name for x in features]), features, strict=True))
    how, goal = dict(layout), None
    if target:
        if (goal := sheet.find(target.name)) in how:
            raise TableError(f"{sheet.path}, column {goal + 1} is a feature, and not the target")
        how[goal] = target
    read: Read = {
        j: columns.labels(j, False, x) if x.categories else columns.numbers(j, x)[0]
        for j, x in how.items()
    }
    with_mean = {j for j, reading in layout if reading.means}
    kept, notes = usable_rows(columns, read, goal, missing, with_mean, None)
    return _table(sheet, read, layout, goal, kept, notes, None)


def _named(sheet: Sheet, name: str) -> bool:
    """Whether a model's column is there. One that was called "2" is not just any second column."""
    return name in sheet.names if name.isdecimal() else bool(sheet.matching(name))


def _locate(sheet: Sheet, names: list[str]) -> list[int]:
    """The column for each of a model's names."""
    if not sheet.has_header and sheet.skips_columns:
        raise TableError(
            f"{sheet.path} has an empty column and no header, so the others' places are in doubt",
            "Delete it, or add a row that names the columns.",
        )
    if "column 1" in names and _counts_rows(sheet, 0):
        raise TableError(
            f"{sheet.path}, column 1 numbers the rows, but the model takes columns by their places",
            "Delete it, or rename it if it is a feature.",
        )
    absent = [name for name in names if not _named(sheet, name)]
    if not absent and len(set(found := [*map(sheet.find, names)])) == len(names):
        return found
    if sheet.has_header:
        raise TableError(
            f"{sheet.path} has no column {listed(absent or names)}, only {listed(sheet.names)}"
        )
    if len(sheet.names) != len(names):
        raise TableError(
            f"{sheet.path} has {len(sheet.names)} column(s) and no header, but the model needs "
            f"{listed(names)}",
            "Add a row that names the columns.",
        )
    return list(range(len(names)))


def _find_all(sheet: Sheet, names: Names) -> list[int]:
    several = [names] if isinstance(names, str | int) else names
    return list(dict.fromkeys(map(sheet.find, several)))


def _counts_rows(sheet: Sheet, column: int) -> bool:
    """A counter predicts the class of sorted rows perfectly, and nothing about new ones."""
    cells = sheet.cells(column)
    named = sheet.has_header and _COUNTER.fullmatch(sheet.names[column])
    return bool(named) and all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)


def _table(
    sheet: Sheet,
    read: Read,
    layout: list[tuple[int, Reading]],
    target: int | None,
    kept: NDArray[np.bool],
    notes: list[str],
    record: dict[str, Any] | None,
) -> Table:
    names = [name for _, reading in layout for name in reading.feature_names]
    shape = int(kept.sum()), len(names)
    if shape[0] * shape[1] > MAX_ENTRIES:
        widest = max((reading for _, reading in layout), key=lambda x: len(x.categories))
        raise TableError(
            f"{sheet.path} would give X the shape {shape}, over the limit of {MAX_ENTRIES:,} "
            f"entries: {widest.name!r} has {len(widest.categories):,} categories",
            "Pass ignore=[COLUMN].",
        )
    X, start = np.empty(shape), 0
    for j, reading in layout:
        values = read[j][kept]
        part = X[:, start : (start := start + len(reading.feature_names))]
        part[:] = values[:, None] == reading.categories if reading.categories else values[:, None]
        if (gaps := gaps_in(values)).any():
            part[gaps] = reading.means
    y, name = (np.empty(0), "") if target is None else (read[target][kept], sheet.names[target])
    titles = [f"skipped row {r.number} above the table: {listed(r.filled)}" for r in sheet.titles]
    rows = np.array([row.number for row in sheet.rows])[kept]
    return Table(X, y, names, name, rows, titles + notes, record)
