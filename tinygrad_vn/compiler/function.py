"""`jit`: deciding, for each call, which compiled program is right for it, or making one."""

import functools
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from ..engine import tree
from ..engine.mode import current, differentiating
from ..engine.value import Value
from .arguments import Arguments, nesting_of
from .closure import Closure, Place
from .graph import TooLarge
from .guards import Checks, guard, kind_of
from .inputs import Inputs
from .program import Program
from .recording import SMALL, Uncompilable, is_traceable
from .repeatable import record
from .target import can_compile

_MOST_PROGRAMS = 32
_MOST_CHANGES = 20  # After this many compilations for one cause, compiling is a loss of time.
_tracing = threading.RLock()


class _Entry:
    """A program, or None where the function has to run as it is, and when it may be used."""

    def __init__(self, program: Program | None, fixed: list[Any], live: Sequence[Place]) -> None:
        self.program, self.fixed = program, fixed  # The key names some of `fixed` by their ids.
        self.live = {place.address for place in live}
        self.checks = Checks()
        self.holds = self.checks.function()
        self.fits: Callable[..., bool] | None = None

    def watch(self, closure: Closure) -> None:
        """Hold for as long as `closure` stays as it is now."""
        self.checks = guard(closure, self.live)
        if self.program:
            self.checks.extend(self.program.checks)
        self.holds, self.fits = self.checks.function(), None

    def quick_test(self, args: Sequence[Any]) -> Callable[..., bool]:
        """Whether a call has plain arrays and numbers like `args`, and this entry holds."""
        if self.fits is None:
            checks = Checks()
            checks.add(None, "len(args) == {0} and {1}() is {2}", len(args), current, current())
            checks.add(None, "not {0}()", differentiating.get)
            for i, x in enumerate(args):
                checks.add(None, f"type(a := args[{i}]) is {{0}}", type(x))
                if type(x) is int:
                    checks.add(None, "abs(a) < 2**62")
                if isinstance(x, np.ndarray):
                    checks.add(None, "a.shape == {0} and a.dtype == {1}", x.shape, x.dtype)
                    if x.nbytes > SMALL:
                        checks.add(None, "a.strides == {0} and a.flags.aligned", x.strides)
            checks.extend(self.checks)
            self.fits = checks.function("args")
        return self.fits


class Compiled:
    """A function under `jit`.

    A call takes the first of three ways that is open: the program of the latest call, a program
    found by the kinds of its arguments, or the function itself.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._entries: dict[Any, _Entry] = {}
        self._inputs = Inputs()
        self._changes: Counter[str] = Counter()
        self._never_compiles = not can_compile()
        self._latest: tuple[Callable[..., bool], Any] = (lambda *_: False, None)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        fits, program = self._latest
        if not kwargs and fits(args) and (result := program(args)) is not NotImplemented:
            return result
        result = self._run_compiled(args, kwargs)
        return self._function(*args, **kwargs) if result is NotImplemented else result

    def _run_compiled(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """NotImplemented means that nothing has changed, and Python must take this call."""
        if self._never_compiles or current().watch or differentiating.get():
            return NotImplemented
        items, rebuild = tree.flatten((args, kwargs))
        if any(map(_is_odd_array, items)):
            return NotImplemented
        nesting, entry = nesting_of((args, kwargs)), None
        while entry is None:  # Each further round has loosened or pinned something, for good.
            call = Arguments(items, rebuild, nesting, self._inputs.among(items))
            key = current().recording, nesting, *map(_signature, items, call.traced)
            entry = self._entries.get(key)
            if entry is None or not entry.holds():
                with _tracing:
                    cause = entry.checks.first_failure() if entry else None
                    self._count_change(cause)
                    loosened = self._inputs.learn(items, cause)
                    entry = None if loosened else self._add_entry(key, call)

        if (program := entry.program) is None:
            return NotImplemented
        inputs = call.inputs
        values = [x for x in inputs if isinstance(x, Value)]
        if values and len(set(values) - program.leaves) < len(values):
            return NotImplemented  # One value under two names would get two cells.
        result = program([x for x in inputs if not isinstance(x, Value)], values)
        if result is NotImplemented:
            if not program.has_dtypes():
                self._entries.pop(key, None)
        elif all(call.traced) and not kwargs and all(map(is_traceable, args)):
            self._latest = entry.quick_test(args), program
        return result

    def _count_change(self, cause: Place | str | None) -> None:
        if cause is None:
            return
        name = cause.name if isinstance(cause, Place) else cause
        self._changes[name] += 1
        if self._changes[name] == _MOST_CHANGES:
            self._never_compiles = True
            warnings.warn(
                f"`{name}` keeps changing, so this function now runs uncompiled. Pass what "
                "changes as an argument, or keep it in a Value.",
                stacklevel=4,
            )

    def _add_entry(self, key: Any, call: Arguments) -> _Entry | None:
        sound = [entry for entry in self._entries.values() if entry.program and entry.holds()]
        if (entry := self._compile(call)) is None:
            return None
        # The side effects of this recording, such as a line in a log, do not outdate the others.
        for other in sound:
            if not other.holds():
                other.watch(Closure(self._function, other.fixed))
        self._entries.pop(key, None)
        self._entries[key] = entry
        if len(self._entries) > _MOST_PROGRAMS:
            del self._entries[next(iter(self._entries))]
        return entry

    def _compile(self, call: Arguments) -> _Entry | None:
        """None if something that was to be an input must be fixed after all."""
        live: list[Place] = []
        try:
            if self._never_compiles:
                raise Uncompilable
            closure = Closure(self._function, call.fixed)
            live = self._inputs.live_places(closure)
            recording, closure = record(self._function, closure, live, call)
            entry = _Entry(Program(recording, live), call.fixed, live)
        except (TooLarge, Uncompilable):
            return _Entry(None, call.fixed, [])
        except Exception:
            if self._inputs.pin(call, live):
                return None
            raise
        entry.watch(closure)
        return entry

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        """Machine code is not saved; the copy compiles again."""
        name = getattr(self._function, "__qualname__", "")
        if getattr(self._function, "__globals__", {}).get(name) is self:
            return name
        return Compiled, (self._function,)


def _is_odd_array(x: Any) -> bool:
    """An empty array, a table, or one of text."""
    return hasattr(type(x), "__array__") and not isinstance(x, Value) and not is_traceable(x)


def _signature(x: Any, is_input: bool) -> Any:
    """What a program may assume of an argument."""
    if isinstance(x, Value):
        return (x.shape, x.dtype, x.requires_grad, x.label) if is_input else id(x)
    if isinstance(x, np.ndarray) and is_input:
        return kind_of(x) if x.nbytes > SMALL else (x.shape, x.dtype)
    if is_input:
        return type(x)
    return (type(x), x) if isinstance(x, int | str | np.integer | None) else id(x)


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function, or a whole training step, to native code.

    Each call gives the results of calling `function` once, and leaves the same `.data` and
    `.grad` on the leaves that it uses. Arguments are numbers, arrays and values, or lists, tuples
    and dicts of them; new shapes or dtypes compile again. Python's side effects, such as `print`,
    happen only while a call is being recorded.

    Raises:
        TraceError: On a call, if the function branches on an array, turns one into a plain
            number, draws random numbers or keeps its own state outside a `Value`.
    """
    if not callable(function):
        raise TypeError(f"jit takes a function, not {type(function).__name__}")
    return Compiled(function)
