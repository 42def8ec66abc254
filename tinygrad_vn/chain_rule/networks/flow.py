"""How activations and gradients change from layer to layer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...engine.value import Value
from ..formulas.diagnosis import FLAT
from ..formulas.text import for_console, width
from ..formulas.typeset import number, to_ascii
from ..formulas.words import Words
from ..paths.links import gradients_of, links_of
from .records import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class LayerFlow(NamedTuple):
    """One layer with weights, over a whole batch. Gradients are root mean squares."""

    layer: int  # Counted from 1, as in the names of weights.
    activation: str
    mean: float  # Of the outputs.
    std: float
    flat: float | None  # The share of outputs at which the activation is saturated or dead.
    output_gradient: float
    weight_gradient: float


class GradientFlow:
    """Each layer's activations and gradients. Print it for a table, or call `plot`."""

    def __init__(self, layers: Sequence[LayerFlow], words: Words) -> None:
        self.layers, self._words = list(layers), words

    def text(self, ascii: bool = False) -> str:
        """The table. With `ascii`, any console or file can take it."""
        names = ("layer", "activation", "mean", "std", "flat", "output", "weights")
        rows = [[self._words(f"flow_{name}") for name in names]]
        for layer, activation, mean, std, flat, *sizes in self.layers:
            share = "" if flat is None else f"{flat:.0%}"
            figures = [number(mean, 3), number(std, 3), share, *(f"{x:.2e}" for x in sizes)]
            rows.append([str(layer), activation, *figures])
        rows = [[*map(to_ascii, row)] for row in rows] if ascii else rows
        widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(" " * (n - width(cell)) + cell for cell, n in zip(row, widths, strict=True))
            for row in rows
        ]
        return "\n".join([lines[0], "-" * width(lines[0]), *lines[1:]])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The sizes of the outputs and the gradients by layer, on a logarithmic scale."""
        from matplotlib.ticker import MaxNLocator

        from ... import plot

        ax, words = plot._axes(ax), self._words
        layers = np.array([row.layer for row in self.layers])
        curves = {
            "flow_outputs": [np.hypot(row.mean, row.std) for row in self.layers],
            "flow_output": [row.output_gradient for row in self.layers],
            "flow_weights": [row.weight_gradient for row in self.layers],
        }
        ax.set_yscale("log")
        ax.set_ylim(auto=True)
        for (name, sizes), colour, marker in zip(curves.items(), plot.COLOURS, "os^", strict=False):
            drawable = [x if 0 < x < plot.MAX_DRAWN else np.nan for x in sizes]
            ax.plot(layers, drawable, color=colour, marker=marker, label=words(name))
        # A logarithmic scale has no place for 0, and a dead layer must not just go missing.
        if dead := [row.layer for row in self.layers if row.weight_gradient == 0]:
            floor, name = [0.03] * len(dead), words("flow_zero")
            ax.plot(dead, floor, "kx", transform=ax.get_xaxis_transform(), label=name)
        ax.set(xlabel=words("flow_layer"), ylabel=words("flow_size"), xlim=(0.5, len(layers) + 0.5))
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.grid(alpha=0.3)
        ax.legend()
        return ax

    def __repr__(self) -> str:
        return for_console(self.text)


def gradient_flow(trial: Trial, lang: str) -> GradientFlow:
    """Each layer's activations and gradients on the trial's batch."""
    words, (loss, layers) = Words(lang), trial.run(trial.samples)
    gradients: dict[Any, Any] = gradients_of(loss)
    rows: list[LayerFlow] = []
    for position, layer in enumerate((layer for layer in layers if layer.tensors), 1):
        out = np.asarray(np.nan if layer.output is None else layer.output.payload, np.float64)
        of_weights = [gradients.get(w, np.zeros(w.shape)) for w in layer.tensors.values()]
        row = LayerFlow(
            position,
            layer.kind,
            float(out.mean()),
            float(out.std()),
            _flat_share(layer.output) if layer.activation else None,
            root_mean_square([gradients.get(layer.output, 0.0)]),
            root_mean_square(of_weights),
        )
        rows.append(row)
    return GradientFlow(rows, words)


def root_mean_square(arrays: Sequence[Any]) -> float:
    """Over all entries. `hypot` does not square, so a vanishing gradient does not become 0."""
    entries = np.concatenate([np.ravel(array) for array in arrays], dtype=np.float64)
    return float(np.hypot.reduce(entries, initial=0) / np.sqrt(entries.size))


def _flat_share(output: Value | None) -> float | None:
    """None unless the output comes from an activation that works entry by entry."""
    call = None if output is None else output.call
    if call is None or call.op.kind != "elementwise" or len(call.inputs) != 1:
        return None
    slopes = links_of(call, {0: np.arange(np.size(call.seen[1]))})[0].slope
    return float(np.mean(np.abs(slopes) < FLAT))
