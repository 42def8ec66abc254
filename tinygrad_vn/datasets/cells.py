"""What the text in a cell stands for: a number, in either decimal convention, or nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable
from itertools import filterfalse, islice
from typing import NamedTuple

SAMPLE_ROWS = 500  # How many rows decide the layout, and what a column holds.
MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"])
# In a column of text these may be real categories.
MISSING_NUMBER = MISSING | {"-", "–", "None", "na"}

_CURRENCY = "[$€£¥₫đ]|VN[DĐ]|vn[dđ]|USD"
_SYMBOLS = {"usd": "$", "đ": "₫", "vnd": "₫", "vnđ": "₫"}
_PARTS = re.compile(
    rf"([+-]?)(?:({_CURRENCY}) ?)?([+-]?)([0-9.,][0-9., ']*?)([eE][+-]?[0-9]+)? ?(%|{_CURRENCY})?"
)
_DIGITS = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<gap>[{other} '])[0-9]{{3}}((?P=gap)[0-9]{{3}})*)"
        rf"([{mark}](?P<fraction>[0-9]*))?"
    )
    for mark, other in (".,", ",.")
}
# The numbers that `float` reads as `as_number` does, once their decimal mark is a point.
PLAIN: dict[str, re.Pattern[str]] = {
    mark: re.compile(rf"-?[0-9]{{1,30}}(?:[{mark}][0-9]+)?(?:[eE][+-]?[0-9]{{1,2}})?")
    for mark in ".,"
}
_SIGNS = {ord("−"): "-", ord("’"): "'"}


class Number(NamedTuple):
    """A cell's value for each decimal mark that it can be read with, and its unit, if any."""

    values: dict[str, float]
    unit: str
    digits: str  # As written, with their marks.

    @property
    def is_ambiguous(self) -> bool:
        """True for 1.234, which is over a thousand where the decimal mark is a comma."""
        return len(self.values) == 2 and self.values["."] != self.values[","]


def spaced(text: str) -> str:
    """`text` with one plain space wherever it has any, such as a no-break space."""
    return " ".join(text.split())


def folded(text: str) -> str:
    """`text` without the differences of case, width and spacing."""
    return spaced(unicodedata.normalize("NFKC", text).casefold())


def mostly_numbers(cells: Iterable[str]) -> bool:
    """Whether at least half of the first cells that hold anything hold a number."""
    filled = list(islice(filterfalse(MISSING_NUMBER.__contains__, cells), SAMPLE_ROWS))
    others = sum(not as_number(cell) for cell in filterfalse(PLAIN["."].fullmatch, filled))
    return bool(filled) and 2 * others <= len(filled)


def as_number(cell: str) -> Number | None:
    """The readings of text such as 12, -3.5e2, 1.234,5, 1 200 ₫ or 15%; None for other text."""
    if not cell.isascii():
        if any(unicodedata.category(letter) == "No" for letter in cell):
            return None  # Normalising would turn 10² into 102.
        cell = unicodedata.normalize("NFKC", cell).translate(_SIGNS)
    if not (parts := _PARTS.fullmatch(cell)):
        return None
    sign, before, inner_sign, digits, exponent, after = parts.groups("")
    if sign and inner_sign:
        return None
    values = {}
    for mark, pattern in _DIGITS.items():
        if (found := pattern.fullmatch(digits)) and digits != mark:
            whole = found["whole"].replace(found["gap"] or " ", "")
            value = float(f"{sign}{inner_sign}{whole}.{found['fraction'] or ''}{exponent}")
            if math.isfinite(value):
                values[mark] = value / 100 if after == "%" else value
    unit = before + after
    return Number(values, _SYMBOLS.get(unit.lower(), unit), digits) if values else None
