"""Loss functions: `(prediction, target, reduction="mean")`, on values or plain arrays.

`reduction` is "mean", "sum", or "none" to keep the separate terms.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .engine import ops
from .engine.activations import LOG_SOFTMAX, SIGMOID, SOFTMAX, SOFTPLUS
from .engine.errors import anywhere
from .engine.op import Call, Op
from .engine.operand import Operand
from .engine.ops import LOG, SCALED, WHERE, shape_of
from .engine.payload import constant, copy_of, dtype_of, for_users
from .engine.value import Value, payload_of

__all__ = ["binary_crossentropy", "categorical_crossentropy", "mae", "mse"]

# A sigmoid or softmax rounds to exactly 0 or 1 long before its cross-entropy is large, so the
# loss is computed from their input z. The gradient still flows through ŷ, as in the lesson. Only
# where ∂L/∂ŷ · ∂ŷ/∂z would be inf · 0 does it go straight to z, by the two joined ops.

BINARY_JOINED = Op(
    "sigmoid_crossentropy",
    lambda z, y: SOFTPLUS(-abs(z)) + z * np.where(z > 0, 1 - y, -y),
    lambda out, z, y: (1 - y) * SIGMOID(z) - y * SIGMOID(-z),
    lambda out, z, y: -z,
    formulas=[lambda out, z, y: SIGMOID(z) - y, lambda out, z, y: -z],
)
BINARY = Op(
    "binary_crossentropy",
    lambda p, y, z: BINARY_JOINED(z, y),
    lambda out, p, y, z: (1 - y) / SIGMOID(-z) - y / SIGMOID(z),
    lambda out, p, y, z: -z,
    None,
    formulas=[
        lambda out, p, y, z: -(y / p - (1 - y) / (1 - p)),
        lambda out, p, y, z: LOG(1 - p) - LOG(p),
        None,
    ],
)
# With no `selects`: nothing behind a log-softmax has an infinite slope for a zero to stop.
CATEGORICAL_JOINED = Op(
    "softmax_crossentropy",
    lambda log_p, y: -SCALED(y, log_p),
    lambda out, log_p, y: -y,
    lambda out, log_p, y: -log_p,
)
CATEGORICAL = Op(
    "crossentropy",
    lambda p, y: -SCALED(y, LOG(p)),
    lambda out, p, y: -SCALED(y, np.reciprocal(p)),
    lambda out, p, y: -LOG(p),
    formulas=[lambda out, p, y: -y / p, lambda out, p, y: -LOG(p)],
    selects=[0],  # A class whose y is 0 is on no path to the loss.
)


def mse(prediction: Any, target: Any, reduction: str = "mean") -> Any:
    """The mean of (ŷ − y)², with no factor ½. Shapes match, apart from axes of length 1."""
    prediction, target = _paired(prediction, target)
    return _reduce((prediction - target) ** 2, reduction)


def mae(prediction: Any, target: Any, reduction: str = "mean") -> Any:
    """The mean of |ŷ − y|. Shapes match, apart from axes of length 1."""
    prediction, target = _paired(prediction, target)
    return _reduce(abs(prediction - target), reduction)


@np.errstate(all="ignore")  # log 0 is −inf, and counts for nothing where its y is 0.
def binary_crossentropy(prediction: Any, target: Any, reduction: str = "mean") -> Any:
    """The mean of −y log ŷ − (1 − y) log(1 − ŷ), for ŷ and y of one shape and from 0 to 1."""
    _check_probabilities(target := constant(target), "targets")
    p, y = _paired(prediction, target)
    z = _before_activation(p, SIGMOID, lambda z, call: z)
    if z is None:
        _check_probabilities(p, "predictions; pass them through a sigmoid first")
        return _reduce(-(SCALED(y, LOG(p)) + SCALED(1 - y, LOG(1 - p))), reduction)
    if not _shown(p):
        return _reduce(BINARY_JOINED(z, y), reduction)
    terms = BINARY(p, y, z)
    extreme = np.abs(z.payload) > _log_limit(p)
    return _reduce(
        WHERE(extreme, BINARY_JOINED(z, y), terms) if extreme.any() else terms, reduction
    )


@np.errstate(all="ignore")
def categorical_crossentropy(prediction: Any, target: Any, reduction: str = "mean") -> Any:
    """The mean over samples of −Σ y log ŷ.

    `prediction` is (m, C) probabilities, or (C,) for one sample. `target` is one-hot rows or
    probabilities of that shape, or class numbers of shape (m,).
    """
    p = _real(prediction)
    shape = shape_of(p)
    if shape[-1:] in ((), (1,)):
        raise ValueError(
            f"categorical_crossentropy needs a probability for each class, but got shape "
            f"{shape}. For one output use a sigmoid and binary_crossentropy."
        )
    target = constant(target)
    if math.prod(shape_of(target)) * shape[-1] == math.prod(shape):
        target = _one_hot(target, shape)
    else:
        _check_probabilities(target, "targets")
    p, y = _paired(p, target)
    shown = isinstance(p, Value) and _shown(p)
    smallest = math.exp(-_log_limit(p))
    if shown and p.op is SOFTMAX and p.payload.min() > smallest:  # The usual case, in short.
        return _reduce(CATEGORICAL(p, y).sum(axis=-1), reduction)
    log_p = _before_activation(p, SOFTMAX, lambda z, call: LOG_SOFTMAX(z, **call.params))
    if log_p is None:
        _check_probabilities(p, "predictions; pass them through a softmax first")
        terms = CATEGORICAL(p, y)
    elif shown:
        extreme = (p.payload <= smallest) & (y.tracked | (y.payload != 0))
        terms = CATEGORICAL(p, y)
        terms = WHERE(extreme, CATEGORICAL_JOINED(log_p, y), terms) if extreme.any() else terms
    else:
        terms = CATEGORICAL_JOINED(log_p, y)
    return _reduce(terms.sum(axis=-1), reduction)


def _real(x: Any) -> Any:
    x = constant(x)
    return x if dtype_of(x).kind == "f" else copy_of(x)


def _paired(prediction: Any, target: Any) -> tuple[Any, Any]:
    """Both in the prediction's shape and dtype: (m, 1) against (m,) must not become m × m."""
    prediction, target = _real(prediction), constant(target)
    shape, given = shape_of(prediction), shape_of(target)
    if given != shape and [n for n in shape if n != 1] != [n for n in given if n != 1]:
        raise ValueError(f"the predictions have shape {shape}, but the targets have shape {given}")
    if 0 in shape:
        raise ValueError(f"there is no loss for an empty set: the predictions have shape {shape}")
    if given != shape:
        target = ops.RESHAPE(target, shape=shape)
    dtype = dtype_of(prediction)
    if isinstance(prediction, Value) and not isinstance(target, Value):
        return prediction, Value.wrap(copy_of(target, dtype)).named("y")
    return prediction, target if dtype_of(target) == dtype else ops.ASTYPE(target, dtype=dtype)


def _one_hot(target: Any, shape: ops.Shape) -> Any:
    labels = ops.RESHAPE(payload_of(target), shape=(*shape[:-1], 1))
    rows = labels == np.arange(shape[-1])
    if anywhere(np.count_nonzero(rows) != labels.size):
        wrong = labels[~rows.any(axis=-1)].flat[0]
        raise ValueError(f"label {wrong:g} is not one of the class numbers 0 to {shape[-1] - 1}")
    return rows


def _check_probabilities(x: Any, what: str) -> None:
    data = payload_of(x)
    if dtype_of(data).kind != "b" and anywhere((data < 0) | (data > 1)):
        raise ValueError(
            f"cross-entropy needs numbers from 0 to 1, but found {np.min(data):g} to "
            f"{np.max(data):g} in the {what}"
        )


def _before_activation(p: Any, activation: Op, take: Callable[[Value, Call], Any]) -> Any:
    """`take(z)`, rearranged as `p` was, if `p` is `activation(z)`; otherwise None."""
    moves: list[Call] = []
    node = p
    while isinstance(node, Value) and (call := node.call):
        if node.payload is not call.seen[0] and not np.array_equal(node.payload, call.seen[0]):
            return None  # Its data was changed by hand.
        if call.op is activation:
            z = call.inputs[0].as_seen(call.seen[1])
            z = take(z if p.requires_grad else Value.wrap(z.payload), call)
            for move in reversed(moves):
                z = move.op(z, **move.params)
            return z
        if call.op.kind != "move" or len(call.inputs) != 1:
            return None
        moves.append(call)
        node = call.inputs[0]
    return None


def _shown(p: Value) -> bool:
    """Whether anyone can look at ∂L/∂ŷ. Nobody can in compiled code, or with no graph."""
    return p.requires_grad and not isinstance(p.payload, Operand)


def _log_limit(p: Value) -> float:
    """The size of log ŷ past which 1/ŷ², which second derivatives need, would overflow."""
    return 43.0 if p.dtype.itemsize == 4 else 353.0


def _reduce(terms: Any, reduction: str) -> Any:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction is "mean", "sum" or "none", not {reduction!r}')
    if reduction != "none" and shape_of(terms):
        terms = getattr(terms, reduction)()
    return terms if isinstance(terms, Value) or shape_of(terms) else for_users(terms)
