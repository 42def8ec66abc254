"""Layers, models and their training loop."""

from .callbacks import Callback, EarlyStopping
from .divergence import DivergenceError
from .layers import Dense, Dropout, Flatten, Rescale, Standardize
from .linear import ConvergenceWarning, LinearRegression, LogisticRegression, SoftmaxRegression
from .loading import load
from .mlp import MLP
from .module import Module
from .sequential import Sequential

__all__ = [
    "MLP",
    "Callback",
    "ConvergenceWarning",
    "Dense",
    "DivergenceError",
    "Dropout",
    "EarlyStopping",
    "Flatten",
    "LinearRegression",
    "LogisticRegression",
    "Module",
    "Rescale",
    "Sequential",
    "SoftmaxRegression",
    "Standardize",
    "load",
]
