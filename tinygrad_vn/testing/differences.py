"""Checking derivatives against finite differences."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..engine import tree
from ..engine.mode import no_grad
from ..engine.transforms import vjp
from ..engine.value import Value

Array = np.ndarray[Any, Any]

_EPSILON = float(np.finfo(np.float64).eps)


class GradientError(AssertionError):
    """A derivative disagrees with finite differences."""


class _Subject(NamedTuple):
    """A function from arrays to a list of values, the point to check it at, and their names."""

    function: Callable[..., list[Any]]
    point: list[Array]
    inputs: list[str]
    outputs: list[str]

    def at(self, point: Sequence[Array]) -> list[Array]:
        return [_numbers(y) for y in self.function(*map(Value, point))]


def gradcheck(
    f: Callable[..., Any],
    *inputs: Any,
    order: int = 2,
    step: float = 1e-6,
    rtol: float = 1e-5,
    atol: float = 1e-7,
) -> None:
    """Raise `GradientError` unless the derivatives of `f` at `inputs` match finite differences.

    >>> gradcheck(lambda W, x: np.tanh(W @ x), np.ones((2, 3)), np.arange(3.0))

    Each order builds a whole Jacobian, in float64, so keep the inputs small. Choose a point with
    no kink or pole within a step of it. No `.grad` changes.

    Args:
        f: Gives a number or a tensor, or lists, tuples and dicts of them.
        inputs: Numbers, arrays or values, or lists, tuples and dicts of them.
        order: Check the first derivative, and so on up to this one.
        step: How far to move an entry each way; relative, for entries above 1.
        rtol, atol: The relative and the absolute error that is allowed.
    """
    if order < 1 or step <= 0:
        raise ValueError(f"gradcheck needs order ≥ 1 and step > 0, not {order} and {step}")
    if not inputs:
        raise TypeError("gradcheck needs the inputs to check at: gradcheck(f, x)")
    items, nest = tree.flatten(inputs)
    point = [_numbers(x) for x in items]
    rng = np.random.default_rng(0)
    with no_grad():
        result = vjp(f, *nest(point))[0]
        subject = _Subject(
            lambda *xs: tree.flatten(f(*nest(xs)))[0],
            point,
            [name for i, x in enumerate(inputs) for name in _names(x, f"input {i}")],
            list(_names(result, "the result")),
        )
        for level in range(1, order + 1):
            if level > 1:
                subject = _gradient(subject, rng)
            _compare(subject, level, step, rtol, atol)


def _compare(subject: _Subject, level: int, step: float, rtol: float, atol: float) -> None:
    """Compare the Jacobian with finite differences, one input entry's column at a time."""
    results = subject.at(subject.point)
    for name, y in zip(subject.outputs, results, strict=True):
        if not np.isfinite(y).all():
            raise GradientError(f"{name} is not finite at these inputs, so it has no slope: {y}")
    pull = vjp(subject.function, *subject.point)[1]
    rows = [pull(seed) for seed in _one_hots(results)]
    rounding = 4 * _EPSILON * np.abs(_joined(results))
    for i, x in enumerate(subject.point):
        block = np.array([row[i] for row in rows]).reshape(len(rows), *x.shape)
        for entry in np.ndindex(x.shape):
            h = step * max(1.0, abs(float(x[entry])))
            found, expected = block[:, *entry], _difference(subject, i, entry, h)
            close = np.abs(found - expected) <= atol + rtol * np.abs(expected) + rounding / h
            close &= np.isfinite(expected)
            if not close.all():
                k = int(np.argmin(close))
                places = [
                    _entry(name, at)
                    for name, y in zip(subject.outputs, results, strict=True)
                    for at in np.ndindex(y.shape)
                ]
                raise GradientError(
                    f"wrong derivative of order {level}: the slope of {places[k]} by "
                    f"{_entry(subject.inputs[i], entry)} is {found[k]:.8g} by the rules, but "
                    f"{expected[k]:.8g} by finite differences. {_HINTS[level > 1]}"
                )


_HINTS = (
    "A rule is wrong, or f reads .data, or there is a kink or a pole at this point.",
    "The lower orders are right, so look for .data, .item() or an `if` in a rule, or a kink here.",
)


def _difference(subject: _Subject, i: int, entry: tuple[int, ...], h: float) -> Array:
    """(f(x + h) − f(x − h)) / 2h for all outputs, where one entry of input `i` moves."""
    sides = []
    for move in (h, -h):
        point = list(subject.point)
        point[i] = point[i].copy()
        point[i][entry] += move
        sides.append(_joined(subject.at(point)))
    return np.asarray((sides[0] - sides[1]) / (2 * h))


def _gradient(subject: _Subject, rng: np.random.Generator) -> _Subject:
    """The gradient of a weighted sum of the outputs, as a function to check in turn.

    Unequal weights keep the outputs' errors from cancelling. Their scale is one more input,
    since a rule must be differentiable in `g` too.
    """
    results = subject.at(subject.point)
    single = sum(y.size for y in results) == 1
    weights = [np.ones(y.shape) if single else rng.uniform(0.5, 1.5, y.shape) for y in results]

    def gradient(*inputs: Any) -> list[Any]:
        *point, scale = inputs
        return list(vjp(subject.function, *point)[1]([scale * w for w in weights]))

    of = "" if single else " of a weighted sum"
    return _Subject(
        gradient,
        [*subject.point, np.ones(())],
        [*subject.inputs, "the incoming gradient"],
        [f"the gradient{of} for {name}" for name in subject.inputs],
    )


def _numbers(x: Any) -> Array:
    return np.array((x if isinstance(x, Value) else Value(x)).payload, np.float64)


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate([x.ravel() for x in arrays])


def _one_hots(like: Sequence[Array]) -> Iterator[list[Array]]:
    for i, y in enumerate(like):
        for entry in np.ndindex(y.shape):
            seed = [np.zeros(other.shape) for other in like]
            seed[i][entry] = 1
            yield seed


def _names(item: Any, name: str) -> Iterator[str]:
    """A name for each item that `tree.flatten` finds."""
    if isinstance(item, dict | list | tuple):
        for key in item if isinstance(item, dict) else range(len(item)):
            yield from _names(item[key], f"{name}[{key!r}]")
    else:
        yield f"{name} ({item.label})" if isinstance(item, Value) and item.label else name


def _entry(name: str, entry: tuple[int, ...]) -> str:
    return f"{name} at {list(entry)}" if entry else name
