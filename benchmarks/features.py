"""The features that have no peer, at a usual size and at ten times that."""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tinygrad_vn as tg

from .eager import peak_bytes
from .task import mnist_lesson
from .timing import duration
from .with_ours import model_for

Work = Callable[[], object]
FAMILIES: dict[str, Callable[[Any], Any]] = {
    "elementwise ops": lambda x: np.tanh(x) * np.sin(x) + np.hypot(x, 1),
    "reductions": lambda x: np.var(x, axis=0) + x.max(axis=0) + np.prod(np.tanh(x), axis=0),
    "`sort`, `cumsum`": lambda x: np.cumsum(np.sort(x, axis=1), axis=0),
    "indexing and joining": lambda x: np.concatenate(
        [x[::-1], np.roll(x, 1, 0)[np.arange(len(x)) // 2]]
    ),
    "`matmul`, `einsum`": lambda x: np.einsum("ij,jk->ik", x, x.T @ x),
    "`linalg`, on 10 × 10 matrices": lambda x: np.linalg.inv(
        x.reshape(-1, 10, 10) + 10 * np.eye(10)
    ),
}


def _explain(rows: int, folder: Path) -> Work:
    task = mnist_lesson()
    model, x, y = model_for(task), task.X[:rows], task.y[:rows]
    return lambda: model.explain(x, y, "w1_407_1").save(folder / "why.svg")


def _draw(nodes: int, folder: Path) -> Work:
    x = s = tg.Value(1.0, label="x")
    for _ in range(nodes):
        s = s + x
    return lambda: tg.draw(s).save(folder / "graph.svg")


def _read_table(rows: int, folder: Path) -> Work:
    numbers = np.random.default_rng(0).normal(size=(rows, 10))
    np.savetxt(folder / "t.csv", numbers, "%.5f", ",", header="a,b,c,d,e,f,g,h,i,y", comments="")
    return partial(tg.datasets.read_table, folder / "t.csv")


def _save_and_load(weights: int, folder: Path) -> Work:
    model = tg.nn.Sequential([tg.nn.Dense(weights // 1000)], input_shape=999)
    return lambda: (model.save(folder / "model"), tg.load(folder / "model"))


def _family(f: Callable[[Any], Any], entries: int, folder: Path) -> Work:
    x = np.random.default_rng(0).normal(size=(entries // 100, 100))
    return partial(tg.grad(lambda x: f(x).sum()), x)


def scaling(seed: int) -> Iterator[str]:
    """Time and peak memory of the features that have no peer, at two sizes."""
    cases = [
        ("`explain` to SVG, the MNIST network: images", _explain, 6),
        ("`draw` to SVG: nodes", _draw, 10**4),
        ("`read_table`, 10 columns: rows", _read_table, 10**4),
        ("`save` and `load`: weights", _save_and_load, 10**6),
        *(
            (f"`grad` of {name}: entries", partial(_family, f), 10**5)
            for name, f in FAMILIES.items()
        ),
    ]
    yield "\n| work | size | time | memory | time at 10× | memory at 10× |\n" + "| --- " * 6 + "|"
    with tempfile.TemporaryDirectory() as folder:
        for name, make, size in cases:
            cells = [name, f"{size:,}"]
            for factor in (1, 10):
                work = make(size * factor, Path(folder))
                seconds = statistics.median(timeit.repeat(work, gc.enable, number=1, repeat=5))
                cells += [duration(seconds), f"{peak_bytes(work) / 1e6:.1f} MB"]
            yield f"| {' | '.join(cells)} |"


def _python(code: str) -> float:
    return float(
        subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout
    )


def startup(seed: int) -> Iterator[str]:
    """Importing, compiling, and training beside a busy process."""
    yield "\n| work | time | limit |\n| --- | --- | --- |"
    clock = (
        "import numpy, time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
    )
    extra = statistics.median(_python(clock.format("import tinygrad_vn")) for _ in range(9))
    yield f"| `import tinygrad_vn`, after NumPy | {duration(extra)} | 30 ms |"
    script = f"from {__name__} import _compile_time; print(_compile_time())"
    with tempfile.TemporaryDirectory() as kept:
        for how, folder, limit in (("", "off", "500 ms"), (", with its code on disk", kept, "")):
            os.environ["TINYGRAD_VN_CACHE"] = folder
            compiling = statistics.median(_python(script) for _ in range(5))
            yield f"| compiling the MNIST lesson's `fit`{how} | {duration(compiling)} | {limit} |"
    os.environ["TINYGRAD_VN_CACHE"] = "off"

    task, times = mnist_lesson(), {}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            for count in (1, os.cpu_count() or 1):
                tg.set_num_threads(count)
                fit = partial(model_for(task).fit, task.X, task.y, 5, 64, verbose=False)
                times[count] = (
                    statistics.median(timeit.repeat(fit, number=1, repeat=6)[1:]) / task.steps
                )
        finally:
            busy.kill()
    for count, seconds in times.items():
        limit = duration(1.5 * times[1]) if count > 1 else ""
        work = f"a step of the lesson beside a busy process, {count} thread(s)"
        yield f"| {work} | {duration(seconds)} | {limit} |"


def _compile_time() -> float:
    """How much longer the first fit takes than the second, loading LLVM included."""
    task, seconds = mnist_lesson(), []
    model = model_for(task)
    for _ in range(2):
        start = time.perf_counter()
        model.fit(task.X, task.y, 1, 64, validation_data=task.validation, verbose=False)
        seconds.append(time.perf_counter() - start)
    return seconds[0] - seconds[1]
