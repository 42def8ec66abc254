"""Whether operations are being recorded. Each thread and each async task has its own answer."""

from contextlib import ContextDecorator
from contextvars import ContextVar
from typing import Any, NamedTuple


class Mode(NamedTuple):
    recording: bool
    watch: Any = None  # A `Watch`, which hears of every value that is used or made.


USUAL, _QUIET = Mode(True), Mode(False)
_mode = ContextVar("mode", default=USUAL)
current = _mode.get


# True while a caller will differentiate whatever is computed, as in `grad(f)`.
differentiating = ContextVar("differentiating", default=False)


def is_recording() -> bool:
    return current().recording


class Watch:
    """Looks on as the engine works. Each method passes the news to the watch outside it."""

    def __init__(self) -> None:
        self.outer: Watch | None = current().watch

    def created(self, node: Any) -> None:
        """`node` is new."""
        if self.outer:
            self.outer.created(node)

    def touched(self, node: Any) -> None:
        """The data or the gradient of `node` is about to be read or written."""
        if self.outer:
            self.outer.touched(node)

    def made(self, node: Any, call: Any) -> None:
        """`call` has just made `node`."""
        if self.outer:
            self.outer.made(node, call)

    def passed_back(self, node: Any, g: Any, i: int, share: Any) -> None:
        """The gradient `g` of `node` has given `share` to its input `i`."""
        if self.outer:
            self.outer.passed_back(node, g, i, share)


class recording(ContextDecorator):
    """Turn recording on or off inside a `with` block, and perhaps set a watch."""

    def __init__(self, on: bool, watch: Watch | None = None) -> None:
        self.on, self.watch = on, watch
        self._tokens: list[Any] = []

    def _recreate_cm(self) -> "recording":
        return recording(self.on, self.watch)  # A decorated function may run in several threads.

    def __enter__(self) -> None:
        watch = self.watch or current().watch
        mode = Mode(self.on, watch) if watch else USUAL if self.on else _QUIET
        self._tokens.append(_mode.set(mode))

    def __exit__(self, *_: object) -> None:
        _mode.reset(self._tokens.pop())


def no_grad() -> recording:
    """Record nothing inside `with no_grad():`, or in a function under `@no_grad()`."""
    return recording(False)
