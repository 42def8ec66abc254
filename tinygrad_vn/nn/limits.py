"""A bound on what loading may allocate, so that a small file cannot ask for a huge model."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from .data import Array
from .layers import Dense, Layer, sample_shape
from .module import Module

_SPARE = 2**24  # Entries that any file may ask for, beyond those that it holds.


def require_room(
    layers: Sequence[Module], input_shape: Any, arrays: dict[str, Array], path: Any
) -> None:
    """Follow the shapes through `layers` before they are built, and count what they will need."""
    most = _most(arrays)
    shape = sample_shape(input_shape or (layers[0].input_shape if layers else None)) or (1,)
    weights, largest = 0, math.prod(shape)
    if not layers:  # A linear model makes its layer from the file.
        layers = [Dense(max(1, np.size(arrays.get("layers.0.b", 0))))]
    met, known = set[int](), True
    for layer in layers:
        if isinstance(layer, Layer):
            weights += 0 if id(layer) in met else layer._entries(shape)
            shape = layer._shape_after(shape) if known or isinstance(layer, Dense) else shape
        else:  # What the user's layer gives is not known before it runs.
            shape, known = (1,), False
        met.add(id(layer))
        largest = max(largest, math.prod(shape))
    if max(weights, largest) > most:
        _refuse(path)


def require_names_fit(classes: Any, arrays: dict[str, Array], path: Any) -> None:
    """NumPy gives every name the room of the longest."""
    names = np.array(classes, object).ravel()
    if len(names) * max(len(str(name)) for name in names) > _most(arrays):
        _refuse(path)


def _most(arrays: dict[str, Array]) -> int:
    return _SPARE + sum(array.size for array in arrays.values())


def _refuse(path: Any) -> NoReturn:
    raise ValueError(
        f"{path} does not match its model: the layers need far more numbers than it holds"
    )
