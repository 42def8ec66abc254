"""A CSV file as named columns of text: finding its separator, its header and its rows."""

import codecs
import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress, islice, pairwise, product, repeat
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from tinygrad_vn.datasets.cells import (
    MISSING,
    MISSING_NUMBER,
    SAMPLE_ROWS,
    as_number,
    folded,
    mostly_numbers,
    spaced,
)

# On a tie the first wins: "3,87;5,38" splits evenly at its commas too.
_SEPARATORS = "\t;, "
MAX_FILE_BYTES = 2**27  # A cell takes some twenty times its size while it is read.
MAX_COLUMNS = 2**14  # As in a spreadsheet.
_FENCE = re.compile(r"```\w*")  # Around a table that was pasted from a chat.
_PADDING = " \t\r\n\xa0\u200b\u3000\ufeff"


class TableError(ValueError):
    """A table that cannot be read as it is. The advice names options of `read_table`.

    Attributes:
        more: The table's other problems.
        remedies: Options that get past all of them. There are two if the decimal mark is in doubt.
    """

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(problem, advice)
        self.problem, self.advice = problem, advice
        self.more: list[TableError] = []
        self.remedies: list[dict[str, Any]] = []

    def __str__(self) -> str:
        lines = [f"{x.problem}. {x.advice}".strip() for x in (self, *self.more)]
        calls = [", ".join(f"{k}={v!r}" for k, v in remedy.items()) for remedy in self.remedies]
        return "\n".join([*lines, *(f"To read the file as it is, pass {x}" for x in calls)])


class Row(NamedTuple):
    number: int  # As a spreadsheet shows it.
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass
class Sheet:
    """The data rows of a file, each with one cell for each of `names`."""

    path: str
    separator: str
    has_header: bool
    names: list[str]
    rows: list[Row]
    titles: list[Row]  # The rows above the table.
    skips_columns: bool  # Whether an empty column was left out before the last.
    problems: list[tuple[int | None, TableError]] = field(default_factory=list)  # By column.

    def cells(self, column: int) -> tuple[str, ...]:
        return self._columns[column]

    @cached_property
    def _columns(self) -> list[tuple[str, ...]]:
        return list(zip(*(row.cells for row in self.rows), strict=True))

    @cached_property
    def _positions(self) -> dict[Callable[[str], str], dict[str, list[int]]]:
        """The columns by their exact names, and by their folded ones."""
        positions: dict[Callable[[str], str], dict[str, list[int]]] = {str: {}, folded: {}}
        for (form, found), (j, name) in product(positions.items(), enumerate(self.names)):
            found.setdefault(form(name), []).append(j)
        return positions

    def matching(self, name: str | int) -> list[int]:
        """The columns called `name`, or else nearly so. A number counts the columns from 1."""
        text = unicodedata.normalize("NFC", str(name))
        for form, positions in self._positions.items() if isinstance(name, str) else ():
            if found := positions.get(form(text)):
                return found
        position = text.removeprefix("column ")
        exists = position.isdecimal() and 1 <= int(position) <= len(self.names)
        return [int(position) - 1] if exists else []

    def find(self, name: str | int) -> int:
        """The one column that `name` stands for."""
        found = self.matching(name)
        if len(found) > 1:
            raise TableError(f"{self.path} has {len(found)} columns called {name!r}", "Rename one.")
        if not found:
            raise TableError(f"{self.path} has no column {name!r}, only {listed(self.names)}")
        return found[0]

    def report(self, indices: list[int], column: int, problem: str, advice: str = "") -> None:
        """Add to `problems` one that the first of these data rows has, and the others share."""
        if indices[0] == 0 and not self.has_header:
            advice += " If this row names the columns, pass header=True."
        name, (first, *others) = self.names[column], [self.rows[i].number for i in indices]
        place = f"{self.path}, row {first}, column {column + 1}"
        place += "" if name == f"column {column + 1}" else f" ({name!r})"
        self.problems.append((column, TableError(f"{place}: {problem}{_also(others)}", advice)))


def _also(rows: list[int]) -> str:
    return f"; see also row(s) {listed(rows)}" if rows else ""


def listed(items: list[str] | list[int], most: int = 12) -> str:
    """The first few items, for a message."""
    rest = [f"and {len(items) - most} more"] if len(items) > most else []
    return ", ".join([*map(repr, items[:most]), *rest])


def read_sheet(
    path: str | PathLike[str],
    header: bool | None,
    decimal: str | None,
    encoding: str | None,
    wanted: Sequence[str] = (),
) -> Sheet:
    """Split a file into cells, leaving out blank rows and columns and any title.

    Args:
        wanted: The columns that a model needs. A row that names them is the header, and if one
            is enough, 3,87 may be one number and not two.
    """
    text, name = _decoded(Path(path).expanduser(), encoding), str(path)
    separator = _separator(text)
    if declared := re.match(r'sep=([^"\r\n])[\r\n]', text):  # Excel hides this line.
        separator, text = declared[1], text[declared.end() :].removeprefix("\n")
    elif len(wanted) == 1 and _is_one_column(text, separator, name, decimal, wanted[0]):
        separator = ";"
    ends = re.escape(separator) + "\r\n"
    if separator != " " and re.search(f'" +(?![^{ends}])', text):
        # `csv` allows spaces before a quoted cell, but not after it.
        text = re.sub(f'(?<![^{ends}]) *+("(?:[^"]++|"")*+") *', r"\1", text)
    rows = list(_rows(text, separator, name))
    if not rows:
        raise TableError(f"{name} is empty")
    if "\0" in text:
        row, j = next((r, j) for r in rows for j, cell in enumerate(r.cells) if "\0" in cell)
        raise TableError(
            f"{name}, row {row.number}, column {j + 1}: {row.cells[j][:40]!r} holds a NUL",
            'Delete it, or if the file is UTF-16 pass encoding="utf-16-le".',
        )

    titles, names, rows = _divide(rows, header, name, wanted)
    if not rows:
        raise TableError(f"{name} has a header, but no rows of data")
    usual = _usual_width(rows)
    model = names or next(row for row in rows if len(row.cells) == usual)
    used = _used_columns(model, rows)
    width = len(model.cells)
    given = [spaced(names.cells[j]) if names else "" for j in used]
    given = [own or f"column {position}" for position, own in enumerate(given, 1)]
    sheet = Sheet(name, separator, names is not None, given, [], titles, used[-1] >= len(used))
    ragged: list[Row] = []
    for row in rows:
        if len(row.cells) <= used[-1] or any(row.cells[width:]):
            ragged.append(row)
            continue
        if len(row.cells) > len(used):
            row.cells[:] = [row.cells[j] for j in used]
        sheet.rows.append(row)
    if ragged:
        error = TableError(
            f"{name}, row {ragged[0].number} has {len(ragged[0].cells)} cell(s), but row "
            f"{model.number} has {width}{_also([row.number for row in ragged[1:]])}",
            f"Delete it if it is a note, or put quotes around cells that hold {separator!r}.",
        )
        if len(ragged) > len(sheet.rows):  # The few that fit say nothing about the columns.
            raise error
        sheet.problems.append((None, error))
    return sheet


def _used_columns(model: Row, rows: list[Row]) -> list[int]:
    """Those of the columns of row `model` that hold anything."""
    used: set[int] = set()
    for row in chain([model], rows):
        used.update(compress(range(len(model.cells)), row.cells))
        if len(used) == len(model.cells):
            break
    return sorted(used)


def _decoded(path: Path, encoding: str | None) -> str:
    with path.open("rb") as file:
        # One read of the limit would reserve that much memory, however small the file is.
        chunks = iter(lambda: file.read(2**20), b"")
        content = b"".join(islice(chunks, MAX_FILE_BYTES // 2**20 + 1))
    if len(content) > MAX_FILE_BYTES:
        raise TableError(
            f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MiB",
            "Read it with np.loadtxt or pandas, and pass the arrays to fit.",
        )
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise TableError(f"{path} is a workbook, not text", "Save it as CSV UTF-8.")
    marked = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = encoding or ("UTF-16" if marked else "UTF-8")
    advice = (
        'Save it as CSV UTF-8, or name its encoding: Windows writes encoding="cp1258" in Vietnam '
        'and encoding="cp1252" in the West.'
    )
    try:
        text = content.decode(encoding)
    except LookupError:
        raise TableError(f"there is no encoding {encoding!r} to read {path} in", advice) from None
    except UnicodeDecodeError as error:
        line = len(content[: error.start + 1].splitlines())
        raise TableError(f"{path}, line {line} is not in the encoding {encoding}", advice) from None
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff"))


def _rows(text: str, separator: str, name: str, strict: bool = True) -> Iterator[Row]:
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    number = 0
    try:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        for number, raw in enumerate(reader, 1):
            if strict and len(raw) > MAX_COLUMNS:
                raise TableError(
                    f"{name}, row {number} has {len(raw):,} cells, over the limit of "
                    f"{MAX_COLUMNS:,}",
                    "Put each sample in a row of its own.",
                )
            cells = [*map(str.strip, raw, repeat(_PADDING))]
            if any(cells) and not _FENCE.fullmatch(cells[0]):
                yield Row(number, cells)
    except csv.Error as error:
        if strict:
            raise TableError(
                f"{name}, row {number + 1} is not valid CSV ({error})",
                "Look for a quotation mark that is not closed.",
            ) from None


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _separator(text: str) -> str:
    def is_one_cell(cell: str) -> bool:
        return set(cell).isdisjoint("\t;,") or (cell == cell.strip(",") and bool(as_number(cell)))

    shares = {}
    for separator in _SEPARATORS:
        rows = list(islice(_rows(text, separator, "", strict=False), SAMPLE_ROWS))
        width = _usual_width(rows)
        even = [row for row in rows if len(row.cells) == width > 1]
        if separator == " ":
            even = [row for row in even if all(map(is_one_cell, row.cells))]
        shares[separator] = len(even) / max(len(rows), 1)
        if shares[separator] == 1:
            break
    return max(shares, key=shares.__getitem__) if any(shares.values()) else ","


def _is_one_column(text: str, separator: str, name: str, decimal: str | None, wanted: str) -> bool:
    """Whether the commas of 3,87 or the spaces of 1 200 lie within the cells of one column."""
    first, *rest = [line.strip() for line in text.splitlines() if line.strip()] or [""]
    if separator == " ":
        if " " not in first or folded(first) == folded(wanted):
            return True
        if all(map(as_number, rest or [first])) and folded(wanted) not in folded(first).split():
            raise TableError(
                f"{name} could be one column of numbers with spaces in them, or several columns",
                "Take the spaces out of the numbers, or put commas between the columns.",
            )
        return False
    number = re.compile(r"-?\d+(,\d+)?")
    if decimal == "." or "," not in text or not all(map(number.fullmatch, rest)):
        return False
    if number.fullmatch(first) and decimal is None:
        raise TableError(
            f"{name} could be one column of numbers with decimal commas, or two columns",
            'Pass decimal="," for one, or decimal="." for two.',
        )
    return "," not in first or bool(number.fullmatch(first))


def _divide(
    rows: list[Row], header: bool | None, name: str, wanted: Sequence[str]
) -> tuple[list[Row], Row | None, list[Row]]:
    """The rows above the table, the header if there is one, and the data."""
    sample = rows[:SAMPLE_ROWS]
    width = _usual_width(sample)
    columns = list(zip(*(row.cells for row in sample if len(row.cells) == width), strict=True))
    numeric = {j for j, cells in enumerate(columns) if mostly_numbers(cells)}
    counts = {j: Counter(cells) for j, cells in enumerate(columns) if j not in numeric}
    counts = {j: count for j, count in counts.items() if set(count) != {""}}

    def is_data(row: Row) -> bool:
        if len(row.cells) < width:
            return all(map(as_number, row.filled))
        words = [row.cells[j] for j in numeric if row.cells[j] not in MISSING_NUMBER]
        if any(map(as_number, words)) or all(cell in MISSING for cell in row.cells):
            return True
        # With one bad number or none to go by, a row is data if its text comes again below.
        again = [row.cells[j] and count[row.cells[j]] > 1 for j, count in counts.items()]
        return len(words) <= 1 and bool(again) and all(again)

    def names_in(row: Row) -> tuple[int, bool]:
        return len(row.filled), not row.cells[0].startswith("# ")

    start = next((i for i, row in enumerate(sample) if is_data(row)), len(sample))
    for first in reversed(range(len(rows[: start + 1])) if wanted and header is not False else []):
        if set(map(folded, wanted)) <= set(map(folded, rows[first].cells)):
            return rows[:first], rows[first], rows[first + 1 :]
    top = max(rows[:start], key=names_in, default=None)
    if top is not None and len(top.filled) >= min(width, 2):
        first = rows.index(top)
        if header is False:
            return rows[:first], None, rows[first:]
        return rows[:first], top, rows[first + 1 :]
    if header or start == len(rows):
        start = min(start, len(rows) - 1)
        return rows[:start], rows[start], rows[start + 1 :]
    if header is None and _may_be_names(rows[start:], numeric, counts):
        raise TableError(
            f"{name}, row {rows[start].number} could be data, or the names of the columns",
            "Pass header=True if it names them, or else header=False.",
        )
    return rows[:start], None, rows[start:]


def _may_be_names(rows: list[Row], numeric: set[int], counts: dict[int, Counter[str]]) -> bool:
    """Whether the first row reads like 400,450,500, or like 1,2,label above a few classes."""

    def counts_up(row: Row) -> bool:
        numbers = [int(cell) for cell in row.cells if cell.isdecimal() and len(cell) < 10]
        steps = {b - a for a, b in pairwise(numbers)}
        return len(numbers) >= max(3, len(numeric)) and len(steps) == 1 and min(steps) > 0

    if len(rows) < 2 or not all(cell.isdecimal() or not as_number(cell) for cell in rows[0].cells):
        return False
    first = rows[0].cells
    odd_label = any(
        j < len(first) and count[first[j]] == 1 and len(count) < count.total() / 3
        for j, count in counts.items()
    )
    return odd_label or (counts_up(rows[0]) and not counts_up(rows[1]))
