"""Layers, models and their training loop."""

from .callbacks import Callback, EarlyStopping
from .divergence import DivergenceError
from .layers import (
    LSTM,
    Activation,
    AveragePooling2D,
    BatchNormalization,
    Conv2D,
    Dense,
    Dropout,
    Embedding,
    Flatten,
    LayerNormalization,
    MaxPooling2D,
    Rescale,
    Reshape,
    SimpleRNN,
    Standardize,
)
from .linear import ConvergenceWarning, LinearRegression, LogisticRegression, SoftmaxRegression
from .loading import load
from .mlp import MLP
from .module import Module
from .sequential import Sequential

__all__ = [
    "LSTM",
    "MLP",
    "Activation",
    "AveragePooling2D",
    "BatchNormalization",
    "Callback",
    "Conv2D",
    "ConvergenceWarning",
    "Dense",
    "DivergenceError",
    "Dropout",
    "EarlyStopping",
    "Embedding",
    "Flatten",
    "LayerNormalization",
    "LinearRegression",
    "LogisticRegression",
    "MaxPooling2D",
    "Module",
    "Rescale",
    "Reshape",
    "Sequential",
    "SimpleRNN",
    "SoftmaxRegression",
    "Standardize",
    "load",
]
