"""A CSV file as named columns of text: finding its separator, its header and its rows."""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, islice, pairwise, product
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from tinygrad_vn.datasets.cells import (
    MISSING,
    MISSING_NUMBER,
    SAMPLE_ROWS,
    as_number,
    folded,
    mostly_numbers,
)

# On a tie the first wins: "3,87;5,38" splits evenly at its commas too.
_SEPARATORS = "\t;,"
MAX_FILE_BYTES = 2**27  # A cell takes some twenty times its size while it is read.
MAX_COLUMNS = 2**14  # As in a spreadsheet.
_FENCE = re.compile(r"```\w*")  # Around a table that was pasted from a chat.
_PADDING = " \t\r\n\0\xa0\u200b\u3000\ufeff"


class TableError(ValueError):
    """A table that cannot be read as it is. The advice names options of `read_table`."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(problem, advice)
        self.problem, self.advice = problem, advice

    def __str__(self) -> str:
        return f"{self.problem}. {self.advice}".strip()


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

    def error(self, index: int, column: int, problem: str, advice: str = "") -> TableError:
        """An error about one cell of data row `index`."""
        if index == 0 and not self.has_header:
            advice += " If this row names the columns, pass header=True."
        name = self.names[column]
        place = f"row {self.rows[index].number}, column {column + 1}"
        place += "" if name == f"column {column + 1}" else f" ({name!r})"
        return TableError(f"{self.path}, {place}: {problem}", advice.strip())


def listed(items: list[str] | list[int], most: int = 12) -> str:
    """The first few items, for a message."""
    rest = [f"and {len(items) - most} more"] if len(items) > most else []
    return ", ".join([*map(repr, items[:most]), *rest])


def read_sheet(
    path: str | PathLike[str],
    header: bool | None = None,
    decimal: str | None = None,
    lone_column: bool = False,
) -> Sheet:
    """Split a file into cells, leaving out blank rows and columns and any title.

    Args:
        lone_column: Whether one column is enough, so that 3,87 may be one number and not two.
    """
    text, name = _decoded(Path(path).expanduser()), str(path)
    separator = _separator(text)
    if declared := re.match(r'sep=([^"\r\n])[\r\n]', text):  # Excel hides this line.
        separator, text = declared[1], text[declared.end() :].removeprefix("\n")
    elif lone_column and _is_one_column_of_decimals(text, name, decimal):
        separator = ";"
    rows = list(_rows(text, separator, name))
    if not rows:
        raise TableError(f"{name} is empty")

    titles, names, rows = _divide(rows, header, name)
    if not rows:
        raise TableError(f"{name} has a header, but no rows of data")
    usual = _usual_width(rows)
    model = names or next(row for row in rows if len(row.cells) == usual)
    used = _used_columns(model, rows)
    width = len(model.cells)
    for row in rows:
        if len(row.cells) <= used[-1] or any(row.cells[width:]):
            raise TableError(
                f"{name}, row {row.number} has {len(row.cells)} cell(s), but row {model.number} "
                f"has {width}",
                f"Delete it if it is a note, or put quotes around cells that hold {separator!r}.",
            )
        if len(row.cells) > len(used):
            row.cells[:] = [row.cells[j] for j in used]
    given = [" ".join(names.cells[j].split()) if names else "" for j in used]
    return Sheet(
        name,
        separator,
        names is not None,
        [own or f"column {position}" for position, own in enumerate(given, 1)],
        rows,
        titles,
    )


def _used_columns(model: Row, rows: list[Row]) -> list[int]:
    """Those of the columns of row `model` that hold anything."""
    used: set[int] = set()
    for row in chain([model], rows):
        used.update(compress(range(len(model.cells)), row.cells))
        if len(used) == len(model.cells):
            break
    return sorted(used)


def _decoded(path: Path) -> str:
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        # One read of the limit would reserve that much memory, however small the file is.
        chunks = iter(lambda: file.read(2**20), b"")
        content = b"".join(itertools.islice(chunks, MAX_FILE_BYTES // 2**20 + 1))
    if len(content) > MAX_FILE_BYTES:
        raise TableError(
            f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MiB",
            "Read it with np.loadtxt or pandas, and pass the arrays to fit.",
        )
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise TableError(f"{path} is a workbook, not text", "Save it as CSV UTF-8.")
    encodings = ["utf_8", "utf_16", "utf_16_le", "cp1258"]  # Those that Excel writes in Vietnam.
    best = from_bytes(content, cp_isolation=encodings, threshold=1.0).best()
    if best is None:
        raise TableError(f"{path} is not text in a known encoding", "Save it as CSV UTF-8.")
    return unicodedata.normalize("NFC", str(best))


def _rows(text: str, separator: str, name: str, strict: bool = True) -> Iterator[Row]:
    lines = io.StringIO(text, newline="")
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
            cells = [cell.strip(_PADDING) for cell in raw]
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
    def even_share(separator: str) -> float:
        rows = list(islice(_rows(text, separator, "", strict=False), SAMPLE_ROWS))
        width = _usual_width(rows)
        return sum(len(row.cells) == width for row in rows) / len(rows) if width > 1 else 0

    shares = {separator: even_share(separator) for separator in _SEPARATORS}
    return max(shares, key=shares.__getitem__) if any(shares.values()) else ","


def _is_one_column_of_decimals(text: str, name: str, decimal: str | None) -> bool:
    first, *rest = [line.strip() for line in text.splitlines() if line.strip()] or [""]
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
    rows: list[Row], header: bool | None, name: str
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
    """Whether the first row reads like 2021,2022,2023, or like 1,2,label above a few classes."""

    def counts_up(row: Row) -> bool:
        numbers = [int(cell) for cell in row.cells if cell.isdecimal() and len(cell) < 10]
        steps = {b - a for a, b in pairwise(numbers)}
        return len(numbers) >= max(3, len(numeric)) and steps == {1}

    if len(rows) < 2 or not all(cell.isdecimal() or not as_number(cell) for cell in rows[0].cells):
        return False
    first = rows[0].cells
    odd_label = any(
        j < len(first) and count[first[j]] == 1 and len(count) < count.total() / 3
        for j, count in counts.items()
    )
    return odd_label or (counts_up(rows[0]) and not counts_up(rows[1]))
