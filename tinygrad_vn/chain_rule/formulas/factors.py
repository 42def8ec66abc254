"""The parts of an explanation: points, the factors between them, and paths of factors."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...engine.value import Value
from ..paths.factor_graph import FactorGraph, Hop
from ..paths.links import Array, chain
from ..paths.ranking import Trail
from .expression import Expr, Partial, Symbol, symbols_in
from .notation import Names
from .typeset import Typesetter
from .writer import Formulas

MAX_FACTORS, _ENDS = 12, 4  # A longer path is shown by the factors at its two ends.
_MAX_TERMS = 4


@dataclass(frozen=True)
class Point:
    """One entry that a path passes through. `id` is the same in all paths of an explanation."""

    id: int
    symbol: Symbol
    gradient: float
    sample: int | None
    node: Value = field(repr=False, compare=False)
    entry: int
    _define: Callable[[], Expr | None] = field(repr=False, compare=False)
    _follow: Callable[[], "Onward"] = field(repr=False, compare=False)

    @cached_property
    def definition(self) -> Expr | None:
        """How the forward pass computed it, if that can be said briefly."""
        return self._define()

    @property
    def onward(self) -> "Onward":
        """How the backward pass computed its gradient."""
        return self._follow()


class Onward(NamedTuple):
    """A gradient as a sum: each factor that leaves the point, times the gradient at its head."""

    factors: list["Factor"]  # Those of the largest terms.
    rest: float | None  # The sum of the other terms, if there are any.


@dataclass(frozen=True, repr=False, eq=False)
class Factor:
    """∂`of`/∂`wrt` = `formula` = `value`, with all other named nodes held fixed."""

    head: Point
    tail: Point
    value: float
    _graph: FactorGraph
    _formulas: Formulas
    _write: Typesetter

    @property
    def of(self) -> str:
        return self.head.symbol.text

    @property
    def wrt(self) -> str:
        return self.tail.symbol.text

    @property
    def partial(self) -> Partial:
        return Partial(self.head.symbol, self.tail.symbol)

    @cached_property
    def routes(self) -> list[list[Hop]]:
        """The chains of ops that this factor adds up; none if they are too many to list."""
        return self._graph.routes(self.head.id, self.tail.id)

    @cached_property
    def expression(self) -> Expr:
        """The formula as a tree. Where it is too long to help, it is just `partial`."""
        return self._formulas.derivative(self.routes) or self.partial

    @property
    def formula(self) -> str:
        return self._write(self.expression)

    @property
    def symbols(self) -> dict[str, float]:
        """The number behind each symbol of the formula."""
        return {symbol.text: symbol.value for symbol in symbols_in(self.expression)}

    def __repr__(self) -> str:
        return f"Factor({self.of!a}, {self.wrt!a}, formula={self.formula!a}, value={self.value})"


@dataclass(frozen=True)
class Gap:
    """The middle of a long path: `length` factors whose product is `value`."""

    head: Point
    tail: Point
    value: float
    length: int


@dataclass(frozen=True)
class Path:
    """One way from the weight to the loss.

    Attributes:
        value: The product of the factors.
        factors: From the loss to the weight.
        sample: The row of the batch that the path runs through, counted from 1, or None.
    """

    value: float
    factors: tuple[Factor, ...]
    sample: int | None

    @cached_property
    def abridged(self) -> tuple[Factor | Gap, ...]:
        """The factors to show: all, or for a long path the two ends with a gap between them."""
        if len(self.factors) <= MAX_FACTORS:
            return self.factors
        middle = self.factors[_ENDS:-_ENDS]
        value = math.prod(factor.value for factor in middle)
        gap = Gap(middle[0].head, middle[-1].tail, value, len(middle))
        return (*self.factors[:_ENDS], gap, *self.factors[-_ENDS:])

    @property
    def points(self) -> list[Point]:
        """The points to show, from the weight to the loss."""
        shown = self.abridged
        return [*(f.tail for f in reversed(shown)), *(f.head for f in shown[:1])]


class PathMaker:
    """Puts names, values and gradients to the ids of a factor graph."""

    def __init__(
        self, graph: FactorGraph, names: Names, gradients: Mapping[Value, Array], write: Typesetter
    ) -> None:
        self.graph, self.names, self.gradients, self.write = graph, names, gradients, write
        self._factors: dict[tuple[int, int, int | None], Factor] = {}

    def point(self, node: Value, entry: int, sample: int | None = None) -> Point:
        id = self.graph.stations.get(node, -1) + entry
        symbol = self.names.symbol(node, entry, self._as_seen(node), sample)
        gradient = (
            float(np.asarray(self.gradients[node]).flat[entry]) if node in self.gradients else 0.0
        )
        own = self.names.sample_of(node, entry)
        return Point(
            id,
            symbol,
            gradient,
            own,
            node,
            entry,
            lambda: Formulas(self.names, own and sample, may_name=False).definition(node, entry),
            lambda: self._onward(id, gradient, own),
        )

    @np.errstate(all="ignore")
    def _onward(self, id: int, gradient: float, sample: int | None) -> Onward:
        terms: list[tuple[float, int, float]] = []
        # If the sum is a number, the backward pass found each 0 · inf in it to be on no path.
        settled = not math.isnan(gradient)
        for node, links in self.graph.out_of(id).items():
            later = np.ravel(self.gradients[node])[links.target]
            shares = chain(later, links.slope, links.stops | ((later == 0) & settled))
            heads = self.graph.stations[node] + links.target
            terms += zip(shares.tolist(), heads.tolist(), links.slope.tolist(), strict=True)
        if len(terms) <= _MAX_TERMS:
            listed, rest = terms, None
        else:
            terms.sort(key=lambda term: -math.inf if math.isnan(term[0]) else -abs(term[0]))
            listed = [term for term in terms[:2] if term[0]] or terms[:1]
            rest = sum(share for share, *_ in terms[len(listed) :])
        return Onward([self._factor(head, id, slope, sample) for _, head, slope in listed], rest)

    def _as_seen(self, node: Value) -> object:
        """The payload in the recorded forward pass, which an update since then leaves as it was."""
        if call := node.call:
            return call.seen[0]
        for user in self.graph.factors if node is self.graph.weight else ():
            for x, seen in zip(user.call.inputs, user.call.seen[1:], strict=True):  # type: ignore[union-attr]
                if x is node:
                    return seen
        return node.payload

    def path(self, trail: Trail) -> Path:
        stages = trail.stages()
        samples = (self.names.sample_of(*self.graph.locate(stage.id)) for stage in stages)
        sample = next(filter(None, samples), None)
        pairs = pairwise(stages)
        factors = tuple(self._factor(head.id, tail.id, tail.slope, sample) for head, tail in pairs)
        return Path(trail.product, factors, sample)

    def _factor(self, of: int, wrt: int, value: float, sample: int | None) -> Factor:
        """Paths that share a factor share the object, so its formula is written once."""
        if (of, wrt, sample) not in self._factors:
            head, tail = (self.point(*self.graph.locate(id), sample) for id in (of, wrt))
            formulas = Formulas(self.names, sample)
            self._factors[of, wrt, sample] = Factor(
                head, tail, value, self.graph, formulas, self.write
            )
        return self._factors[of, wrt, sample]
