"""Remembering the state of a model, to go back to it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..compiler import is_users
from ..engine.payload import copy_of
from ..engine.value import Value
from .module import Module, is_builtin


class Snapshot:
    """The data of all values in `owners`, and whatever else the user's own classes keep.

    Args:
        owners: Modules, with all that is inside them, and optimisers.
        settings: Also keep the attributes of the library's classes.
    """

    def __init__(self, owners: Iterable[Any], settings: bool = False) -> None:
        parts = [part for owner in owners for part in (owner, *_parts_of(owner))]
        self._values = dict.fromkeys(part for part in parts if isinstance(part, Value))
        self._owners = [
            part
            for part in parts
            if not isinstance(part, Value)
            and (settings or (not is_builtin(part) and getattr(part, "_built", True)))
        ]
        self._take()

    def again(self) -> "Snapshot":
        """A new snapshot of the same things, which saves searching for them."""
        new = object.__new__(Snapshot)
        new._values, new._owners = self._values, self._owners
        new._take()
        return new

    def _take(self) -> None:
        self.data = [copy_of(value.payload) for value in self._values]
        self._copies: dict[int, tuple[Any, Any]] = {}
        for owner in self._owners:
            self._keep(vars(owner), inside=False)
            records = getattr(owner, "_records", ())
            for name, x in vars(owner).items():
                if name not in records:
                    self._keep(x, inside=True)

    def _keep(self, x: Any, inside: bool) -> None:
        """Note how `x` is now, and with `inside` what it holds."""
        if isinstance(x, int | float | str | Module) or id(x) in self._copies:
            return
        if isinstance(x, np.ndarray) and x.flags.writeable:
            self._copies[id(x)] = x, x.copy()
        elif isinstance(x, Value):
            if x.is_leaf and x not in self._values:
                self._copies[id(x)] = x, copy_of(x.payload)
        elif isinstance(x, np.random.Generator):
            self._copies[id(x)] = x, x.bit_generator.state
        elif isinstance(x, np.random.RandomState):
            self._copies[id(x)] = x, x.get_state(legacy=False)
        elif isinstance(x, dict | list | deque | tuple):
            self._copies[id(x)] = x, dict(x) if isinstance(x, dict) else list(x)
            for item in (x.values() if isinstance(x, dict) else x) if inside else ():
                self._keep(item, inside)
        elif type(x) is SimpleNamespace or is_users(type(x).__module__):
            self._keep(getattr(x, "__dict__", None), inside)

    def is_finite(self) -> bool:
        """Whether no value holds NaN or inf."""
        return all(np.isfinite(data).all() for data in self.data)

    def restore(self) -> None:
        for x, copy in (*zip(self._values, self.data, strict=True), *self._copies.values()):
            if isinstance(x, Value):
                now = x.payload
                lent = isinstance(now, np.ndarray) and not now.flags.writeable  # By compiled code.
                if lent or not np.array_equal(now, copy):
                    x.data = copy
            elif isinstance(x, np.ndarray):
                if x.tobytes() != copy.tobytes():
                    x[...] = copy
            elif isinstance(x, np.random.Generator):
                x.bit_generator.state = copy
            elif isinstance(x, np.random.RandomState):
                x.set_state(copy)
            elif isinstance(x, dict):
                for key in x.keys() - copy.keys():
                    del x[key]
                for key, item in copy.items():
                    x[key] = item
            elif not isinstance(x, tuple):
                x.clear()
                x.extend(copy)


def _parts_of(owner: Any) -> Iterable[Any]:
    return owner.parts().values() if isinstance(owner, Module) else owner.values()


@contextmanager
def undone_on_error(
    owners: Iterable[Any], unless: Callable[[BaseException], bool] = lambda error: False
) -> Iterator[None]:
    """If the block raises, put back the settings and the state of these modules and optimisers.

    Some checks need the output's shape, and so come after the first data has built the layers.
    """
    before = Snapshot(filter(None, owners), settings=True)
    try:
        yield
    except BaseException as error:
        if not unless(error):
            before.restore()
        raise
