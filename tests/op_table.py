"""One row for each op and NumPy function: how to call it, and on what. Tests loop over the rows."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

import tinygrad_vn as tg
from tinygrad_vn import losses
from tinygrad_vn.engine import activations, ops, pieces
from tinygrad_vn.engine.windows import FOLD, WINDOWS, Slide
from tinygrad_vn.numpy_api.linalg import COFACTORS
from tinygrad_vn.numpy_api.reductions import KNOWN_ZERO

PAIRS = [[(), ()], [(3,), ()], [(2, 3), (3,)], [(2, 1), (1, 3)]]
SINGLES = [[()], [(3,)], [(2, 3)]]
SLIDES = Slide(3, 2, before=1), Slide(4, 3, stride=2, after=1)
CUBE = [[(2, 3, 2)]]
VECTOR, MATRIX, SQUARES = [[(4,)]], [[(2, 3)]], [[(2, 2, 2)]]
BROADCAST, VECTORS, MATRICES = [[(2, 1), (3,)]], [[(3,), (2,)]], [[(2, 2), (2, 2)]]


class Row(NamedTuple):
    op: str  # The name of an op, or what follows `np.`.
    function: Callable
    shapes: list = SINGLES  # Each item is the shapes of the inputs of one case.
    positive: bool = False
    float64: bool = False  # NumPy gives float64 even from float32.


def numpy_row(name, shapes, *args, positive=False, float64=False, **options):
    """A row for `np.<name>(*inputs, *args, **options)`."""
    function = attrgetter(name)(np)
    return Row(name, lambda *xs: joined(function(*xs, *args, **options)), shapes, positive, float64)


def joined(result):
    """Several results as one vector."""
    if not isinstance(result, list | tuple):
        return result
    return np.concatenate([np.ravel(part) for part in result])


def invertible(a):
    return a + 7 * np.eye(a.shape[-1], dtype=a.dtype) if a.ndim else a


def with_nan(x):
    return np.where(x > 1, np.nan, x)


def one_hot_loss(z):
    return losses.categorical_crossentropy(tg.softmax(z), np.array([2, 0]))


ROWS = [
    Row("add", lambda a, b: a + b, PAIRS),
    Row("subtract", lambda a, b: a - b, PAIRS),
    Row("multiply", lambda a, b: a * b, PAIRS),
    Row("divide", lambda a, b: a / b, PAIRS),
    Row("power", lambda a, b: a**b, PAIRS, positive=True),
    Row("power", lambda x: x**2 + x**3 + x**-1 + 2**x),
    Row("scaled", ops.SCALED, PAIRS),
    Row("power_log", lambda a, b: ops.POWER_LOG(a, b, k=1), PAIRS, positive=True),
    Row("tanh_slope", activations.TANH_SLOPE),
    Row("sigmoid_slope", lambda x: activations.SIGMOID_SLOPE(x, tg.sigmoid(x))),
    Row("float", lambda x: ops.AS_FLOAT(x.sum()) * x, VECTOR),
    Row("known_zero", lambda x: KNOWN_ZERO(x, np.False_)),
    Row("maximum", np.maximum, PAIRS),
    Row("minimum", np.minimum, PAIRS),
    Row("where", lambda a, b: np.where(a > b, a * a, b), PAIRS),
    Row("negative", lambda x: -x),
    Row("absolute", abs),
    Row("exp", np.exp),
    Row("log", np.log, positive=True),
    Row("sqrt", np.sqrt, positive=True),
    Row("tanh", np.tanh),
    Row("sigmoid", tg.sigmoid),
    Row("relu", tg.relu),
    Row("leaky_relu", tg.leaky_relu),
    Row("windows", lambda x: WINDOWS(x, axis=0, slides=SLIDES, fill=1.5), [[(3, 4, 2)]]),
    Row("fold", lambda x: FOLD(x, axis=0, slides=SLIDES), [[(3, 2, 2, 3)]]),
    Row("softplus", tg.softplus),
    Row("gelu", tg.gelu),
    Row("softmax", tg.softmax, SINGLES[1:]),
    Row("softmax", lambda x: tg.softmax(x, axis=1), CUBE),
    Row("log_softmax", lambda x: tg.log_softmax(x, axis=0), SINGLES[1:]),
    Row("logsumexp", tg.logsumexp, SINGLES[1:]),
    Row("logsumexp", lambda x: tg.logsumexp(x, axis=(0, 2), keepdims=True), CUBE),
    Row("identity", ops.IDENTITY),
    Row("astype", lambda x: ops.ASTYPE(x, dtype=x.dtype), SINGLES[1:]),
    Row("broadcast_to", lambda x: np.broadcast_to(x, (2, 2, 3))),
    Row("reshape", lambda x: np.reshape(x, (3, -1)), CUBE),
    Row("transpose", lambda x: np.transpose(x, (1, 2, 0)), CUBE),
    Row("index", lambda x: x[1, ::-2, None], CUBE),
    Row("index", lambda x: x[[1, 0, 1], :, [0, 0, 0]], CUBE),
    Row("index", lambda x: x[np.array([False, True])], CUBE),
    Row(
        "scatter_add",
        lambda x: pieces.SCATTER(x, indices=((np.array([1, 1, 0]),),), shape=(4,)),
        [[(3,)]],
    ),
    Row("stack", lambda a, b: np.stack([a, b, a], axis=-1), [[(), ()], [(2, 3), (2, 3)]]),
    Row("concatenate", lambda a, b: np.concatenate([a, b, a], axis=1), [[(2, 1), (2, 3)]]),
    *[
        Row(reduce.__name__, function, shapes)
        for reduce in (np.sum, np.mean, np.max, np.min)
        for function, shapes in [
            (reduce, SINGLES),
            (lambda x, reduce=reduce: reduce(x, axis=1), CUBE),
            (lambda x, reduce=reduce: reduce(x, axis=(0, -1), keepdims=True), CUBE),
        ]
    ],
    Row(
        "matmul",
        lambda a, b: a @ b,
        [
            [(2, 3), (3, 2)],
            [(3,), (3, 2)],
            [(2, 3), (3,)],
            [(3,), (3,)],
            [(2, 2, 3), (3, 2)],
            [(2, 2, 3), (3,)],
            [(3,), (2, 3, 2)],
            [(1, 2, 3), (2, 3, 1)],
        ],
    ),
    Row("softmax_crossentropy", losses.CATEGORICAL_JOINED, PAIRS),
    Row("sigmoid_crossentropy", losses.BINARY_JOINED, PAIRS),
    Row(
        "binary_crossentropy",
        lambda z, t: losses.binary_crossentropy(tg.sigmoid(z), tg.sigmoid(t)),
        [[(), ()], [(3, 1), (3,)]],
    ),
    Row("crossentropy", one_hot_loss, [[(2, 3)]]),
    Row(
        "crossentropy",
        lambda z, t: losses.categorical_crossentropy(tg.softmax(z), tg.softmax(t)),
        [[(2, 3), (2, 3)]],
    ),
    # Elementwise maths
    *[
        numpy_row(name, [[(3,)]])
        for name in [
            *("sin", "cos", "arctan", "sinh", "cosh", "arcsinh", "exp2", "expm1", "cbrt"),
            *("deg2rad", "rad2deg", "radians", "degrees", "square", "reciprocal", "fabs"),
            *("positive", "conjugate", "real"),
        ]
    ],
    *[numpy_row(name, [[(3,)]], positive=True) for name in ("log2", "log10", "log1p")],
    *[
        Row(f.__name__, lambda x, f=f: f(x / 2.5), [[(3,)]])
        for f in (np.tan, np.arcsin, np.arccos, np.arctanh, np.sinc)
    ],
    Row("arccosh", lambda x: np.arccosh(1 + x), [[(3,)]], positive=True),
    *[
        numpy_row(name, BROADCAST)
        for name in ("arctan2", "hypot", "logaddexp", "logaddexp2", "copysign")
    ],
    numpy_row("float_power", BROADCAST, positive=True, float64=True),
    # The quotients stay between 2 and 3, away from the steps.
    *[
        Row(f.__name__, lambda a, b, f=f: joined(f(a + 50, 20 * np.sign(b) + b / 2)), BROADCAST)
        for f in (np.remainder, np.fmod, np.divmod)
    ],
    # Choices
    Row("clip", lambda x, low: np.clip(x, low, 2.5 + low), BROADCAST, positive=True),
    Row("clip", lambda x: np.clip(x, -1.1, 1.1), VECTOR),
    Row("select", lambda a, b: np.select([a > b, b > 0], [a * b, b], a), BROADCAST),
    Row("fmax", lambda a, b: np.fmax(with_nan(a), b), BROADCAST),
    Row("fmin", lambda a, b: np.fmin(a, with_nan(b)), BROADCAST),
    Row("heaviside", lambda a, b: np.heaviside(np.maximum(a, 0), b), BROADCAST),
    Row("nan_to_num", lambda x: np.nan_to_num(with_nan(x), nan=2.0), VECTOR),
    # Reductions and statistics
    numpy_row("amax", MATRIX, -1),
    numpy_row("amin", MATRIX, 0, keepdims=True),
    numpy_row("prod", MATRIX),
    numpy_row("prod", SQUARES, axis=(-1, 0), keepdims=True),
    numpy_row("cumsum", MATRIX),
    numpy_row("cumsum", MATRIX, axis=-2),
    numpy_row("cumprod", MATRIX),
    numpy_row("cumprod", MATRIX, axis=-1),
    *[
        numpy_row(f"{ufunc}.reduce", MATRIX)
        for ufunc in ("add", "multiply", "maximum", "minimum", "logaddexp")
    ],
    numpy_row("add.accumulate", MATRIX, axis=1),
    numpy_row("multiply.accumulate", MATRIX),
    numpy_row("subtract.outer", VECTORS),
    numpy_row("var", MATRIX, axis=-1, ddof=1),
    numpy_row("std", MATRIX),
    numpy_row("ptp", MATRIX, axis=1),
    Row("average", lambda x, w: np.average(x, -1, w), [[(2, 3), (3,)]], positive=True),
    numpy_row("median", MATRIX),
    numpy_row("median", MATRIX, axis=-1, keepdims=True),
    numpy_row("quantile", MATRIX, [0.3, 1], axis=1, float64=True),
    numpy_row("percentile", VECTOR, 40),
    numpy_row("cov", MATRIX, float64=True),
    numpy_row("corrcoef", [[(4,), (4,)]], float64=True),
    Row("nansum", lambda x: np.nansum(with_nan(x), axis=0), MATRIX),
    Row("nanmean", lambda x: np.nanmean(with_nan(x)), MATRIX),
    # Shapes
    numpy_row("reshape", MATRIX, (3, 2), order="F"),
    numpy_row("ravel", MATRIX),
    numpy_row("squeeze", [[(1, 3, 1)]], -1),
    numpy_row("expand_dims", VECTOR, (0, -1)),
    *[numpy_row(f"atleast_{n}d", [[(2,)]]) for n in (1, 2, 3)],
    numpy_row("copy", VECTOR),
    numpy_row("swapaxes", [[(1, 2, 3)]], 0, -1),
    numpy_row("moveaxis", [[(1, 2, 3)]], 0, -1),
    numpy_row("rollaxis", [[(1, 2, 3)]], 2),
    numpy_row("matrix_transpose", MATRIX),
    numpy_row("linalg.matrix_transpose", SQUARES),
    numpy_row("flip", MATRIX),
    numpy_row("flipud", MATRIX),
    numpy_row("fliplr", MATRIX),
    numpy_row("broadcast_arrays", BROADCAST),
    numpy_row("meshgrid", VECTORS),
    numpy_row("full_like", [[(2, 2), (2,)]]),
    # Picking
    numpy_row("take", MATRIX, [[2, -1], [0, 2]], axis=1),
    Row("take_along_axis", lambda a, b: np.take_along_axis(a, np.argsort(b), 1), MATRICES),
    numpy_row("sort", MATRIX),
    numpy_row("sort", MATRIX, axis=None),
    numpy_row("repeat", MATRIX, [2, 0, 1], axis=-1),
    numpy_row("tile", [[(2,)]], (2, 2)),
    numpy_row("resize", VECTOR, (2, 3)),
    numpy_row("roll", MATRIX, (1, -1), (0, 1)),
    numpy_row("rot90", MATRIX),
    numpy_row("lib.stride_tricks.sliding_window_view", MATRIX, 2, axis=1),
    numpy_row("delete", MATRIX, 1, axis=1),
    numpy_row("diagonal", SQUARES, 0, -1, 0),
    numpy_row("diag", [[(2,)], [(2, 3)]], 1),
    numpy_row("diagflat", [[(1, 2)]], -1),
    numpy_row("tril", MATRIX),
    numpy_row("triu", MATRIX, 1),
    # Joining and splitting
    *[
        Row(join.__name__, lambda a, b, join=join: join([a, b]), [[(2,), (2,)]])
        for join in (np.hstack, np.vstack, np.dstack, np.column_stack)
    ],
    numpy_row("append", VECTORS),
    Row("insert", lambda a, b: np.insert(a, [0, 2], b), VECTORS),
    Row("block", lambda a, b: np.block([[a, b], [b, a]]), [[(1, 2), (1, 1)]]),
    Row("pad", lambda x, c: np.pad(x, ((1, 0), (1, 2)), constant_values=c), [[(1, 2), (2,)]]),
    numpy_row("pad", VECTOR, (2, 5), "reflect"),
    numpy_row("split", VECTOR, [1, 3]),
    numpy_row("array_split", MATRIX, 2, axis=-1),
    numpy_row("hsplit", MATRIX, 3),
    numpy_row("vsplit", MATRIX, 2),
    numpy_row("dsplit", SQUARES, 2),
    numpy_row("unstack", MATRIX, axis=1),
    Row("apply_along_axis", lambda x: np.apply_along_axis(lambda v: v * v[0], 0, x), MATRIX),
    # Products
    numpy_row("dot", [[(1, 2), (2, 2, 2)], [(2, 3), (3,)]]),
    numpy_row("tensordot", [[(2, 3), (3, 1, 2)]], ([0, 1], [-1, 0])),
    numpy_row("inner", MATRICES),
    numpy_row("outer", VECTORS),
    numpy_row("vdot", MATRICES),
    numpy_row("vecdot", [[(2, 3), (3,)]]),
    numpy_row("linalg.vecdot", MATRICES, axis=0),
    numpy_row("kron", [[(2, 2), (2,)]]),
    numpy_row("cross", [[(2, 3), (3,)]]),
    numpy_row("trace", SQUARES),
    Row("linalg.multi_dot", lambda a, b: np.linalg.multi_dot([a, b, a]), MATRICES),
    Row("einsum", lambda a, b: np.einsum("...ij,...j->...i", a, b), [[(2, 1, 3), (3,)]]),
    Row("einsum", lambda a, b: np.einsum("ii,ij,kj", a, b, b), MATRICES),
    # Samples and polynomials
    numpy_row("diff", MATRIX, 2),
    numpy_row("gradient", MATRIX, 0.5),
    numpy_row("trapezoid", [[(2, 3), (3,)]]),
    numpy_row("linspace", [[(), (2,)]], 3),
    Row(
        "interp",
        lambda x, xp, fp: np.interp(x, np.sort(xp), fp),
        [[(3,), (3,), (3,)]],
        float64=True,
    ),
    numpy_row("convolve", VECTORS),
    numpy_row("convolve", [[(2,), (4,)]], "same"),
    numpy_row("correlate", VECTORS),
    numpy_row("polyval", VECTORS),
    # Linear algebra
    numpy_row("linalg.norm", MATRIX),
    numpy_row("linalg.norm", MATRIX, 3, axis=1),
    numpy_row("linalg.vector_norm", MATRIX, ord=np.inf),
    numpy_row("linalg.matrix_norm", SQUARES, ord=1),
    Row(
        "linalg.solve",
        lambda a, b: np.linalg.solve(invertible(a), b),
        [[(2, 2, 2), (2,)], [(2, 2), (2, 2, 1)]],
    ),
    Row("linalg.inv", lambda a: np.linalg.inv(invertible(a)), SQUARES),
    numpy_row("linalg.det", [[(3, 3)], [(2, 2, 2)]]),
    Row("cofactors", COFACTORS, [[(3, 3)]]),
    Row("linalg.slogdet", lambda a: joined(np.linalg.slogdet(-invertible(a))), [[(3, 3)]]),
    Row("logabsdet", lambda a: np.linalg.slogdet(invertible(a)).logabsdet, SQUARES),
    Row("linalg.cholesky", lambda a: np.linalg.cholesky(invertible(a)), [[(3, 3)]]),
    Row("linalg.cholesky", lambda a: np.linalg.cholesky(invertible(a), upper=True), SQUARES),
    Row("linalg.matrix_power", lambda a: np.linalg.matrix_power(invertible(a) / 7, -3), SQUARES),
]
CASES = [(row, shapes) for row in ROWS for shapes in row.shapes]
NAMES = [f"{row.op}-{shapes}".replace(" ", "") for row, shapes in CASES]


def sample(row, shapes, seed, dtype=np.float64):
    """Inputs well apart from each other and from 0, so that no kink is within a small step."""
    rng = np.random.default_rng(seed)
    sizes = [int(np.prod(shape)) for shape in shapes]
    entries = rng.permutation(np.linspace(0.3, 2, sum(sizes)) + rng.uniform(0, 0.02, sum(sizes)))
    if not row.positive:
        entries *= rng.choice([-1, 1], len(entries))
    parts = np.split(entries.astype(dtype), np.cumsum(sizes)[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
