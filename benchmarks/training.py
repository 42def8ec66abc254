"""`fit` and `predict` beside the peers."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import tinygrad_vn as tg

from .task import Task, drawn, mnist_lesson, synthetic
from .timing import OURS, Contenders, Result, race

LIBRARIES: dict[str, tuple[str, dict[str, Any]]] = {
    OURS: ("ours", {}),
    "JAX": ("jax", {}),
    "PyTorch": ("torch", {}),
    "torch.compile": ("torch", {"compiled": True}),
    "Keras": ("keras", {}),
    "scikit-learn": ("sklearn", {}),
}
MAIN = [OURS, "JAX", "PyTorch"]
_CACHE_VARIABLES = "TINYGRAD_VN_CACHE", "JAX_COMPILATION_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"
_CACHE_EVERYTHING = {
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
}


VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "JAX step by step": ("jax", {"stepwise": True}),
    "PyTorch channels last": ("torch", {"channels_last": True}),
}


def _module(name: str) -> Any:
    return import_module(f".with_{(LIBRARIES | VARIANTS)[name][0]}", __package__)


def trainer(name: str, task: Task) -> Callable[[], float]:
    return _module(name).trainer(task, **(LIBRARIES | VARIANTS)[name][1])


def predictor(name: str, task: Task) -> Callable[[Any], Any]:
    return _module(name).predictor(task, **(LIBRARIES | VARIANTS)[name][1])


def race_fit(work: str, target: float, task: Task, names: list[str]) -> Result:
    return race(f"`fit`, {work}", target, {name: trainer(name, task) for name in names}, task.steps)


def lesson(seed: int) -> Iterator[Result]:
    """A step of the MNIST lesson, from warm calls of 5 epochs with validation."""
    yield race_fit("the MNIST lesson, a step", 2, mnist_lesson(), list(LIBRARIES))


def process(seed: int) -> Iterator[Result]:
    """The MNIST lesson in a new process: import, load, compile and 5 epochs."""
    script = f"from {__name__} import *; trainer(sys.argv[1], mnist_lesson())()"

    def run(name: str, folder: str | None) -> None:
        """A library that can keep compiled code on disk keeps it in `folder`, or in a new one."""
        with tempfile.TemporaryDirectory() as new:
            variables = dict.fromkeys(_CACHE_VARIABLES, folder or new) | _CACHE_EVERYTHING
            subprocess.run(
                [sys.executable, "-c", script, name], check=True, env=os.environ | variables
            )

    with tempfile.TemporaryDirectory() as kept:
        for which, target, folder in (("first", None, None), ("second", 2.5, kept)):
            contenders: Contenders = {name: partial(run, name, folder) for name in LIBRARIES}
            if not folder:  # From nothing it takes half a minute.
                del contenders["torch.compile"]
            yield race(
                f"the MNIST lesson as a whole process, {which} run", target, contenders, rounds=3
            )


def tiny(seed: int) -> Iterator[Result]:
    """100,000 full-batch steps of the lessons' smallest models."""
    X, y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0.0, 1, 1, 0])
    xor = Task(X, y, [3, 3, 1], ["sigmoid"] * 3, 4, 100_000, lr=1.0)
    yield race_fit("2-3-3-1 on XOR, a step", 2, xor, MAIN[:2])
    for name, lr in (("house_prices", 0.01), ("advertising", 1e-5)):
        X, y = getattr(tg.datasets, name)()
        task = Task(X, y, [1], ["linear"], len(X), 100_000, lr=lr)
        ours = partial(tg.LinearRegression(seed=0).fit, X, y, task.epochs, lr=lr)
        contenders = {OURS: ours, "JAX": trainer("JAX", task)}
        yield race(f"`fit`, linear regression on `{name}`, a step", 2, contenders, task.steps)


def others(seed: int) -> Iterator[Result | str]:
    """Networks drawn from the seed."""
    ratios = []
    for task in drawn(seed, 12):
        yield (result := race_fit(str(task), 1.3, task, MAIN))
        ratios.append(result.ratio)
    mean = statistics.geometric_mean(ratios)
    yield f"| the geometric mean of those {len(ratios)} (seed {seed}) | | | **{mean:.2f}×** | 2× |"


def large(seed: int) -> Iterator[Result]:
    """Networks where the arithmetic is nearly all of the time."""
    task = synthetic([784, 512, 512, 10], "relu", 128, 12_800, epochs=3, optimizer="adam", lr=1e-3)
    yield race_fit(str(task), 1.5, task, [*MAIN, "torch.compile"])
    task = synthetic([784, 2048, 2048, 10], "relu", 1024, 16_384)
    yield race_fit(str(task), 1, task, MAIN)


def predict(seed: int) -> Iterator[Result]:
    """From a NumPy array to a NumPy array."""
    wide, small = synthetic([784, 2048, 2048, 10], "relu", 1, 10_000), mnist_lesson()
    for task, name in ((small, "the MNIST lesson"), (wide, "784-2048-2048-10")):
        for rows, target in ((1, 2), (10_000, 1)):
            x = task.X[:rows]
            contenders: Contenders = {name: partial(predictor(name, task), x) for name in MAIN}
            yield race(f"`predict`, {name}, {rows:,} row{'s' * (rows > 1)}", target, contenders)
