"""Messages that any console or redirected file can take."""

import codecs
import io
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence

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


def report(error: Exception, arguments: Sequence[str]) -> None:
    """A line for each problem, and any command that gets past them all."""
    if not isinstance(error, TableError):
        named = (
            isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}"
        )
        complain(f"error: {named or str(error) or type(error).__name__}")
        return
    for each in (error, *error.more):
        advice = each.advice.replace("header=True", "--header")
        advice = advice.replace("header=False", "--no-header")
        advice = re.sub(r'decimal=(".")', r"--decimal \1", advice)
        advice = re.sub(r'(\w+)=[\["]?([\w-]+)[\]"]?', r"--\1 \2", advice)
        complain(f"error: {each.problem}. {advice}")
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    for remedy in error.remedies:
        added = [f"--{k}={v if isinstance(v, str) else ','.join(v)}" for k, v in remedy.items()]
        command = join([PROGRAM, *arguments, *added])
        print(f"To read the file as it is, run: {command}", file=sys.stderr)
