"""A `Sequential` as the plain records that `chain_rule` explains."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..chain_rule import networks as networks
from ..chain_rule.networks import Layer, Network, Trial
from ..engine.mode import recording
from ..engine.value import Value
from .checking import checked
from .layers import ACTIVATIONS, LAYERS, Activation, BatchNormalization, Dense, Dropout, weights_of
from .module import Module, training_mode
from .state import Snapshot


def network_of(model: Any) -> Network:
    """The model's layers, before any data has gone through them."""
    model._require_built()
    layers = [
        _record(layer, shape) for layer, shape in zip(model.layers, model._shapes, strict=True)
    ]
    return Network(layers, model.input_shape, model.weights, model._output_label)


def _record(layer: Module, shape: Any) -> Layer:
    name, known = type(layer).__name__, type(layer) in LAYERS
    activation: Any = (
        getattr(layer, "activation", None) if known or isinstance(layer, Dense) else None
    )
    shown = activation and str(getattr(activation, "__name__", activation))
    title = shown if isinstance(layer, Activation) else name
    mixes = isinstance(layer, BatchNormalization) or (activation or "linear") not in ACTIVATIONS
    return Layer(
        name=name,
        title=f"{name} {layer.rate:g}" if isinstance(layer, Dropout) else title,
        shape=shape,
        tensors=weights_of(layer),
        activation=shown,
        is_dense=isinstance(layer, Dense),
        is_wired=type(layer).forward is Dense.forward,
        is_known=known,
        keeps_rows_apart=known and not mixes,
    )


class _Tap:
    """Stands in for a layer, and writes down what it gets and gives."""

    def __init__(self, layer: Module, record: Layer) -> None:
        self._layer, self._record = layer, record

    def __call__(self, x: Value, *args: Any, **options: Any) -> Any:
        self._record.input, self._record.output = x, self._layer(x, *args, **options)
        return self._record.output

    def __getattr__(self, name: str) -> Any:
        return getattr(self._layer, name)


@contextmanager
def trial(model: Any, x: Any, y: Any, training: bool) -> Iterator[Trial]:
    """Data to run the model on, through frozen weights too. The model is left as it was."""
    network = network_of(model)
    data, before = checked(model, model._objective, x, y), Snapshot([model])

    def run(rows: int) -> tuple[Value, list[Layer]]:
        before.restore()
        layers, tapped = [replace(layer) for layer in network.layers], copy.copy(model)
        tapped.layers = [*map(_Tap, model.layers, layers)]
        loss = model.objective.loss_of(tapped._on_rows(data.X[:rows]), data.y[:rows])
        name = "J" if network.is_first_lesson else "L"
        return model.objective.penalised(loss, model.layers, rows, name), layers

    frozen = [w for w in model.weights.tensors.values() if not w.requires_grad]
    try:
        for weight in frozen:
            weight.requires_grad = True
        with recording(True), training_mode(training), np.errstate(all="ignore"):
            yield Trial(network, len(data.X), run, model.objective.is_builtin, model._plain_rate())
    finally:
        for weight in frozen:
            weight.requires_grad = False
        before.restore()
