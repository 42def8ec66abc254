"""One column of a sheet as numbers or as categories, with a report of each cell at fault."""

import re
from collections import Counter
from collections.abc import Container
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
    spaced,
)
from tinygrad_vn.datasets.readings import Reading
from tinygrad_vn.datasets.sheet import Sheet, listed

MAX_ENTRIES = 2**28  # Of an array that a table is read into.
GIVE_THE_MARK = 'Give the decimal mark: decimal="." or decimal=",".'
_MOST_CATEGORIES = 1000
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
_MARK_NAMES = {".": "point", ",": "comma"}


class Columns:
    """Reads the columns of `sheet`. `decimal` is the decimal mark, if the user gave it.

    `trained` is how a model's training table had the column. What cannot be read is added to the
    sheet's problems, so that all are told at once.
    """

    def __init__(self, sheet: Sheet, decimal: str | None) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f'decimal is "." or ",", not {decimal!r}')
        self.sheet, self.decimal = sheet, decimal

    def is_numeric(self, column: int) -> bool:
        return mostly_numbers(self.sheet.cells(column))

    def numbers(self, column: int, trained: Reading | None) -> tuple[NDArray[np.float64], Reading]:
        """The values (m,), with NaN for a missing one, and how they were read."""
        cells, name = self.sheet.cells(column), self.sheet.names[column]
        plain = self._plain_mark(column)  # Most large files, in a sixth of the time.
        if plain and not (trained and (trained.unit == "%" or trained.thousands == plain)):
            texts = ("nan" if x in MISSING_NUMBER else x.replace(plain, ".") for x in cells)
            reading = Reading(name, (), "", plain if plain in "".join(cells) else "")
            return np.fromiter(map(float, texts), np.float64, len(cells)), reading

        read = self._read(column)
        numbers = [number for number in read.values() if number]
        mark, trained_mark = self._decimal_marks(numbers, trained)
        currency = next((n.unit for n in numbers if n.unit not in ("", "%")), "")
        percent = 2 * sum(n.unit == "%" for n in numbers) > len(numbers)
        unit = (trained.unit or "") if trained else "%" if percent else currency
        values = dict.fromkeys(read, 0.0) | dict.fromkeys(MISSING_NUMBER, np.nan)
        faults: dict[str, dict[str, str]] = {}
        for cell, number in read.items():
            if number is None:
                problem, advice = "is not a number", "Correct it."
                if not trained:
                    advice = "Correct it, or for a column of categories pass categorical=[COLUMN]."
            elif number.unit not in (["%"] if unit == "%" else ["", unit]):
                problem, advice = _other_unit(number.unit, unit, trained)
            elif mark and mark not in number.values:
                problem = f"is not a number with a decimal {_MARK_NAMES[mark]}"
                advice = "Write the whole column with one decimal mark."
            elif number.is_ambiguous and not mark:
                problem = f"could be {number.values['.']:g} or {number.values[',']:g}"
                advice = GIVE_THE_MARK
            elif number.is_ambiguous and mark and trained_mark not in ("", mark):
                there, here = number.values[trained_mark], number.values[mark]
                problem = f"is {there:g} as in the training table, but {here:g} as in this file"
                advice = GIVE_THE_MARK
            else:
                values[cell] = number.values[mark or "."]
                continue
            faults.setdefault(advice, {})[cell] = f"{cell!r} {problem}"
        for advice, problems in faults.items():
            self._report(column, problems, next(iter(problems.values())), advice)
        signs = set("".join(number.digits for number in numbers)) & set(".,")
        reading = Reading(name, (), unit, mark if mark in signs else "", "".join(signs - {mark}))
        return np.array([values[cell] for cell in cells]), reading

    def labels(self, column: int, as_typed: bool, trained: Reading | None) -> NDArray[np.str_]:
        """The text (m,), with "" for a gap. Unless `as_typed`, NA is a gap and typos are faults."""
        cells = self.sheet.cells(column)
        known = list(trained.categories) if trained else []
        spelt = dict.fromkeys([] if as_typed else MISSING, "")
        spelt |= {form(category): category for form in (spaced, str) for category in known}
        label = {x: spelt.get(x) or spelt.get(spaced(x), spaced(x)) for x in dict.fromkeys(cells)}
        # NumPy gives every cell the room of the longest.
        if len(longest := max(label.values(), key=len)) * len(cells) > MAX_ENTRIES:
            problem = f"a text of {len(longest):,} letters is too long for a category"
            self._report(column, {x for x in label if label[x] == longest}, problem, "Shorten it.")
            return np.full(len(cells), "?")
        labels = [*map(label.__getitem__, cells)]
        if trained:
            if new := {x: None for x in label if label[x] and spaced(x) not in spelt}:
                self._report(
                    column, new, f"the model knows {listed(known)}, but not {listed([*new])}"
                )
        elif not any(labels):
            self.sheet.report([0], column, "the whole column is empty", "Pass ignore=[COLUMN].")
            return np.full(len(cells), "?")
        elif not as_typed:
            self._check_categories(column, labels)
        return np.array(labels, dtype=str)

    def _report(self, column: int, bad: Container[str], problem: str, advice: str = "") -> None:
        cells = enumerate(self.sheet.cells(column))
        indices = [i for i, cell in cells if cell in bad or spaced(cell) in bad]
        self.sheet.report(indices, column, problem, advice)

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

    def _decimal_marks(self, numbers: list[Number], trained: Reading | None) -> tuple[str, str]:
        """The mark to read a column with, and the one that training gives its 1.234; or ""."""
        doubtful = [number.digits for number in numbers if number.is_ambiguous]
        own = self.decimal or next(iter(_marks(numbers)), "")
        if self.decimal or not doubtful:
            return own, ""
        shown = own or (next(iter(self.file_marks)) if len(self.file_marks) == 1 else "")
        if trained:
            trained_mark = trained.mark_for(doubtful[0])
            return shown or trained_mark, trained_mark
        if shown or self.file_marks:
            return shown, ""
        # Between commas 1.234 is a fraction. But no format writes both 1.200 and 850 that way.
        grouped = any(x.endswith("0") for x in doubtful) and len(doubtful) < len(numbers)
        money = any(number.unit not in ("", "%") for number in numbers)
        plain = self.sheet.separator == "," and not any("," in x for x in doubtful)
        return "." if plain and not grouped and not money else "", ""

    def _check_categories(self, column: int, labels: list[str]) -> None:
        counts = Counter(filter(None, labels))
        if broken := [*filter(_SPREADSHEET_ERROR.fullmatch, counts)]:
            self._report(column, broken, f"{broken[0]!r} is a spreadsheet's error", "Correct it.")

        # Dates and numbers with units are suspect however few the rows; names only in bulk.
        measures = all(re.match(r"\W*\d", label) for label in counts)
        most = min(max(2 if measures else 10, counts.total() / 2), _MOST_CATEGORIES)
        if len(counts) > most:
            example = next(iter(counts))
            self.sheet.report(
                [labels.index(example)],
                column,
                f"{example!r} is one of {len(counts)} different texts in {len(labels)} rows, so "
                "the column holds neither numbers nor a few categories",
                "Make it plain numbers, or pass ignore=[COLUMN] or categorical=[COLUMN].",
            )
            return

        spellings: dict[str, str] = {}
        usual = {x: spellings.setdefault(folded(x).rstrip("."), x) for x, _ in counts.most_common()}
        if odd := [label for label in counts if usual[label] != label]:
            self._report(
                column,
                set(odd),
                f"{odd[0]!r} looks like another spelling of {usual[odd[0]]!r}",
                "Spell them alike, or if they do differ pass categorical=[COLUMN].",
            )


def _other_unit(given: str, unit: str, trained: Reading | None) -> tuple[str, str]:
    """The problem and the advice for a number that is in the unit `given`."""
    given, unit = (f"in {x}" if x else "without a unit" for x in (given, unit))
    if trained is None:
        return f"is {given}, but the column's others are {unit}", "Write them all in one unit."
    if trained.unit is None:
        return (
            f"is {given}, but the model does not record the units of its training table",
            "Train it again, set its readings, or write plain numbers, with 0.15 for 15%.",
        )
    return f"is {given}, but the training table's were {unit}", "Write it as they were."


def _marks(numbers: list[Number]) -> list[str]:
    """The decimal marks that some of the numbers can only be read with, the commonest first."""
    votes = Counter(mark for n in numbers if len(n.values) == 1 for mark in n.values)
    return [mark for mark, _ in votes.most_common()]
