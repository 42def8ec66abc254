"""How a call like `np.sin(v)` finds its meaning, or is refused by name."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from . import tree
from .op import Op

# NumPy function → what it means on operands. The `numpy_api` package fills this.
NUMPY_FUNCTIONS: dict[Any, Callable[..., Any]] = {}


class NotHonoured(Exception):
    """A function cannot do what an argument asks. The text names it, as in `mode='mean'`."""


class Dispatcher:
    """NumPy's two protocols for types that are not arrays."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        if not options and function in NUMPY_FUNCTIONS:
            return NUMPY_FUNCTIONS[function](*inputs)
        if "out" in options or method == "at":
            raise TypeError(
                f"np.{ufunc.__name__} cannot write a Value in place (out=, .at, or "
                "`array += value`). Write `total = total + value`."
            )
        return self._dispatch(function, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return self._dispatch(function, args, options)

    def _dispatch(self, function: Any, args: Any, options: dict[str, Any]) -> Any:
        if function not in NUMPY_FUNCTIONS:
            return self.apply_unknown(numpy_name(function), function, args, options)
        try:
            return _call(function, args, options)
        except NotHonoured as argument:
            name = f"{numpy_name(function)} with {argument}"
        return self.apply_unknown(name, function, args, options)

    def apply_unknown(self, name: str, function: Any, args: Any, options: Any) -> Any:
        """Answer a call of a NumPy function that has no meaning on operands."""
        prefix = "np." if hasattr(np, name.replace(".", " ").split()[0]) else ""
        raise TypeError(
            f"{prefix}{name} has no derivative here. Pass `value.data` if you need no gradient "
            "through it, or define it with tg.Op."
        )


def has_complex(args: Any) -> bool:
    """The meanings are written for real numbers. A value holds no others, but an operand may."""
    return any(getattr(getattr(x, "dtype", None), "kind", "") == "c" for x in tree.flatten(args)[0])


def numpy_name(function: Any) -> str:
    """The name that follows `np.`: "sin", "add.reduce" or "linalg.norm"."""
    if isinstance(function, np.ufunc):
        return function.__name__
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        return f"{ufunc.__name__}.{function.__name__}"
    return f"{function.__module__}.{function.__name__}".removeprefix("numpy.")


def _call(function: Any, args: Any, options: dict[str, Any]) -> Any:
    """Call the meaning of `function`, whose signature leaves out what it does not honour."""
    meaning = NUMPY_FUNCTIONS[function]
    if isinstance(meaning, Op):  # It would pass keywords on to NumPy, and its rules know none.
        raise NotHonoured(", ".join(f"{name}=" for name in options))
    try:
        return meaning(*args, **options)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise  # The arguments did fit, and the function itself has a complaint.

    ours, theirs = inspect.signature(meaning).parameters, _parameters(function)
    kinds = [parameter.kind for parameter in ours.values()]
    count = sum(kind < inspect.Parameter.KEYWORD_ONLY for kind in kinds)
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        count = len(args)
    names = [*theirs, *(f"argument {i + 1}" for i in range(len(theirs), len(args)))]
    given = dict(zip(names[count:], args[count:], strict=False)) | options
    for name in [name for name in given if name not in ours]:
        value, default = given.pop(name), theirs[name].default if name in theirs else None
        if name == "out" and value is not None:
            raise TypeError(f"np.{numpy_name(function)} cannot write to out=; use what it returns")
        if type(value) is not type(default) or value != default:
            raise NotHonoured(f"{name}=" if name.isidentifier() else name)
    return meaning(*args[:count], **given)


def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # Before NumPy 2.4, functions written in C have no signature.
        return {}
