"""A network and its data, described once for every library."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


@dataclass
class Task:
    """Every library shuffles, trains for `epochs`, and keeps each epoch's loss and accuracy."""

    X: Any
    y: Any
    units: list[int]
    activations: list[str]  # The last is "softmax", "sigmoid" or "linear", and decides the loss.
    batch: int
    epochs: int = 1
    optimizer: str = "sgd"
    lr: float = 0.01
    dropout: float = 0.0
    validation: tuple[Any, Any] | None = None
    # The layers before the dense ones, each as the name of ours and its arguments.
    front: tuple[tuple[Any, ...], ...] = ()

    @cached_property
    def front_shapes(self) -> list[tuple[int, ...]]:
        """That of a sample before each layer in front, and after the last."""
        shapes = [self.X.shape[1:]]
        for name, *arguments in self.front:
            from tinygrad_vn import nn

            shapes.append(getattr(nn, name)(*arguments)(np.zeros((1, *shapes[-1]))).shape[1:])
        return shapes

    @property
    def output(self) -> str:
        return self.activations[-1]

    @property
    def steps(self) -> int:
        return self.epochs * math.ceil(len(self.X) / self.batch)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return list(zip([math.prod(self.front_shapes[-1]), *self.units], self.units, strict=False))

    def __str__(self) -> str:
        sizes = "-".join(map(str, [self.X.shape[1], *self.units]))
        if len(self.units) > 5 and len(set(self.units[:-1])) == 1:
            sizes = f"{self.X.shape[1]}-{self.units[0]}×{len(self.units) - 1}-{self.units[-1]}"
        extras = ["dropout"] * bool(self.dropout) + ["float64"] * (self.X.dtype == np.float64)
        optimizer = {"sgd": "SGD", "adam": "Adam"}[self.optimizer]
        return ", ".join(
            [f"{sizes} {self.activations[0]}", optimizer, f"batch {self.batch}", *extras]
        )


def mnist_lesson() -> Task:
    from tinygrad_vn.datasets import mnist

    (images, labels), _ = mnist()
    X, y = images.reshape(-1, 784) / np.float32(255), labels.astype(np.int32)
    activations = ["linear", "sigmoid", "sigmoid", "softmax"]
    held_out = X[48_000:], y[48_000:]
    return Task(X[:48_000], y[:48_000], [120, 120, 84, 10], activations, 64, 5, validation=held_out)


def synthetic(
    sizes: list[int], hidden: str, batch: int, rows: int, dtype: Any = np.float32, **options: Any
) -> Task:
    """Dense Gaussian features, with labels that can be learnt from them."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, sizes[0]), dtype)
    y = np.argmax(X @ rng.standard_normal((sizes[0], sizes[-1]), dtype), axis=1).astype(np.int32)
    return Task(X, y, sizes[1:], [hidden] * (len(sizes) - 2) + ["softmax"], batch, **options)


def drawn(seed: int, count: int) -> list[Task]:
    """Small and middling networks of odd sizes, each with a short last batch."""
    rng, tasks = np.random.default_rng(seed), []

    def between(low: int, high: int) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    for i in range(count):
        deep = i % 4 == 3
        hidden = (
            [between(8, 48)] * between(6, 12)
            if deep
            else [between(12, 300) for _ in range(between(1, 3))]
        )
        sizes, batch = [between(5, 600), *hidden, between(2, 30)], between(16, 200)
        task = synthetic(
            sizes,
            str(rng.choice(["relu", "tanh", "sigmoid"])),
            batch,
            rows=100 * batch + batch // 3,
            dtype=np.float64 if i % 3 == 2 else np.float32,
            optimizer=["sgd", "adam"][i % 2],
            lr=[0.01, 0.001][i % 2],
            dropout=0.2 * (i % 5 in (1, 4)),
        )
        work = batch * sum(a * b for a, b in task.shapes)
        task.epochs = int(np.clip(1e8 / work, 5, 50))
        tasks.append(task)
    return tasks
