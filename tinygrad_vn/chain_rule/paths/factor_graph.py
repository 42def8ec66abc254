"""The graph of factors between one entry of a weight and the loss.

The *stations* are the weight, the loss and the labelled nodes between them. A factor is the
partial derivative of one station's entry by an earlier one's, the other stations held fixed.
"""

from bisect import bisect_right
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from ...engine.backward import ancestors
from ...engine.op import Call
from ...engine.value import Value
from .links import Array, Links, chain, feeding, links_of, require_room

MAX_OPERATIONS = 300_000  # Each takes about 6 kB, however few its links.
_MAX_ROUTE_STEPS = 200


class Hop(NamedTuple):
    """One link through one op."""

    node: Value
    call: Call
    position: int
    source: int
    target: int
    slope: float


def between(weight: Value, loss: Value) -> list[Value]:
    """The nodes on the way from `weight` to `loss`, both included, inputs first. Maybe none."""
    after = {weight: list[Value]()}
    for node in ancestors(loss, weight.serial + 1):
        if node is not weight and (call := node.call):
            inputs = [x for _, x in feeding(call) if isinstance(x, Value) and x in after]
            if inputs:
                after[node] = inputs
    useful = {loss}
    for node in reversed(after):
        if node in useful:
            useful.update(after[node])
    return [node for node in after if node in useful]


class FactorGraph:
    """Every factor that the entry `entry` of `weight` reaches.

    Each entry of each station has an id. Ids grow from the weight to the loss. With `until`, those
    nodes are the stations, and the graph holds only the factors that start at the weight.

    Attributes:
        stations: The first id of each station.
        factors: For each later node, the links from ids to its entries, sorted by entry.
        links: For each later node, the links from each of its own inputs.
        room: What it counts against the limit on links.
    """

    def __init__(
        self,
        loss: Value,
        weight: Value,
        entry: int,
        detail: bool = False,
        until: Container[Value] | None = None,
    ) -> None:
        nodes = between(weight, loss)
        if len(nodes) > MAX_OPERATIONS:
            raise MemoryError(
                f"{len(nodes) - 1:,} operations lie between this weight and the loss, and an "
                f"explanation holds under {MAX_OPERATIONS:,}. Explain it on fewer samples."
            )
        detail = detail or not any(node.label for node in nodes[1:-1])
        self.loss, self.weight, self.start = loss, weight, entry
        self.stations: dict[Value, int] = {weight: 0}
        self.size = weight.size
        self.factors: dict[Value, Links] = {}
        self.links: dict[Value, dict[int, Links]] = {}

        reached, held, self.room = {weight: np.array([entry])}, 0, 0
        for node in nodes[1:]:
            if node.size and (parts := self._arriving(node, reached)):
                self.factors[node] = factors = _add_parallel(Links.joined(parts), self.size)
                reached[node] = factors.target[run_starts(factors.target)]
                held += len(factors.target)
                # Finished links need no working copies.
                self.room = max(self.room, held // 2, *(len(part.source) for part in parts))
                require_room(self.room)
                if node is loss or ((detail or node.label) if until is None else node in until):
                    self.stations[node], self.size = self.size, self.size + node.size
                    if until is not None:
                        del reached[node]
        self._nodes, self._firsts = list(self.stations), list(self.stations.values())

    def _arriving(self, node: Value, reached: dict[Value, Array]) -> list[Links]:
        """The links from stations into `node`, through each of its inputs."""
        call: Any = node.call
        entries = {i: reached[x] for i, x in feeding(call) if isinstance(x, Value) and x in reached}
        self.links[node] = links_of(call, entries) if entries else {}
        parts = []
        for position, links in self.links[node].items():
            x = call.inputs[position]
            if len(links.source) and x in self.stations:
                parts.append(links._replace(source=links.source + self.stations[x]))
            elif len(links.source):
                parts.append(_compose(self.factors[x], links))
        return parts

    @property
    def end(self) -> int | None:
        """The id of the loss, or None if no path leads there."""
        return self.stations.get(self.loss)

    def locate(self, id: int) -> tuple[Value, int]:
        """The station and the entry that an id stands for."""
        place = bisect_right(self._firsts, id) - 1
        return self._nodes[place], id - self._firsts[place]

    def into(self, id: int) -> Links:
        """The factors that end at `id`."""
        node, entry = self.locate(id)
        factors = self.factors[node]
        return factors.take(slice(*factors.target.searchsorted([entry, entry + 1])))

    def out_of(self, id: int) -> dict[Value, Links]:
        """The factors that start at `id`, by the station at which they end."""
        later = ((node, self.factors[node]) for node in self._nodes[1:])
        return {node: links.take(links.source == id) for node, links in later}

    def routes(self, of: int, wrt: int) -> list[list[Hop]]:
        """The chains of ops that one factor adds up, last op first. Empty if they are too long."""
        origin, origin_entry = self.locate(wrt)
        found: list[list[Hop]] = []
        waiting: list[tuple[Value, int, list[Hop]]] = [(*self.locate(of), [])]
        steps = 0
        while waiting:
            node, entry, route = waiting.pop(0)
            call: Any = node.call
            for position, links in self.links[node].items():
                x, links = call.inputs[position], links.take(links.target == entry)
                if x in self.stations:
                    onward = [origin_entry] if x is origin else []
                else:
                    onward = self.factors[x].target[self.factors[x].source == wrt].tolist()
                links = links.take(np.isin(links.source, onward))
                if (steps := steps + len(links.source)) > _MAX_ROUTE_STEPS:
                    return []
                for source, slope in zip(links.source.tolist(), links.slope.tolist(), strict=True):
                    longer = [*route, Hop(node, call, position, source, entry, slope)]
                    if x is origin:
                        found.append(longer)
                    else:
                        waiting.append((x, source, longer))
        return found


def run_starts(ordered: Array) -> Array:
    """Where each run of equal numbers starts."""
    return np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))


def _compose(earlier: Links, later: Links) -> Links:
    """Every link of `earlier` followed by every link of `later` that starts where it ends."""
    first = earlier.target.searchsorted(later.source)
    counts = earlier.target.searchsorted(later.source, side="right") - first
    ends = np.cumsum(counts)
    require_room(int(ends[-1]))
    if ends[-1] > len(counts):
        first = np.arange(ends[-1]) + np.repeat(first - (ends - counts), counts)
        later = later.take(np.repeat(np.arange(len(counts)), counts))
    earlier = earlier.take(first)
    stops = earlier.stops | later.stops
    return Links(earlier.source, later.target, chain(later.slope, earlier.slope, stops), stops)


def _add_parallel(links: Links, ids: int) -> Links:
    """One link for each pair of a source and a target, sorted by target."""
    pairs = links.target * ids + links.source
    if (pairs[1:] > pairs[:-1]).all():
        return links
    order = np.argsort(pairs, kind="stable")
    links, starts = links.take(order), run_starts(pairs[order])
    return Links(
        links.source[starts],
        links.target[starts],
        np.add.reduceat(links.slope, starts),
        np.logical_and.reduceat(links.stops, starts),
    )
