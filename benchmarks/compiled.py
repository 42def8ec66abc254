"""`tg.jit` beside `jax.jit`, called from Python."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tinygrad_vn as tg
from tinygrad_vn.compiler.llvm import native

from .eager import rosenbrock, scalar_network
from .timing import OURS, Contenders, Result, race


def _our_step(x: Any, y: Any) -> Any:
    model = tg.MLP([2, 16, 16, 1], "tanh", output="linear", seed=0, dtype="float32")
    optimizer = tg.optim.SGD(model.parameters(), lr=0.01)

    @tg.jit
    def step(x: Any, y: Any) -> Any:
        optimizer.zero_grad()
        loss = tg.losses.mse(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return partial(step, x, y)


def _loss(xp: Any, p: Any, x: Any, y: Any) -> Any:
    hidden = xp.tanh(xp.tanh(x @ p[0] + p[1]) @ p[2] + p[3])
    return xp.mean(((hidden @ p[4] + p[5])[:, 0] - y) ** 2)


def _descend(library: Any, xp: Any, params: Any, x: Any, y: Any) -> Any:
    value, grads = library.value_and_grad(partial(_loss, xp))(params, x, y)
    return [p - 0.01 * g for p, g in zip(params, grads, strict=True)], value


def _our_step_on_a_list(x: Any, y: Any) -> Any:
    params = tg.MLP([2, 16, 16, 1], seed=0, dtype="float32").get_weights()
    step = tg.jit(partial(_descend, tg, np))

    def call() -> Any:
        nonlocal params
        params, value = step(params, x, y)
        return value

    return call


def _jax_step(x: Any, y: Any) -> Any:
    import jax
    import jax.numpy as jnp

    model = tg.MLP([2, 16, 16, 1], seed=0, dtype="float32")
    params, x, y = jax.device_put((model.get_weights(), x, y))

    step = jax.jit(partial(_descend, jax, jnp), donate_argnums=0)

    def call() -> Any:
        nonlocal params
        params, value = step(params, x, y)
        return value.block_until_ready()

    return call


def jit(seed: int) -> Iterator[Result]:
    """A small training step, and the gradient of Rosenbrock's function."""
    import jax

    rng = np.random.default_rng(seed)
    x, y = rng.random((32, 2), np.float32), rng.random(32, np.float32)
    for how, step in (("", _our_step), (", its weights in a list", _our_step_on_a_list)):
        contenders: Contenders = {OURS: step(x, y), "JAX": _jax_step(x, y)}
        yield race(f"`jit`, a step of 2-16-16-1, batch 32{how}", 3, contenders)

    def noisy(x: Any) -> Any:
        return np.tanh(x + rng.random()).sum()

    with warnings.catch_warnings(action="ignore", category=tg.UncompiledWarning):
        (given_up := partial(tg.jit(noisy), y))()
        contenders = {OURS: given_up, "without `jit`": partial(noisy, y)}
        yield race("`jit` of a function that cannot be compiled", 0.5, contenders)

    ours, theirs = (
        tg.jit(tg.grad(partial(rosenbrock, np))),
        jax.jit(jax.grad(partial(rosenbrock, jax.numpy))),
    )
    for size in (10, 1000, 10**4, 10**5, 10**6):
        x = rng.random(size, np.float32)
        np.testing.assert_allclose(ours(x), theirs(on_device := jax.device_put(x)), atol=1e-3)
        contenders = {
            OURS: partial(ours, x),
            "JAX": lambda x=on_device: theirs(x).block_until_ready(),
        }
        yield race(f"`jit(grad(f))`, {size:,} inputs", 1.5, contenders)


def tape(seed: int) -> Iterator[Result]:
    """200 steps of a network of scalars. Ours are under `jit`, and include its recording."""
    from micrograd.engine import Value

    def train(value: Any, wrap: Any, steps: int) -> float:
        step = wrap(scalar_network(value, lr=0.05))
        return [step().data for _ in range(steps)][-1]

    np.testing.assert_allclose(train(tg.Value, tg.jit, 3), train(Value, lambda f: f, 3))

    def ours() -> None:
        native.load.cache_clear()
        train(tg.Value, tg.jit, 200)

    # micrograd's steps all take as long, so ten of them stand for the rest.
    contenders: Contenders = {OURS: ours, "micrograd": partial(train, Value, lambda f: f, 10)}
    result = race(
        "`jit`, 200 steps of 2-16-16-1 in scalars on 100 samples", 200, contenders, rounds=3
    )
    result.times["micrograd"] = [20 * seconds for seconds in result.times["micrograd"]]
    yield result
