"""Explaining a model's weight by its name, in the lessons' notation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine.ops import Shape
from ...engine.value import Value
from .. import explanation
from ..formulas.notation import Notation
from ..formulas.typeset import subscript, superscript
from ..paths.factor_graph import FactorGraph
from ..paths.links import require_room
from .records import Network, Trial

_FEW_ROWS = 16
_GREEK = {"gamma": "γ", "beta": "β"}


def explain(trial: Trial, name: str, lr: float | None, **options: Any) -> explanation.Explanation:
    """The chain rule for the weight `name`. The options are those of `tg.explain`."""
    weight, index = trial.network.weights.find(name)
    require_room_for(trial, name, options["detail"])
    loss, lr = trial.run(trial.samples)[0], trial.rate if lr is None else lr
    return explanation.explain(loss, weight, index, lr=lr, notation=notation_of(trial), **options)


def require_room_for(trial: Trial, name: str, detail: bool) -> None:
    """Refuse a batch that is too large from its first rows, before it has taken any memory."""
    # Code of the user's may mix the samples, and then the links do not grow in step with them.
    apart = trial.known_loss and all(layer.keeps_rows_apart for layer in trial.network.layers)
    if apart and trial.samples >= 16 * _FEW_ROWS:
        weight, index = trial.network.weights.find(name)
        entry = int(np.ravel_multi_index(index, weight.shape))
        graph = FactorGraph(trial.run(_FEW_ROWS)[0], weight, entry, detail)
        require_room(graph.room * trial.samples // _FEW_ROWS, trial.samples)


def notation_of(trial: Trial) -> Notation:
    """The symbols of the lesson that the model comes from."""
    network = trial.network
    known = trial.known_loss and all(layer.is_known for layer in network.layers)
    alike = known and network.layers[-1].shape == (1,)
    lesson = {"loss": "J", "rate": "η"} if network.is_first_lesson else {}
    return Notation(trial.samples, renamed=weight_symbols(network), alike=alike, **lesson)


def weight_symbols(network: Network) -> dict[Value, Callable[[Shape], str]]:
    """For each parameter, the symbol of the entry at an index: "w2_1_3" is w⁽²⁾₁₃."""
    if network.is_first_lesson:
        tensors = network.weighted[0].tensors
        return {tensors["b"]: lambda _: "θ₀", tensors["w"]: lambda at: "θ" + subscript([at[0] + 1])}

    def symbols(stem: str, shape: Shape) -> Callable[[Shape], str]:
        return lambda index: stem + subscript([i + 1 for i in index], shape)

    found: dict[Value, Callable[[Shape], str]] = {}
    for position, layer in enumerate(network.weighted, 1):
        for name, value in layer.tensors.items():
            found.setdefault(
                value, symbols(f"{_GREEK.get(name, name)}⁽{superscript(position)}⁾", value.shape)
            )
    return found
