"""`jit`: deciding, for each call, which compiled program is right for it, or making one."""

import functools
import operator
from collections.abc import Callable
from itertools import count
from types import MethodType
from typing import Any

import numpy as np

from ..engine import tree
from ..engine.mode import current, differentiating, training
from ..engine.value import Value
from .cache import Cache, Report, compiling
from .errors import TraceError, Uncompilable
from .runtime.program import Program
from .trace.guards import LARGEST_INTEGER, Checks, kind_of, subject
from .trace.inputs import SMALL, Inputs, is_traceable
from .trace.reads import Place, Reads
from .trace.recording import Recording

_NO_LATEST: tuple[Callable[..., Any], Any] = (lambda *_: False, None)


class Compiled:
    """A function under `jit`.

    A call takes the first of three ways that is open: the program of the latest call, a program
    found by the kinds of its arguments, or the function itself.

    Args:
        library_only: Run any code of the user's uncompiled, and give no warnings.
    """

    def __init__(self, function: Callable[..., Any], library_only: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        name = f"`{getattr(function, '__name__', type(function).__name__)}`"
        self._function, self._library_only = function, library_only
        self._cache, self._inputs = Cache(None if library_only else name), Inputs()
        self._latest = _NO_LATEST
        self._quick_tests: dict[Program, Callable[..., Any]] = {}

    def _attributes(self) -> dict[str, Any]:
        """All that a call inside another compiled function depends on."""
        return {"_function": self._function}

    def report(self) -> Report:
        """Whether the latest call was compiled, and to what, or else why not."""
        return self._cache.report

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        inputs_of, program = self._latest
        try:
            if (inputs := inputs_of(args, kwargs)) is not False:
                return program(inputs)
            if self._cache.stopped or current().watch or differentiating.get():
                why = None if self._cache.stopped else _INSIDE
            else:
                return self._run_compiled(args, kwargs)
        except Uncompilable as error:
            why = error.with_traceback(None)
        result = self._function(*args, **kwargs)
        if why:
            self._latest = _NO_LATEST
            self._cache.ran_uncompiled(why)
        return result

    def _run_compiled(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._latest = _NO_LATEST
        items, rebuild = tree.flatten((args, kwargs))
        for x in items:
            if (
                hasattr(type(x), "__array__")
                and not isinstance(x, _BY_VALUE)
                and not is_traceable(x)
            ):
                what = (
                    f"{x.dtype} array of shape {x.shape}"
                    if type(x) is np.ndarray
                    else type(x).__name__
                )
                raise Uncompilable(f"an argument is a {what}", "call")
        nesting, program = tree.nesting_of((args, kwargs)), None
        while program is None:  # Each further round has loosened or pinned something, for good.
            traced = self._inputs.among(items)
            key = current().recording, training.get(), nesting, *map(_signature, items, traced)
            program = self._cache.get(key)
            if program is None or not program.holds():
                with compiling:
                    changes = program.checks.failures() if program else []
                    loosened = self._inputs.learn(items, changes)
                    call = items, traced, rebuild, nesting
                    program = None if loosened else self._compile(key, call, changes)

        inputs = [x for x, is_input in zip(items, traced, strict=True) if is_input]
        values = [x for x in inputs if isinstance(x, Value)]
        if values and len(set(values) - program.leaves) < len(values):
            raise Uncompilable("it has one value under two names", "call")
        result = program([x for x in inputs if not isinstance(x, Value)], values)
        if not values:
            if program not in self._quick_tests:
                self._quick_tests[program] = _quick_test(args, kwargs, traced, program)
            self._latest = self._quick_tests[program], program
        return result

    def _compile(self, key: Any, call: Any, changes: list[Any]) -> Program | None:
        """None if something that was to be an input must be fixed after all."""
        items, traced, rebuild, nesting = call
        fixed = [x for x, is_input in zip(items, traced, strict=True) if not is_input]
        live: list[Place] = []

        def record() -> Recording:
            reads = Reads(self._function, fixed, self._library_only)
            live.extend(self._inputs.live_places(reads))
            recording = Recording(reads, live)
            pairs = zip(items, traced, strict=True)
            given = [recording.argument(x) if is_input else x for x, is_input in pairs]
            recording.run(lambda: _call(self._function, rebuild(given), given, nesting))
            return recording

        # An integer that could not become an input needs a program for each of its values.
        pinned = any(isinstance(place, int) for place in self._inputs.pinned)
        cause = f"`{subject(changes[0])}`" if changes else "an integer argument" if pinned else None
        self._quick_tests.clear()
        try:
            return self._cache.add(key, record, cause, fixed)
        except (TraceError, Uncompilable) as error:
            setup = isinstance(error, Uncompilable) and error.scope == "setup"
            if not setup and self._inputs.pin(items, live):
                return None
            raise

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        """Machine code is not saved; the copy compiles again."""
        name = getattr(self._function, "__qualname__", "")
        if getattr(self._function, "__globals__", {}).get(name) is self:
            return name
        return Compiled, (self._function, self._library_only)


_BY_VALUE = (Value, np.bool_, np.str_)
_INSIDE = Uncompilable("it ran inside a transform, detect_anomaly or jit", "call", expected=True)


def _call(function: Callable[..., Any], nested: Any, given: list[Any], nesting: Any) -> Any:
    """Call `function` on copies of the caller's lists and dicts, which it must not change."""
    if tree.nesting_of(nested) != nesting:
        raise Uncompilable("an argument is a subclass of list, tuple or dict")
    result = function(*nested[0], **nested[1])
    after = tree.flatten(nested)[0]
    if tree.nesting_of(nested) != nesting or any(map(operator.is_not, after, given)):
        raise Uncompilable("it changes a list or a dict that is an argument")
    return result


def _signature(x: Any, is_input: bool) -> Any:
    """What a program may assume of an argument."""
    if isinstance(x, Value):
        return (x.shape, x.dtype, type(x.payload), x.tracked, x.label) if is_input else id(x)
    if isinstance(x, np.ndarray) and is_input:
        return kind_of(x) if x.nbytes > SMALL else (x.shape, x.dtype)
    if is_input:
        return type(x)
    return (type(x), x) if isinstance(x, int | str | np.integer | None) else id(x)


def _quick_test(args: Any, kwargs: Any, traced: list[bool], program: Program) -> Callable[..., Any]:
    """A function that gives the inputs of a call like this one, while `program` holds, or False."""
    checks, flags, inputs, names = Checks(), iter(traced), [], (f"a{i}" for i in count())
    checks.add(None, "{0}() is {1} and not {2}()", current, current(), differentiating.get)
    checks.add(None, "{0}() is {1}", training.get, training.get())

    def visit(a: str, x: Any) -> None:
        if isinstance(x, dict | list | tuple):
            keys = [*x] if isinstance(x, dict) else range(len(x))
            if isinstance(x, dict):
                checks.add(
                    None,
                    f"[*{a}] == {{0}} and [*map(type, {a})] == {{1}}" if x else f"not {a}",
                    keys,
                    [*map(type, x)],
                )
            else:
                checks.add(None, f"len({a}) == {{0}}", len(x))
            for key in keys:
                checks.add(
                    None, f"type({(name := next(names))} := {a}[{{0}}]) is {{1}}", key, type(x[key])
                )
                visit(name, x[key])
        elif not next(flags):
            checks.add(
                None, f"{a} is {{0}}" if _signature(x, False) == id(x) else f"{a} == {{0}}", x
            )
        else:
            inputs.append(a)
            if type(x) is int:
                checks.add(None, f"abs({a}) < {{0}}", LARGEST_INTEGER)
            if isinstance(x, np.ndarray):
                checks.add(None, f"{a}.shape == {{0}} and {a}.dtype == {{1}}", x.shape, x.dtype)
                if x.nbytes > SMALL:
                    checks.add(None, f"{a}.strides == {{0}} and {a}.flags.aligned", x.strides)

    visit("args", args)
    visit("kwargs", kwargs)
    checks.extend(program.checks)
    return checks.function("args, kwargs", f"[{', '.join(inputs)}]")


def jit(function: Callable[..., Any]) -> Compiled:
    """Compile a function, or a whole training step, to native code.

    Each call gives the results of calling `function` once, and leaves the same `.data` and
    `.grad` on the leaves that it uses. Arguments are numbers, arrays and values, or lists, tuples
    and dicts of them; new shapes or dtypes compile again. A function that compiled code could not
    follow, such as one that draws random numbers or appends to a list, runs uncompiled with one
    `UncompiledWarning`. `.report()` says what happened in the latest call.

    Raises:
        TraceError: On a call, if the function branches on an array, turns one into a plain
            number, or changes an argument in place.
    """
    if not callable(function):
        raise TypeError(f"jit takes a function, not {type(function).__name__}")
    return Compiled(function)
