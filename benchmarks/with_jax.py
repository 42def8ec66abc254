"""A task in JAX: data on the device, donated weights, and `scan` over the whole epoch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .task import Task

ACTIVATIONS = {"linear": lambda z: z, "tanh": jnp.tanh} | {
    name: getattr(jax.nn, name) for name in ("sigmoid", "relu", "softmax")
}


def _start(task: Task) -> list[Any]:
    jax.config.update("jax_enable_x64", task.X.dtype == np.float64)
    rng, dtype = np.random.default_rng(0), task.X.dtype
    return [
        (jnp.asarray(rng.uniform(-1, 1, (a, b)) * (6 / (a + b)) ** 0.5, dtype), jnp.zeros(b, dtype))
        for a, b in task.shapes
    ]


def _logits(task: Task, params: Any, x: Any, key: Any = None) -> Any:
    for i, ((w, b), name) in enumerate(zip(params[:-1], task.activations, strict=False)):
        x = ACTIVATIONS[name](x @ w + b)
        if key is not None and task.dropout:
            keep = jax.random.bits(jax.random.fold_in(key, i), x.shape, jnp.uint32) >= jnp.uint32(
                task.dropout * 2**32
            )
            x = jnp.where(keep, x / (1 - task.dropout), 0)
    return x @ params[-1][0] + params[-1][1]


def _loss(task: Task, params: Any, x: Any, y: Any, key: Any = None) -> tuple[Any, Any]:
    z = _logits(task, params, x, key)
    if task.output == "linear":
        return jnp.mean((z[:, 0] - y) ** 2), None
    if task.output == "sigmoid":
        return jnp.mean(jax.nn.softplus(z[:, 0]) - y * z[:, 0]), jnp.mean((z[:, 0] >= 0) == y)
    picked = jax.nn.log_softmax(z) * jax.nn.one_hot(y, z.shape[1], dtype=z.dtype)
    return -picked.sum() / len(y), jnp.mean(z.argmax(1) == y)


def _step(task: Task, state: Any, x: Any, y: Any) -> tuple[Any, Any]:
    params, moments, t = state
    key = jax.random.fold_in(jax.random.key(0), t) if task.dropout else None
    figures, grads = jax.value_and_grad(partial(_loss, task), has_aux=True)(params, x, y, key)
    if task.optimizer == "adam":
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, moments[0], grads)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, moments[1], grads)
        steps = (t + 1).astype(x.dtype)
        scale, moments = jnp.sqrt(1 - 0.999**steps) / (1 - 0.9**steps), (m, v)
        grads = jax.tree.map(lambda m, v: scale * m / (jnp.sqrt(v) + 1e-8), m, v)
    return (jax.tree.map(lambda p, g: p - task.lr * g, params, grads), moments, t + 1), figures


def trainer(task: Task) -> Callable[[], float]:
    """A function that trains for the task's epochs and gives the last one's loss."""
    params, rng = _start(task), np.random.default_rng(0)
    moments = tuple(
        jax.tree.map(jnp.zeros_like, params) for _ in range(2 * (task.optimizer == "adam"))
    )
    state = params, moments, jnp.zeros((), jnp.int32)
    X, y, validation = jax.device_put((task.X, task.y, task.validation))
    full = len(X) // task.batch * task.batch
    score = jax.jit(partial(_loss, task))

    @partial(jax.jit, donate_argnums=0)
    def all_epochs(state: Any, X: Any, y: Any) -> Any:
        return jax.lax.scan(lambda s, _: _step(task, s, X, y), state, length=task.epochs)

    @partial(jax.jit, donate_argnums=0)
    def epoch(state: Any, X: Any, y: Any, order: Any) -> Any:
        def on_rows(state: Any, rows: Any) -> Any:
            return _step(task, state, *(a.at[rows].get(mode="promise_in_bounds") for a in (X, y)))

        state, figures = jax.lax.scan(on_rows, state, order[:full].reshape(-1, task.batch))
        if full < len(X):
            state, _ = on_rows(state, order[full:])
        return state, jax.tree.map(jnp.mean, figures)

    def train() -> float:
        nonlocal state
        if task.batch == len(X):
            state, figures = all_epochs(state, X, y)
            return float(figures[0][-1])
        history = []
        for _ in range(task.epochs):
            state, figures = epoch(state, X, y, rng.permutation(len(X)).astype(np.int32))
            history.append([figures, validation and score(state[0], *validation)])
        return float(jax.block_until_ready(history)[-1][0][0])

    return train


def predictor(task: Task) -> Callable[[Any], Any]:
    params = _start(task)
    forward = jax.jit(lambda x: ACTIVATIONS[task.output](_logits(task, params, x)))
    return lambda x: np.asarray(forward(x))
