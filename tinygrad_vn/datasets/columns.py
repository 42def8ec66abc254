"""One column of a sheet as numbers or as categories, or an error that names the cell at fault."""

import re
from collections import Counter
from functools import cached_property
from itertools import filterfalse

import numpy as np
from numpy.typing import NDArray

from tinygrad_vn.datasets.cells import (
    MISSING,
    MISSING_NUMBER,
    PLAIN,
    Number,
    as_number,
    folded,
    mostly_numbers,
)
from tinygrad_vn.datasets.sheet import Sheet

MAX_ENTRIES = 2**28  # Of an array that a table is read into.
_MOST_CATEGORIES = 1000
_MARK_NAMES = {".": "point", ",": "comma"}


class Columns:
    """Reads the columns of `sheet`. `decimal` is the decimal mark, if the user gave it."""

    def __init__(self, sheet: Sheet, decimal: str | None) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f'decimal is "." or ",", not {decimal!r}')
        self.sheet, self.decimal = sheet, decimal

    def is_numeric(self, column: int) -> bool:
        return mostly_numbers(self.sheet.cells(column))

    def numbers(self, column: int) -> NDArray[np.float64]:
        """The values (m,), with NaN for a missing one."""
        cells = self.sheet.cells(column)
        if plain := self._plain_mark(column):  # Most large files, in a sixth of the time.
            texts = ("nan" if x in MISSING_NUMBER else x.replace(plain, ".") for x in cells)
            return np.fromiter(map(float, texts), np.float64, len(cells))

        read = self._read(column)
        numbers = [number for number in read.values() if number]
        mark = self.decimal or next(iter(_marks(numbers)), None)
        currency = next((n.unit for n in numbers if n.unit not in ("", "%")), "")
        percent = 2 * sum(n.unit == "%" for n in numbers) > len(numbers)
        values = dict.fromkeys(MISSING_NUMBER, np.nan)
        for cell, number in read.items():
            if number is None:
                problem = f"{cell!r} is not a number"
                advice = "Correct it, or if the column holds categories pass categorical=[COLUMN]."
            elif number.unit not in (["%"] if percent else ["", currency]):
                problem = f"{cell!r} is not in the unit of the column's other numbers"
                advice = "Write them all alike."
            elif mark and mark not in number.values:
                problem = f"{cell!r} is not a number with a decimal {_MARK_NAMES[mark]}"
                advice = "Write the whole column with one decimal mark."
            elif number.is_ambiguous and not (mark := mark or self._likely_mark(read)):
                problem = f"{cell!r} could be {number.values['.']:g} or {number.values[',']:g}"
                advice = 'Give the decimal mark: decimal="." or decimal=",".'
            else:
                values[cell] = number.values[mark or "."]
                continue
            raise self.sheet.error(cells.index(cell), column, problem, advice)
        return np.array([values[cell] for cell in cells])

    def labels(self, column: int, as_typed: bool) -> NDArray[np.str_]:
        """The text (m,), with "" for a missing one. Unless `as_typed`, typos are refused."""
        cells = ["" if cell in MISSING else cell for cell in self.sheet.cells(column)]
        # NumPy gives every cell the room of the longest.
        if len(longest := max(cells, key=len)) * len(cells) > MAX_ENTRIES:
            problem = f"a text of {len(longest):,} letters is too long for a category"
            raise self.sheet.error(cells.index(longest), column, problem, "Shorten it.")
        if not as_typed:
            self._check_categories(column, cells)
        return np.array(cells, dtype=str)

    @cached_property
    def file_marks(self) -> set[str]:
        """The decimal marks that any numeric column shows beyond doubt."""
        numeric = filter(self.is_numeric, range(len(self.sheet.names)))
        return {mark for j in numeric for mark in self._own_marks(j)}

    def _own_marks(self, column: int) -> list[str]:
        if mark := self._written_with(column):
            return [mark] if self._shows(column, mark) else []
        return _marks([*filter(None, self._read(column).values())])

    def _written_with(self, column: int) -> str | None:
        """The decimal mark with which every number of the column is `PLAIN`, if there is one."""
        for mark, pattern in PLAIN.items():
            others = filterfalse(pattern.fullmatch, self.sheet.cells(column))
            if all(cell in MISSING_NUMBER for cell in others):
                return mark
        return None

    def _shows(self, column: int, mark: str) -> bool:
        """Whether a number with `mark` in it has no other reading."""
        numbers = (as_number(cell) for cell in self.sheet.cells(column) if mark in cell)
        return any(number and len(number.values) == 1 for number in numbers)

    def _plain_mark(self, column: int) -> str | None:
        """The decimal mark of a column of `PLAIN` numbers, where nothing leaves it in doubt."""
        mark = self._written_with(column)
        if mark is None or mark == self.decimal or mark not in "".join(self.sheet.cells(column)):
            return mark
        sure = not self.decimal and (self._shows(column, mark) or self.file_marks == {mark})
        return mark if sure else None

    def _read(self, column: int) -> dict[str, Number | None]:
        distinct = dict.fromkeys(self.sheet.cells(column))
        return {cell: as_number(cell) for cell in distinct if cell not in MISSING_NUMBER}

    def _likely_mark(self, read: dict[str, Number | None]) -> str | None:
        """The mark for a column whose own numbers, such as 1.234, do not show it."""
        doubtful = [cell for cell, number in read.items() if number and number.is_ambiguous]
        if self.file_marks:
            return next(iter(self.file_marks)) if len(self.file_marks) == 1 else None
        # Between commas 1.234 is a fraction. But no format writes both 1.200 and 850 that way.
        grouped = any(cell.endswith("0") for cell in doubtful) and len(doubtful) < len(read)
        money = any(number and number.unit not in ("", "%") for number in read.values())
        plain = self.sheet.separator == "," and not any("," in cell for cell in doubtful)
        return "." if plain and not grouped and not money else None

    def _check_categories(self, column: int, cells: list[str]) -> None:
        counts = Counter(filter(None, cells))
        if not counts:
            raise self.sheet.error(0, column, "the whole column is empty", "Pass ignore=[COLUMN].")
        for cell in counts:
            if re.fullmatch(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)", cell):
                problem = f"{cell!r} is a spreadsheet's error"
                raise self.sheet.error(cells.index(cell), column, problem, "Correct it.")

        # Dates and numbers with units are suspect however few the rows; names only in bulk.
        measures = all(re.match(r"\W*\d", cell) for cell in counts)
        most = min(max(2 if measures else 10, counts.total() / 2), _MOST_CATEGORIES)
        if len(counts) > most:
            example = next(iter(counts))
            raise self.sheet.error(
                cells.index(example),
                column,
                f"{example!r} is one of {len(counts)} different texts in {len(cells)} rows, so the "
                "column holds neither numbers nor a few categories",
                "Make it plain numbers, or pass ignore=[COLUMN] or categorical=[COLUMN].",
            )

        spellings: dict[str, str] = {}
        for cell, _ in counts.most_common():
            key = folded(cell).rstrip(".")
            if (usual := spellings.setdefault(key, cell)) != cell:
                raise self.sheet.error(
                    cells.index(cell),
                    column,
                    f"{cell!r} looks like another spelling of {usual!r}",
                    "Spell them alike, or if they do differ pass categorical=[COLUMN].",
                )


def _marks(numbers: list[Number]) -> list[str]:
    """The decimal marks that some of the numbers can only be read with, the commonest first."""
    votes = Counter(mark for n in numbers if len(n.values) == 1 for mark in n.values)
    return [mark for mark, _ in votes.most_common()]
