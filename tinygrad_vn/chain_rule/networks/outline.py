"""A recorded run of a model as the columns of the explorer, and which part of them fits a page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...engine.ops import Shape
from ...engine.value import Value
from ..paths.links import Array
from ..pictures.network_picture import some
from .records import Layer

MAX_NODES, MAX_COLUMNS = 10, 13
MAX_PATHS = 800  # In all derivations together. They take under 1 kB each.
# An explanation takes about 0.15 µs for each link, and as long as 20,000 links for each layer.
_MAX_WORK, _LAYER_WORK = 20_000_000, 20_000


@dataclass(eq=False)
class Tier:
    """The input, or a layer that has weights or is the user's own.

    Attributes:
        position: The number of layers with weights up to here.
        output: None if the model never called the layer.
        samples: The number of rows that the model was given.
        wired: Whether it is a dense layer on the column before, so that each weight is a line.
        followers: The layers after it that need no column: the library's own with no weights, and
            those that pass their input on as it is.
    """

    layer: Layer | None
    position: int
    output: Value | None
    samples: int
    wired: bool = False
    followers: list[Layer] = field(default_factory=list)

    @property
    def size(self) -> int:
        """The number of nodes for one sample."""
        return 0 if self.output is None else self.output.size // self.samples

    @property
    def tensors(self) -> dict[str, Value]:
        return {} if self.layer is None else self.layer.tensors

    @property
    def is_dense(self) -> bool:
        return bool(self.layer and self.layer.is_dense)

    @property
    def passed_on(self) -> Value | None:
        return self.followers[-1].output if self.followers else self.output


def columns_of(layers: Sequence[Layer], samples: int) -> list[Tier]:
    """The input is what the first weights see: the layers before them are its followers."""
    first = next(i for i, layer in enumerate(layers) if layer.tensors)
    columns = [Tier(None, 0, layers[first].input, samples, followers=[*layers[:first]])]
    for layer in layers[first:]:
        before, idle = columns[-1], layer.output is not None and layer.output is layer.input
        if not layer.tensors and (layer.is_known or idle):
            before.followers.append(layer)
            continue
        wired = (
            layer.is_wired
            and layer.input is not None
            and layer.input is before.passed_on
            and layer.input.shape == (samples, before.size)
        )
        position = before.position + bool(layer.tensors)
        columns.append(Tier(layer, position, layer.output, samples, wired))
    return columns


class Pick(NamedTuple):
    """One weight: its column, the layer's name for its tensor, and its index there."""

    column: Tier
    tensor: str
    position: Shape


class Selection(NamedTuple):
    """The part of a model that a page shows. None stands for a run of columns that is left out."""

    columns: list[Tier | None]
    nodes: dict[Tier, list[int]]
    weights: list[Pick]


def select(
    columns: Sequence[Tier],
    gradients: Mapping[Value, Array],
    wanted: Sequence[Pick],
    top: int,
) -> Selection:
    """As many nodes of each column as keep the page small and quick, and all `wanted` weights."""
    around = [columns.index(pick.column) - back for pick in wanted for back in (0, 1)]
    kept = [None if c is None else columns[c] for c in some(len(columns), MAX_COLUMNS, around)]
    sizes = {
        column: {
            name: np.abs(gradients.get(tensor, np.zeros(tensor.shape)))
            for name, tensor in column.tensors.items()
        }
        for column in columns
    }
    ranked = {
        column: _ranked_nodes(column, after, sizes, gradients)
        for column, after in pairwise([*columns, None])
        if column is not None and column in kept
    }
    needed: dict[Tier, list[int]] = {column: [] for column in ranked}
    for column, _, index in wanted:
        if column.wired:
            needed[column].append(index[-1])
            needed[columns[columns.index(column) - 1]] += index[:-1]

    work = {column: _work(columns, column) for column in ranked}
    for width in range(MAX_NODES, 0, -1):
        nodes = {column: _first(needed[column], ranked[column], width) for column in ranked}
        weights = [
            pick
            for before, column in pairwise(kept)
            if before and column
            for pick in (
                _between(column, nodes[before], nodes[column])
                if column.wired
                else _largest(column, sizes[column], wanted, width)
            )
        ]
        if len(weights) * top <= MAX_PATHS and sum(work[w.column] for w in weights) <= _MAX_WORK:
            break
    return Selection(kept, nodes, weights)


def _ranked_nodes(
    column: Tier,
    after: Tier | None,
    sizes: Mapping[Tier, Mapping[str, Array]],
    gradients: Mapping[Value, Array],
) -> list[int]:
    """The nodes, from the one whose weights have the largest gradients."""
    if column.wired:
        scores = sizes[column]["w"].sum(axis=0) + sizes[column]["b"]
    elif after and after.wired:
        scores = sizes[after]["w"].sum(axis=1)
    elif column.output is not None and column.output in gradients:
        entries = np.abs(np.ravel(gradients[column.output]))[: column.samples * column.size]
        scores = entries.reshape(column.samples, column.size).sum(axis=0)
    else:
        scores = np.zeros(column.size)
    return [*map(int, np.argsort(-scores, kind="stable")[:MAX_NODES])]


def _first(needed: Sequence[int], ranked: Sequence[int], count: int) -> list[int]:
    """All that are needed, and then the best of the others until there are `count`."""
    return sorted([*dict.fromkeys([*needed, *ranked])][: max(count, len(set(needed)))])


def _between(column: Tier, sources: Sequence[int], targets: Sequence[int]) -> Iterator[Pick]:
    for k in targets:
        yield from (Pick(column, "w", (j, k)) for j in sources)
        yield Pick(column, "b", (k,))


def _largest(
    column: Tier, sizes: Mapping[str, Array], wanted: Sequence[Pick], count: int
) -> list[Pick]:
    """The weights of a layer that is not wired: those wanted, and those with large gradients."""
    candidates = [
        (float(size.flat[entry]), Pick(column, name, _index(int(entry), size.shape)))
        for name, size in sizes.items()
        for entry in np.argsort(-np.ravel(size), kind="stable")[:count]
    ]
    largest = [pick for _, pick in sorted(candidates, key=lambda x: -x[0])[:count]]
    picks = {*largest, *(pick for pick in wanted if pick.column is column)}
    return sorted(picks, key=lambda pick: pick[1:])


def _index(entry: int, shape: Shape) -> Shape:
    return tuple(map(int, np.unravel_index(entry, shape))) if shape else ()


def _work(columns: Sequence[Tier], column: Tier) -> int:
    """About how many links it takes to explain one weight of `column`.

    A weight reaches one node of its own layer, all nodes of the next, and all weights after that.
    """
    c = columns.index(column)
    weights = sum(w.size for later in columns[c + 2 :] for w in later.tensors.values())
    nodes = sum(later.size for later in columns[max(c - 1, 0) :])
    return column.samples * (weights + 4 * nodes) + _LAYER_WORK * (len(columns) - c)
