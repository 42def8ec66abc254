"""Whether operations are being recorded, and who is looking on.

Each thread and each async task has its own answer.
"""

from contextlib import ContextDecorator
from contextvars import ContextVar
from typing import Any, NamedTuple


class Mode(NamedTuple):
    recording: bool
    watch: Any = None


USUAL, _QUIET = Mode(True), Mode(False)
_mode = ContextVar("mode", default=USUAL)
current = _mode.get


# True while a caller will differentiate whatever is computed, as in `grad(f)`.
differentiating = ContextVar("differentiating", default=False)
# True in the training steps of a model. Layers such as dropout ask.
training = ContextVar("training", default=False)


def is_recording() -> bool:
    return current().recording


class Watch:
    """The one place where other code attaches to the engine, as `detect_anomaly` and `jit` do.

    Each method passes the news to the watch outside it.
    """

    def __init__(self) -> None:
        self.outer: Watch | None = current().watch

    def stand_in(self, value: Any) -> Any:
        """The value whose data and gradient are to be read and written in place of `value`'s."""
        return self.outer.stand_in(value) if self.outer else value

    def made(self, value: Any, call: Any) -> None:
        """`value` is new, and is the result of `call` unless that is None."""
        if self.outer:
            self.outer.made(value, call)

    def opened(self, value: Any) -> None:
        """Someone takes the bare numbers of `value`, with `.data` or `.item()`."""
        if self.outer:
            self.outer.opened(value)

    def differs_each_time(self, what: str) -> None:
        """The library is about to do something that the next call would not, as `what` says."""
        if self.outer:
            self.outer.differs_each_time(what)

    def loop(self, body: Any, length: int) -> Any:
        """The last carry and the stacked results of a scan, or None to run it step by step."""
        return self.outer and self.outer.loop(body, length)

    def copied(self, copies: dict[Any, Any]) -> None:
        """Each of these values has been made again, and its copy will take its place."""
        if self.outer:
            self.outer.copied(copies)

    def sweep(self, seeds: dict[Any, Any], since: int, record: bool) -> Any:
        """The watch's own backward pass in place of `backward.careful_sweep`, or None."""
        return self.outer and self.outer.sweep(seeds, since, record)

    def passed_back(self, value: Any, i: int, share: Any) -> None:
        """The backward pass has given `share` to input `i` of `value`."""
        if self.outer:
            self.outer.passed_back(value, i, share)


def differs_each_time(what: str) -> None:
    """Tell the watch, if there is one."""
    if watch := current().watch:
        watch.differs_each_time(what)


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
