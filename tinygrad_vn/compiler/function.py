"""`jit`: deciding, for each call, which compiled program is right for it, or making one."""

import functools
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from types import MethodType
from typing import Any

import numpy as np

from ..engine import tree
from ..engine.mode import current, differentiating
from ..engine.value import Value
from .closure import Closure, Place
from .graph import TooLarge
from .guards import Checks, guard, kind_of, same
from .program import Program
from .recording import SMALL, Uncompilable, is_traceable
from .repeatable import Arguments, record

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
    """A function under `jit`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._entries: dict[Any, _Entry] = {}
        # An integer, a Value or a closure's array is first taken as fixed, which lets Python use
        # it freely. If it then changes it becomes an input, unless tracing it is refused.
        self._loose: set[Any] = set()
        self._pinned: set[Any] = set()
        self._last_items: list[Any] = []
        self._changes: Counter[str] = Counter()
        self._plain = find_spec("llvmlite") is None
        self._latest: tuple[Callable[..., bool], Any] = (lambda *_: False, None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        fits, program = self._latest
        if not kwargs and fits(args) and (result := program(args)) is not NotImplemented:
            return result
        if self._plain or current().watch or differentiating.get():
            return self._function(*args, **kwargs)
        items, rebuild = tree.flatten((args, kwargs))
        nesting = _nesting((args, kwargs))
        if any(
            hasattr(type(x), "__array__") and not isinstance(x, Value) and not is_traceable(x)
            for x in items
        ):
            return self._function(*args, **kwargs)  # An empty array, a table, or one of text.
        while True:
            traced = [self._is_input(i, x) for i, x in enumerate(items)]
            key = current().recording, nesting, *map(_signature, items, traced)
            entry = self._entries.get(key)
            if entry is None or not entry.holds():
                with _tracing:
                    if self._learn_from_change(entry, items):
                        continue
                    if (entry := self._add_entry(key, Arguments(items, rebuild, traced))) is None:
                        continue
            given = [x for x, is_input in zip(items, traced, strict=True) if is_input]
            values = [x for x in given if isinstance(x, Value)]
            shared = (
                entry.program and values and len(set(values) - entry.program.leaves) < len(values)
            )
            if entry.program is None or shared:
                return self._function(*args, **kwargs)
            result = entry.program([x for x in given if not isinstance(x, Value)], values)
            if result is NotImplemented:
                if not entry.program.has_dtypes():
                    del self._entries[key]
                return self._function(*args, **kwargs)
            if all(traced) and not values and not kwargs and all(map(is_traceable, args)):
                self._latest = entry.quick_test(args), entry.program
            return result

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

    def _is_input(self, position: int, x: Any) -> bool:
        if isinstance(x, Value):
            return position in self._loose and x.op is None and x.size > 0
        return is_traceable(x) and (not isinstance(x, int | np.integer) or position in self._loose)

    def _learn_from_change(self, stale: _Entry | None, items: list[Any]) -> bool:
        """Loosen what has changed since the last compilation. True if that alters the key."""
        pairs, self._last_items = zip(items, self._last_items, strict=False), items
        changed = {
            i
            for i, (x, old) in enumerate(pairs)
            if isinstance(x, int | np.integer | Value) and type(x) is type(old) and not same(x, old)
        }
        changed -= self._loose | self._pinned
        self._loose |= changed
        if stale and (cause := stale.checks.first_failure()) is not None:
            name = cause.name if isinstance(cause, Place) else cause
            self._changes[name] += 1
            if isinstance(cause, Place) and cause.address not in self._pinned:
                self._loose.add(cause.address)
            if self._changes[name] == _MOST_CHANGES:
                self._plain = True
                warnings.warn(
                    f"`{name}` keeps changing, so this function now runs uncompiled. Pass what "
                    "changes as an argument, or keep it in a Value.",
                    stacklevel=3,
                )
        return bool(changed)

    def _compile(self, call: Arguments) -> _Entry | None:
        """None if something that was loose must be fixed after all."""
        (items, _, traced), fixed = call, call.fixed
        live: list[Place] = []
        try:
            if self._plain:
                raise Uncompilable
            closure = Closure(self._function, fixed)
            live = [place for place in closure.places if self._is_live(place)]
            recording, stand_ins, closure = record(self._function, closure, live, call)
            entry = _Entry(Program(recording, live, stand_ins), fixed, live)
        except (TooLarge, Uncompilable):
            return _Entry(None, fixed, [])
        except Exception:
            integers = {
                i for i, x in enumerate(items) if traced[i] and isinstance(x, int | np.integer)
            }
            if not (suspects := integers | {place.address for place in live}):
                raise
            self._pinned |= suspects
            self._loose -= suspects
            return None
        entry.watch(closure)
        return entry

    def _is_live(self, place: Place) -> bool:
        x = place.content
        large = isinstance(x, np.ndarray) and x.nbytes > SMALL  # Too slow to compare at each call.
        wanted = place.address in self._loose or (large and place.address not in self._pinned)
        return wanted and is_traceable(x) and place.is_settable

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        """Machine code is not saved; the copy compiles again."""
        name = getattr(self._function, "__qualname__", "")
        if getattr(self._function, "__globals__", {}).get(name) is self:
            return name
        return Compiled, (self._function,)


def _signature(x: Any, is_input: bool) -> Any:
    """What a program may assume of an argument."""
    if isinstance(x, Value):
        return (x.shape, x.dtype, x.requires_grad, x.label) if is_input else id(x)
    if isinstance(x, np.ndarray) and is_input:
        return kind_of(x) if x.nbytes > SMALL else (x.shape, x.dtype)
    if is_input:
        return type(x)
    return (type(x), x) if isinstance(x, int | str | np.integer | None) else id(x)


def _nesting(x: Any) -> Any:
    if isinstance(x, dict):
        return dict, *[(key, _nesting(item)) for key, item in x.items()]
    return (type(x), *map(_nesting, x)) if isinstance(x, list | tuple) else None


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
