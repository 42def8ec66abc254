"""One walk over all that a function could read or write besides its inputs.

The walk starts from the closure cells and the globals that the function uses. It follows
containers, the attributes that any of the code found names, and the user's own functions and
methods, to any depth. Whatever it does not understand is a reason to run uncompiled.
"""

import functools
import sys
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath
from types import (
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from ...engine.errors import is_ours
from ...engine.op import Op
from ...engine.value import Value
from ..errors import TooLarge, Uncompilable
from .bytecode import Name, names_in
from .known import (
    CONSTANTS,
    CONTAINERS,
    FILE_METHODS,
    PLAIN_CLASSES,
    PURE_MODULES,
    is_users,
    package_of,
)

MISSING = object()
_MOST_PLACES = 20_000
# With these, code can reach an attribute without naming it.
_ANY_ATTRIBUTE = {
    (kind, name)
    for kind in ("global", "attribute")
    for name in (
        "getattr",
        "setattr",
        "delattr",
        "vars",
        "__dict__",
        "attrgetter",
        "asdict",
        "astuple",
    )
}
_FOR_MAKING = ("__init__", "__new__", "__post_init__", "__init_subclass__", "__class_getitem__")


@dataclass(eq=False)
class Place:
    """`holder[key]`, or with `attribute` `holder.key`, and what it holds."""

    name: str
    holder: Any
    key: Any
    attribute: bool
    swappable: bool  # Whether a stand-in may be put here for a while.
    content: Any = None

    @property
    def address(self) -> tuple[int, Any]:
        return id(self.holder), self.key

    def get(self) -> Any:
        if not self.attribute and isinstance(self.holder, dict):
            return dict.get(self.holder, self.key, MISSING)
        try:
            return getattr(self.holder, self.key) if self.attribute else self.holder[self.key]
        except (AttributeError, LookupError, ValueError):
            return MISSING

    def set(self, content: Any) -> None:
        if self.attribute:
            if content is MISSING:
                delattr(self.holder, self.key)
            else:
                setattr(self.holder, self.key, content)
        elif content is MISSING:
            del self.holder[self.key]
        else:
            self.holder[self.key] = content

    def can_swap(self) -> bool:
        """Whether a stand-in can be put here. A frozen dataclass, for one, does not allow it."""
        try:
            if self.swappable:
                self.set(self.content)
        except (AttributeError, TypeError):
            return False
        return self.swappable


class Reads:
    """The places that `roots` lead to: a function, and its arguments that are no inputs.

    Attributes:
        containers: Each list, dict, set and deque, with its name and a copy.
        namespaces: The same for each object's `__dict__`.
        arrays: Each plain array, with its place, or its name if it has none.
        unknown: Names that lead straight to something that is not understood, each with a reason.
        files: Those that hold the user's code that was found.
    """

    def __init__(self, function: Any, arguments: Iterable[Any], library_only: bool = False) -> None:
        self.places: list[Place] = []
        self.containers: list[tuple[str, Any, Any]] = []
        self.namespaces: list[tuple[str, Any, Any]] = []
        self.arrays: list[tuple[Place | str, Any]] = []
        self.copies: list[tuple[Any, bytes]] = []  # Of the arrays that a guard compares.
        self.unknown: dict[Name, str] = {}
        self.files: set[str] = set()
        self._names: set[Name] = set()
        self._library_only = library_only
        self._home = package_of(getattr(function, "__module__", None))
        self._seen: dict[Any, Any] = {}
        self._classes: dict[int, Any] = {}  # Whose `__dict__` each is. A class's is read-only.
        self._objects: list[tuple[str, Any]] = []
        self._queue: deque[tuple[Place | str, Any, Name | None]] = deque()
        self._follow(getattr(function, "__name__", "f"), function)
        for x in arguments:
            self._follow(f"<{type(x).__name__}>", x)
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
                if library_only and self.files:
                    raise Uncompilable("it holds code of yours", expected=True)
            for name, owner in self._objects:  # New code may name more of their attributes.
                self._visit_attributes(name, owner)
        if self._names & _ANY_ATTRIBUTE:  # Then a line need not name the attribute that it uses.
            for (kind, key), reason in self.unknown.items():
                if kind == "attribute" and ("attribute", key) not in self._names:
                    raise Uncompilable(reason)

    def restore(self) -> None:
        """Undo what the user's code has changed since the walk. The library's changes nothing."""
        for array, copy in self.copies:
            if array.tobytes() != copy:
                array[...] = np.frombuffer(copy, array.dtype).reshape(array.shape)
        for _, x, copy in (*self.containers, *self.namespaces) if self.files else ():
            if isinstance(x, dict):
                if [*x] != [*copy]:
                    x.clear()
                    for key, item in copy.items():  # `update` would add up, in a Counter.
                        x[key] = item
            elif isinstance(x, MappingProxyType):
                for key in x.keys() - copy.keys():
                    delattr(self._classes[id(x)], key)
            elif isinstance(x, set) or len(x) != len(copy):
                x.clear()
                (x.update if isinstance(x, set) else x.extend)(copy)
        for place in self.places if self.files else ():
            if place.get() is not place.content:
                place.set(place.content)

    def _follow(self, name: str, x: Any, gate: Name | None = None) -> None:
        self._queue.append((name, x, gate))

    def _add(self, place: Place, gate: Name | None = None) -> None:
        """`gate` is the name that code has to use to reach this place, if there is one."""
        if place.address not in self._seen:  # A place has one gate, and is followed once.
            if len(self.places) >= _MOST_PLACES:
                raise TooLarge(f"it can reach over {_MOST_PLACES:,} items, as `{place.name}`")
            place.content = self._seen[place.address] = place.get()
            self.places.append(place)
            self._queue.append((place, place.content, gate))

    def _is_users(self, module: str | None) -> bool:
        return is_users(module, self._home)

    def _stop_at(self, gate: Name, reason: str) -> None:
        self.unknown[gate] = reason
        if gate[0] == "attribute":
            self.unknown["chained", gate[1]] = reason

    def _visit(self, where: Place | str, x: Any, gate: Name | None) -> None:
        name = where if isinstance(where, str) else where.name
        if type(x) in (np.ndarray, np.memmap) and not x.dtype.hasobject:
            self.arrays.append((where, x))
        elif x is MISSING or id(x) in self._seen or _is_constant(x):
            pass
        elif _is_pure_module(x) and gate and gate[0] in ("global", "cell"):
            pass  # `_take_names` has seen which of its names the code uses.
        elif isinstance(x, PurePath):
            for key in FILE_METHODS:
                self._stop_at(("attribute", key), f"it may use the file `{name}`")
        elif self._look_inside(name, x):
            self._seen[id(x)] = x
        else:
            what = (
                "" if isinstance(x, ModuleType | type) or callable(x) else f", a {type(x).__name__}"
            )
            reason = f"it uses `{name}`{what}, which jit cannot watch for changes"
            if gate is None:
                raise Uncompilable(reason, expected=self._library_only)
            self._stop_at(gate, reason)

    def _look_inside(self, name: str, x: Any) -> bool:
        """Follow what `x` leads to. False if it is not understood."""
        parts: list[Any] = []
        if isinstance(x, Value):
            self._add(Place(f"{name}.requires_grad", x, "serial", True, False))
        elif isinstance(x, ModuleType):
            if not self._is_users(x.__name__) and not _is_pure(x.__name__):
                return False
            self._objects.append((name, x))
        elif isinstance(x, FunctionType):
            return self._look_inside_function(name, x)
        elif isinstance(x, MethodType):
            self._follow("self" if name == x.__name__ else f"{name}.__self__", x.__self__)
            parts = [x.__func__]
        elif isinstance(x, functools.partial):
            parts = [x.func, x.args, x.keywords]
        elif isinstance(x, property):
            parts = [x.fget, x.fset]
        elif isinstance(x, functools.cached_property):
            parts = [x.func]
        elif self._is_plain(kind := x if isinstance(x, type) else type(x)):
            if isinstance(x, CONTAINERS):
                self._look_inside_container(name, x)
            if kind not in CONTAINERS:
                self._objects.append((name, x))
        elif hasattr(type(x), "__get__") and _is_pure(type(x).__module__):
            parts = [getattr(x, "__wrapped__", None)]  # Such as a slot, or a static method.
        elif not callable(x) or not hasattr(x, "__name__"):
            return False
        elif not isinstance(owner := getattr(x, "__self__", None), ModuleType | None):
            return _is_constant(owner) or id(owner) in self._seen or self._look_inside(name, owner)
        else:
            return _is_pure(f"{getattr(x, '__module__', '')}.{x.__name__}")
        for part in parts:
            self._follow(name, part)
        return True

    def _is_plain(self, kind: type) -> bool:
        return all(
            base in PLAIN_CLASSES or is_ours(base.__module__) or self._is_users(base.__module__)
            for base in kind.__mro__
        )

    def _look_inside_container(self, name: str, x: Any) -> None:
        keyed, mutable = (
            isinstance(x, dict | MappingProxyType),
            not isinstance(x, tuple | MappingProxyType),
        )
        if mutable:
            self.containers.append((name, x, dict(x.items()) if keyed else [*x]))
        if isinstance(x, set) or keyed:
            for item in x:
                self._follow(f"an item of {name}", item)
        for key in () if isinstance(x, set) else x if keyed else range(len(x)):
            shown = repr(key) if isinstance(key, str | int) else "…"
            self._add(Place(f"{name}[{shown}]", x, key, False, mutable and bool(self.files)))
        if isinstance(x, defaultdict):
            self._follow(name, x.default_factory)

    def _look_inside_function(self, name: str, f: FunctionType) -> bool:
        module = f.__globals__.get("__name__")
        users = self._is_users(module)
        if not users and not is_ours(module):
            self._follow(name, getattr(f, "__wrapped__", None))
            return _is_pure(f"{module}.{f.__name__}")
        for key, cell in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True):
            self._add(
                Place(key, cell, "cell_contents", True, users), ("cell", key) if users else None
            )
        if not users:
            return _is_pure(f"{module}.{f.__name__}")
        self.files.add(f.__code__.co_filename)
        self._add(Place(f"the code of {name}", f, "__code__", True, False))
        self._take_names(f)
        self._follow(f"a default of {f.__name__}", (f.__defaults__, f.__kwdefaults__))
        if vars(f):
            self._objects.append((name, f))
        return True

    def _take_names(self, f: FunctionType) -> None:
        cells = dict(zip(f.__code__.co_freevars, f.__closure__ or (), strict=True))
        for gate in sorted(names_in(f.__code__)):
            kind, (key, dot, attribute) = gate[0], gate[1].partition(".")
            if kind == "attribute":
                self._names.add(gate)
            elif kind == "import" and not gate[1].endswith("."):
                relative = f"{f.__globals__.get('__package__')}.{gate[1]}".rstrip(".")
                if imported := sys.modules.get(gate[1]) or sys.modules.get(relative):
                    self._follow(key, imported, gate)
                else:
                    self._stop_at(gate, f"it imports `{gate[1]}`")
            elif kind == "global" and not dot:
                self._names.add(gate)
                self._add(Place(key, f.__globals__, key, False, True), gate)
                if key not in f.__globals__ and key in PURE_MODULES["builtins"]:
                    self._stop_at(gate, f"it calls `{key}`")
            elif kind in ("global", "cell") and dot:
                holder, at = (
                    (f.__globals__, key) if kind == "global" else (cells.get(key), "cell_contents")
                )
                base = Place(key, holder, at, kind == "cell", False).get()
                if not _is_pure_module(base):
                    self._names.add(("attribute", attribute))
                elif not attribute:  # The module is handed on, so any attribute may be its own.
                    self._follow(key, base)
                elif not _is_pure(f"{base.__name__}.{attribute}"):
                    self._stop_at(gate, f"it uses `{gate[1]}`")
                elif ("attribute", attribute) in _ANY_ATTRIBUTE:
                    self._names.add(("attribute", attribute))

    def _visit_attributes(self, name: str, owner: Any) -> None:
        named = {key for kind, key in self._names if kind == "attribute"}
        if _is_pure_module(owner):
            for key in named & PURE_MODULES[package_of(owner.__name__)]:
                self._stop_at(("attribute", key), f"it uses `{name}.{key}`")
            return
        is_class, anything = isinstance(owner, type), bool(self._names & _ANY_ATTRIBUTE)
        classes = owner.__mro__ if is_class else type(owner).__mro__
        ours = tuple(kind for kind in classes if is_ours(kind.__module__))
        if not is_class and isinstance(own := getattr(owner, "__dict__", None), dict):
            if not isinstance(owner, ModuleType):
                self._watch_namespace(name, owner)
            # The library looks through its own objects, so all that is in them counts.
            implicit = (
                (owner._attributes() if hasattr(owner, "_attributes") else own) if ours else ()
            )
            for key in [*own]:
                if key in named or key in implicit or (anything and not ours and key[:2] != "__"):
                    by_library = bool(ours) and (ours[0] is classes[0] or key in _names_of(ours))
                    gate = None if by_library else ("attribute", key)
                    self._add(Place(f"{name}.{key}", owner, key, True, not by_library), gate)
        for kind in classes:
            if self._is_users(kind.__module__):
                self._watch_namespace(kind.__name__, kind)
                for key, member in [*vars(kind).items()]:
                    if self._runs_unnamed(owner, key, member) or key in _names_of(ours):
                        self._visit_member(name, owner, kind, key, None)
                    elif key in named or (anything and key[0] != "_"):
                        self._visit_member(name, owner, kind, key, ("attribute", key))

    def _runs_unnamed(self, owner: Any, key: str, member: Any) -> bool:
        """Whether Python may call this special method. A dataclass's name all of its fields."""
        if not key.startswith("__") or not callable(member) or isinstance(owner, type):
            return key.startswith("__") and callable(member) and key != "__repr__"
        if key == "__eq__":
            return sum(type(x) is type(owner) for _, x in self._objects) > 1
        return key not in _FOR_MAKING and key != "__repr__"

    def _visit_member(self, name: str, owner: Any, kind: type, key: str, gate: Name | None) -> None:
        member, name = vars(kind)[key], f"{name}.{key}"
        if type(member) is MemberDescriptorType and not isinstance(owner, type):
            self._add(Place(name, owner, key, True, True), gate)
        elif type(member) is FunctionType or not hasattr(type(member), "__get__"):
            self._add(Place(name, kind, key, True, gate is not None), gate)
        else:
            self._add(Place(name, self._seen[id(kind), "namespace"], key, False, False), gate)

    def _watch_namespace(self, name: str, owner: Any) -> None:
        """A new attribute may hide another, or be a write to outside state."""
        if (id(owner), "namespace") not in self._seen:
            self._seen[id(owner), "namespace"] = own = vars(owner)
            self._classes[id(own)] = owner
            self.namespaces.append((name, own, dict(own)))


@functools.cache
def _names_of(classes: tuple[type, ...]) -> set[str]:
    """The attributes that the library's `classes` define, or that their methods name."""
    members = [item for kind in classes for item in vars(kind).items()]
    functions = [getattr(x, "fget", getattr(x, "__wrapped__", x)) for _, x in members]
    used = (names_in(f.__code__) for f in functions if isinstance(f, FunctionType))
    defined = {key for key, _ in members if key[:2] != "__"}
    return defined | {key for names in used for _, key in names if key[:2] != "__"}


def _is_pure_module(x: Any) -> bool:
    return isinstance(x, ModuleType) and _is_pure(x.__name__)


def _is_pure(dotted: str) -> bool:
    top, *rest = dotted.split(".")
    return top in PURE_MODULES and PURE_MODULES[top].isdisjoint(rest)


def _is_constant(x: Any) -> bool:
    if isinstance(x, Op):
        return is_ours(x.module)
    return type(x) in (*CONSTANTS, CodeType) or isinstance(x, np.generic | np.dtype)
