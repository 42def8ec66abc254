"""Which rows each step of a run gets."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..compiler import Loop
from .data import Array


class Batches:
    """Epochs of `rows` rows, cut into batches of `size`, of which the last may be short.

    An epoch's order depends only on the seed and on the epoch's number in the model's life. So
    any steps can be replayed, and a run that is cut in two sees the same batches.
    """

    def __init__(self, rows: int, size: int, seed: int | None = None, first_epoch: int = 0) -> None:
        self.rows, self.size = rows, min(size, rows)
        self.seed, self.first_epoch = seed, first_epoch
        self.full, rest = divmod(rows, self.size)
        self.sizes = np.array([self.size] * self.full + [rest] * (rest > 0), np.float64)
        self.per_epoch = len(self.sizes)
        self._epoch, self._order = -1, np.arange(rows, dtype=np.int64)

    def between(self, start: int, stop: int) -> Iterator[Array | int]:
        """Steps `start` to `stop`, in the form that a loop's `run` takes."""
        while start < stop:
            if self.per_epoch == 1:
                yield stop - start
                return
            epoch, step = divmod(start, self.per_epoch)
            count = max(1, min(self.full - step, stop - start))
            yield self._rows(epoch)[step * self.size : (step + count) * self.size].reshape(
                count, -1
            )
            start += count

    def run(self, loop: Loop, fixed: Any, arrays: Any, start: int, stop: int) -> list[Array]:
        """Each result of the loop's step, stacked over steps `start` to `stop`."""
        parts = [*loop.run(fixed, arrays, self.between(start, stop))]
        return (
            parts[0] if len(parts) == 1 else [np.concatenate(c) for c in zip(*parts, strict=True)]
        )

    def _rows(self, epoch: int) -> Array:
        if self.seed is not None and epoch != self._epoch:
            rng = np.random.default_rng([self.seed, 1, self.first_epoch + epoch])
            self._epoch, self._order = epoch, rng.permutation(self.rows)
        return self._order
