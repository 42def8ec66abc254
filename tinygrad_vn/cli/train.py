"""`tinygrad-vn train`: choose a model for the data, fit it, score it and save it."""

import sys
from argparse import Namespace
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from .. import datasets, metrics, optim
from ..datasets.holdout import Rows
from ..datasets.sheet import listed
from ..labels import holds_classes, is_text, is_whole
from ..nn import (
    MLP,
    Dense,
    LinearRegression,
    LogisticRegression,
    Rescale,
    Sequential,
    SoftmaxRegression,
    load,
)
from . import coefficients
from .files import image_set
from .outputs import check_output

_MOST_NUMBERED_CLASSES = 10  # More whole numbers than this are likelier a count or a price.


def run(options: Namespace) -> None:
    out = options.out or _free_name(Path(options.data).stem or "model")
    check_output(out, options.data)
    _require_model_or_nothing(out)
    images = image_set(options.data)
    model, (X, y) = _on_images(options, *images) if images else _on_table(options)
    model.save(out)
    if len(X):
        _report(model, X, y)
    print(f"Saved {out}")


def _require_model_or_nothing(out: Path) -> None:
    """A slip such as `--out results.csv` must not cost the user that file."""
    try:
        if out.is_file() and out.stat().st_size:
            load(out)
    except ValueError:
        raise ValueError(
            f"--out {out} would overwrite a file that is not a model of train's. Give a new name, "
            f"such as {_free_name(out.stem)}"
        ) from None


def _free_name(stem: str) -> Path:
    paths = (Path(f"{stem}{f'-{n}' if n > 1 else ''}.safetensors") for n in count(1))
    return next(path for path in paths if not path.exists())


def _on_images(options: Namespace, train: Rows, test: Rows) -> tuple[Sequential, Rows]:
    given = ["target", "features", "ignore", "categorical"]
    if any(getattr(options, name) for name in given) or options.task == "regression":
        raise ValueError(f"{options.data} is images to classify, and has no columns to choose")
    names = np.array(datasets.FASHION_CLASSES) if "fashion" in options.data.lower() else None
    (X, y), (X_test, y_test) = (
        (images.reshape(len(images), -1), labels if names is None else names[labels])
        for images, labels in (train, test)
    )
    sizes, classes = options.hidden or [120, 84], len(np.unique(y))
    print(f"Classification of {options.data} into {classes} classes")
    layers = [*(Dense(units, _activation(options)) for units in sizes), Dense(classes, "softmax")]
    model = Sequential([Rescale(1 / 255), *layers], input_shape=X.shape[1], seed=options.seed)
    epochs, size = options.epochs or 10, options.batch_size or 64
    schedule = optim.CosineSchedule(steps=epochs * -(-len(X) // size), final=0.01)
    optimizer = optim.AdamW(lr=0.002, schedule=schedule)
    model.compile(
        loss="categorical_crossentropy", optimizer=optimizer, metrics=["accuracy"], l2=options.l2
    )
    model.classes = names
    _announce(model, options, len(X), len(X_test))
    model.fit(X, y, epochs, size, lr=options.lr, verbose=sys.stderr.isatty())
    return model, (X_test, y_test)


def _on_table(options: Namespace) -> tuple[Sequential, Rows]:
    table = datasets.read_table(
        options.data,
        options.target,
        _split(options.features) or None,
        options.missing,
        ignore=_split(options.ignore),
        categorical=_split(options.categorical),
        header=options.header,
        decimal=options.decimal,
        encoding=options.encoding,
    )
    for note in table.notes:
        print(f"Note: {note}")
    y, name = table.y, table.target_name
    classes = _classes(y, name, options.task)
    if classes is None:
        print(f"Regression of {name!r} on {listed(table.feature_names)}")
    else:
        y = y.astype(classes.dtype)
        print(f"Classification of {name!r} into {listed(classes.tolist())}")
        print(f"from {listed(table.feature_names)}")
    if options.task is None and not is_text(y) and is_whole(y):
        print(f"The other way: --task {'classification' if classes is None else 'regression'}")

    train, test = (table.X, y), (table.X[:0], y[:0])
    if options.test_size:
        stratify = classes is not None
        train, test = datasets.split(
            *train, options.test_size, seed=options.seed, stratify=stratify
        )
    model = _model_for(table.X.shape[1], classes, options)
    model.feature_names, model.target_name = table.feature_names, name
    model.readings = table.readings
    _announce(model, options, len(train[0]), len(test[0]))
    _fit(model, train, options)
    return model, test


def _split(lists: list[str]) -> list[str]:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]


def _classes(y: Any, name: str, task: str | None) -> Any:
    """The labels, or None for regression."""
    labels = np.unique(y)
    if task == "regression" and is_text(y):
        raise ValueError(f"{name!r} holds text, which regression cannot predict")
    if task == "classification" and not is_text(y) and not is_whole(y):
        raise ValueError(f"{name!r} holds fractions; to make each a class add --categorical {name}")
    if len(labels) < 2:
        raise ValueError(f"{name!r} is {labels[0]} in every row. Choose another with --target.")
    few = is_text(y) or (holds_classes(y) and len(labels) <= _MOST_NUMBERED_CLASSES)
    if task == "classification" or (task is None and few):
        return labels if is_text(y) else labels.astype(np.int64)
    return None


def _model_for(features: int, classes: Any, options: Namespace) -> Sequential:
    outputs = 1 if classes is None or len(classes) == 2 else len(classes)
    if options.hidden:
        sizes, output = [features, *options.hidden, outputs], "linear" if classes is None else None
        model = MLP(sizes, _activation(options), output=output, seed=options.seed)
        model.objective = replace(model._objective, l2=options.l2)
        model.classes = classes
        return model
    if options.activation:
        raise ValueError("--activation is for hidden layers. Add some, as in --hidden 16")
    if classes is None:
        return LinearRegression(l2=options.l2, seed=options.seed)
    return (LogisticRegression if outputs == 1 else SoftmaxRegression)(
        l2=options.l2, seed=options.seed
    )


def _activation(options: Namespace) -> str:
    return options.activation or "relu"


def _fit(model: Sequential, rows: Rows, options: Namespace) -> None:
    model.fit(*rows, options.epochs, options.batch_size, lr=options.lr, verbose=False)
    if isinstance(model, coefficients.Linear):
        print(f"\n{coefficients.table(model, rows[0])}")
    elif options.epochs is None:
        print(f"Trained for {len(model.history['loss']):,} epochs")


def _announce(model: Sequential, options: Namespace, trained: int, held_out: int) -> None:
    name = type(model).__name__
    if model.layers:
        sizes = [
            *(model.input_shape or ()),
            *(x.units for x in model.layers if isinstance(x, Dense)),
        ]
        name = f"A {'-'.join(map(str, sizes))} {_activation(options)} network"
    print(f"{name}: training on {trained:,} rows, with {held_out:,} held out", flush=True)


def _report(model: Sequential, X: Any, y: Any) -> None:
    if model._classifies:
        predicted = model.classify(X)
        print(f"\n{metrics.classification_report(y, predicted)}")
        print(f"Held-out accuracy: {metrics.accuracy(y, predicted):.4f}")
    else:
        predicted = model.predict(X)
        error = np.abs(predicted - y).mean()
        fit = f"R² {metrics.r2(y, predicted):.4f}, " if np.ptp(y) else ""
        print(f"\nHeld-out {fit}mean absolute error {error:.4g}")
