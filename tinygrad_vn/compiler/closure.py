"""Finding all that a function could read besides its arguments.

The search starts from the closure cells and the globals that the function names. It follows
containers, the attributes that any of the code found names, and the user's own functions and
methods, to any depth, up to `MOST_PLACES` places in all.
"""

import functools
import inspect
import io
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from ..engine.node import Node
from .graph import TooLarge
from .tracer import Tracer

MOST_PLACES = 20_000
MISSING = object()
_PACKAGE = __name__.split(".")[0]
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_LEAVES = (int, float, str, bytes, Node, Tracer, np.ndarray, np.generic, type(None))
_INTROSPECTION = ("getattr", "vars", "__dict__")
_SOURCES_OF_CHANCE = ("default_rng", "RandomState", "Random", "SystemRandom", "urandom", "secrets")
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


@dataclass(eq=False)
class Place:
    """`holder[key]`, or with `attribute` `holder.key`, and what it holds."""

    name: str
    holder: Any
    key: Any
    attribute: bool
    content: Any
    inherited: bool = False  # A class attribute, which setting would hide.

    @property
    def address(self) -> tuple[int, Any]:
        return id(self.holder), self.key

    def get(self) -> Any:
        try:
            return getattr(self.holder, self.key) if self.attribute else self.holder[self.key]
        except (AttributeError, LookupError, ValueError):
            return MISSING

    def set(self, content: Any) -> None:
        if self.attribute:
            setattr(self.holder, self.key, content)
        else:
            self.holder[self.key] = content

    @property
    def is_settable(self) -> bool:
        if self.inherited:
            return False
        with suppress(AttributeError, TypeError):
            self.set(self.get())
            return True
        return False


def _is_ours(x: Any) -> bool:
    return (getattr(x, "__module__", None) or "").split(".")[0] == _PACKAGE


class Closure:
    """The places that a function and its fixed arguments lead to.

    Attributes:
        containers: Each list, dict and deque with its name, since their lengths matter too. The
            `__dict__` of each object of the user's is among them.
        namespaces: The `__dict__` of each of the library's objects, which gains what layers build.
        opaque: Sets, and arrays of other libraries, which can only be compared whole.
        names: Every name in the user's code, and every text there that could be one.
        has_iterator: Whether it holds one. No check can tell how far that has been used.
    """

    def __init__(self, function: Any, arguments: list[Any], skip: Sequence[Any] = ()) -> None:
        self.places: list[Place] = []
        self.containers: list[tuple[str, Any]] = []
        self.namespaces: list[tuple[str, Any]] = []
        self.has_iterator = False
        self.opaque: list[tuple[str, Any]] = []
        self.generators: dict[str, Any] = {"random": random, "np.random": np.random}
        self.names: set[str] = set()
        self._home = (getattr(function, "__module__", None) or "").split(".")[0]
        self._seen: dict[Any, Any] = {id(x): x for x in skip}
        self._objects: list[tuple[str, Any]] = []
        self._queue = deque([(getattr(function, "__name__", "f"), function)])
        self._queue += [("an argument", x) for x in arguments]
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
            for name, owner in self._objects:  # New code may name more of their attributes.
                self._visit_attributes(name, owner)
        for name, owner in self._objects:
            if type(own := getattr(owner, "__dict__", None)) is not dict:
                continue
            if _is_ours(type(owner)):
                self.namespaces.append((name, own))
            elif isinstance(owner, SimpleNamespace) or self._is_users(type(owner).__module__):
                self.containers.append((name, own))

    @property
    def may_seed_itself(self) -> bool:
        """Whether the code names a source of random numbers whose state cannot be watched."""
        return not self.names.isdisjoint(_SOURCES_OF_CHANCE)

    def _is_users(self, module_name: str | None) -> bool:
        """Installed packages are not searched, except the one that the function is from."""
        top = (module_name or "").split(".")[0]
        if top in (_PACKAGE, "numpy") or top in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(top), "__file__", None) or ""
        return top == self._home or not file.startswith(_INSTALLED)

    def _add(
        self, name: str, holder: Any, key: Any, attribute: bool = False, inherited: bool = False
    ) -> None:
        place = Place(name, holder, key, attribute, None, inherited)
        if place.address not in self._seen and (content := place.get()) is not MISSING:
            if len(self.places) >= MOST_PLACES:
                raise TooLarge
            place.content = self._seen[place.address] = content
            self.places.append(place)
            self._queue.append((name, content))

    def _visit(self, name: str, x: Any) -> None:
        if isinstance(x, _LEAVES) or id(x) in self._seen:
            return
        self._seen[id(x)] = x
        if isinstance(x, list | tuple | dict | deque | MappingProxyType):
            if isinstance(x, list | dict | deque):
                self.containers.append((name, x))
            for key in x if isinstance(x, dict | MappingProxyType) else range(len(x)):
                self._add(f"{name}[{'…' if isinstance(key, Node) else repr(key)}]", x, key)
            if type(x) not in (list, tuple, dict):  # A subclass may have methods and attributes.
                self._objects.append((name, x))
        elif isinstance(x, FunctionType):
            self._visit_function(x)
            if vars(x):
                self._objects.append((name, x))
        elif isinstance(x, BuiltinMethodType):
            self._queue.append((name, x.__self__))
        elif isinstance(x, Iterator) and not isinstance(x, io.IOBase):
            self.has_iterator = True
        elif isinstance(x, MethodType):
            self._queue += [("self", x.__self__), (name, x.__func__)]
        elif isinstance(x, functools.partial):
            self._queue += [(name, part) for part in (x.func, x.args, x.keywords)]
        elif isinstance(x, property):
            self._queue.append((name, x.fget))
        elif isinstance(x, _GENERATORS):
            self.generators[name] = x
        elif isinstance(x, set) or (
            hasattr(type(x), "__array__") and not self._is_users(type(x).__module__)
        ):
            self.opaque.append((name, x))
        elif (inner := inspect.getattr_static(x, "__wrapped__", None)) is not None:
            self._queue.append((name, getattr(x, "__wrapped__", inner)))
            if self._is_users(type(x).__module__):  # A decorator that is written as a class.
                self._objects.append((name, x))
        elif not isinstance(x, ModuleType) or self._is_users(x.__name__):
            self._objects.append((name, x))

    def _visit_function(self, f: FunctionType) -> None:
        for name, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True):
            self._add(name, cell, "cell_contents", attribute=True)
        if self._is_users(f.__globals__.get("__name__")):
            names = set(_names_in(f.__code__))
            self.names |= names
            for name in sorted(names & f.__globals__.keys()):
                self._add(name, f.__globals__, name)
            package = f.__globals__.get("__package__")
            for name in sorted(names):  # It may import inside its body.
                modules = (sys.modules.get(full) for full in (name, f"{package}.{name}"))
                self._queue += [(name, x) for x in modules if isinstance(x, ModuleType)]
            self._queue += [
                (f"a default of {f.__name__}", x) for x in (f.__defaults__, f.__kwdefaults__)
            ]

    def _visit_attributes(self, name: str, owner: Any) -> None:
        classes = owner.__mro__ if isinstance(owner, type) else type(owner).__mro__
        # The library's code is not read, so whatever it might use of its own objects counts.
        ours = [kind for kind in classes if _is_ours(kind)]
        everything = bool(ours) or not self.names.isdisjoint(_INTROSPECTION)
        if not isinstance(owner, type):
            own = getattr(owner, "__dict__", {})
            used = owner._attributes() if ours and hasattr(owner, "_attributes") else own
            for key in list(own):
                if key in self.names or (everything and key in used and not key.startswith("__")):
                    self._add(f"{name}.{key}", owner, key, attribute=True)
        for kind in classes:
            for key, member in vars(kind).items() if self._is_users(kind.__module__) else ():
                special = key.startswith("__") and key != "__init__" and callable(member)
                if not (key in self.names or special or any(key in vars(base) for base in ours)):
                    continue
                if type(member) is FunctionType:
                    self._add(f"{name}.{key}", kind, key, attribute=True)
                elif hasattr(type(member), "__get__") and type(member) is not MemberDescriptorType:
                    if id(member) not in self._seen:
                        self._queue.append((f"{name}.{key}", member))
                elif not key.startswith("__"):
                    inherited = kind is not owner and type(member) is not MemberDescriptorType
                    self._add(f"{name}.{key}", owner, key, True, inherited)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, str) and constant.isidentifier():  # As in `getattr(x, "rate")`.
            yield constant
