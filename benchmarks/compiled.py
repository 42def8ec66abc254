"""`tg.jit` beside `jax.jit`, called from Python."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tinygrad_vn as tg

from .eager import rosenbrock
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


def _jax_step(x: Any, y: Any) -> Any:
    import jax
    import jax.numpy as jnp

    model = tg.MLP([2, 16, 16, 1], seed=0, dtype="float32")
    params, x, y = jax.device_put((model.get_weights(), x, y))

    def loss(p: Any, x: Any, y: Any) -> Any:
        hidden = jnp.tanh(jnp.tanh(x @ p[0] + p[1]) @ p[2] + p[3])
        return jnp.mean(((hidden @ p[4] + p[5])[:, 0] - y) ** 2)

    @partial(jax.jit, donate_argnums=0)
    def step(params: Any, x: Any, y: Any) -> Any:
        value, grads = jax.value_and_grad(loss)(params, x, y)
        return [p - 0.01 * g for p, g in zip(params, grads, strict=True)], value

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
    yield race(
        "`jit`, a step of 2-16-16-1, batch 32", 3, {OURS: _our_step(x, y), "JAX": _jax_step(x, y)}
    )

    ours, theirs = (
        tg.jit(tg.grad(partial(rosenbrock, np))),
        jax.jit(jax.grad(partial(rosenbrock, jax.numpy))),
    )
    for size in (10, 1000, 10**4, 10**5, 10**6):
        x = rng.random(size, np.float32)
        np.testing.assert_allclose(ours(x), theirs(on_device := jax.device_put(x)), atol=1e-3)
        contenders: Contenders = {
            OURS: partial(ours, x),
            "JAX": lambda x=on_device: theirs(x).block_until_ready(),
        }
        yield race(f"`jit(grad(f))`, {size:,} inputs", 1.5, contenders)
