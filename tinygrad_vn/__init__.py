"""A tiny automatic-differentiation engine that can explain any single weight."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import numpy_api as numpy_api
from .engine import scalars as _scalars
from .engine.activations import (
    gelu,
    leaky_relu,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    softmax,
    softplus,
)
from .engine.anomaly import AnomalyError, detect_anomaly
from .engine.mode import no_grad
from .engine.op import Op
from .engine.scan import scan
from .engine.transforms import grad, hessian, jacobian, jvp, value_and_grad, vjp
from .engine.value import Value
from .engine.vmap import vmap

if TYPE_CHECKING:
    from . import datasets, losses, metrics, nn, optim, plot, testing
    from .chain_rule import Explanation, draw, explain
    from .compiler import TraceError, UncompiledWarning, jit
    from .labels import one_hot
    from .nn import (
        MLP,
        DivergenceError,
        LinearRegression,
        LogisticRegression,
        SoftmaxRegression,
        load,
    )
    from .threads import get_num_threads, set_num_threads

_scalars.use_shortcut(True)

__version__ = "0.1.0"
__all__ = [
    "MLP",
    "AnomalyError",
    "DivergenceError",
    "Explanation",
    "LinearRegression",
    "LogisticRegression",
    "Op",
    "SoftmaxRegression",
    "TraceError",
    "UncompiledWarning",
    "Value",
    "datasets",
    "detect_anomaly",
    "draw",
    "explain",
    "gelu",
    "get_num_threads",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "leaky_relu",
    "load",
    "log_softmax",
    "logsumexp",
    "losses",
    "metrics",
    "nn",
    "no_grad",
    "one_hot",
    "optim",
    "plot",
    "relu",
    "scan",
    "set_num_threads",
    "sigmoid",
    "softmax",
    "softplus",
    "testing",
    "value_and_grad",
    "vjp",
    "vmap",
]

# All but the engine loads on first use, so that importing costs little more than NumPy.
_MODULES = ("datasets", "losses", "metrics", "nn", "optim", "plot", "testing")
_HOMES = {
    "chain_rule": ("Explanation", "draw", "explain"),
    "compiler": ("TraceError", "UncompiledWarning", "jit"),
    "threads": ("get_num_threads", "set_num_threads"),
    "labels": ("one_hot",),
    "nn": (
        "MLP",
        "DivergenceError",
        "LinearRegression",
        "LogisticRegression",
        "SoftmaxRegression",
        "load",
    ),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return import_module(f".{name}", __name__)
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f".{home}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
