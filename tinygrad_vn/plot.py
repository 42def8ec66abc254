"""The lessons' pictures.

Each function draws on `ax`, or on a new pyplot figure, and returns the axes. Show it with
`plt.show()` or save it with `ax.figure.savefig(path)`. Titles, axis labels and class names
appear as typed: a dollar sign never starts a formula.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any, Protocol

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from tinygrad_vn.labels import class_labels, holds_classes, is_text, label_array
from tinygrad_vn.metrics import class_names, paired_labels, tally

__all__ = [
    "confusion_matrix",
    "decision_boundary",
    "descent_path",
    "digits",
    "fitted_line",
    "history",
    "scatter",
]

# Okabe and Ito's colour-blind-safe palette. Markers and dashes repeat what the colours say.
BLUE, VERMILION = "#0072B2", "#D55E00"
COLOURS = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "o^sDvPX*<>"

GRID_POINTS = 300
MAX_LEGEND_CLASSES = 20
MAX_COUNTED_CLASSES = 25
MAX_IMAGES = 100
# A diverging run ends near the largest float, where Matplotlib's own arithmetic overflows.
MAX_DRAWN = 1e100


class Regressor(Protocol):
    def predict(self, X: NDArray[Any], /) -> ArrayLike: ...


class Classifier(Protocol):
    def classify(self, X: NDArray[Any], /) -> ArrayLike: ...


class HasHistory(Protocol):
    @property
    def history(self) -> Mapping[str, ArrayLike]: ...


class HasThetaPath(Protocol):
    @property
    def theta_path(self) -> ArrayLike | None: ...


def scatter(
    X: ArrayLike,
    y: ArrayLike,
    *,
    ax: Axes | None = None,
    target_names: Iterable[object] | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    title: str | None = None,
) -> Axes:
    """The data: y (m,) against X (m,) or (m, 1), or the points X (m, 2) coloured by y."""
    X, y = _samples(X, y)
    if X.shape[1] > 2:
        raise ValueError(
            f"scatter draws one or two features, but X has {X.shape[1]}. Pick one, as in X[:, 0]."
        )
    has_classes = holds_classes(y)
    y = class_labels(y, "y") if has_classes else _one_output(y, "y")
    classes = np.unique(y)

    ax = _axes(ax)
    if X.shape[1] == 1:
        _draw_points(ax, X[:, 0], y)
        for name in ax.get_yticklabels() if is_text(y) else ():
            name.set_parse_math(False)
        return _label(ax, xlabel, ylabel, title, defaults=("x", "y"))
    if is_text(y) or (has_classes and len(classes) <= MAX_LEGEND_CLASSES):
        _draw_classes(ax, X, y, classes, class_names(classes, target_names))
    else:
        ax.figure.colorbar(ax.scatter(X[:, 0], X[:, 1], c=y, cmap="viridis"), ax=ax, label="y")
    return _label(ax, xlabel, ylabel, title, defaults=("x₁", "x₂"))


def fitted_line(
    model: Regressor,
    X: ArrayLike,
    y: ArrayLike,
    *,
    ax: Axes | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    title: str | None = None,
) -> Axes:
    """The model's curve over the data X (m, 1) and y (m,).

    Several features, X (m, n), have no curve to draw, so they give predicted against actual.
    """
    X, y = _samples(X, y)
    y = _one_output(y, "y")
    if X.shape[1] == 1:
        line_x = np.linspace(X.min(), X.max(), GRID_POINTS)
        line_y = _one_output(model.predict(line_x[:, None]), "model.predict(X)")
        points, line_name, defaults = (X[:, 0], y), "model", ("x", "y")
    else:
        line_x = line_y = np.array([y.min(), y.max()])
        points = y, _one_output(model.predict(X), "model.predict(X)")
        line_name, defaults = "perfect prediction", ("actual y", "predicted y")

    ax = _axes(ax)
    _draw_points(ax, *points)
    ax.plot(line_x, line_y, color=VERMILION, linewidth=2, label=line_name)
    ax.legend()
    return _label(ax, xlabel, ylabel, title, defaults=defaults)


def history(
    model_or_history: HasHistory | Mapping[str, ArrayLike] | ArrayLike,
    metric: str = "loss",
    *,
    ax: Axes | None = None,
    log: bool | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    title: str | None = None,
) -> Axes:
    """A metric against the epoch, with its `val_` curve when there is one.

    Takes a model, its history, or a list with one number for each epoch. Unless `log` says
    otherwise, the scale is logarithmic when the values are positive and span a factor of 100.
    """
    curves = _curves(getattr(model_or_history, "history", model_or_history), metric)
    drawn = np.concatenate(list(curves.values()))
    drawn = drawn[~np.isnan(drawn)]
    if log is None:
        log = bool(drawn.size and 0 < 100 * drawn.min() <= drawn.max())

    ax = _axes(ax)
    for name, values in curves.items():
        colour, dashes, marker = (BLUE, "-", "o") if name == "training" else (VERMILION, "--", "s")
        ax.plot(
            np.arange(1, len(values) + 1),
            values,
            color=colour,
            linestyle=dashes,
            marker=marker if len(values) <= 30 else "",
            markersize=4,
            label=name,
        )
    if log:
        ax.set_yscale("log")
    if len(curves) > 1:
        ax.legend()
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5]))
    ax.grid(alpha=0.25)
    return _label(ax, xlabel, ylabel, title, defaults=("epoch", metric))


def descent_path(
    model: HasThetaPath | ArrayLike,
    X: ArrayLike,
    y: ArrayLike,
    *,
    ax: Axes | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    title: str | None = None,
) -> Axes:
    """The steps of linear regression over the contours of its loss, J = mean((h − y)²).

    Takes a fitted model or its `theta_path` (steps + 1, 2), with X (m, 1) and y (m,).
    """
    X, y = _samples(X, y)
    y = _one_output(y, "y")
    if X.shape[1] != 1:
        raise ValueError(
            f"descent_path draws θ₀ and θ₁, so it needs one feature, but X has {X.shape[1]}. "
            "Fit a model on X[:, :1], or use plot.history(model)."
        )
    path = _theta_path(model)
    design = np.column_stack([np.ones(len(X)), X])
    best = np.linalg.lstsq(design, y)[0]

    # J is quadratic, so it is its minimum plus a 2×2 form, however many rows there are.
    theta0, theta1 = _grid(np.vstack([path, best]), margin=0.25)
    offsets = np.stack([theta0, theta1], axis=-1) - best
    excess = np.sum(offsets @ (design.T @ design / len(X)) * offsets, axis=-1)
    least = np.mean((design @ best - y) ** 2)
    levels = np.unique(least + excess.max() * np.geomspace(1e-3, 0.7, 8))

    ax = _axes(ax)
    contours = ax.contour(theta0, theta1, least + excess, levels, colors="0.6", linewidths=0.8)
    ax.clabel(contours, fmt="%.3g", fontsize=8, colors="0.35")
    ax.plot(*path.T, color=VERMILION, marker=".", linewidth=1.2, label="gradient descent")
    ax.plot(*path[0], "o", color=BLUE, markersize=8, label="start")
    ax.plot(*best, "*", color="black", markersize=12, label="least squares")
    ax.legend(framealpha=1)
    return _label(ax, xlabel, ylabel, title, defaults=("θ₀ (bias)", "θ₁ (slope)"))


def decision_boundary(
    model: Classifier,
    X: ArrayLike,
    y: ArrayLike,
    *,
    ax: Axes | None = None,
    target_names: Iterable[object] | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    title: str | None = None,
) -> Axes:
    """The region that the model gives to each class, under the points X (m, 2) with classes y."""
    X, y = _samples(X, y)
    if X.shape[1] != 2:
        raise ValueError(
            f"decision_boundary draws a plane, so it needs two features, but X has {X.shape[1]}. "
            "Fit a model on two columns."
        )
    y = class_labels(y, "y")
    x1, x2 = _grid(X, margin=0.15)
    plane = np.column_stack([x1.ravel(), x2.ravel()])
    regions = class_labels(model.classify(plane), "model.classify(X)").reshape(x1.shape)
    if is_text(y) != is_text(regions):
        raise ValueError(
            f"y holds labels like {y.item(0)!r} but the model gives {regions.item(0)!r}. "
            "Pass the labels that it was fitted on."
        )
    classes = np.union1d(y, regions)
    names = class_names(classes, target_names)

    ax = _axes(ax)
    for label, colour in zip(classes, cycle(COLOURS)):
        inside = (regions == label).astype(float)
        ax.contourf(x1, x2, inside, [0.5, 1.5], colors=[colour], alpha=0.18)
        if inside.any() and not inside.all():
            ax.contour(x1, x2, inside, [0.5], colors="0.3", linewidths=0.8)
    _draw_classes(ax, X, y, classes, names)
    return _label(ax, xlabel, ylabel, title, defaults=("x₁", "x₂"))


def digits(
    images: ArrayLike,
    labels: ArrayLike | None = None,
    predictions: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    columns: int = 8,
    target_names: Sequence[object] | None = None,
    title: str | None = None,
) -> Axes:
    """A grid of up to 100 images, (m, height, width) or flattened squares such as (m, 784).

    Captions show the `labels` (m,) or the `predictions`, which may be probabilities (m, C).
    Given both, a wrong prediction is coloured and has the true label beneath it.
    `target_names[k]` is the name of class number k.
    """
    stack = _image_stack(images)
    if columns < 1:
        raise ValueError(f"columns must be at least 1, not {columns}.")
    captions = _captions(labels, predictions, len(stack), target_names)
    columns = min(columns, len(stack))
    rows = math.ceil(len(stack) / columns)
    lines = max((caption.count("\n") + 1 for caption, _ in captions), default=0)

    # Each image is a unit square, and a unit is about an inch.
    step_x, step_y = 1.12, 1.12 + 0.18 * lines
    ax = _axes(ax, size=(max(columns * step_x, 3), rows * step_y + (0.4 if title else 0.1)))
    low, high = float(stack.min()), float(stack.max())
    for position, image in enumerate(stack):
        left, top = position % columns * step_x, position // columns * step_y
        extent = (left, left + 1, top + 1, top)
        ax.imshow(image, cmap="gray", vmin=low, vmax=high, extent=extent)
        if captions:
            caption, colour = captions[position]
            ax.text(
                left + 0.5, top + 1.05, caption, color=colour, ha="center", va="top", size=9
            ).set_parse_math(False)
    ax.set(xlim=(-0.06, columns * step_x - 0.06), ylim=(rows * step_y - 0.06, -0.06))
    ax.set_axis_off()
    return _label(ax, None, None, title, defaults=("", ""))


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    target_names: Iterable[object] | None = None,
    *,
    ax: Axes | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    title: str | None = None,
) -> Axes:
    """`metrics.confusion_matrix` as a heat map (C, C), with the true classes down the side."""
    classes, counts = tally(y_true, y_pred)
    names = class_names(classes, target_names)
    longest = max(map(len, names))

    side = min(max(2.8, 0.5 * len(names)), 12) + 0.8 + 0.08 * longest
    ax = _axes(ax, size=(side, side))
    ax.imshow(counts, cmap="Blues", vmin=0)
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), names, parse_math=False, **(slanted if longest > 4 else {}))
    ax.set_yticks(range(len(names)), names, parse_math=False)
    if len(names) <= MAX_COUNTED_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if count > 0.6 * counts.max() else "black" if count else "0.6"
            ax.text(column, row, str(count), color=colour, ha="center", va="center", size=9)
    return _label(ax, xlabel, ylabel, title, defaults=("predicted class", "true class"))


def _axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    # The constrained layout is what lets a plain savefig keep every label in the picture.
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def _label(
    ax: Axes, xlabel: str | None, ylabel: str | None, title: str | None, defaults: tuple[str, str]
) -> Axes:
    """Set the texts that were given. A default never replaces a label that `ax` already has."""
    ax.set_xlabel(ax.get_xlabel() or defaults[0] if xlabel is None else xlabel)
    ax.set_ylabel(ax.get_ylabel() or defaults[1] if ylabel is None else ylabel)
    ax.xaxis.label.set_parse_math(False)
    ax.yaxis.label.set_parse_math(False)
    if title is not None:
        ax.set_title(title, parse_math=False)
    return ax


def _draw_points(ax: Axes, x: NDArray[Any], y: NDArray[Any]) -> None:
    ax.scatter(x, y, color=BLUE, edgecolors="white", linewidths=0.5, label="data")
    ax.grid(alpha=0.25)
    ax.set_axisbelow(True)


def _draw_classes(
    ax: Axes, X: NDArray[Any], y: NDArray[Any], classes: NDArray[Any], names: list[str]
) -> None:
    size = 90 if len(X) <= 20 else 44
    handles = [
        ax.scatter(
            X[y == label, 0],
            X[y == label, 1],
            s=size,
            color=colour,
            marker=marker,
            edgecolors="white",
            linewidths=0.5,
            zorder=3,
        )
        for label, colour, marker in zip(classes, cycle(COLOURS), cycle(MARKERS))
    ]
    # The names go in afterwards, because a legend may drop those that start with an underscore.
    legend = ax.legend(handles, [""] * len(names), loc="upper left", bbox_to_anchor=(1, 1))
    legend.set(title="class", frame_on=False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def _grid(points: NDArray[Any], margin: float) -> tuple[NDArray[Any], ...]:
    """The two coordinates of a square mesh over `points` (m, 2), with a margin all round."""
    low, high = points.min(axis=0), points.max(axis=0)
    pad = np.where(np.isclose(high, low, rtol=1e-6, atol=1e-12), 1, margin * (high - low))
    return tuple(np.meshgrid(*np.linspace(low - pad, high + pad, GRID_POINTS).T))


def _samples(X: ArrayLike, y: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
    """X as floats (m, n), and y with m rows."""
    if hasattr(y, "predict"):
        raise TypeError("the model comes first, as in plot.fitted_line(model, X, y).")
    X, y = np.asarray(X, dtype=float), label_array(y, "y")
    if X.ndim not in (1, 2) or X.size == 0 or X.shape[:1] != y.shape[:1]:
        raise ValueError(
            f"X {X.shape} and y {y.shape} must have shapes (m, features) and (m,), "
            "with the same m of at least 1."
        )
    return label_array(X, "X").reshape(len(X), -1), y


def _one_output(values: ArrayLike, name: str) -> NDArray[Any]:
    array = label_array(values, name)
    if array.ndim != 1 or is_text(array):
        raise ValueError(
            f"{name} must be one number for each row, but holds {array.dtype} {array.shape}. "
            "Pick one column, or for a classifier use plot.decision_boundary."
        )
    return array


def _curves(record: Any, metric: str) -> dict[str, NDArray[Any]]:
    """The training and validation values of `metric`, with NaN for what cannot be drawn."""
    if not isinstance(record, Mapping):
        record = {metric: [] if record is None else record}
    recorded = [name for name, values in record.items() if np.size(values)]
    if not recorded:
        raise ValueError("the history is empty. Call model.fit(X, y) first.")
    if metric not in recorded:
        raise ValueError(
            f"the history has no {metric!r}, only {', '.join(recorded)}. "
            "Pick one of those, or ask for it in model.compile(metrics=...)."
        )
    curves = {}
    for name, key in (("training", metric), ("validation", f"val_{metric}")):
        if key in recorded:
            values = np.asarray(record[key], dtype=float).reshape(-1)
            curves[name] = np.where(np.abs(values) <= MAX_DRAWN, values, np.nan)
    return curves


def _theta_path(model: Any) -> NDArray[Any]:
    """The steps (k, 2) of a model or an array, without those that overflowed."""
    path = np.asarray(getattr(model, "theta_path", model))
    if path.shape[1:] == (2,):
        path = path[(np.abs(path) <= MAX_DRAWN).all(axis=1)]
    if path.shape[1:] != (2,) or len(path) == 0:
        raise ValueError(
            f"descent_path needs a theta_path of shape (steps + 1, 2), not {path.shape}. "
            "Pass a LinearRegression after fitting it on one feature."
        )
    return path.astype(float)


def _image_stack(images: ArrayLike) -> NDArray[Any]:
    """Images as (m, height, width). One image may come alone, square or flattened."""
    stack = np.asarray(images)
    shape = stack.shape
    if stack.ndim == 4 and shape[-1] == 1:
        stack = stack[..., 0]
    elif stack.ndim in (1, 2) and stack.size and math.isqrt(shape[-1]) ** 2 == shape[-1]:
        stack = stack.reshape(-1, math.isqrt(shape[-1]), math.isqrt(shape[-1]))
    elif stack.ndim == 2 and shape[0] == shape[1]:
        stack = stack[None]
    if stack.ndim != 3 or stack.size == 0:
        raise ValueError(
            f"images must have shape (m, height, width) or (m, side²), such as (8, 28, 28) or "
            f"(8, 784), not {shape}."
        )
    if len(stack) > MAX_IMAGES:
        raise ValueError(
            f"{len(stack)} images are too many for one picture, which holds {MAX_IMAGES}. "
            "Pass a few, as in images[:16]."
        )
    return stack


def _captions(
    labels: ArrayLike | None,
    predictions: ArrayLike | None,
    count: int,
    target_names: Sequence[object] | None,
) -> list[tuple[str, str]]:
    """The text and colour under each of `count` images, or nothing when there are no classes."""
    if labels is not None:
        shown = actual = class_labels(np.atleast_1d(labels), "labels")
        if predictions is not None:
            actual, shown = paired_labels(actual, np.atleast_1d(predictions))
    elif predictions is not None:
        guess = label_array(np.atleast_1d(predictions), "predictions")
        shown = actual = guess if is_text(guess) else paired_labels(np.zeros(len(guess)), guess)[1]
    else:
        return []
    if len(shown) != count:
        raise ValueError(
            f"there are {count} images but {len(shown)} labels or predictions. "
            "Slice them alike, as in digits(X[:8], y[:8])."
        )

    classes = np.union1d(actual, shown)
    name = dict(zip(classes, class_names(classes, target_names), strict=True))
    return [
        (name[seen], "black") if seen == true else (f"{name[seen]}\ntrue: {name[true]}", VERMILION)
        for seen, true in zip(shown, actual, strict=True)
    ]
