"""The diagram of a network: a column of circles for each layer, and a line for each weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from ..formulas.typeset import subscript
from ..formulas.words import Words
from ..paths.links import Array
from . import style
from .drawing import Drawing, Graph
from .style import NEUTRAL, label, span, stack, stroke

MAX_NODES, MAX_COLUMNS = 7, 7
_ACROSS, _DOWN = 2.1, 0.85  # Inches between columns, and between nodes.
_HALO = "#FBBF2466"
_FADED = "30"  # An opacity, in hexadecimal.


@dataclass(frozen=True)
class Column:
    """One layer, or the input.

    Attributes:
        captions: The lines above it.
        symbol: The name of its nodes, such as "a⁽²⁾". With none, it is drawn as one box.
        weights: Shape (size of the column before, size), if the layer is dense.
    """

    captions: Sequence[str]
    size: int
    symbol: str | None = None
    weights: Array | None = None


class Highlight(NamedTuple):
    """A weight: its column, and the nodes that it joins, from 0. A bias has no source."""

    name: str
    value: float
    column: int
    source: int | None
    target: int | None


def draw_network(columns: Sequence[Column], highlight: Highlight | None, words: Words) -> Drawing:
    return Drawing(_Diagram(columns, highlight, words).graph)


def some(count: int, limit: int, wanted: Sequence[int | None]) -> list[int | None]:
    """Up to about `limit` of the numbers below `count`, with None for each run that is left out."""
    if count <= limit:
        return [*range(count)]
    kept = {0, count - 1, *(i for i in wanted if i is not None and 0 <= i < count)}
    for extra in (i for n in range(1, limit) for i in (n, count - 1 - n)):
        if len(kept) < limit - 2:
            kept.add(extra)
    places: list[int | None] = [0]
    for before, i in pairwise(sorted(kept)):
        places += [i] if i == before + 1 else [before + 1 if i == before + 2 else None, i]
    return places


class _Diagram:
    def __init__(
        self, columns: Sequence[Column], highlight: Highlight | None, words: Words
    ) -> None:
        self.columns, self.highlight, self.words = columns, highlight, words
        heading = [span(words("weights"), NEUTRAL, 12), style.legend(words)]
        if highlight:
            title = words("reach", weight=highlight.name, value=highlight.value)
            heading.insert(0, span(title, size=16, bold=True))
        self.graph: Graph = style.new_graph(
            layout="neato",
            label=label(stack([*heading, span(" ")])),
            labelloc="t",
            outputorder="edgesfirst",
        )
        self.positions: dict[str, str] = {}
        around = [highlight.column - 1, highlight.column] if highlight else []
        places = some(len(columns), MAX_COLUMNS, around)
        self.rows = {c: self._rows(c) for c in places if c is not None}
        self.top = max(map(len, self.rows.values())) / 2 + 0.45

        nodes = [self._column(place, c, places) for place, c in enumerate(places)]
        for (_, tails), (c, heads) in pairwise(zip(places, nodes, strict=True)):
            self._connect(tails, heads, c)

    def _rows(self, c: int) -> list[int | None]:
        mark = self.highlight
        ends = {mark.column - 1: mark.source, mark.column: mark.target} if mark else {}
        return (
            some(self.columns[c].size, MAX_NODES, [ends.get(c)]) if self.columns[c].symbol else []
        )

    def _put(self, id: str, text: str, place: float, row: float, **look: str) -> str:
        self.positions[id] = f"{place * _ACROSS:.2f},{row * _DOWN:.2f}!"
        self.graph.node(id, label(text), pos=self.positions[id], **look)
        return id

    def _column(self, place: int, c: int | None, places: list[int | None]) -> dict[int | None, str]:
        """Draw one column, and give the ids of its nodes. That of a box is under None."""
        if c is None:
            skipped = (places[place + 1] or 0) - (places[place - 1] or 0) - 1
            text = span(self.words("layers", n=skipped), NEUTRAL, 12)
            return {None: self._put(f"gap{place}", text, place, 0, style="rounded,dashed")}
        column, rows, mark = self.columns[c], self.rows[c], self.highlight
        first, *more = column.captions
        captions = stack([span(first, bold=True), *(span(line, NEUTRAL, 12) for line in more)])
        self._put(
            f"title{c}", captions, place, self.top + len(more) * 0.15, shape="plain", style=""
        )
        if not column.symbol:
            fill = style.FOCUS if mark and mark.column == c else style.FILL
            return {None: self._put(f"n{c}", span(more[0]), place, 0, fillcolor=fill, height="0.7")}

        ids: dict[int | None, str] = {}
        for k, i in enumerate(rows):
            row = (len(rows) - 1) / 2 - k
            if i is None:
                self._put(
                    f"dots{c}_{k}", span("⋮", NEUTRAL, 20), place, row, shape="plain", style=""
                )
                continue
            alone = column.size == 1 and c == len(self.columns) - 1
            name = column.symbol + ("" if alone else subscript([i + 1]))
            joined = mark and (c, i) in ((mark.column, mark.target), (mark.column - 1, mark.source))
            fill = style.FOCUS if joined else style.RESULT if self._is_reached(c, i) else style.FILL
            circle = {"shape": "circle", "fixedsize": "true", "width": "0.68", "style": "filled"}
            text = span(name, size=15 if len(name) < 7 else 13)
            ids[i] = self._put(f"n{c}_{i}", text, place, row, fillcolor=fill, **circle)
        return ids

    def _is_reached(self, c: int, i: int | None) -> bool:
        """Whether the highlighted weight has an effect on a node."""
        mark = self.highlight
        return mark is not None and (
            c > mark.column or (c == mark.column and mark.target in (i, None))
        )

    def _halo(self, *ends: str) -> None:
        """A band under a line. It has its own ends, since Graphviz bends parallel edges apart."""
        for end in ends:
            self.graph.node(f"halo_{end}", pos=self.positions[end], shape="point", style="invis")
        tail, head = (f"halo_{end}" for end in ends)
        self.graph.edge(tail, head, arrowhead="none", color=_HALO, penwidth="14")

    def _connect(
        self, tails: dict[int | None, str], heads: dict[int | None, str], c: int | None
    ) -> None:
        mark, weights = self.highlight, None if c is None else self.columns[c].weights
        for i, tail in tails.items():
            for j, head in heads.items():
                if c is None or weights is None or i is None or j is None:
                    self.graph.edge(tail, head, arrowhead="none", color="#D1D5DB")
                    continue
                look = stroke(float(weights[i, j]))
                if mark and (c, i, j) == (mark.column, mark.source, mark.target):
                    self._halo(tail, head)
                elif mark and not self._is_reached(c - 1, i):
                    look["color"] += _FADED
                self.graph.edge(tail, head, arrowhead="none", **look)
