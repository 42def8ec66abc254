"""What the user's own layers keep outside their weights, in a form for the model file."""

from types import ModuleType
from typing import Any

import numpy as np

from ..engine import tree
from ..engine.value import Value
from .data import Array
from .module import Module, is_builtin

_BOOKKEEPING = ("_built", "_scratch", "input_shape")


def _own_modules(model: Module) -> dict[str, Module]:
    parts = {"": model, **model.parts()}.items()
    return {path: x for path, x in parts if isinstance(x, Module) and not is_builtin(x)}


def encoded(model: Module, arrays: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """For each layer of the user's, its plain attributes as JSON. Arrays are added to `arrays`."""
    weights = set(model.named_values().values())

    def is_made_anew(x: Any) -> bool:
        """Weights are saved already, and the constructor brings back layers and code."""
        if isinstance(x, Value):
            return x in weights
        return callable(x) or isinstance(x, ModuleType | np.dtype)

    found: dict[str, dict[str, Any]] = {}
    for path, module in _own_modules(model).items():
        for name, x in vars(module).items():
            if name in (*module._records, *_BOOKKEEPING, *module.not_saved):
                continue
            owner, items = f"{type(module).__name__}.{name}", tree.flatten(x)[0]
            if not any(map(is_made_anew, items)):
                found.setdefault(path, {})[name] = _encode(x, arrays, owner)
            elif any(isinstance(item, np.ndarray) for item in items):
                raise _refusal(owner, "mix of arrays with weights or code")
    return found


def _encode(x: Any, arrays: dict[str, Any], owner: str) -> Any:
    if x is None or type(x) in (bool, int, float, str):
        return x
    if type(x) in (list, tuple, dict):
        items = [list(pair) for pair in x.items()] if type(x) is dict else x
        return {type(x).__name__: [_encode(item, arrays, owner) for item in items]}
    if isinstance(x, np.random.Generator) and type(x.bit_generator) is np.random.PCG64:
        return {"generator": x.bit_generator.state}
    if isinstance(x, np.ndarray | np.generic | Value) and x.dtype.kind in "biuf":
        arrays[key := f"state.{len(arrays)}"] = x.payload if isinstance(x, Value) else x
        return {
            "value"
            if isinstance(x, Value)
            else "array"
            if isinstance(x, np.ndarray)
            else "number": key
        }
    raise _refusal(owner, type(x).__name__)


def _refusal(owner: str, what: str) -> TypeError:
    return TypeError(
        f"cannot save {owner}, which is a {what}. Keep a layer's state in values, arrays or "
        f"numbers. If this is no state, write not_saved = [{owner.split('.')[1]!r}] in the class."
    )


def restore(model: Module, state: dict[str, dict[str, Any]], arrays: dict[str, Array]) -> None:
    """The opposite of `encoded`."""
    modules = _own_modules(model)
    for path, attributes in state.items():
        vars(modules[path]).update({name: _decode(x, arrays) for name, x in attributes.items()})


def _decode(x: Any, arrays: dict[str, Array]) -> Any:
    if not isinstance(x, dict):
        return x
    ((kind, content),) = x.items()
    if kind == "generator":
        generator = np.random.default_rng()
        generator.bit_generator.state = content
        return generator
    if kind in ("list", "tuple", "dict"):
        return {"list": list, "tuple": tuple, "dict": dict}[kind](
            _decode(y, arrays) for y in content
        )
    array = arrays[content]
    return (
        Value(array, requires_grad=False)
        if kind == "value"
        else array
        if kind == "array"
        else array[()]
    )
