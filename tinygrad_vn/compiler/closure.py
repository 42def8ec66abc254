"""Finding all that a function could read besides its arguments.

The search starts from the closure cells and the globals that the function names. It follows
containers, the attributes that any of the code found names, and the user's own functions and
methods, to any depth, up to `MOST_PLACES` places in all.
"""

import functools
import inspect
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..engine.node import Node
from .graph import TooLarge

MOST_PLACES = 20_000
MISSING = object()
_PACKAGE = __name__.split(".")[0]
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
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
    """The places that `roots` lead to.

    Attributes:
        containers: Each list, dict and deque with its name, since their lengths matter too.
        opaque: Sets, and arrays of other libraries, which can only be compared whole.
    """

    def __init__(self, function: Any, arguments: list[Any]) -> None:
        self.places: list[Place] = []
        self.containers: list[tuple[str, Any]] = []
        self.opaque: list[tuple[str, Any]] = []
        self.generators: dict[str, Any] = {"random": random, "np.random": np.random}
        self.names: set[str] = set()
        self._home = (getattr(function, "__module__", None) or "").split(".")[0]
        self._seen: dict[Any, Any] = {}
        self._objects: list[tuple[str, Any]] = []
        self._queue = deque([(getattr(function, "__name__", "f"), function)])
        self._queue += [("an argument", x) for x in arguments]
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
            for name, owner in self._objects:  # New code may name more of their attributes.
                self._visit_attributes(name, owner)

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
        if isinstance(x, int | float | str | bytes | Node | np.ndarray | np.generic | None):
            return
        if id(x) in self._seen:
            return
        self._seen[id(x)] = x
        if isinstance(x, list | tuple | dict | deque):
            if not isinstance(x, tuple):
                self.containers.append((name, x))
            for key in x if isinstance(x, dict) else range(len(x)):
                self._add(f"{name}[{'…' if isinstance(key, Node) else repr(key)}]", x, key)
        elif isinstance(x, FunctionType):
            self._visit_function(x)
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
            self._queue += [
                (f"a default of {f.__name__}", x) for x in (f.__defaults__, f.__kwdefaults__)
            ]

    def _visit_attributes(self, name: str, owner: Any) -> None:
        classes = owner.__mro__ if isinstance(owner, type) else type(owner).__mro__
        # The library's code is not read, so whatever it might use of its own objects counts.
        ours = [kind for kind in classes if _is_ours(kind)]
        everything = bool(ours) or not self.names.isdisjoint(("getattr", "vars", "__dict__"))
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
                if hasattr(type(member), "__get__") and type(member) is not MemberDescriptorType:
                    if id(member) not in self._seen:
                        self._queue.append((f"{name}.{key}", member))
                elif not key.startswith("__"):
                    inherited = kind is not owner and type(member) is not MemberDescriptorType
                    self._add(f"{name}.{key}", owner, key, True, inherited)

    def random_states(self) -> dict[str, str]:
        """The state of each random generator, to see afterwards whether it was drawn from."""
        return {name: _random_state(x) for name, x in self.generators.items()}


def _random_state(x: Any) -> str:
    if isinstance(x, random.SystemRandom):
        return ""
    with np.printoptions(threshold=sys.maxsize):
        if isinstance(x, np.random.Generator):
            return repr(x.bit_generator.state)
        return repr(x.getstate() if hasattr(x, "getstate") else x.get_state())


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
