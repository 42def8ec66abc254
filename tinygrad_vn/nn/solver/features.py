"""The features as the solver sees them: in float64, near zero, and after a column of ones."""

from collections.abc import Iterator

import numpy as np

from ..data import Array, in_blocks


class Features:
    """The matrix A = [1, X − centre] of shape (m, n + 1), which is never made whole.

    A column far from zero, such as a date, would lose its digits in every sum, so its median is
    taken off. The solver's θ, of shape (n + 1, C), goes with A: its bias is b + centre · w.

    Attributes:
        offsets: How far each column of A was moved.
        eps: The relative rounding that an entry of X may carry.
    """

    def __init__(self, X: Array, centred: bool) -> None:
        sample = np.sort(X[:: 1 + len(X) // 200].astype(np.float64), axis=0)
        low, median, high = sample[[len(sample) * k // 10 for k in (1, 5, 9)]]
        self.X, self.centre = X, np.where(centred & (abs(median) > 4 * (high - low)), median, 0)
        self.offsets = np.append(0, abs(self.centre))
        self.eps = 2.0**-23 if X.dtype == np.float32 else 2.0**-50

    def blocks(self, rows: slice = np.s_[:]) -> Iterator[tuple[slice, Array]]:
        """X − centre for `rows`, a few at a time, each block with its place among them."""
        start = 0
        for block in in_blocks(self.X[rows], max(2**18, 4 * len(self.centre) ** 2)):
            moved = block - self.centre if self.centre.any() else np.asarray(block, np.float64)
            yield slice(start, start := start + len(block)), moved

    def weighted(self, h: Array, stride: int) -> Iterator[Array]:
        """Blocks of √h · A, for every `stride`-th row."""
        for place, block in self.blocks(np.s_[::stride]):
            scaled = np.empty((len(block), 1 + len(self.centre)))
            scaled[:, 0] = np.sqrt(h[place])
            np.multiply(block, scaled[:, :1], out=scaled[:, 1:])
            yield scaled

    def times(self, theta: Array) -> Array:
        """A θ, stored column by column, which makes sums over the classes several times quicker."""
        z = np.hstack([theta[1:].T @ block.T for _, block in self.blocks()]).T
        z += theta[0]
        return z

    def pull(self, g: Array) -> Array:
        """Aᵀ g, for g of shape (m, C)."""
        by_weights = sum(g[place].T @ block for place, block in self.blocks())
        return np.column_stack([g.sum(axis=0), by_weights]).T

    def ranges(self) -> Array:
        """How far apart the entries of each column of A lie, if by more than rounding."""
        ranges = np.append(0, self.X.max(axis=0).astype(np.float64) - self.X.min(axis=0))
        return np.where(ranges > 8 * self.eps * self.offsets, np.minimum(ranges, 1e150), 0)
