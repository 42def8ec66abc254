"""A model's layers as the columns of a network diagram."""

import math
from typing import TYPE_CHECKING

from ..chain_rule import Drawing
from ..chain_rule.network_picture import Column, Highlight, draw_network
from ..chain_rule.typeset import superscript
from ..chain_rule.words import Words
from .explaining import weight_symbols
from .layers import Dense, Dropout
from .module import Module
from .network import _weights_of

if TYPE_CHECKING:
    from .model import Sequential


def draw(model: "Sequential", highlight: str | None, lang: str) -> Drawing:
    """What `Sequential.draw` does."""
    model._require_built()
    words = Words(lang)
    mark = None if highlight is None else _highlight(model, highlight)
    return draw_network(_columns(model, words), mark, words)


def activation_name(layer: Module) -> str:
    """A dense layer's activation, or else the layer's class."""
    if not isinstance(layer, Dense):
        return type(layer).__name__
    return str(getattr(layer.activation, "__name__", layer.activation))


def passing_note(layer: Module) -> str:
    """What is written above a column about a layer with no weights that follows it."""
    rate = f" {layer.rate:g}" if isinstance(layer, Dropout) else ""
    return f"→ {type(layer).__name__}{rate}"


def _columns(model: "Sequential", words: Words) -> list[Column]:
    def counted(size: int) -> list[str]:
        return [words("nodes", n=size)] if size > 1 else []

    size = math.prod(model.input_shape or ())
    captions = [words("input"), *counted(size)]
    columns = [Column(captions, size, "x")]
    for layer, shape in zip(model.layers, model._shapes, strict=True):
        if not _weights_of(layer):  # It is named above the column that it acts on.
            captions.append(passing_note(layer))
            continue
        position, size = len(columns), math.prod(shape)
        captions = [words("layer", n=position), activation_name(layer), *counted(size)]
        if not isinstance(layer, Dense) or len(shape) > 1:
            columns.append(Column(captions, size))
            continue
        symbol = f"{'z' if layer.activation == 'linear' else 'a'}⁽{superscript(position)}⁾"
        weights = layer.w.payload if len(layer.w) == columns[-1].size else None
        last = layer is model.layers[-1]
        columns.append(Column(captions, size, model._output_label if last else symbol, weights))
    return columns


def _highlight(model: "Sequential", name: str) -> Highlight:
    value, index = model.weights.find(name)
    position, layer = next(
        (position, layer)
        for position, layer in enumerate(model.weighted_layers(), 1)
        if any(value is own for own in _weights_of(layer).values())
    )
    source, target = (None, *index)[-2:] if isinstance(layer, Dense) else (None, None)
    symbol = weight_symbols(model)[value](index)
    return Highlight(symbol, model.weights[name], position, source, target)
