"""Nested lists, tuples and dicts, taken apart and put together again."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any


def flatten(tree: Any) -> tuple[list[Any], Callable[[Iterable[Any]], Any]]:
    """The items of `tree`, and a function that nests other items in the same way."""
    if not isinstance(tree, _BRANCHES):
        return [tree], lambda new: next(iter(new))
    if type(tree) is tuple and len(tree) == 1 and not isinstance(tree[0], _BRANCHES):
        return [*tree], lambda new: (next(iter(new)),)  # As for most functions' arguments.
    items: list[Any] = []
    shape = each(items.append, tree)

    def rebuild(new: Iterable[Any]) -> Any:
        remaining: Iterator[Any] = iter(new)
        return each(lambda _: next(remaining), shape)

    return items, rebuild


def each(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to each of its items."""
    if not isinstance(tree, _BRANCHES):
        return function(tree)
    if isinstance(tree, dict):
        return {key: each(function, branch) for key, branch in tree.items()}
    branches = [each(function, branch) for branch in tree]
    if type(tree) is tuple:
        return tuple(branches)
    return branches if isinstance(tree, list) else getattr(tree, "_make", tuple)(branches)


def nesting_of(tree: Any) -> Any:
    """The types and keys of `tree` without its items, in a form that can be hashed."""
    if isinstance(tree, dict):
        return type(tree), *[(key, nesting_of(branch)) for key, branch in tree.items()]
    return (type(tree), *map(nesting_of, tree)) if isinstance(tree, _BRANCHES) else None


_BRANCHES = (list, tuple, dict)
