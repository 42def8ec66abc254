"""Convolutional and recurrent networks, embeddings and attention."""

import statistics
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tinygrad_vn as tg
from examples import attention as example

from .task import Task
from .timing import OURS, Contenders, Result, race
from .training import MAIN, predictor, race_fit

_RELU, _POOL = ("Activation", "relu"), ("MaxPooling2D", 2)
_FOR_IMAGES = [OURS, "JAX step by step", "PyTorch", "PyTorch channels last"]


def _task(X: Any, front: Any, units: list[int], batch: int) -> Task:
    y = np.random.default_rng(0).integers(units[-1], size=len(X)).astype(np.int32)
    activations = ["relu"] * (len(units) - 1) + ["softmax"]
    return Task(X, y, units, activations, batch, optimizer="adam", lr=1e-3, front=tuple(front))


def lenet() -> Task:
    X = np.random.default_rng(0).random((6400, 28, 28, 1), np.float32)
    front = ("Conv2D", 6, 5, 1, "same"), _RELU, _POOL, ("Conv2D", 16, 5, 1, "valid"), _RELU, _POOL
    return _task(X, front, [120, 84, 10], 64)


def drawn(seed: int, count: int) -> Iterator[tuple[str, Task]]:
    """Two or three convolutions of odd sizes, each with its name."""
    rng = np.random.default_rng(seed)
    for i in range(count):
        size, channels, batch = (
            int(rng.choice(x)) for x in (range(20, 37), [1, 3], range(20, 130))
        )
        X = rng.random((20 * batch, size, size, channels), np.float32)
        front, names, filters = list[Any](), [], int(rng.integers(4, 25))
        for depth in range(2 + i % 2):
            kernel, stride = int(rng.choice([3, 3, 5])), 2 if i % 4 == 2 else 1
            padding = "same" if depth or rng.integers(2) else "valid"
            front += [("Conv2D", filters, kernel, stride, padding)]
            front += [("BatchNormalization",)] * (i % 3 == 1) + [_RELU]
            front += [("AveragePooling2D", 2) if i % 5 == 3 else _POOL] * (stride == 1)
            names.append(f"{filters} of {kernel}×{kernel}")
            filters = int(filters * rng.uniform(1.2, 2.2))
        extras = ["normalised"] * (i % 3 == 1) + ["stride 2"] * (stride == 2) + [f"batch {batch}"]
        name = ", ".join([f"{size}×{size}×{channels}", *names, *extras])
        yield name, _task(X, front, [int(rng.integers(20, 130)), 10], batch)


def _predict(name: str, task: Task, names: list[str]) -> Iterator[Result]:
    for rows in (1, 2000):
        calls: Contenders = {x: partial(predictor(x, task), task.X[:rows]) for x in names}
        yield race(f"`predict`, {name}, {rows:,} row{'s' * (rows > 1)}", 1, calls)


def _eager_convolutions() -> Iterator[Result]:
    import torch

    for shape, filters, size in (((64, 28, 28, 1), 6, 5), ((64, 14, 14, 16), 32, 3)):
        x = np.random.default_rng(0).random(shape, np.float32)
        theirs = torch.nn.Conv2d(shape[-1], filters, size), torch.tensor(x).permute(0, 3, 1, 2)
        pairs = {OURS: (tg.nn.Conv2D(filters, size), tg.Value(x)), "PyTorch": theirs}
        for _, given in pairs.values():
            given.requires_grad = shape[-1] > 1  # The first layer's input needs no gradient.
        calls: Contenders = {
            name: lambda f=layer, x=given: (f(x) ** 2).sum().backward()
            for name, (layer, given) in pairs.items()
        }
        yield race(
            f"eager convolution and gradient, {shape}, {filters} of {size}×{size}", 0.5, calls
        )


def images(seed: int) -> Iterator[Result | str]:
    """LeNet, convolutional networks drawn from the seed, and one eager layer."""
    yield race_fit("LeNet, batch 64", 3, lenet(), _FOR_IMAGES)
    yield from _predict("LeNet", lenet(), [*MAIN, "PyTorch channels last"])
    ratios = []
    for name, task in drawn(seed, 8):
        yield (result := race_fit(name, 1.3, task, _FOR_IMAGES))
        ratios.append(result.ratio)
    mean = statistics.geometric_mean(ratios)
    yield f"| the geometric mean of those {len(ratios)} (seed {seed}) | | | **{mean:.2f}×** | 2× |"
    yield from _eager_convolutions()


def sequence_tasks(seed: int) -> dict[str, Task]:
    rng = np.random.default_rng(seed)
    features, words = int(rng.integers(8, 40)), int(rng.integers(2000, 8000))
    X, texts = rng.random((2048, 100, features), np.float32), rng.integers(words, size=(6400, 40))
    return {
        f"an LSTM of 64 units over 100 steps of {features}": _task(X, [("LSTM", 64)], [10], 32),
        f"an embedding of {words:,} words in 32, 40 to a text": _task(
            texts.astype(np.int32), [("Embedding", words, 32)], [32, 2], 32
        ),
    }


def sequences(seed: int) -> Iterator[Result]:
    """An LSTM and an embedding."""
    for name, task in sequence_tasks(seed).items():
        yield race_fit(f"{name}, batch 32", 1.5, task, [*MAIN, "JAX step by step"])
        yield from _predict(name, task, MAIN)


def attention(seed: int) -> Iterator[Result]:
    """A step of the attention example. Each library runs its `logits`, with its own functions."""
    import jax
    import torch

    rng = np.random.default_rng(seed)
    start = example.starting_weights(rng)
    x, y = (part[: example.BATCH] for part in example.exercises(rng))

    weights = {name: tg.Value(w) for name, w in start.items()}
    ours = tg.jit(partial(example.train_step, weights, tg.optim.SGD(weights.values())))

    def jax_loss(weights: Any, x: Any, y: Any) -> Any:
        z = example.logits(weights, x, jax.numpy, jax.nn.softmax)
        return -jax.numpy.take_along_axis(jax.nn.log_softmax(z), y[..., None], -1).mean()

    @partial(jax.jit, donate_argnums=0)
    def jax_step(weights: Any, x: Any, y: Any) -> Any:
        loss, slopes = jax.value_and_grad(jax_loss)(weights, x, y)
        return jax.tree.map(lambda w, g: w - 0.01 * g, weights, slopes), loss

    on_device, *batch = jax.device_put((start, x, y))

    def by_jax() -> Any:
        nonlocal on_device
        on_device, loss = jax_step(on_device, *batch)
        return loss.block_until_ready()

    tensors = {name: torch.tensor(w, requires_grad=True) for name, w in start.items()}
    optimizer = torch.optim.SGD(tensors.values(), 0.01, fused=True)

    def by_torch(x: Any = torch.from_numpy(x), y: Any = torch.from_numpy(y)) -> None:  # noqa: B008
        optimizer.zero_grad()
        z = example.logits(tensors, x, torch, partial(torch.softmax, dim=-1))
        torch.nn.functional.cross_entropy(z.flatten(0, 1), y.flatten()).backward()
        optimizer.step()

    np.testing.assert_allclose(ours(x, y).data, by_jax(), rtol=1e-4)
    contenders: Contenders = {OURS: partial(ours, x, y), "JAX": by_jax, "PyTorch": by_torch}
    yield race("`jit`, a step of the attention example", 1.5, contenders)
