"""Leaving a model as it was when a request is refused half-way."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy

from .eager import EagerLoop
from .module import Module


@contextmanager
def undone_on_error(
    modules: Iterable[Module], unless: Callable[[Exception], bool] = lambda error: False
) -> Iterator[None]:
    """If the block raises, put back the attributes and values of `modules` and their optimisers.

    Some checks need the output's shape, and so come after the first data has built the layers.
    """
    parts = [part for module in modules for part in (module, *module.parts().values())]
    owners = [part for part in parts if isinstance(part, Module)]
    values = [part for part in parts if not isinstance(part, Module)]
    optimizers = [found for owner in owners if (found := getattr(owner, "optimizer", None))]
    values += [value for optimizer in optimizers for value in optimizer.state({}).values()]
    attributes = [
        (owner, {name: copy(x) if type(x) is dict else x for name, x in vars(owner).items()})
        for owner in (*owners, *optimizers)
    ]
    state = EagerLoop(values)
    data = state.read()
    try:
        yield
    except Exception as error:
        if not unless(error):
            for owner, before in attributes:
                vars(owner).clear()
                vars(owner).update(before)
            state.write(data)
        raise
