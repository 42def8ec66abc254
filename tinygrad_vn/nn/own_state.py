"""What the user's own layers keep outside their weights, in a form for the model file."""

import copy
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import chain, repeat
from types import ModuleType
from typing import Any

import numpy as np

from ..engine import tree
from ..engine.op import Op
from ..engine.value import Value, payload_of
from .data import Array
from .module import Module, is_builtin

_BOOKKEEPING = ("_built", "_scratch", "input_shape")


def _own_modules(model: Module) -> dict[str, Module]:
    """The user's layers and all the layers inside them, by their paths."""
    modules = {path: x for path, x in {"": model, **model.parts()}.items() if isinstance(x, Module)}
    own = [x for x in modules.values() if not is_builtin(x)]
    inside = {id(x) for module in own for x in (module, *module.parts().values())}
    return {path: x for path, x in modules.items() if id(x) in inside}


def _attributes(module: Module) -> dict[str, Any]:
    """Those that may have changed since the constructor: in a built-in layer, its settings."""
    skipped = (*module._records, *_BOOKKEEPING, *module.not_saved)
    names = module.config() if is_builtin(module) else vars(module)
    return {name: x for name, x in vars(module).items() if name in names and name not in skipped}


def _is_made_anew(x: Any) -> bool:
    """Trained weights are saved already, and the constructor brings back layers and code."""
    if isinstance(x, Value):
        return x.tracked and x.is_leaf
    named_code = callable(x) and hasattr(x, "__name__")
    return named_code or isinstance(x, Module | Op | partial | ModuleType | np.dtype)


def encoded(model: Module, arrays: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """For each layer of the user's, its plain attributes as JSON. Arrays are added to `arrays`."""
    found: dict[str, dict[str, Any]] = {}
    for path, module in _own_modules(model).items():
        kind = type(module)
        for name in (name for base in kind.__mro__ for name in vars(base).get("__slots__", ())):
            if name not in module.not_saved:
                raise _refusal(f"{kind.__name__}.{name}", "slot")
        for name, x in _attributes(module).items():
            if not all(map(_is_made_anew, tree.flatten(x)[0] or [None])):
                found.setdefault(path, {})[name] = _encode(x, arrays, f"{kind.__name__}.{name}")
    return found


def code_of(model: Module) -> dict[str, dict[str, str]]:
    """For each layer of the user's, the names of the functions and layers that it holds."""
    return {
        path: {name: names for name, x in _attributes(module).items() if (names := _code_in(x))}
        for path, module in _own_modules(model).items()
    }


def _code_in(x: Any) -> str:
    code = [y for y in tree.flatten(x)[0] if _is_made_anew(y) and not isinstance(y, Value)]
    return ", ".join(map(_name_of, code))


def _name_of(code: Any) -> str:
    if isinstance(code, partial):
        return _name_of(code.func)
    if isinstance(code, Module):
        return type(code).__name__
    name = code.name if isinstance(code, Op | np.dtype) else code.__name__
    return ".".join(code.__qualname__.split(".")[-3:]) if name == "<lambda>" else str(name)


def require_same_code(model: Module, saved: dict[str, dict[str, str]]) -> None:
    """A file holds no code, so what the constructors bring back must be what was in use."""
    modules = _own_modules(model)
    for path, attributes in saved.items():
        for name, then in attributes.items():
            module = modules.get(path)
            if hasattr(module, name) and (now := _code_in(getattr(module, name))) != then:
                raise ValueError(
                    f"{type(module).__name__}.{name} was {then} when the model was saved, but its "
                    f"constructor gives {now or 'no code'}. Make the model as it was then, and "
                    "call its load_weights with this file."
                )


def _encode(x: Any, arrays: dict[str, Any], owner: str) -> Any:
    if x is None or type(x) in (bool, int, float, str):
        return x
    if _is_made_anew(x):
        return {"anew": None}
    if isinstance(x, dict):
        return {"dict": [[_encode(y, arrays, owner) for y in pair] for pair in x.items()]}
    if type(x) in (list, tuple, deque, slice, range):
        items = (x.start, x.stop, x.step) if type(x) in (slice, range) else x
        return {type(x).__name__: [_encode(item, arrays, owner) for item in items]}
    if isinstance(x, np.random.Generator) and type(x.bit_generator) is np.random.PCG64:
        return {"generator": x.bit_generator.state}
    if isinstance(x, np.ndarray | np.generic | Value) and x.dtype.kind in "biuf":
        kind = (
            "value" if isinstance(x, Value) else "array" if isinstance(x, np.ndarray) else "number"
        )
        others = (y for key, y in arrays.items() if key.startswith("state."))
        if kind == "array" and any(np.may_share_memory(x, y) for y in others):
            raise _refusal(owner, "view of another array")
        arrays[key := f"state.{len(arrays)}"] = payload_of(x)
        return {kind: key}
    raise _refusal(owner, type(x).__name__)


def _refusal(owner: str, what: str) -> TypeError:
    return TypeError(
        f"cannot save {owner}, which is a {what}. Keep a layer's state in values, arrays or "
        f"numbers. If this is no state, write not_saved = [{owner.split('.')[1]!r}] in the class."
    )


def restore(
    model: Module, state: dict[str, dict[str, Any]], arrays: dict[str, Array], keep_settings: bool
) -> None:
    """The opposite of `encoded`. `keep_settings` leaves out the arguments of each constructor."""
    modules = _own_modules(model)
    for path, attributes in state.items():
        own, settings = vars(modules[path]), modules[path].config() if keep_settings else {}
        for name, x in attributes.items():
            if name not in settings or isinstance(own.get(name), Value | np.ndarray):
                own[name] = _decode(x, own.get(name), arrays)


def _decode(x: Any, old: Any, arrays: dict[str, Array]) -> Any:
    """`old` is what the new layer has in this place."""
    if not isinstance(x, dict):
        return x
    ((kind, content),) = x.items()
    if kind == "anew":
        return old
    if kind == "generator":
        generator = np.random.default_rng()
        generator.bit_generator.state = content
        return generator
    if kind == "dict":
        new = copy.copy(old) if isinstance(old, dict) else {}
        keys, before = [_decode(key, None, arrays) for key, _ in content], dict(new)
        new.clear()
        for key, (_, item) in zip(keys, content, strict=True):
            new[key] = _decode(item, before.get(key), arrays)
        return new
    if kind in _SEQUENCES:
        olds = chain(old if isinstance(old, list | tuple | deque) else (), repeat(None))
        return _SEQUENCES[kind](
            [_decode(*pair, arrays) for pair in zip(content, olds, strict=False)], old
        )
    array = arrays[content]
    if kind != "value":
        return array if kind == "array" else array[()]
    if (
        not isinstance(old, Value)
        or not old.is_leaf
        or (old.shape != array.shape and not old.tracked)
    ):
        return Value(array, requires_grad=False)
    old.data = array
    return old


_SEQUENCES: dict[str, Callable[[list[Any], Any], Any]] = {
    "list": lambda items, old: items,
    "tuple": lambda items, old: tuple(items),
    "deque": lambda items, old: deque(items, getattr(old, "maxlen", None)),
    "slice": lambda items, old: slice(*items),
    "range": lambda items, old: range(*items),
}
