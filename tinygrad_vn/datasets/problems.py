"""Empty cells, a row of totals, and the one error that tells all of a table's problems."""

import re
from collections.abc import Container, Iterable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinygrad_vn.checks import choice
from tinygrad_vn.datasets.columns import GIVE_THE_MARK, Columns
from tinygrad_vn.datasets.sheet import Sheet, TableError, listed

Read = dict[int, NDArray[Any]]  # Columns by their position: numbers with NaN, or text with "".

_TOTAL = re.compile(r"((grand )?totals?|sum|tổng( cộng| số)?|cộng):?", re.IGNORECASE)


def gaps_in(values: NDArray[Any]) -> NDArray[np.bool]:
    """A mask (m,) of the missing ones."""
    return np.asarray(np.isnan(values) if values.dtype.kind == "f" else values == "")


def report_totals(sheet: Sheet, read: Read) -> None:
    numbers = [x for x in read.values() if x.dtype.kind == "f" and np.nan_to_num(x[-1])]
    with np.errstate(over="ignore", invalid="ignore"):  # A sum that overflows is no cell's value.
        sums = [np.isclose(x[-1], np.nansum(x[:-1]), rtol=1e-3, atol=0) for x in numbers]
    labelled = any(
        _TOTAL.fullmatch(cell) and sheet.cells(j).count(cell) == 1
        for j, cell in enumerate(sheet.rows[-1].cells)
    )
    if labelled or (len(sheet.rows) > 5 and len(sums) > 1 and all(sums)):
        problem = f"{sheet.path}, row {sheet.rows[-1].number} holds the totals of the rows above it"
        sheet.problems.append((None, TableError(problem, "Delete that row.")))


def usable_rows(
    columns: Columns,
    read: Read,
    target: int | None,
    missing: str,
    with_mean: Container[int],
    ignored: list[int] | None,
) -> tuple[NDArray[np.bool], list[str]]:
    """A mask (m,) of the rows to use and notes on their gaps, unless the sheet has problems.

    Args:
        with_mean: The columns whose gaps a mean can fill.
        ignored: The columns that the user left out, or None if a model needs all that were read.
    """
    missing = choice("way with missing cells", missing, {x: x for x in ("error", "drop", "mean")})
    sheet, notes = columns.sheet, []
    gaps = {j: mask for j, values in read.items() if (mask := gaps_in(values)).any()}
    faulty = {j for j, error in sheet.problems if error.advice != GIVE_THE_MARK}
    complete = _without(gaps.values(), sheet)
    ways = ["drop"] * bool(complete.any()) + ["mean"] * all(j in with_mean for j in gaps)
    options = " or ".join(f'missing="{way}"' for way in ways)
    advice = f"Fill it in, or pass {options}." if ways else "Fill it in."
    for j, mask in gaps.items():
        indices = np.flatnonzero(mask).tolist()
        rows = f"row(s) {listed([sheet.rows[i].number for i in indices])}"
        if missing == "drop" and complete.any():
            notes.append(f"dropped {rows}, with no {sheet.names[j]!r}")
        elif missing == "mean" and j in with_mean:
            notes.append(f"filled in the mean of {sheet.names[j]!r} in {rows}")
        else:
            cell = sheet.rows[indices[0]].cells[j]
            problem = f"{cell!r} stands for no value" if cell else "the cell is empty"
            if missing == "drop":
                problem += ", and the file has no row without an empty cell"
            elif missing == "mean" and j != target:
                problem += ", and the model does not record the mean of its training table"
            sheet.report(indices, j, problem, advice)
    if not sheet.problems:
        return complete | (missing == "mean"), notes

    error, *error.more = (error for _, error in sheet.problems)
    if ignored is not None and (missing == "drop" or "mean" not in ways):
        # To drop rows for the sake of a column that is mostly empty would cost most of the table.
        faulty |= {j for j, mask in gaps.items() if j != target and mask.mean() > 0.5}
    features = read.keys() - {target}
    if not error.more or (faulty and (ignored is None or not faulty < features)):
        raise error
    remedy: dict[str, Any] = {}
    if faulty:
        left_out = [*(ignored or ()), *(j for j in read if j in faulty)]
        remedy["ignore"] = [_reference(sheet, j) for j in left_out]
    if left := {j: mask for j, mask in gaps.items() if j not in faulty}:
        fills = missing != "drop" and all(j in with_mean for j in left)
        remedy["missing"] = "mean" if fills else "drop"
        if not fills and not _without(left.values(), sheet).any():
            raise error
    error.remedies = [remedy]
    if any(x.advice == GIVE_THE_MARK and j not in faulty for j, x in sheet.problems):
        marks = [mark for mark in ".," if columns.file_marks <= {mark}]
        error.remedies = [remedy | {"decimal": mark} for mark in marks]
    raise error


def _without(gaps: Iterable[NDArray[np.bool]], sheet: Sheet) -> NDArray[np.bool]:
    """A mask (m,) of the rows that have none of these gaps."""
    return ~reduce(np.logical_or, gaps, np.zeros(len(sheet.rows), bool))


def _reference(sheet: Sheet, column: int) -> str:
    """A name for the column that no other has, and that can stand in a list with commas."""
    name = sheet.names[column]
    return name if sheet.matching(name) == [column] and "," not in name else f"column {column + 1}"
