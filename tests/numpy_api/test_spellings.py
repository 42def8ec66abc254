"""The many ways to call each function. NumPy on plain arrays says what is right."""

import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tinygrad_vn as tg
from tinygrad_vn.engine import tree
from tinygrad_vn.engine.dispatch import NUMPY_FUNCTIONS, numpy_name
from tinygrad_vn.numpy_api import plain
from tinygrad_vn.testing import gradcheck, strategies

more = settings(max_examples=10 * settings().max_examples)

# Each argument's name chooses its array.
rng = np.random.default_rng(0)
ARRAYS = {
    "s": np.array(0.7),
    "v": rng.normal(size=3),
    "w": rng.normal(size=6),
    "A": rng.normal(size=(3, 3)),
    "M": rng.normal(size=(2, 3)),
    "T": rng.normal(size=(2, 3, 4)),
    "odd": np.array([[np.nan, 1, -0.0, 2], [np.inf, 3, 0, -np.inf], [5, 5, -1, 5]]),
}
CALLS = [
    # Methods and operators
    lambda M: (M.prod(), M.prod(0), M.var(ddof=1), M.std(-1, keepdims=True), M.cumsum(1)),
    lambda M: (M.clip(0), M.clip(max=0), M.clip(-0.5, 0.5), M.cumprod(), M.copy(), M.conj()),
    lambda M, v: (M.dot(v), M.argmax(), M.argmin(1), M.argsort(), M.any(), M.all(0), M.nonzero()),
    lambda T: (T.swapaxes(0, 2), T.mT, T.real, T.trace(), T.diagonal(1), T.round(1)),
    lambda M: (M.repeat(2, 0), M.take([0, 4]), M.flatten("F"), M.reshape(3, 2, order="F")),
    lambda M: (M.sum(0, None), M.mean(dtype=np.float64), M.max(axis=1, out=None)),
    lambda v: (v % 0.3, 2 % v, v // 0.3, 2 // v, divmod(v, -0.3), divmod([1, 2, 3], v)),
    lambda s: (~(s > 0), (s < 0) | (s == s), s.sum(0), s.cumsum(0), s[...], s[None], s[s > 0]),
    # Defaults that are spelt out
    lambda M: (np.sum(M, 0, None, None, True), np.max(a=M, out=None), np.std(M, 1, None, None, 1)),
    lambda M: (np.clip(M, 0, 1, None), np.median(M, overwrite_input=False), np.copy(M, order="K")),
    lambda M: (np.quantile(M, 0.3, method="linear"), np.broadcast_to(M, (1, 2, 3), subok=False)),
    lambda M: (np.sum(M, dtype=np.float32), np.cumsum(M, dtype=np.float32), np.astype(M, "f4")),
    # Choices
    lambda M: (np.where(M), np.where(M, 1.0, M), np.clip(M, min=0), np.clip(M, 1, -1)),
    lambda odd: (np.nan_to_num(odd), np.nan_to_num(odd, nan=7, posinf=8, neginf=9)),
    lambda odd: (np.fmax(odd, 2), np.fmin([np.nan] * 4, odd), np.clip(odd, 0, 4)),
    lambda odd: (np.heaviside(odd, 0.5), np.copysign(1, odd), np.logaddexp(odd, odd)),
    # Statistics
    lambda odd: (np.median(odd, 1), np.median(odd), np.sort(odd, 0), np.quantile(odd[::2], 0.5, 1)),
    lambda odd: (np.nansum(odd, 0), np.nanmean(odd, 0, keepdims=True), np.ptp(odd, 1)),
    lambda T: (np.median(T, (0, 2)), np.median(T, keepdims=True), np.var(T, (2, 0), correction=1)),
    lambda T: (np.quantile(T, [0, 0.45], (0, -1), keepdims=True), np.percentile(T, 100, 1)),
    lambda T, M: (np.average(T, (1, 0), M.T, True), np.average(M, 0, returned=True)),
    lambda M: (np.average(M, 1, [1, 2, 3], keepdims=True), np.average(M, returned=True)),
    lambda M: np.average([[1, 2, 3], [4, 5, 6]], weights=M),
    lambda M, v: (np.cov(v), np.cov(M, v, bias=True), np.cov(M, rowvar=False), np.cov(M, ddof=0)),
    lambda w: (np.cov(w, w[::-1], rowvar=False), np.cov(w[None], rowvar=False, bias=True)),
    lambda M, v: (np.corrcoef(M), np.corrcoef(v), np.corrcoef(v, 2 * v)),
    # Shapes, picking, joining
    lambda s, v: (np.atleast_2d(s, v, [1.0]), np.hstack([s, v, 1]), np.vstack([v, [1, 2, 3]])),
    lambda M: (np.stack(M, 1), np.concatenate(M), np.concatenate([M, [1.0]], None), np.hstack(M)),
    lambda s, v: (np.stack([[s, s], [1, s]][0]), np.concatenate([v, [s, 2]]), np.dot([s, 1, s], v)),
    lambda v, w: (np.meshgrid(v, w, [1.0], indexing="ij"), np.meshgrid(v, w, sparse=True)),
    lambda T: (np.moveaxis(T, [0, 1], [-1, 0]), np.flip(T, (0, -1)), np.rot90(T, -1, (2, 0))),
    lambda M: (
        np.take(M, 4),
        np.take(M, [7, -9], mode="wrap"),
        np.take(M, [7, -9], 1, mode="clip"),
    ),
    lambda M: (
        np.take(M, [True, False]),
        np.take(M, [], 1),
        np.take_along_axis(M, np.arange(2), None),
    ),
    lambda T: np.take_along_axis(T, np.array([[[1, 0]]]), -1),
    lambda M, s: (np.tile(s, 3), np.tile(M, (2, 1, 0)), np.repeat(s, 2), np.roll(M, 4)),
    lambda M, v: (
        np.insert(M, 1, v, 0),
        np.insert(v, 1, 9),
        np.append(M, [v], 0),
        np.delete(v, [0]),
    ),
    lambda A, v: (np.block([[A, v[:, None]], [v, 1]]), np.diag(A, -5), np.tril(v), np.resize(v, 0)),
    lambda M: [np.pad(M, ((4, 0), (1, 7)), mode) for mode in ("edge", "symmetric", "wrap")],
    lambda M: (np.pad(M, 1), np.pad(M, (0, 2), constant_values=((1, 2), (3, 4))), np.pad(M, 0)),
    lambda w: (np.split(w, 3), np.split(w, [4, 2, 9]), np.array_split(w, 8), np.hsplit(w, [-1])),
    lambda T: [np.apply_along_axis(f, 1, T) for f in (np.sum, np.diag, np.sort)],
    lambda M: (np.full_like(M, 2), np.full_like(M, 2.5, int), np.full_like(M, 1, shape=4)),
    # Products
    lambda s, T, M: (np.dot(s, M), np.dot(M, T), np.inner(M, s), np.inner(T, T), np.outer(M, s)),
    lambda T, M: (np.tensordot(M, T), np.tensordot(M, T, 0), np.tensordot(T, M, (1, -1))),
    lambda T, M, s: (np.kron(M, T), np.kron(T, M), np.kron(s, M), np.trace(T, -1, 2, 1)),
    lambda M, A: (np.cross(M.T, A[0], axisa=0, axisc=0), np.cross(A, A.T, axis=0)),
    lambda M, A: (np.vecdot(M, M, axis=0), np.linalg.multi_dot([M[0], A, A, M.T])),
    lambda A: [np.einsum(s, A) for s in ("ii", "ii->i", "ji", "ij->", "...j->j...", "Ba", "aB")],
    lambda T, M: [
        np.einsum(s, T, M) for s in ("ijk,ij", "ij...,ij->...", "ijk, lm -> mk", "ijk,ij->ijk")
    ],
    lambda T, v: (np.einsum("ijk,j,ijl,->lk", T, v, T, 2.0), np.einsum("i,i", v, v[:1])),
    lambda T, M: (np.einsum(T, [0, 1, ...], M, [0, 30]), np.einsum(M, [0, 1], [1], optimize=True)),
    lambda T: (np.einsum("iii->i", T[:, :2, :2]), np.einsum("...i,...i->...", T[:, :1], T[0])),
    # Samples and polynomials
    lambda M, s: (np.diff(M, 0), np.diff(M, 5), np.diff(M, 1, 0, s, M), np.diff(M, append=0)),
    lambda T, s: (np.gradient(T), np.gradient(T, s, 2, axis=(2, 0)), np.gradient(T, axis=1)),
    lambda T, v, s: (np.trapezoid(T, v, axis=1), np.trapezoid(T, dx=s), np.trapezoid(T, T, axis=0)),
    lambda s, v: [np.linspace(s, v, n, end) for n in (0, 1, 4) for end in (True, False)],
    lambda w, v: (np.interp(w, [-1, 0, 0.5], v), np.interp(w, [0, 0.2], [1, 2], -7, v[0])),
    lambda odd, s: (np.interp(odd, [0, 2, 5], [1, 0, 4]), np.interp([0, 1, 2], [1], s[None])),
    lambda v: np.interp([-1, 0, 0.5, 1, 2], [0, 1, 1], v),
    lambda w: [
        f(w[:m], w[-n:], mode)
        for f in (np.convolve, np.correlate)
        for mode in ("full", "same", "valid")
        for m, n in [(5, 2), (2, 5), (4, 4), (3, 6), (6, 3), (4, 5), (1, 2)]
    ],
    lambda s, v, M: (
        np.convolve(s, v),
        np.polyval([1, 2, 3], M),
        np.polyval(v, 2),
        np.polyval(M, s),
    ),
    # Linear algebra
    lambda w: [np.linalg.norm(w, p) for p in (None, 0, 1, 2, 0.5, 3, -1, np.inf, -np.inf)],
    lambda T: [np.linalg.norm(T, p, (2, 0), True) for p in ("fro", 1, -1, np.inf, -np.inf)],
    lambda T, s: (np.linalg.norm(T), np.linalg.norm(s), np.linalg.vector_norm(T, axis=(0, 2))),
    lambda A, v: (
        np.linalg.slogdet(A),
        np.linalg.solve(A, [1, 2, 3]),
        np.linalg.solve(np.eye(3), v),
    ),
    lambda A: [np.linalg.matrix_power(A, n) for n in (0, 1, 2, 5, -1)],
    # No gradient
    lambda M: (np.shape(M), np.ndim(M), np.size(M, 1), np.zeros_like(M), np.ones_like(M, int)),
    lambda A: (np.empty_like(A).shape, np.iscomplexobj(A), np.isrealobj(A), np.imag(A)),
    lambda A: (np.diag_indices_from(A), np.tril_indices_from(A, -1), np.triu_indices_from(A)),
    lambda M: (np.result_type(M, np.float32).itemsize, np.around(M, 2), np.linalg.matrix_rank(M)),
    lambda odd: [f(odd) for f in (np.isposinf, np.isneginf, np.isreal, np.iscomplex, np.argwhere)],
    lambda odd: [f(odd) for f in (np.nanargmax, np.nanargmin, np.flatnonzero, np.count_nonzero)],
    lambda w: (np.argpartition(w, 2), np.searchsorted([0, 1], w), np.digitize(w, [0, 1])),
    lambda w: [f(w, w[::-1]) for f in (np.allclose, np.isclose, np.array_equal, np.array_equiv)],
    lambda w: np.isin(w, w[:2]),
    lambda odd: [f(*[odd, 2][: f.nin]) for f in plain.UFUNCS],
]


def assert_same_trees(ours, expected):
    assert type(ours) is type(expected) or not isinstance(expected, list | tuple)
    for x, y in zip(tree.flatten(ours)[0], tree.flatten(expected)[0], strict=True):
        x = np.asarray(x.payload if isinstance(x, tg.Value) else x)
        tolerance = 1e-6 if x.dtype == np.float32 else 1e-12
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=1e-14, strict=True)


def line_of(call):
    return f"line{call.__code__.co_firstlineno}"


@pytest.mark.parametrize("call", CALLS, ids=line_of)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_call_gives_what_numpy_gives(call):
    xs = [ARRAYS[name] for name in inspect.signature(call).parameters]
    assert_same_trees(call(*map(tg.Value, xs)), call(*xs))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("lengths", [(5, 2), (2, 5), (4, 4), (3, 6), (4, 5), (1, 2)])
def test_filters_have_right_derivatives_at_any_offset(mode, lengths):
    a, v = (np.cos(np.arange(n) * n) for n in lengths)
    gradcheck(lambda a, v: (np.convolve(a, v, mode), np.correlate(a, v, mode)), a, v)


@more
@given(x=strategies.values(strategies.shapes(min_side=0)), data=st.data())
def test_any_index_picks_what_numpy_picks(x, data):
    choices = arrays.basic_indices(x.shape, allow_newaxis=True) | arrays.arrays(bool, x.shape[:2])
    if x.shape and x.size:
        choices |= arrays.integer_array_indices(x.shape)
    index = data.draw(choices)
    assert_same_trees(x[index], np.asarray(x.data)[index])
    gradcheck(lambda x: x[index] ** 2, x)


@more
@given(x=strategies.values(), keepdims=st.booleans(), data=st.data())
def test_reductions_take_any_axes(x, keepdims, data):
    axis = data.draw(st.none() | arrays.valid_tuple_axes(x.ndim))
    for reduce in (np.sum, np.mean, np.prod, np.max, np.min, np.var, np.std, np.ptp):
        assert_same_trees(
            reduce(x, axis, keepdims=keepdims), reduce(x.data, axis, keepdims=keepdims)
        )
    gradcheck(lambda x: np.prod(x, axis, keepdims=keepdims), x)


@more
@given(words=st.lists(st.text("ijk", max_size=3), min_size=1, max_size=3), data=st.data())
def test_einsum_takes_any_subscripts(words, data):
    letters = data.draw(st.permutations(sorted(set("".join(words)))))
    output = data.draw(st.sampled_from(["", "->", "->" + "".join(letters[:2])]))
    subscripts, lengths = ",".join(words) + output, {"i": 2, "j": 3, "k": 1}
    xs = [data.draw(strategies.values(tuple(lengths[c] for c in word))) for word in words]
    expected = np.einsum(subscripts, *(x.data for x in xs))
    ours = np.einsum(subscripts, *xs)
    np.testing.assert_allclose(np.asarray(ours.data), expected, atol=1e-11, strict=True)


OUTERS = [f for f in NUMPY_FUNCTIONS if numpy_name(f).endswith(".outer")]


@pytest.mark.parametrize("outer", OUTERS, ids=numpy_name)
def test_outer_pairs_every_entry_with_every_other(outer):
    a, b = abs(ARRAYS["M"]), abs(ARRAYS["v"])
    assert_same_trees(outer(tg.Value(a), b), outer(a, b))
    assert_same_trees(outer(a.tolist(), tg.Value(b)), outer(a, b))


def test_round_gives_a_plain_number():
    assert [round(tg.Value(2.567), 2), round(tg.Value(2.5))] == [2.57, 2]
    assert type(round(tg.Value(2.5))) is int
