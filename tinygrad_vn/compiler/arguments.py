"""The arguments of one call, taken apart."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Arguments(NamedTuple):
    """`(args, kwargs)` as a flat list, and which of its items are inputs of the program."""

    items: list[Any]
    rebuild: Callable[..., Any]
    nesting: Any
    traced: list[bool]

    @property
    def inputs(self) -> list[Any]:
        return [x for x, is_input in zip(self.items, self.traced, strict=True) if is_input]

    @property
    def fixed(self) -> list[Any]:
        return [x for x, is_input in zip(self.items, self.traced, strict=True) if not is_input]


def nesting_of(x: Any) -> Any:
    """The types and keys of nested lists, tuples and dicts, in a form that can be hashed."""
    if isinstance(x, dict):
        return type(x), *[(key, nesting_of(item)) for key, item in x.items()]
    return (type(x), *map(nesting_of, x)) if isinstance(x, list | tuple) else None
