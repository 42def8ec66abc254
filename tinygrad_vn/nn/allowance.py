"""A bound on what loading may allocate, so that a small file cannot ask for a huge model."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .data import Array

SPARE = 2**24  # Entries that any file may ask for, beyond those that it holds.

# The most entries in one sample, and how many weights are left to make.
_allowed: ContextVar[tuple[int, int] | None] = ContextVar("allowed", default=None)


class Exceeded(Exception):
    """The layers need far more entries than the file holds."""


@contextmanager
def allowance_for(arrays: Iterable[Array]) -> Iterator[None]:
    """Inside this `with` block, layers may be only a little larger than `arrays`."""
    entries = SPARE + sum(array.size for array in arrays)
    token = _allowed.set((entries, entries))
    try:
        yield
    finally:
        _allowed.reset(token)


def claim(sample: int, weights: int = 0) -> None:
    """Call before making a sample of that many entries, or that many weights."""
    if allowed := _allowed.get():
        most, left = allowed
        if sample > most or weights > left:
            raise Exceeded
        _allowed.set((most, left - weights))
