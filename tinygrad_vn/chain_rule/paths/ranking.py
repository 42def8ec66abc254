"""Counting, adding up and ranking the paths of a factor graph, without listing them all."""

from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np

from .factor_graph import FactorGraph, run_starts
from .links import Array, Links, chain

# Sizes are compared as logarithms, since a product of many factors underflows. With 0 and inf kept
# finite, the path with the fewest zeros comes first, and it shows best why all of them are 0.
_LOG_ZERO, _LOG_INFINITY = -1e7, 1e4


class Trail(NamedTuple):
    """The start of a path, from the loss back to `id`, as a linked list."""

    id: int
    slope: float = 1.0  # The last factor.
    product: float = 1.0
    log_size: float = 0.0
    before: "Trail | None" = None
    stopped: bool = False  # Whether one of its factors cuts it off.

    def stages(self) -> list["Trail"]:
        """This trail at each of its ids, from the loss on."""
        found = [self]
        while found[-1].before is not None:
            found.append(found[-1].before)
        return found[::-1]


class Ranking(NamedTuple):
    paths: list[Trail]
    remainder: float
    path_count: int


class _Sweep:
    """For each id, over all paths from the weight to it: their sum, number and largest size."""

    def __init__(self, graph: FactorGraph) -> None:
        self.total, self.largest = np.zeros(graph.size), np.zeros(graph.size)
        self.count = np.zeros(graph.size, object)  # Python's integers do not overflow.
        self.stopped = np.zeros(graph.size, bool)
        self.total[graph.start] = self.count[graph.start] = 1
        for node, first in graph.stations.items():
            if node is not graph.weight:
                links = graph.factors[node]
                starts = run_starts(links.target)
                ids = first + links.target[starts]
                shares, stops = self.through(links)
                self.total[ids] = np.add.reduceat(shares, starts)
                self.stopped[ids] = np.logical_and.reduceat(stops, starts)
                self.count[ids] = np.add.reduceat(self.count[links.source], starts)
                sizes = _log_size(links.slope) + self.largest[links.source]
                self.largest[ids] = np.maximum.reduceat(sizes, starts)

    def through(self, links: Links) -> tuple[Array, Array]:
        """The sum of the paths that end with each link, and whether all of them are stopped."""
        stops = links.stops | self.stopped[links.source]
        return chain(links.slope, self.total[links.source], stops), stops


class _Fork:
    """The ways to go on from a trail, best first. Those from `taken` on are not yet explored."""

    def __init__(self, trail: Trail, graph: FactorGraph, sweep: _Sweep) -> None:
        links = graph.into(trail.id)
        sizes = _log_size(links.slope)
        promise = sizes + sweep.largest[links.source]
        order = np.argsort(-promise, kind="stable")
        self.trail, self.links, self.taken = trail, links.take(order), 0
        self.sizes, self.promise = sizes[order], trail.log_size + promise[order]

    def take(self) -> Trail:
        trail, i = self.trail, self.taken
        self.taken += 1
        slope = float(self.links.slope[i])
        stopped = trail.stopped or bool(self.links.stops[i])
        product = float(chain(trail.product, slope, stopped))
        log_size = trail.log_size + float(self.sizes[i])
        return Trail(int(self.links.source[i]), slope, product, log_size, trail, stopped)

    def unexplored(self, sweep: _Sweep) -> float:
        shares, stops = sweep.through(self.links.take(slice(self.taken, None)))
        return float(chain(self.trail.product, shares.sum(), self.trail.stopped or stops.all()))


def rank(graph: FactorGraph, top: int) -> Ranking:
    """The `top` largest paths, the sum of all others, and the number of paths.

    The sweep knows the best way from every id back to the weight, so the largest path is a plain
    walk. Each further path leaves an earlier one at some fork, and a heap holds those forks. The
    branches that nobody took are the remainder, so it is found without a subtraction.
    """
    if graph.end is None:
        return Ranking([], 0.0, 0)
    sweep, order = _Sweep(graph), count()
    forks: list[tuple[float, int, _Fork]] = []

    def take(fork: _Fork) -> Trail:
        trail = fork.take()
        if fork.taken < len(fork.promise):
            heappush(forks, (-float(fork.promise[fork.taken]), next(order), fork))
        return trail

    paths: list[Trail] = []
    while not paths or (forks and len(paths) < top):
        trail = take(heappop(forks)[2]) if paths else Trail(graph.end)
        while trail.id != graph.start:
            trail = take(_Fork(trail, graph, sweep))
        paths.append(trail)
    paths.sort(key=lambda path: -np.inf if np.isnan(path.product) else -abs(path.product))
    remainder = sum((fork.unexplored(sweep) for *_, fork in forks), 0.0)
    return Ranking(paths, remainder, sweep.count[graph.end])


def _log_size(slope: Array) -> Array:
    return np.fmax(np.fmin(np.log(np.abs(slope)), _LOG_INFINITY), _LOG_ZERO)
