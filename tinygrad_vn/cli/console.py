"""Messages that any console or redirected file can take."""

import codecs
import io
import re
import sys

from ..chain_rule.formulas.typeset import to_ascii
from ..datasets import TableError

PROGRAM = "tinygrad-vn"


def prepare_streams() -> None:
    """Where the encoding lacks a letter, write it without its accents instead of failing."""
    codecs.register_error("unaccented", _unaccented)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="unaccented")


def _unaccented(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    return to_ascii(error.object[error.start : error.end]), error.end


def complain(message: str) -> None:
    """One line on standard error."""
    print(f"{PROGRAM}: {' '.join(message.split())}", file=sys.stderr)


def message_of(error: Exception) -> str:
    """What went wrong, with any advice spelt as options of the command."""
    if isinstance(error, TableError):
        advice = error.advice.replace("header=True", "--header")
        advice = advice.replace("header=False", "--no-header")
        advice = re.sub(r'decimal=(".")', r"--decimal \1", advice)
        return str(
            TableError(error.problem, re.sub(r'(\w+)=[\["]?(\w+)[\]"]?', r"--\1 \2", advice))
        )
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__
