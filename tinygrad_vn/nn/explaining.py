"""Explaining a model's weight by name. `chain_rule` does the work, and knows nothing of models."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import chain_rule
from ..chain_rule.factor_graph import FactorGraph
from ..chain_rule.links import require_room
from ..chain_rule.notation import Notation
from ..chain_rule.typeset import subscript, superscript
from ..engine.mode import recording
from ..engine.node import Node
from ..engine.ops import Shape
from ..engine.value import Value
from ..optim import SGD
from .data import Data
from .layers import LAYERS
from .linear import LinearRegression, _LinearModel
from .module import Module, training_mode
from .network import _weights_of
from .steps import is_all_builtin

if TYPE_CHECKING:
    from .model import Sequential

_TRIAL_ROWS = 16


def explain(
    model: "Sequential", x: Any, y: Any, name: str, lr: float | None, training: bool, **options: Any
) -> chain_rule.Explanation:
    """What `Sequential.explain` does."""
    weight, index = model.weights.find(name)
    data = checked_rows(model, x, y)
    require_room_for(model, data, name, training, options["detail"])
    with trial_run(model, training):
        loss = model._objective.loss_of(model._on_rows(data.X), data.y)
        lr = plain_rate(model) if lr is None else lr
        notation = notation_of(model, len(data.X))
        return chain_rule.explain(loss, weight, index, lr=lr, notation=notation, **options)


def checked_rows(model: "Sequential", x: Any, y: Any) -> Data:
    model._require_built()  # Checking the data would build it.
    return model._data(x, y, None, model.classes)[0]


def require_room_for(
    model: "Sequential", data: Data, name: str, training: bool, detail: bool
) -> None:
    """Refuse a batch that is too large from its first rows, before it has taken any memory."""
    rows = len(data.X)
    # A layer of the user's may mix the samples, and then the links do not grow in step with them.
    if rows < 16 * _TRIAL_ROWS or not (model._objective.is_builtin and is_all_builtin(model)):
        return
    weight, index = model.weights.find(name)
    with trial_run(model, training):
        loss = model._objective.loss_of(model._on_rows(data.X[:_TRIAL_ROWS]), data.y[:_TRIAL_ROWS])
        graph = FactorGraph(loss, weight, int(np.ravel_multi_index(index, weight.shape)), detail)
    require_room(graph.room * rows // _TRIAL_ROWS, rows)


@contextmanager
def trial_run(model: "Sequential", training: bool) -> Iterator[None]:
    """Record inside this block, through frozen weights too, and leave the model as it was."""
    frozen = [w for w in model.weights.tensors.values() if not w.requires_grad]
    state = {v: np.array(v.payload) for v in model.named_values().values() if not v.requires_grad}
    try:
        for weight in frozen:
            weight.requires_grad = True
        with recording(True), training_mode(training), np.errstate(all="ignore"):
            yield
    finally:
        for weight in frozen:
            weight.requires_grad = False
        for value, before in state.items():  # Such as dropout's count of calls.
            if not np.array_equal(value.payload, before, equal_nan=True):
                value.data = before


class Tap:
    """Stands in for a layer, and keeps what it gets and gives: None if it was never called."""

    def __init__(self, layer: Module) -> None:
        self.layer = layer
        self.input: Value | None = None
        self.output: Value | None = None

    def __call__(self, x: Value, *args: Any, **options: Any) -> Any:
        self.input, self.output = x, self.layer(x, *args, **options)
        return self.output

    def __getattr__(self, name: str) -> Any:
        return getattr(self.layer, name)


def tapped_loss(model: "Sequential", data: Data) -> tuple[Value, list[Tap]]:
    """The loss on `data`, and what each layer got and gave on the way."""
    taps: list[Any] = [Tap(layer) for layer in model.layers]
    tapped = copy.copy(model)
    tapped.layers = taps
    return model._objective.loss_of(tapped._on_rows(data.X), data.y), taps


def notation_of(model: "Sequential", samples: int) -> Notation:
    """The symbols of the lesson that the model comes from."""
    alike = (
        model._objective.is_builtin
        and model._shapes[-1] == (1,)
        and all(type(layer) in LAYERS for layer in model.layers)
    )
    lesson = {"loss": "J", "rate": "η"} if isinstance(model, LinearRegression) else {}
    return Notation(samples, renamed=weight_symbols(model), alike=alike, **lesson)


def weight_symbols(model: "Sequential") -> dict[Node, Callable[[Shape], str]]:
    """For each parameter, the symbol of the entry at an index: "w2_1_3" is w⁽²⁾₁₃."""
    if isinstance(model, LinearRegression):
        layer = model._layer
        return {layer.b: lambda _: "θ₀", layer.w: lambda index: "θ" + subscript([index[0] + 1])}

    def symbols(stem: str, shape: Shape) -> Callable[[Shape], str]:
        return lambda index: stem + subscript([i + 1 for i in index], shape)

    found: dict[Node, Callable[[Shape], str]] = {}
    for position, weighted in enumerate(model.weighted_layers(), 1):
        for name, value in _weights_of(weighted).items():
            found.setdefault(value, symbols(f"{name}⁽{superscript(position)}⁾", value.shape))
    return found


def plain_rate(model: "Sequential") -> float | None:
    """The rate, if the next step really is w ← w − α ∂L/∂w."""
    optimizer = model.optimizer
    if optimizer is None and isinstance(model, _LinearModel):
        return model._plain_lr
    return float(optimizer.rate) if type(optimizer) is SGD and not optimizer.momentum else None
