"""`scan` and `vmap` under `jit`, beside JAX's and PyTorch's."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

import tinygrad_vn as tg

from .timing import OURS, Contenders, Result, race


def _predators(xp: Any, p: Any, s: Any) -> Any:
    prey, hunters = s
    return xp.stack([p[0] * prey - p[1] * prey * hunters, p[2] * prey * hunters - p[3] * hunters])


def _pendulum(xp: Any, p: Any, s: Any) -> Any:
    return xp.stack([s[1], -p[0] * xp.sin(s[0]) - p[1] * s[1]])


def _species(xp: Any, p: Any, s: Any) -> Any:
    return s * (1 - p @ s)


def _misfit(xp: Any, scan: Any, slope: Callable[..., Any], p: Any, start: Any, seen: Any) -> Any:
    def step(s: Any, _: None) -> Any:
        h, f = 0.005, partial(slope, xp, p)
        k1 = f(s)
        k2 = f(s + h / 2 * k1)
        k3 = f(s + h / 2 * k2)
        s = s + h / 6 * (k1 + 2 * k2 + 2 * k3 + f(s + h * k3))
        return s, s

    return xp.mean((scan(step, start, length=len(seen))[1] - seen) ** 2)


def loops(seed: int) -> Iterator[Result]:
    """The gradient through 2,000 Runge-Kutta steps of small systems."""
    import jax

    jax.config.update("jax_enable_x64", True)
    rng = np.random.default_rng(seed)
    count = int(rng.integers(3, 7))
    for name, slope, parameters, size in (
        ("predators and prey", _predators, (4,), 2),
        ("a pendulum", _pendulum, (2,), 2),
        (f"{count} competing species", _species, (count, count), count),
    ):
        args = [rng.uniform(0.5, 1.5, shape) for shape in (parameters, size, (2000, size))]
        ours = partial(tg.jit(tg.grad(partial(_misfit, np, tg.scan, slope))), *args)
        theirs = jax.jit(jax.grad(partial(_misfit, jax.numpy, jax.lax.scan, slope)))
        theirs = partial(theirs, *jax.device_put(args))
        np.testing.assert_allclose(ours(), theirs(), rtol=1e-7)
        contenders = {OURS: ours, "JAX": lambda f=theirs: f().block_until_ready()}
        yield race(f"`scan`, the gradient through 2,000 steps of {name}", 10, contenders)


def _loss(xp: Any, weights: Any, x: Any, y: Any) -> Any:
    for w, b in weights[:-1]:
        x = xp.tanh(x @ w + b)
    return ((x @ weights[-1][0] + weights[-1][1] - y) ** 2).sum()


def batches(seed: int) -> Iterator[Result]:
    """Each sample's own gradient, for networks drawn from the seed."""
    import jax
    import torch

    rng = np.random.default_rng(seed)
    for ranges, rows in (
        ([(3, 12), (12, 40), (2, 6)], (20, 70)),
        ([(40, 100), (40, 100), (20, 50), (5, 15)], (60, 140)),
        ([(500, 800), (100, 200), (8, 12)], (100, 300)),
    ):
        sizes, count = [int(rng.integers(*limits)) for limits in ranges], int(rng.integers(*rows))
        normal = partial(rng.standard_normal, dtype=np.float32)
        weights = [(normal((m, n)) / m**0.5, normal(n)) for m, n in pairwise(sizes)]
        args = weights, normal((count, sizes[0])), normal((count, sizes[-1]))
        ours, by_jax, by_torch = (
            library.vmap(library.grad(partial(_loss, xp)), (None, 0, 0))
            for library, xp in ((tg, np), (jax, jax.numpy), (torch.func, torch))
        )
        by_jax = partial(jax.jit(by_jax), *jax.device_put(args))
        contenders: Contenders = {
            OURS: partial(tg.jit(ours), *args),
            "JAX": lambda f=by_jax: jax.block_until_ready(f()),
            "PyTorch": partial(by_torch, *jax.tree.map(torch.from_numpy, args)),
        }
        np.testing.assert_allclose(contenders[OURS]()[0][0], by_jax()[0][0], atol=1e-3)
        name = "-".join(map(str, sizes))
        yield race(f"`jit(vmap(grad(f)))`, {name} on {count} samples", 2, contenders)
