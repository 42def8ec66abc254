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
    """A tuple of weights for each layer, those in front first."""
    jax.config.update("jax_enable_x64", task.X.dtype == np.float64)
    rng, dtype = np.random.default_rng(0), jnp.result_type(float)

    def dense(*shape: int) -> Any:
        limit = (6 / np.prod(shape[:-2]) / sum(shape[-2:])) ** 0.5
        return jnp.asarray(rng.uniform(-limit, limit, shape), dtype), jnp.zeros(shape[-1], dtype)

    def front(layer: Any, shape: Any) -> Any:
        match layer:
            case "Conv2D", filters, size, *_:
                return dense(size, size, shape[-1], filters)
            case ("BatchNormalization",):
                return jnp.ones(shape[-1], dtype), jnp.zeros(shape[-1], dtype)
            case "Embedding", words, width:
                return dense(words, width)[:1]
            case "LSTM", units:
                return *dense(shape[-1], 4 * units), dense(units, 4 * units)[0]
        return ()

    return [*map(front, task.front, task.front_shapes), *(dense(*shape) for shape in task.shapes)]


def _lstm(x: Any, w: Any, b: Any, u: Any) -> Any:
    def step(state: Any, z: Any) -> Any:
        i, f, g, o = jnp.split(z + state[0] @ u, 4, axis=1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

    zeros = jnp.zeros((len(x), len(u)), x.dtype)
    return jax.lax.scan(step, (zeros, zeros), x.swapaxes(0, 1) @ w + b)[0][0]


def _front(layer: tuple[Any, ...], weights: Any, x: Any) -> Any:
    match layer:
        case "Conv2D", _, _, stride, padding:
            axes = "NHWC", "HWIO", "NHWC"
            z = jax.lax.conv_general_dilated(
                x, weights[0], (stride,) * 2, padding, None, None, axes
            )
            return z + weights[1]
        case "MaxPooling2D" | "AveragePooling2D" as name, k:  # Faster than reduce_window.
            m, h, w, c = x.shape
            x = x[:, : h // k * k, : w // k * k].reshape(m, h // k, k, w // k, k, c)
            return x.max((2, 4)) if name == "MaxPooling2D" else x.mean((2, 4))
        case ("BatchNormalization",):
            return jax.nn.standardize(x, (0, 1, 2)) * weights[0] + weights[1]
        case "Embedding", *_:
            return weights[0][x]
        case "LSTM", _:
            return _lstm(x, *weights)
    return ACTIVATIONS[layer[1]](x)


def _logits(task: Task, params: Any, x: Any, key: Any = None) -> Any:
    for layer, weights in zip(task.front, params, strict=False):
        x = _front(layer, weights, x)
    x, params = x.reshape(len(x), -1), params[len(task.front) :]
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
        steps = (t + 1).astype(float)
        scale, moments = jnp.sqrt(1 - 0.999**steps) / (1 - 0.9**steps), (m, v)
        grads = jax.tree.map(lambda m, v: scale * m / (jnp.sqrt(v) + 1e-8), m, v)
    return (jax.tree.map(lambda p, g: p - task.lr * g, params, grads), moments, t + 1), figures


def trainer(task: Task, stepwise: bool = False) -> Callable[[], float]:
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

    one_step = jax.jit(
        lambda state, X, y, rows: _step(task, state, X[rows], y[rows]), donate_argnums=0
    )

    def train() -> float:
        nonlocal state
        if stepwise:  # A convolution can be far slower inside a scan.
            for _ in range(task.epochs):
                order = rng.permutation(len(X)).astype(np.int32)
                for start in range(0, len(X), task.batch):
                    state, figures = one_step(state, X, y, order[start : start + task.batch])
            return float(figures[0])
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
