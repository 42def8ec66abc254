"""`scan`: a loop that passes a carry from step to step, and stacks what the steps give."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import tree
from .mode import current
from .operand import Operand
from .ops import shape_of
from .payload import constant, is_number
from .pieces import STACK

_READY = int | float | np.generic | np.ndarray | Operand


class Body:
    """The function of a scan, as one from flat lists to flat lists. It checks what comes back."""

    def __init__(self, f: Callable[..., Any], init: Any, xs: Any) -> None:
        self.f, self._model = f, tree.each(lambda _: None, init)
        self._nesting = tree.nesting_of(self._model)
        self.init, self.like_carry = _present(init)
        self.xs, self._like_x = _present(xs)
        self._first: Any = None  # The nesting and the shapes of the first `y`.

    def __call__(self, carry: Sequence[Any], x: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        returned = self.f(self.like_carry(map(_own, carry)), self._like_x(x))
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise TypeError(
                "the function of a scan must return a pair (carry, y). With no y, return "
                "(carry, None)."
            )
        new, like_new = _present(nested := _arranged(returned[0], self._model))
        shapes = [*map(shape_of, new)]
        if tree.nesting_of(nested) != self._nesting or shapes != [*map(shape_of, carry)]:
            raise ValueError(
                f"the carry of a scan must keep its shape and nesting, but it went in as "
                f"{self.like_carry(map(shape_of, carry))} and came out as {like_new(shapes)}"
            )
        y, self.like_y = _present(returned[1])
        now = tree.nesting_of(returned[1]), self.like_y(map(shape_of, y))
        self._first = self._first or now
        if now != self._first:
            raise ValueError(
                f"results of shape {self._first[1]} and {now[1]} cannot be stacked. Every step "
                "must give the same shapes."
            )
        return new, y


def _arranged(x: Any, model: Any) -> Any:
    """`x` with the order of keys of `model`, and with its kind of sequence."""
    if isinstance(model, dict) and isinstance(x, dict) and x.keys() == model.keys():
        return {key: _arranged(x[key], branch) for key, branch in model.items()}
    if isinstance(model, list | tuple) and isinstance(x, list | tuple) and len(x) == len(model):
        return getattr(model, "_make", type(model))(map(_arranged, x, model))
    return x


def _present(nested: Any) -> tuple[list[Any], Callable[..., Any]]:
    """`tree.flatten` for numbers and arrays, with None left where it is."""
    items, rebuild = tree.flatten(nested)
    found = [x if isinstance(x, _READY) else constant(x) for x in items if x is not None]
    if len(found) == len(items):
        return found, rebuild

    def with_gaps(new: Any) -> Any:
        given = iter(new)
        return rebuild(None if x is None else next(given) for x in items)

    return found, with_gaps


def _own(x: Any) -> Any:
    """After this, `carry += x` changes neither the caller's array nor an earlier step's `y`."""
    return x.copy() if hasattr(x, "fill") and shape_of(x) else x


def common_length(arrays: Sequence[Any], axes: Sequence[int], who: str, *given: int) -> int:
    """The length that each of `arrays` has along its one of `axes`, and that is `given`."""
    lengths = [*given]
    for x, axis in zip(arrays, axes, strict=True):
        if not -len(shape_of(x)) <= axis < len(shape_of(x)):
            raise ValueError(
                f"{who} goes along axis {axis}, but got shape {shape_of(x)}. A list counts as "
                "several arguments; for one sequence, pass an array."
            )
        lengths.append(x.shape[axis])
    if len(set(lengths)) > 1:
        raise ValueError(f"{who} needs axes of one length, but got lengths {lengths}")
    if lengths[0] < 1:
        raise ValueError(f"{who} got an empty sequence, so the shapes of its results are unknown")
    return lengths[0]


def scan(
    f: Callable[[Any, Any], Any], init: Any, xs: Any = None, length: int | None = None
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each row `x` of `xs`. Gives the last carry and all the `y`.

    Under `jit` it is one native loop, and so is its gradient. Otherwise it is the plain loop.

    >>> scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]))
    (np.float64(6.0), array([0., 1., 3.]))

    Args:
        init: The first carry: numbers and arrays, or lists, tuples and dicts of them. Every carry
            has its nesting and shapes.
        xs: Arrays of one length, nested in the same way. With None, `x` is None.
        length: The number of steps, if there is no `xs`.
    """
    body = Body(f, init, xs)
    if length is None and not body.xs:
        raise TypeError("scan needs xs, or the number of steps as length")
    given = () if length is None else (operator.index(length),)
    length = common_length(body.xs, [0] * len(body.xs), "scan", *given)
    watch = current().watch
    carry, ys = (watch and watch.loop(body, length)) or _step_by_step(body, length)
    return body.like_carry(carry), body.like_y(ys)


def _step_by_step(body: Body, length: int) -> tuple[list[Any], list[Any]]:
    carry, steps = body.init, []
    for t in range(length):
        carry, y = body(carry, [x[t] for x in body.xs])
        steps.append([*map(_own, y)])
    return carry, [*map(_stacked, zip(*steps, strict=True))]


def _stacked(rows: Sequence[Any]) -> Any:
    """A Python number among the rows, such as a first carry of 0.0, takes the others' precision."""
    stack, payloads = STACK(*rows, axis=0), (getattr(x, "payload", x) for x in rows)
    kinds = {(type(kind), kind): kind for kind in map(_promoting, payloads)}
    return stack.astype(np.result_type(*kinds.values()), copy=False)


def _promoting(x: Any) -> Any:
    """What stands for `x` in `np.result_type`: its dtype, or for a Python number a zero like it."""
    return np.dtype(getattr(x, "dtype", type(x))).type(0).item() if is_number(x) else x.dtype
