"""Derivatives of functions. They nest to any order, and touch no `.grad`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from . import tree
from .backward import Pairs, ancestors, careful_sweep, gradients
from .batched import Batch, Batched
from .mode import current, differentiating, is_recording, recording
from .ops import IDENTITY, RESHAPE
from .payload import copy_of, for_users, seed_for
from .pieces import CONCATENATE, STACK
from .value import Value, next_serial
from .vmap import vmap

Function = Callable[..., Any]
Argnums = int | Sequence[int]


class _Pass:
    """One recorded call of a function, on fresh nodes.

    Fresh nodes keep nested derivatives apart: even if an argument is also in the function's
    closure, only its use as the argument counts. They are also newer than everything from
    outside, so a serial number tells inside from outside.
    """

    def __init__(self, f: Function, args: Sequence[Any]) -> None:
        given, self.like_args = tree.flatten(tuple(args))
        self.since = next_serial()
        self.args = [IDENTITY(x) if _tracked(x) else Value(x) for x in given]
        outside = differentiating.set(True)
        try:
            with recording(True):
                results, self.like_result = tree.flatten(f(*self.like_args(self.args)))
        finally:
            differentiating.reset(outside)
        self.results = [*map(_as_value, results)]
        self._inside: set[Value] = set()  # Values known to depend on nothing tracked outside.
        self.nested = any(map(self._reaches_outside, self.results))

    def _reaches_outside(self, y: Any) -> bool:
        if not _tracked(y):
            return False
        found, stack = set(), [y]
        while stack:
            value = stack.pop()
            if value is not None and value.serial and value not in found:
                if value.serial < self.since:
                    return True
                found.add(value)
                if (call := value.call) and value not in self._inside:
                    stack += call.inputs
        self._inside |= found
        return False

    def export(self, y: Any) -> Any:
        """`y` as a plain number or array of its own, unless someone outside needs its graph."""
        if not isinstance(y, Value):
            return for_users(y)
        return y if self._reaches_outside(y) else for_users(y.payload)

    def result(self) -> Any:
        if self.nested:
            return self.like_result(map(self.export, self.results))
        return self.like_result([for_users(y.payload) for y in self.results])

    def pull(self, seeds: Sequence[Any]) -> list[Any]:
        """The gradient of each argument, given that of each result or None for zero."""
        outer_seed = any(map(_tracked, seeds))
        starts: dict[Value, Any] = {}
        for y, seed in zip(self.results, seeds, strict=True):
            if seed is not None and y.serial >= self.since:
                untracked = isinstance(seed, Value) and not _tracked(seed)
                seed = seed_for(y.payload, seed.payload if untracked else seed)
                starts[y] = starts[y] + seed if y in starts else seed
        args, record = set(self.args), self.nested and is_recording()

        def of_args(pairs: Pairs) -> dict[Value, Any]:
            return {x: g for x, g in pairs if x in args}

        if record or outer_seed:
            with np.errstate(all="ignore"):
                totals = of_args(careful_sweep(starts, self.since, record))
        else:
            totals = gradients(starts, of_args, self.since)
        found = [totals[x] if x in totals else np.zeros(x.shape, x.dtype) for x in self.args]
        return [g if outer_seed and _tracked(g) else self.export(g) for g in found]

    def pull_tree(self, seed: Any) -> Any:
        return self.like_args(self.pull(_items_like(self.like_result(self.results), seed)))


def _as_value(y: Any) -> Value:
    if y is None:
        raise TypeError("the function to differentiate returned None; is a `return` missing?")
    return y if isinstance(y, Value) else Value.wrap(copy_of(y))


def _tracked(x: Any) -> bool:
    return isinstance(x, Value) and x.serial > 0 and is_recording()


def _items_like(template: Any, given: Any) -> list[Any]:
    """The items of `given` in the order of `template`, where a list may stand for an array."""
    if isinstance(template, Value):
        return [given]
    keys = template if isinstance(template, dict) else range(len(template))
    if not hasattr(given, "__len__") or len(given) != len(template):
        raise ValueError(f"expected {len(template)} seeds or tangents here, but got {given!r}")
    return [item for key in keys for item in _items_like(template[key], given[key])]


def _pass_over(f: Function, argnums: Argnums, args: Any, kwargs: Any) -> tuple[_Pass, Function]:
    """Call `f` with only `argnums` fresh. Also gives how to nest one item per fresh node."""
    chosen = []
    for i in [argnums] if isinstance(argnums, int) else argnums:
        if not -len(args) <= i < len(args):
            raise TypeError(
                f"argnums={argnums}, but the call has {len(args)} positional argument(s)"
            )
        if i % len(args) in chosen:
            raise ValueError(f"argnums={argnums} names an argument twice")
        chosen.append(i % len(args))

    def with_fresh(*fresh: Any) -> Any:
        swapped = [*args]
        for i, x in zip(chosen, fresh, strict=True):
            swapped[i] = x
        return f(*swapped, **kwargs)

    run = _Pass(with_fresh, [args[i] for i in chosen])
    if isinstance(argnums, int):
        return run, lambda items: run.like_args(items)[0]
    return run, run.like_args


def _gradient(
    f: Function, argnums: Argnums, has_aux: bool, args: Any, kwargs: Any
) -> tuple[_Pass, Any, Any]:
    """The pass, the gradient, and what else `f` returned."""
    others: list[Any] = []

    def first(*args: Any, **kwargs: Any) -> Any:
        pair = f(*args, **kwargs)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("with has_aux=True the function must return a pair (number, aux)")
        others.append(pair[1])
        return pair[0]

    run, nest = _pass_over(first if has_aux else f, argnums, args, kwargs)
    if len(run.results) != 1 or run.results[0].size != 1:
        shapes = run.like_result(y.shape for y in run.results)
        raise ValueError(
            f"grad needs a function that returns one number, but it returned shape {shapes}. "
            "Add up the entries with np.sum, use tg.jacobian, or pass has_aux=True."
        )
    aux = others and tree.each(lambda x: run.export(x) if isinstance(x, Value) else x, others[0])
    return run, nest(run.pull([1.0])), aux


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives `(f(*args), grad(f, argnums)(*args))` from one call of `f`.

    With `has_aux`, `f` returns `(number, aux)`, and the result is `((number, aux), gradient)`.
    """

    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        run, gradient, aux = _gradient(f, argnums, has_aux, args, kwargs)
        return (run.result(), aux) if has_aux else run.result(), gradient

    return both


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The derivative of `f`, which returns one number, by its argument(s) `argnums`.

    An argument is a number, an array, or lists, tuples and dicts of them. Its gradient has the
    same nesting and shapes. With `has_aux`, `f` returns `(number, aux)`, and the result is
    `(gradient, aux)`.

    >>> grad(grad(lambda x: x**3))(2.0)
    12.0
    """
    wanted = slice(1, None) if has_aux else 1
    return lambda *args, **kwargs: _gradient(f, argnums, has_aux, args, kwargs)[wanted]


def vjp(f: Function, *xs: Any) -> tuple[Any, Function]:
    """`y = f(*xs)`, and `pull`: given a seed shaped like `y`, a tuple of gradients like `xs`."""
    run = _Pass(f, xs)
    return run.result(), run.pull_tree


def jvp(f: Function, xs: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`y = f(*xs)`, and the change `dy`, shaped like `y`, as `xs` move along `tangents`."""
    if not isinstance(xs, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes one input and tangent per argument: jvp(f, (x,), (dx,))")
    run = _Pass(f, xs)
    # Pulling back is linear in the seed, so its own pullback is the Jacobian itself.
    back = _Pass(lambda *seeds: run.pull(seeds), [np.ones(y.shape, y.dtype) for y in run.results])
    changes = back.pull(_items_like(run.like_args(run.args), tangents))
    return run.result(), run.like_result(map(run.export, changes))


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The derivative of each entry of `f`'s result, in shape `result.shape + argument.shape`."""

    def all_rows(*args: Any, **kwargs: Any) -> Any:
        run, nest = _pass_over(f, argnums, args, kwargs)
        return run.like_result(nest(_blocks(run, i)) for i in range(len(run.results)))

    return all_rows


def _blocks(run: _Pass, i: int) -> list[Any]:
    """The Jacobian of result `i` by each argument. Its rows are the samples of a `vmap`."""
    y = run.results[i]
    if not y.size:
        return [np.zeros(y.shape + x.shape, x.dtype) for x in run.args]

    def row(seed: Any) -> list[Any]:
        return run.pull([seed if j == i else None for j in range(len(run.results))])

    def rows(start: int, count: int) -> list[Any]:
        seeds = np.eye(min(count, y.size - start), y.size, start, y.dtype).reshape(-1, *y.shape)
        if len(seeds) > 1:
            with suppress(TypeError, ValueError):  # A user's rule may take only real arrays.
                return (vmap(row) if run.nested or current().watch else unwatched)(seeds)
        return [STACK(*column, axis=0) for column in zip(*map(row, seeds), strict=True)]

    def unwatched(seeds: Any) -> list[Any]:
        """With no values in the batch, the quick backward pass will do."""
        batch = Batch(len(seeds))
        return [*map(batch.stack_of, row(Batched(batch, seeds)))]

    # As many rows at once as fit in the cache. Compiled code would rather have few, large parts.
    largest = max(node.size for node in ancestors(y, run.since))
    count = max(1, (2**24 if current().watch else 2**15) // largest)
    parts = [rows(start, count) for start in range(0, y.size, count)]
    edges = (*range(0, y.size, count), y.size)
    return [
        run.export(RESHAPE(CONCATENATE(*column, axis=0, edges=edges), shape=y.shape + x.shape))
        for x, column in zip(run.args, zip(*parts, strict=True), strict=True)
    ]


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The second derivatives of `f`: shape (n, n) for one number from a vector of n."""
    return jacobian(jacobian(f, argnums), argnums)
