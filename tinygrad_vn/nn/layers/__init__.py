"""The library's layers, with Keras's names and weight layouts. Each is a composite of ops."""

from .base import ACTIVATIONS, Layer, arrays_of, sample_shape, shape_after, weights_of
from .images import AveragePooling2D, Conv2D, MaxPooling2D
from .normalization import BatchNormalization, LayerNormalization
from .scaling import Rescale, Standardize, mean_and_std
from .sequences import LSTM, Embedding, SimpleRNN
from .simple import Activation, Dense, Dropout, Flatten, Reshape

LAYERS = (
    *(Dense, Activation, Dropout, Flatten, Reshape, Rescale, Standardize),
    *(Conv2D, MaxPooling2D, AveragePooling2D, BatchNormalization, LayerNormalization),
    *(Embedding, SimpleRNN, LSTM),
)
__all__ = [
    "ACTIVATIONS",
    "LAYERS",
    "LSTM",
    "Activation",
    "AveragePooling2D",
    "BatchNormalization",
    "Conv2D",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "Layer",
    "LayerNormalization",
    "MaxPooling2D",
    "Rescale",
    "Reshape",
    "SimpleRNN",
    "Standardize",
    "arrays_of",
    "mean_and_std",
    "sample_shape",
    "shape_after",
    "weights_of",
]
