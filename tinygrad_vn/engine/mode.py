"""Whether operations are being recorded. Each thread and each async task has its own answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_recording = ContextVar("recording", default=True)
is_recording = _recording.get


@contextmanager
def recording(on: bool) -> Iterator[None]:
    """Turn recording on or off inside a `with` block."""
    token = _recording.set(on)
    try:
        yield
    finally:
        _recording.reset(token)


def no_grad() -> Any:
    """Record nothing inside `with no_grad():`, or in a function under `@no_grad()`."""
    return recording(False)
