"""Every op by its module and name. Rules are lambdas, so that is all that a pickle can hold."""

import importlib
from typing import Any
from weakref import WeakValueDictionary

_ops: WeakValueDictionary[tuple[str, str], Any] = WeakValueDictionary()


def enter(op: Any) -> None:
    _ops[op.module, op.name] = op


def pickled(op: Any) -> tuple[Any, ...]:
    latest = _ops.get((op.module, op.name))
    if id(latest) != id(op):
        raise TypeError(f"cannot pickle op {op.name!r}: a later op has taken its name")
    return _find, (op.module, op.name)


def copied(op: Any, memo: dict[int, Any]) -> Any:
    return op


def _find(module: str, name: str) -> Any:
    importlib.import_module(module)
    if (module, name) not in _ops:
        raise LookupError(f"this graph uses the op {name!r}; define it in {module} before loading")
    return _ops[module, name]
