"""The names that a piece of Python code uses, line by line, and stopping it at one of them."""

import dis
import functools
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any

from ..errors import Uncompilable

# A kind and an identifier. The kinds are "global", "cell", "import" and "attribute". `np.exp` gives
# the globals "np" and "np.exp", and the "chained" name "exp"; a bare `np` gives "np" and "np.".
Name = tuple[str, str]
_KINDS = {"GLOBAL": "global", "DEREF": "cell", "IMPORT_NAME": "import"}


@functools.lru_cache(maxsize=4096)
def names_by_line(code: CodeType) -> Mapping[int | None, set[Name]]:
    """Any text in the code counts as an attribute, since `getattr(x, "rate")` would make it one."""
    found, chained = defaultdict[int | None, set[Name]](set), False
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for step, following in pairwise(steps):
        names, key = found[step.positions and step.positions.lineno], step.argval
        kind = next((kind for end, kind in _KINDS.items() if step.opname.endswith(end)), None)
        if kind:
            chained = kind != "import" and following.opname in ("LOAD_ATTR", "LOAD_METHOD")
            names |= {(kind, key), (kind, f"{key}.{following.argval if chained else ''}")}
            continue
        if isinstance(key, str) and "FAST" not in step.opname and step.opcode not in dis.hasfree:
            names.add(("chained" if chained else "attribute", key))
        chained = False
    return dict(found)


def names_in(code: CodeType) -> set[Name]:
    """The names in `code` and in the functions that it defines."""
    inner = (names_in(x) for x in code.co_consts if isinstance(x, CodeType))
    return set[Name]().union(*names_by_line(code).values(), *inner)


def is_printing(frame: FrameType) -> bool:
    """Whether `frame` is running a call of `print`, which may span several lines."""
    steps = [(step, step.positions) for step in dis.get_instructions(frame.f_code)]
    starts = {(at.lineno, at.col_offset) for step, at in steps if at and step.argval == "print"}
    return any(
        (at.lineno, at.col_offset) in starts and at.lineno <= frame.f_lineno <= at.end_lineno
        for _, at in steps
        if at and at.lineno and at.end_lineno
    )


@contextmanager
def stopping_at(reasons: Mapping[Name, str], files: set[str]) -> Iterator[None]:
    """Inside the block, raise just before a line of `files` runs that uses one of these names.

    So a name in a branch that is not taken does no harm, and what is not understood never runs
    twice.
    """

    def on_line(frame: FrameType, event: str, _: Any) -> Any:
        names = names_by_line(frame.f_code).get(frame.f_lineno, ()) if event == "line" else ()
        for name in sorted(reasons.keys() & names):
            raise Uncompilable(reasons[name])
        return on_line

    if not reasons:
        yield
        return
    before = sys.gettrace()
    sys.settrace(lambda frame, *_: on_line if frame.f_code.co_filename in files else None)
    try:
        yield
    finally:
        sys.settrace(before)
