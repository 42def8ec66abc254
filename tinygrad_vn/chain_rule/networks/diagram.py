"""A model's layers as the columns of a network diagram."""

import math

import numpy as np

from ..formulas.typeset import superscript
from ..formulas.words import Words
from ..pictures.drawing import Drawing
from ..pictures.network_picture import Column, Highlight, draw_network
from .explaining import weight_symbols
from .records import Network


def draw(network: Network, highlight: str | None, lang: str) -> Drawing:
    """The diagram, with the weight named `highlight` and its paths picked out."""
    words = Words(lang)
    mark = None if highlight is None else _highlight(network, highlight)
    return draw_network(_columns(network, words), mark, words)


def _columns(network: Network, words: Words) -> list[Column]:
    def counted(size: int) -> list[str]:
        return [words("nodes", n=size)] if size > 1 else []

    size = math.prod(network.input_shape)
    captions = [words("input"), *counted(size)]
    columns = [Column(captions, size, "x")]
    for layer in network.layers:
        if not layer.tensors:  # It is named above the column that it acts on.
            captions.append(f"→ {layer.title}")
            continue
        position, size = len(columns), math.prod(layer.shape)
        captions = [words("layer", n=position), layer.kind, *counted(size)]
        if not layer.is_dense or len(layer.shape) > 1:
            columns.append(Column(captions, size))
            continue
        symbol = f"{'z' if layer.activation == 'linear' else 'a'}⁽{superscript(position)}⁾"
        w = layer.tensors["w"]
        weights, last = (
            w.payload if len(w) == columns[-1].size else None,
            layer is network.layers[-1],
        )
        columns.append(Column(captions, size, network.output_label if last else symbol, weights))
    return columns


def _highlight(network: Network, name: str) -> Highlight:
    value, index = network.weights.find(name)
    position, layer = next(
        (position, layer)
        for position, layer in enumerate(network.weighted, 1)
        if any(value is own for own in layer.tensors.values())
    )
    source, target = (None, *index)[-2:] if layer.is_dense else (None, None)
    symbol, weight = weight_symbols(network)[value](index), np.asarray(value.payload)[index]
    return Highlight(symbol, float(weight), position, source, target)
