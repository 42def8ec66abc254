"""The derivation as plain text."""

import math
import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

from .derivation import Chain, Derivation, Equation, Heading, Note, Values
from .expression import Expr
from .typeset import Typesetter, to_ascii

WIDTH = 98
_GLUE = "\0"  # A space at which no line may break.


def as_text(derivation: Derivation, ascii: bool = False) -> str:
    """The whole derivation, in lines of about 100 columns at most."""
    spell: Callable[[str], str] = to_ascii if ascii else str
    write = Typesetter(derivation.words.digits)
    title = spell(derivation.title)
    lines = [title, "=" * width(title)]
    for block in derivation.blocks():
        match block:
            case Heading(text):
                lines += ["", spell(text)]
                continue
            case Note(text):
                body = textwrap.wrap(spell(text), WIDTH)
            case Values(symbols):
                pairs = (spell(f"{s.text} = {write.number(s.value)}") for s in symbols)
                body = _wrap(",  ".join(pair.replace(" ", _GLUE) for pair in pairs))
            case Equation():
                body = _equation(block, write, spell)
            case Chain():
                body = [*_chain(block, write, spell)]
        lines += [f"  {line}".rstrip() for line in body]
    return "\n".join(lines)


def for_console(text: Callable[..., str]) -> str:
    """`text()`, or `text(ascii=True)` if printing the first would raise."""
    full = text()
    try:
        full.encode(getattr(sys.stdout, "encoding", None) or "utf-8")
    except (UnicodeError, LookupError):
        return text(ascii=True)
    return full


def width(text: str) -> int:
    """The columns that `text` takes: an accent that is a character of its own takes none."""
    return sum(not unicodedata.combining(c) for c in text)


def _wrap(text: str, **options: Any) -> list[str]:
    lines = textwrap.wrap(text, WIDTH, break_long_words=False, break_on_hyphens=False, **options)
    return [line.replace(_GLUE, " ") for line in lines]


def _equation(equation: Equation, write: Typesetter, spell: Callable[[str], str]) -> list[str]:
    left = spell(write(equation.left))
    signs = [equation.sign, *"=" * (len(equation.rights) - 1)]
    steps = [spell(f"{sign} {write(x)}") for sign, x in zip(signs, equation.rights, strict=True)]
    if len(steps) < 3 and width(line := " ".join([left, *steps])) <= WIDTH:
        return [line]
    margin = " " * width(left)
    starts = [left, *[margin] * (len(steps) - 1)]
    return [
        line
        for start, step in zip(starts, steps, strict=True)
        for line in _wrap(step, initial_indent=start + " ", subsequent_indent=margin + "     ")
    ]


def _chain(chain: Chain, write: Typesetter, spell: Callable[[str], str]) -> Iterator[str]:
    """Three lines whose factors stand one above the other, in several parts if they are long."""

    def cell(x: Expr | str, first: bool) -> str:
        return spell(x if isinstance(x, str) else write.in_product(x, first))

    columns = [[cell(x, i == 0) for x in column] for i, column in enumerate(chain.columns)]
    widths = [max(map(width, column)) for column in columns]
    left, times = spell(write(chain.left)), spell(" · ")
    margin = " " * width(left)
    for part, places in enumerate(_even_parts(widths, WIDTH - len(margin))):
        yield from [""] * bool(part)
        for row in range(3):
            cells = (columns[i][row] + " " * (widths[i] - width(columns[i][row])) for i in places)
            start = margin + times if part else f"{margin if row else left} = "
            yield start + times.join(cells)
    yield f"{margin} = {spell(write(chain.value))}"


def _even_parts(widths: list[int], room: int) -> list[range]:
    """The columns in as few equally long runs as fit."""
    for runs in range(1, len(widths) + 1):
        size = math.ceil(len(widths) / runs)
        parts = [range(i, min(i + size, len(widths))) for i in range(0, len(widths), size)]
        if all(sum(widths[i] + 3 for i in part) <= room for part in parts):
            break
    return parts
