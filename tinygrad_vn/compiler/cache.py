"""The programs of one function, and when to stop making more."""

import gc
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..engine.errors import users_stacklevel
from .errors import Uncompilable, UncompiledWarning
from .passes.target import require_llvm
from .runtime.program import Program
from .trace.recording import Recording

_MOST_PROGRAMS = 32
# Compiling costs as much as hundreds of calls. It stops after 32 programs in a row that were each
# used less often than this, or after 8 if a setting keeps changing and not just a shape.
_WORTH_A_PROGRAM, _SETTING_STRIKES = 100, 4

compiling = threading.RLock()


@dataclass(frozen=True)
class Report:
    """What happened in the latest call of a function under `jit`."""

    compiled: bool
    reason: str | None = None  # Why it was not.
    kernels: int = 0  # Native loops.
    numpy_calls: int = 0  # Between those.
    seconds: float = 0.0  # Spent on compiling the program that it ran.

    def __repr__(self) -> str:
        if not self.compiled:
            return f"Not compiled, because {self.reason}."
        counts = ((self.kernels, "native kernel"), (self.numpy_calls, "NumPy call"))
        kernels, calls = (f"{n} {noun}{'s' * (n != 1)}" for n, noun in counts)
        return f"Compiled in {self.seconds:.2g} s: {kernels} and {calls}."


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A recording keeps all that it makes, so looking for garbage in it only takes time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Cache:
    """Programs by the kind of call that they are for.

    Attributes:
        report: That of the latest call.
        stopped: Whether compiling has been given up.
    """

    def __init__(self, name: str | None) -> None:
        """Warnings call the function `name`. With None there are no warnings."""
        self.report = Report(False, "it has not been called yet")
        self.stopped = False
        self._name, self._was_setting_up = name, False
        self._programs: dict[Any, tuple[Program, Report, Any]] = {}
        self._strikes = self._uses = 0

    def get(self, key: Any) -> Program | None:
        """The latest program for this kind of call, which may be out of date."""
        if (entry := self._programs.get(key)) is None:
            return None
        program, self.report, _ = entry
        return program

    def add(
        self, key: Any, record: Callable[[], Recording], cause: str | None, kept: Any
    ) -> Program:
        """Compile what `record` gives.

        Args:
            cause: The setting whose change asks for this, if any.
            kept: The objects that `key` names by their ids.
        """
        require_llvm()
        self._count_strike(cause)
        start = time.perf_counter()
        with _collector_paused():
            recording = record()
            try:
                latest = next(reversed(self._programs.values()), [None])[0]
                program = Program(recording, latest)
            except Exception as error:
                raise Uncompilable(f"the compiler failed with {error!r}") from error
        plan, self._was_setting_up = program.plan, False
        self.report = Report(True, None, plan.kernels, plan.calls, time.perf_counter() - start)
        self._programs.pop(key, None)
        self._programs[key] = program, self.report, kept
        if len(self._programs) > _MOST_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        self._uses = self._all_uses()
        return program

    def _all_uses(self) -> int:
        return sum(program.uses for program, *_ in self._programs.values())

    def _count_strike(self, cause: str | None) -> None:
        if self._all_uses() - self._uses >= _WORTH_A_PROGRAM:
            self._strikes = 0
        self._strikes += _SETTING_STRIKES if cause else 1
        if self._strikes > _MOST_PROGRAMS:
            raise Uncompilable(
                f"{cause} keeps changing. Pass it as a float or an array, or keep it in a Value"
                if cause
                else "the shapes or kinds of its arguments keep changing"
            )

    def ran_uncompiled(self, why: Uncompilable) -> None:
        """Take note of a call that Python has taken, and has finished without an error."""
        self.report = Report(False, why.reason)
        first_setup = why.scope == "setup" and not self._was_setting_up
        self._was_setting_up |= first_setup
        if why.scope != "call" and not first_setup:
            self.stopped = True
            self._programs = {}
        if self._name and not why.expected and not first_setup:
            name, self._name = self._name, None
            message = f"{name} runs uncompiled, because {why.reason}."
            warnings.warn(message, UncompiledWarning, users_stacklevel())
