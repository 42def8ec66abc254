"""Checking data against a `Sequential`: its input shape, its first layer, its output and loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .data import Array, Data, features, hold_out, in_order, require_finite, row_weights, targets
from .layers import Layer, Rescale, Standardize
from .objective import Objective, encode, labels_in


def samples(model: Any, X: Any) -> tuple[Array, bool]:
    """Checked rows, and whether `X` was one bare sample."""
    rows, single = features(in_order(X, model.feature_names), model.input_shape, model.dtype)
    # Images keep their shape when they are scaled, but word numbers are no longer the same.
    scaling = Rescale | Standardize if rows.ndim == 4 else ()
    first = next((layer for layer in model.layers if not isinstance(layer, scaling)), None)
    if isinstance(first, Layer):
        first._check_data(rows)
    return rows, single


def checked(
    model: Any,
    objective: Objective,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    learning: bool = False,
) -> Data:
    """Checked rows with their targets. A model that is `learning` takes its classes from `y`."""
    rows, single = samples(model, X)
    given = targets(y, len(rows), single)
    if learning and not model._shapes:
        model._meet(rows, given)
    model.build(rows.shape[1:])
    output, classifies = model.output_shape, objective.classifies(model.layers[-1])
    weights = row_weights(sample_weight, (len(rows), *output[:-1]), model.dtype)
    objective.check_output(model.layers[-1], model._shapes[-1])
    if single and given.size not in (1, np.prod(output), np.prod(output[:-1])):
        raise ValueError(
            f"X is one sample, but y has shape {np.shape(y)}. Pass that sample's target, as "
            "in X[0], y[0], or all the rows of both."
        )
    if given.dtype.kind == "U" and model.classes is None and not learning and classifies:
        raise ValueError("y holds text labels, but this model was not fitted on any")
    encoded, classes = encode(given, output, objective, model.classes, classifies)
    require_finite("y", encoded, model.dtype)
    if learning:
        model.classes = classes
    return Data(rows, encoded, weights)


def with_validation(
    model: Any, data: Data, fraction: float, given: Sequence[Any] | None
) -> tuple[Data, Data | None]:
    """The rows to train on, and those to score after each epoch."""
    if fraction and given is not None:
        raise ValueError("give validation_split or validation_data, not both")
    if fraction:
        labels = labels_in(data.y, model.output_shape) if model._classifies else None
        return hold_out(data, fraction, labels)
    if given is None:
        return data, None
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise TypeError("validation_data is a pair: (X, y)")
    try:
        return data, checked(model, model._objective, *given)
    except (TypeError, ValueError) as error:
        raise type(error)(f"in validation_data, {error}") from None
