"""One row for each op: how to call it, and on what. Generic tests loop over the rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import tinygrad_vn as tg
from tinygrad_vn import losses
from tinygrad_vn.engine import ops

PAIRS = [[(), ()], [(3,), ()], [(2, 3), (3,)], [(2, 1), (1, 3)]]
SINGLES = [[()], [(3,)], [(2, 3)]]
CUBE = [[(2, 3, 2)]]


class Row(NamedTuple):
    op: str
    function: Callable
    shapes: list = SINGLES
    positive: bool = False


def one_hot_loss(z):
    return losses.categorical_crossentropy(tg.softmax(z), np.array([2, 0]))


ROWS = [
    Row("add", lambda a, b: a + b, PAIRS),
    Row("subtract", lambda a, b: a - b, PAIRS),
    Row("multiply", lambda a, b: a * b, PAIRS),
    Row("divide", lambda a, b: a / b, PAIRS),
    Row("power", lambda a, b: a**b, PAIRS, positive=True),
    Row("power", lambda x: x**2 + x**3 + x**-1 + 2**x),
    Row("chain", ops.CHAIN, PAIRS),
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
        "scatter_add", lambda x: ops.SCATTER(x, index=(np.array([1, 1, 0]),), shape=(4,)), [[(3,)]]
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
    Row("matmul", np.dot, [[(2, 3), (2, 3, 2)], [(2, 3), (3,)]]),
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
