"""Linear systems, inverses, determinants and factors. All take stacks of matrices, (…, n, n)."""

import operator
from typing import Any

import numpy as np

from ..engine.batched import RULES, broadcasting
from ..engine.op import Op
from ..engine.value import payload_of
from .helpers import array
from .reductions import product_of_others
from .registry import implements


def _per_matrix(x: Any) -> Any:
    """One number for each matrix of a stack, in a shape that broadcasts against the stack."""
    return array(x)[..., None, None]


SOLVE: Op = Op(
    "solve",
    np.linalg.solve,
    lambda g, out, a, b: -SOLVE(a.mT, g) @ out.mT,
    lambda g, out, a, b: SOLVE(a.mT, g),
    kind="opaque",
)
INV = Op("inv", np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT, kind="opaque")

# The slope of a determinant by an entry is that entry's cofactor, even if there is no inverse.


def _cofactors(a: Any) -> Any:
    a = np.asarray(a)
    det = np.linalg.det(a)
    finite = np.isfinite(a).all((-2, -1))
    singular, regular = finite & (det == 0), finite & (det != 0)
    out = np.full_like(a, np.nan)
    out[regular] = _per_matrix(det[regular]) * np.linalg.inv(a[regular]).mT
    if singular.any():
        # With A = U S Vᵀ, the cofactors of the diagonal S are plain products. The rows are first
        # brought to one size, or the rounding of large ones would drown the small.
        sizes = np.abs(a[singular]).max(-1)
        u, s, vt = np.linalg.svd(a[singular] / np.where(sizes, sizes, 1)[..., None])
        turn = _per_matrix(np.sign(np.linalg.det(u @ vt)))
        scaled = turn * (u * product_of_others(s)[..., None, :]) @ vt
        out[singular] = product_of_others(sizes)[..., None] * scaled
    return out


def _cofactors_rule(g: Any, out: Any, a: Any) -> Any:
    """A determinant is linear in each row, so put each row of `g` in turn in that row's place."""
    row = np.eye(a.shape[-1], dtype=bool)[..., None]
    swapped = np.where(row, g[..., None, :, :], a[..., None, :, :])
    return np.where(row, 0, COFACTORS(swapped)).sum(-3)


def _logabsdet_rule(g: Any, out: Any, a: Any) -> Any:
    singular = _per_matrix(out == -np.inf)
    inverse = INV(np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a))
    return _per_matrix(g) * np.where(singular, np.nan, inverse.mT)


COFACTORS: Op = Op("cofactors", _cofactors, _cofactors_rule, kind="opaque")
DET = Op("det", np.linalg.det, lambda g, out, a: _per_matrix(g) * COFACTORS(a), kind="opaque")
LOGABSDET = Op(
    "logabsdet", lambda a: np.linalg.slogdet(a).logabsdet, _logabsdet_rule, kind="opaque"
)


def _cholesky_rule(g: Any, out: Any, a: Any) -> Any:
    """From A = L Lᵀ follows dL = L · Φ(L⁻¹ dA L⁻ᵀ). Φ keeps the lower triangle, diagonal halved."""
    n = a.shape[-1]
    phi = np.tri(n, dtype=a.dtype) - np.eye(n, dtype=a.dtype) / 2
    both = SOLVE(out.mT, SOLVE(out.mT, phi * (out.mT @ np.tril(g))).mT)
    return phi * (both + both.mT)  # NumPy reads only the lower triangle, for both sides.


CHOLESKY = Op("cholesky", np.linalg.cholesky, _cholesky_rule, kind="opaque")
RULES.update(dict.fromkeys((SOLVE, INV, COFACTORS, DET, LOGABSDET, CHOLESKY), broadcasting))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = array(a), array(b)
    return SOLVE(a, b[:, None])[..., 0] if b.ndim == 1 else SOLVE(a, b)


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    return INV(a)


@implements(np.linalg.det)
def det(a: Any) -> Any:
    return DET(a)


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    numbers = payload_of(a)
    if numbers is a:  # A bare tracer: there is no gradient to attach.
        return a.apply_unknown("linalg.slogdet", np.linalg.slogdet, (a,), {})
    return np.linalg.slogdet(numbers)._replace(logabsdet=LOGABSDET(a))


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    return CHOLESKY(a.mT).mT if upper else CHOLESKY(a)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    identity = np.linalg.matrix_power(np.zeros(a.shape, a.dtype), 0)  # Also checks the shape.
    square, out = INV(a) if n < 0 else a, None
    for place, digit in enumerate(reversed(f"{abs(operator.index(n)):b}")):
        square = square @ square if place else square
        if digit == "1":
            out = square if out is None else out @ square
    return identity if out is None else out
