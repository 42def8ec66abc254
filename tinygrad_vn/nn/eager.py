"""The plain way to run steps, one NumPy call after another. Compiled steps must agree with it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..engine.payload import copy_of
from ..engine.value import Value
from .data import Array


class EagerLoop:
    """Runs a step again and again on the values in `state`, as `compiler.Loop` does."""

    def __init__(self, state: Sequence[Value]) -> None:
        self.state = state

    def read(self) -> list[Any]:
        """A copy of the state's data."""
        return [copy_of(value.payload) for value in self.state]

    def write(self, data: Sequence[Any]) -> None:
        """Go on from `data`, as `read` gave it."""
        for value, new in zip(self.state, data, strict=True):
            value.data = new

    def run(
        self, step: Callable[..., Sequence[Any]], arrays: Sequence[Array], batches: Array | int
    ) -> list[Array]:
        """Call `step` on each batch, and give each of its results stacked over the calls.

        Args:
            batches: The row numbers, of shape (steps, batch size), or how many steps to take on
                the whole of `arrays`.
        """
        with np.errstate(all="ignore"):  # `fit` reports a loss that overflows, with its cause.
            if isinstance(batches, int):
                results = [step(*arrays) for _ in range(batches)]
            else:
                results = [step(*(array[rows] for array in arrays)) for rows in batches]
        return [np.array(column) for column in zip(*results, strict=True)]
