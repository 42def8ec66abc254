"""A linear model's weights by the names of its columns: to print, and to pick one of."""

import unicodedata
from typing import Any

import numpy as np

from ..chain_rule.formulas.text import WIDTH, width
from ..datasets.sheet import listed
from ..nn import LinearRegression, LogisticRegression, Sequential, SoftmaxRegression
from .files import feature_names

Linear = LinearRegression | LogisticRegression | SoftmaxRegression
_MOST_ROWS = 20


def table(model: Linear, X: Any) -> str:
    """The bias and the coefficients. Of many, those that move the sums most on the rows `X`."""
    theta, names, classes = np.atleast_2d(model.theta), feature_names(model), _classes(model)
    effects = abs(theta[:, 1:]).max(axis=0) * X.std(axis=0)
    shown = np.sort(np.argsort(-effects, kind="stable")[:_MOST_ROWS])
    left = _aligned(["", "bias", *(" ".join(names[j].split()) for j in shown)], left=True)
    blocks = [left]
    for heading, row in zip(classes or [""], theta[:, [0, *shown + 1]], strict=True):
        column = _aligned([heading, *(f"{x + 0:.4g}" for x in row)])
        if blocks[-1] is not left and width(blocks[-1][0] + column[0]) > WIDTH:
            blocks.append(left)
        blocks[-1] = [a + b for a, b in zip(blocks[-1], column, strict=True)]
    body = "\n\n".join("\n".join(filter(str.strip, block)) for block in blocks)
    if len(shown) < len(names):
        body += (
            f"\nThese are the {len(shown)} of {len(names):,} columns with the largest "
            "|coefficient| * standard deviation.\ntg.load(MODEL).theta has them all."
        )
    return f"Coefficients{', by class' if classes else ''}:\n{body}"


def weight_named(model: Sequential, name: str, label: str | None) -> str:
    """The weight that `name` stands for: itself, or that of a column in the class `label`."""
    if not isinstance(model, Linear) or name in model.weights:
        if label is not None:
            raise ValueError("--class goes with the name of a column of a linear model")
        if name not in model.weights and _position(name, feature_names(model)) is not None:
            raise ValueError(
                f"{name!r} is a column, which has one weight only in a linear model. "
                f"Name a weight. {model.weights.valid_names()}"
            )
        return name
    names, classes = feature_names(model), _classes(model)
    if (row := _position(name, [*names, "bias"])) is None:
        raise ValueError(
            f"there is no weight or column {name!r}. Give 'bias', a column ({listed(names, 50)}) "
            f"or a weight. {model.weights.valid_names()}"
        )
    if label is None and len(classes) > 1:
        raise ValueError(
            f"{name!r} has a weight for each class. Add --class with one of {listed(classes, 50)}"
        )
    if (unit := 0 if label is None else _position(label, classes)) is None:
        advice = f"Choose from {listed(classes, 50)}" if len(classes) > 1 else "Leave --class out"
        raise ValueError(f"the model has no weights for a class {label!r}. {advice}")
    if row == len(names):
        return model.weights.identify(model._layer.b, unit)
    return model.weights.identify(model._layer.w, (row, unit))


def _classes(model: Linear) -> list[str]:
    """The class that each output stands for. A single sigmoid stands for the second."""
    if isinstance(model, LinearRegression):
        return []
    units = model._layer.units
    labels = range(max(2, units)) if model.classes is None else model.classes
    return [str(label) for label in labels][-units:]


def _position(name: str, names: list[str]) -> int | None:
    """That of `name`, or else of the only one that differs just in case or in Unicode form."""
    if name in names:
        return names.index(name)
    wanted, *folded = (unicodedata.normalize("NFC", x).casefold() for x in [name, *names])
    return folded.index(wanted) if folded.count(wanted) == 1 else None


def _aligned(cells: list[str], left: bool = False) -> list[str]:
    widest = max(map(width, cells))
    gaps = [" " * (widest - width(cell)) for cell in cells]
    return [f"  {x}{gap}" if left else f"  {gap}{x}" for x, gap in zip(cells, gaps, strict=True)]
