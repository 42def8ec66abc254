"""What a closure held at one moment, to see what a recording changed and to undo that."""

import pickle
import random
from typing import Any

import numpy as np

from .closure import Closure, Place
from .guards import same


class Snapshot:
    """Shallow copies of the containers and objects in `closure`, and copies of its arrays.

    Args:
        traced: Places that will hold tracers, so that their arrays cannot be written to.
    """

    def __init__(self, closure: Closure, traced: list[Place]) -> None:
        self.closure = closure
        self._states = {name: _state_of(x) for name, x in closure.generators.items()}
        self._arrays = {
            place: x.copy()
            for place in closure.places
            if isinstance(x := place.content, np.ndarray) and place not in traced
        }
        sets = [(name, x) for name, x in closure.opaque if isinstance(x, set)]
        self._containers = [
            (name, x, _items(x)) for name, x in (*closure.containers, *closure.namespaces, *sets)
        ]

    def drawn_from(self) -> list[str]:
        """The names of the random generators that have moved on."""
        return [
            name
            for name, x in self.closure.generators.items()
            if pickle.dumps(_state_of(x)) != pickle.dumps(self._states[name])
        ]

    def written(self) -> list[Place]:
        """The places whose arrays have been changed in place."""
        return [p for p, copy in self._arrays.items() if p.content.tobytes() != copy.tobytes()]

    def assigned(self) -> list[Place]:
        """The places that hold something else now."""
        return [place for place in self.closure.places if not same(place.get(), place.content)]

    def resized(self) -> list[str]:
        """The names of the containers and objects that have gained or lost items."""
        return [name for name, x, items in self._containers if len(x) != len(items)]

    def restore(self) -> None:
        """Put everything back."""
        for name in self.drawn_from():
            _set_state(self.closure.generators[name], self._states[name])
        for place in self.written():
            place.content[...] = self._arrays[place]
        for _, x, items in self._containers:
            if len(x) != len(items):
                x.clear()
                if isinstance(x, dict):
                    for key, item in items:  # `update` would count the pairs, in a Counter.
                        x[key] = item
                else:
                    (x.update if isinstance(x, set) else x.extend)(items)
        for place in self.assigned():
            place.set(place.content)


def _items(container: Any) -> list[Any]:
    return list(container.items() if isinstance(container, dict) else container)


def _state_of(x: Any) -> Any:
    if isinstance(x, random.SystemRandom):
        return None
    if isinstance(x, np.random.Generator):
        return x.bit_generator.state
    return x.getstate() if hasattr(x, "getstate") else x.get_state(legacy=False)


def _set_state(x: Any, state: Any) -> None:
    if isinstance(x, np.random.Generator):
        x.bit_generator.state = state
    else:
        (x.setstate if hasattr(x, "setstate") else x.set_state)(state)
