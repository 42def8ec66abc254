"""What the text in a cell stands for: a number, in either decimal convention, or nothing."""

import math
import re
import unicodedata
from typing import NamedTuple

MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"])
# In a column of text these may be real categories.
MISSING_NUMBER = MISSING | {"-", "–", "None", "na"}

_CURRENCY = "[$€£¥₫đ]|VN[DĐ]|vn[dđ]|USD"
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
_PLAIN = re.compile(r"-?[0-9]{1,15}\.([0-9]{1,2}|[0-9]{4,})")
_SIGNS = {ord("−"): "-", ord("’"): "'"}


class Number(NamedTuple):
    """A cell's value for each decimal mark that it can be read with, and its unit, if any."""

    values: dict[str, float]
    unit: str = ""

    @property
    def is_ambiguous(self) -> bool:
        """True for 1.234, which is over a thousand where the decimal mark is a comma."""
        return len(set(self.values.values())) > 1


def as_number(cell: str) -> Number | None:
    """The readings of text such as 12, -3.5e2, 1.234,5, 1 200 ₫ or 15%; None for other text."""
    if _PLAIN.fullmatch(cell):  # Most cells of a large file, in a sixth of the time.
        return Number({".": float(cell)})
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
    return Number(values, before + after) if values else None
