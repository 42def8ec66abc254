"""`draw`: the compute graph behind a value."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...checks import whole_number
from ...engine.value import Value
from ..formulas.typeset import number
from ..formulas.words import Words
from ..paths.links import feeding, gradients_of, links_of
from . import style
from .drawing import Drawing, Graph
from .style import NEUTRAL, colour_of, label, span, stack, stroke

WHOLE, PART = 150, 16  # A graph of more than WHOLE nodes is drawn as its last PART.
_MAX_USES = 4  # Graphviz takes minutes over one leaf with many labelled edges, so it is repeated.
_MAX_ACROSS = 5  # A deeper graph runs down the page, which a notebook does not shrink.
_FEW = 4  # Up to this many entries, a tensor's numbers are shown.


def draw(
    value: Value, *, max_nodes: int | None = None, digits: int = 4, lang: str = "en"
) -> Drawing:
    """The compute graph of `value`, with each node's number and, if `value` is one, its gradient.

    It needs no `backward` and changes no `.grad`.

    Args:
        max_nodes: Draw only so many nodes, those nearest to `value`, and count the rest. By default
            a graph of up to 150 nodes is drawn whole, and of a larger one 16.
    """
    if not isinstance(value, Value):
        raise TypeError(
            f"draw takes a Value, not {type(value).__name__}. For a model: model.draw()"
        )
    words, depths = Words(lang, whole_number("digits", digits)), _depths(value)
    if max_nodes is None:
        max_nodes = WHOLE if len(depths) <= WHOLE else PART
    shown = list(depths)[: whole_number("max_nodes", max_nodes)]
    across = depths[shown[-1]] < _MAX_ACROSS
    return Drawing(_GraphPicture(shown, len(depths), across, words).graph)


def _inputs(node: Value) -> Iterator[tuple[int, Any]]:
    return feeding(call) if node.serial and (call := node.call) else iter(())


def _drawn_inputs(node: Value) -> list[tuple[int, Any]]:
    """The inputs, but of plain constants, and of the uses of any one node, only the first few."""
    uses, kept = Counter[object](), []
    for i, x in _inputs(node):
        key = x if isinstance(x, Value) else None
        uses[key] += 1
        if uses[key] <= _MAX_USES:
            kept.append((i, x))
    return kept


def _depths(root: Value) -> dict[Value, int]:
    """Each node behind `root` with its distance from it, nearest first."""
    depths, waiting = {root: 0}, deque([root])
    while waiting:
        node = waiting.popleft()
        for _, x in _inputs(node):
            if isinstance(x, Value) and x not in depths:
                depths[x] = depths[node] + 1
                waiting.append(x)
    return depths


class _GraphPicture:
    def __init__(self, shown: list[Value], count: int, across: bool, words: Words) -> None:
        self.words, self.root = words, shown[0]
        self.ids = {node: f"n{i}" for i, node in enumerate(shown)}
        self.gradients = gradients_of(self.root) if self.root.serial and self.root.size == 1 else {}
        uses = Counter(x for node in shown for _, x in _drawn_inputs(node) if isinstance(x, Value))
        self.repeated = {x for x in shown if uses[x] > _MAX_USES and not any(_inputs(x))}

        self.graph: Graph = style.new_graph(
            rankdir="LR" if across else "TB", ranksep="0.25", nodesep="0.2", labelloc="t"
        )
        if count > len(shown):
            self.graph.attr(
                label=label(
                    stack([span(words("part", shown=len(shown), count=count), size=15), span(" ")])
                )
            )
            text = span(words("left_out", count=count - len(shown)), NEUTRAL)
            self.graph.node("rest", label(text), style="rounded,dashed")
        for node in reversed(shown):
            if node not in self.repeated:
                self._node(self.ids[node], node)
            self._edges_into(node)

    def _node(self, id: str, node: Value) -> None:
        call = node.call if node.serial else None
        numbers = self._numbers(call.seen[0] if call else node.payload)
        lines = [span(call.op.name, NEUTRAL, 12)] if call else []
        lines.append(span(f"{node.label} = {numbers}" if node.label else numbers, bold=True))
        if node in self.gradients and node is not self.root:
            lines.append(span(f"grad {self._numbers(self.gradients[node], False)}", size=12))
        if count := len([*_inputs(node)]) - len(_drawn_inputs(node)):
            lines.append(span(self.words("inputs_left_out", count=count), NEUTRAL, 11))
        if node in self.repeated:
            lines.append(span(self.words("repeated"), NEUTRAL, 10))
        fill = style.FILL if call else style.FOCUS if node.serial else "white"
        self.graph.node(
            id, label(stack(lines)), fillcolor=style.RESULT if node is self.root else fill
        )

    def _edges_into(self, node: Value) -> None:
        head, cut = self.ids[node], False
        slopes = _slopes(node)
        for i, x in _drawn_inputs(node):
            tail = f"{head}_{i}"
            if not isinstance(x, Value):
                call: Any = node.call
                text = span(self._numbers(call.seen[i + 1]), NEUTRAL, 13)
                self.graph.node(tail, label(text), fillcolor="white")
            elif x in self.repeated:
                self._node(tail, x)
            elif x in self.ids:
                tail = self.ids[x]
            else:
                cut = True
                continue
            # Heavy edges stay straight, so the leaves hang off a spine of operations.
            look = {"weight": "8" if isinstance(x, Value) and any(_inputs(x)) else "1"}
            if i in slopes:
                text = span(f"  {number(slopes[i], self.words.digits)} ", colour_of(slopes[i]))
                look |= {"label": label(text), **stroke(slopes[i])}
            self.graph.edge(tail, head, **look)
        if cut:
            self.graph.edge("rest", head, style="dotted")

    def _numbers(self, payload: Any, with_shape: bool = True) -> str:
        """A number, a few of them, or the range of many."""
        array, digits = np.asarray(payload, np.float64), self.words.digits
        if array.size <= _FEW and array.ndim <= 2:
            return _listed(array, digits)
        shape = "×".join(map(str, array.shape))
        if not array.size:
            return f"[{shape}]"
        extent = f"{number(array.min(), digits)} … {number(array.max(), digits)}"
        return f"[{shape}] {extent}" if with_shape else extent


def _listed(array: Any, digits: int) -> str:
    if not array.ndim:
        return number(float(array), digits)
    return f"[{', '.join(_listed(part, digits) for part in array)}]"


def _slopes(node: Value) -> dict[int, float]:
    """The local derivative by each input, where both ends are single numbers."""
    inputs = _drawn_inputs(node) if node.size == 1 else []
    single = {i: np.array([0]) for i, x in inputs if getattr(x, "serial", 0) and x.size == 1}
    if not single or (call := node.call) is None:
        return {}
    with np.errstate(all="ignore"):
        return {i: float(links.slope.sum()) for i, links in links_of(call, single).items()}
