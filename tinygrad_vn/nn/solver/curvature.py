"""How a linear model's loss bends, as the matrix that turns a gradient into a Newton step."""

from contextlib import suppress
from typing import Any

import numpy as np

from ..data import Array
from .landscape import Estimate, Landscape


class Curvature:
    """The inverse of the Hessian by θ at `point`, estimated from every `stride`-th row.

    With one output that Hessian is Aᵀ diag(h) A, where h is the second derivative by z. Several
    outputs share that matrix for their mean h, until `couple` is called.

    Args:
        damping: What to add to the curvature of each row of θ.
        last: The one measured before. If it is for the same point, its sum over rows serves again.

    Attributes:
        basis: B of shape (n + 1, rank), for which B Bᵀ is the inverse. It leaves out frozen weights
            and each direction in which the columns vary by no more than their own rounding.
    """

    h: Array
    of_rows: Any
    point: Estimate
    stride: int

    def __init__(
        self,
        land: Landscape,
        point: Estimate,
        stride: int,
        damping: Array,
        last: "Curvature | None",
    ) -> None:
        self.land, self.point, self.stride, self.damped = land, point, stride, damping.any()
        if last and last.point is point and last.stride == stride:
            self.h, self.of_rows = last.h, last.of_rows
        else:
            self.h = np.concatenate(
                [
                    np.mean([bend[:, c] for c, bend in enumerate(land.bends(point, rows))], axis=0)
                    for rows in land.batches(stride)
                ]
            )
            self.of_rows = sum(block.T @ block for block in land.columns.weighted(self.h, stride))
        self.added = land.penalty_bend(point) + damping
        self.gram = self.of_rows + np.diag(self.added)
        self.basis = self._whitening()
        self.full_rank = self.basis.shape[1] == land.free.sum()
        self.coupling: Array | None = None

    def _whitening(self) -> Array:
        columns, gram = self.land.columns, self.gram
        size = np.sqrt(np.diag(gram))
        rounding = columns.eps * (size + columns.offsets * size[0])
        used = self.land.free & (size > rounding)
        size, rounding = size[used], rounding[used]
        with suppress(np.linalg.LinAlgError):
            inverse = _inverse_of_upper(np.linalg.cholesky(gram[used][:, used]).T)
            if (np.maximum(rounding, 1e-6 * size) @ abs(inverse) < 1).all():
                return _among(used, inverse)
        # Squaring has lost the digits that tell these columns apart. QR is slower, but keeps them.
        r: Any = np.diag(np.sqrt(self.added[used]))
        for block in columns.weighted(self.h, self.stride):
            r = np.linalg.qr(np.vstack([r, block[:, used]]), mode="r")
        return _among(used, _inverse_above(r, np.maximum(rounding, 1e-12 * size), int(used[0])))

    def couple(self) -> None:
        """Measure each output's own curvature, and how it depends on the others."""
        land, basis, outputs = self.land, self.basis, self.point.z.shape[1]
        hessian = np.kron(np.eye(outputs), basis.T * self.added @ basis)
        by_pair = hessian.reshape(outputs, basis.shape[1], outputs, -1)
        for rows in land.batches(self.stride):
            white = np.vstack([x @ basis[1:] + basis[0] for _, x in land.columns.blocks(rows)])
            for c, bend in enumerate(land.bends(self.point, rows)):
                lower = bend[:, : c + 1, None] * white[:, None]  # `eigh` reads only that half.
                by_pair[c, :, : c + 1] += np.tensordot(white, lower, (0, 0))
        size = np.sqrt(np.diag(hessian)) + 1e-100
        values, vectors = np.linalg.eigh(hessian / size / size[:, None])
        self.coupling = vectors / np.sqrt(np.maximum(abs(values), 1e-13)) / size[:, None]

    def solve(self, gradient: Array) -> Array:
        """H⁻¹ times an array of θ's shape."""
        white = gradient.T @ self.basis
        if self.coupling is not None:
            white = (self.coupling @ (white.ravel() @ self.coupling)).reshape(white.shape)
        step: Array = self.basis @ white.T
        return step

    def trimmed(self, theta: Array) -> Array:
        """Columns like θ's that give the same linear sums, with no part outside the basis."""
        trimmed: Array = self.basis @ (self.basis.T @ (self.gram @ theta))
        return trimmed


def _among(used: Array, rows: Array) -> Array:
    """`rows` in the places that are `used`, and zeros in the others."""
    placed = np.zeros((len(used), rows.shape[1]))
    placed[used] = rows
    return placed


def _inverse_of_upper(r: Array) -> Array:
    """The inverse of a triangle, by halves. `np.linalg.inv` does not know of the zeros."""
    if (half := len(r) // 2) < 32:
        return np.linalg.inv(r)
    top, bottom = _inverse_of_upper(r[:half, :half]), _inverse_of_upper(r[half:, half:])
    return np.block(
        [[top, -top @ r[:half, half:] @ bottom], [np.zeros_like(r[half:, :half]), bottom]]
    )


def _inverse_above(r: Array, rounding: Array, bias: int) -> Array:
    """Invert the triangle `r`, but only in directions where it exceeds its columns' `rounding`.

    The first `bias` columns, one or none, take up the others' means and are never left out.
    """
    features = r[bias:, bias:]
    _, spreads, directions = np.linalg.svd(features / rounding[bias:], full_matrices=False)
    found: Array = directions[spreads > 1].T / spreads[spreads > 1] / rounding[bias:, None]
    found[abs(found) * np.linalg.norm(features, axis=0)[:, None] < 1e-10] = 0  # Mere traces.
    if not bias:
        return found
    return np.block(
        [[1 / r[0, 0], -r[0, 1:] @ found / r[0, 0]], [np.zeros((len(found), 1)), found]]
    )
