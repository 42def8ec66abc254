"""`tinygrad-vn demo`: both lessons from start to end, with no network."""

import textwrap
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import tinygrad_vn as tg

from .console import complain
from .outputs import write_outputs


class _Gallery:
    """Saves pictures into one folder."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._figures: dict[str, Figure] = {}
        self._drawings: dict[str, Any] = {}

    def axes(self, name: str, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
        """New axes for the plot `name`. Unlike pyplot's, they never look for a display."""
        self._figures[name] = Figure(size, layout="constrained")
        return self._figures[name].subplots()

    def add(self, name: str, drawing: Any) -> None:
        self._drawings[name] = drawing

    def save(self) -> list[str]:
        plots = {self.folder / name: figure.savefig for name, figure in self._figures.items()}
        graphs = {self.folder / name: drawing.save for name, drawing in self._drawings.items()}
        try:
            write_outputs("demo", graphs | plots)
        except RuntimeError as error:  # With no Graphviz to lay them out, the sources still help.
            complain(f"saving the graphs as DOT text: {error}")
            graphs = {path.with_suffix(".dot"): save for path, save in graphs.items()}
            write_outputs("demo", graphs | plots)
        return [path.name for path in plots | graphs]


def run(options: Namespace) -> None:
    gallery = _Gallery(options.out)
    for number, part in enumerate([_houses, _advertising, _network, _digits], 1):
        print(f"{number}. ", end="")
        part(gallery)
        print(flush=True)
    names = gallery.save()
    print(f"Saved in {options.out}:", *names, sep="\n   ")


def _houses(gallery: _Gallery) -> None:
    print("Linear regression on house prices")
    X, y = tg.datasets.house_prices()
    lesson = tg.LinearRegression(theta=[0, 0]).fit(X, y, lr=0.01, epochs=50)
    best = tg.LinearRegression(seed=0).fit(X, y)
    for name, model in (("The lesson's 50 steps", lesson), ("Run to the end", best)):
        loss = model.evaluate(X, y)["loss"]
        print(f"   {name}: theta = {_listed(model.theta)}, loss {loss:.4f}")
    units: dict[str, Any] = {"xlabel": "area (100 m²)", "ylabel": "price (ten taels of gold)"}
    tg.plot.fitted_line(best, X, y, ax=gallery.axes("houses_line.png"), **units)
    tg.plot.history(lesson, ax=gallery.axes("houses_loss.png"), xlabel="step")
    tg.plot.descent_path(lesson, X, y, ax=gallery.axes("houses_descent.png"))

    theta0, theta1 = (tg.Value(t, f"θ{j}") for t, j in zip(lesson.theta, "₀₁", strict=True))
    area, price = tg.Value(X[0, 0], "x", False), tg.Value(y[0], "y", False)
    error = (((theta0 + theta1 * area).named("h") - price) ** 2).named("J")
    gallery.add("houses_graph.svg", tg.draw(error))


def _advertising(gallery: _Gallery) -> None:
    print("Linear regression on advertising")
    X, y = tg.datasets.advertising()
    try:
        tg.LinearRegression(theta=np.zeros(4)).fit(X, y, lr=0.01, epochs=50)
    except tg.DivergenceError as error:
        print(textwrap.indent(textwrap.fill(f"At the lesson's rate, {error}", 90), "   "))
    model = tg.LinearRegression(seed=0).fit(X, y)
    print(f"   With no rate given: theta = {_listed(model.theta)}, R² {model.score(X, y):.4f}")
    ax = gallery.axes("advertising_fit.png")
    tg.plot.fitted_line(model, X, y, ax=ax, xlabel="actual sales", ylabel="predicted sales")


def _network(gallery: _Gallery) -> None:
    print("The 2-3-3-1 sigmoid network on XOR. Before training:\n")
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    model = tg.MLP([2, 3, 3, 1], seed=0)
    why = model.explain(X[2], y[2], "w1_1_1")
    print(why)
    gallery.add("chain_rule.svg", why)
    gallery.add("network.svg", model.draw(highlight="w1_1_1"))
    model.fit(X, y, verbose=False)
    steps = len(model.history["loss"])
    print(f"\n   After {steps:,} steps it gives {_listed(model.predict(X))} for {y.tolist()}")
    tg.plot.decision_boundary(model, X, y, ax=gallery.axes("xor_boundary.png"))
    tg.plot.history(model, ax=gallery.axes("xor_loss.png"), xlabel="step")


def _digits(gallery: _Gallery) -> None:
    (X, y), (X_test, y_test) = tg.datasets.mnist_sample()
    print(f"A 784-120-84-10 ReLU network on {len(X):,} MNIST digits")
    scaling = [tg.nn.Flatten(), tg.nn.Rescale(1 / 255)]
    layers = [tg.nn.Dense(120, "relu"), tg.nn.Dense(84, "relu"), tg.nn.Dense(10, "softmax")]
    model = tg.nn.Sequential([*scaling, *layers], seed=0)
    optimizer = tg.optim.Adam(lr=0.003)
    model.compile(loss="categorical_crossentropy", optimizer=optimizer, metrics=["accuracy"])
    start = time.perf_counter()
    model.fit(X, y, epochs=10, batch_size=64, validation_split=0.1, verbose=False)
    seconds, predicted = time.perf_counter() - start, model.classify(X_test)
    accuracy = tg.metrics.accuracy(y_test, predicted)
    print(
        f"   10 epochs in {seconds:.1f} s; accuracy {accuracy:.1%} on {len(X_test):,} test digits"
    )
    ax = gallery.axes("digits.png", (9, 4.6))
    tg.plot.digits(X_test[:24], y_test[:24], predicted[:24], ax=ax)
    tg.plot.history(model, "accuracy", ax=gallery.axes("digits_accuracy.png"))
    tg.plot.confusion_matrix(y_test, predicted, ax=gallery.axes("digits_confusion.png", (6, 6)))


def _listed(numbers: Any) -> str:
    return f"[{', '.join(f'{x:.4f}' for x in numbers)}]"
