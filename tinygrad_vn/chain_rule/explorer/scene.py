"""All that a page shows, as plain data for its script. Every text comes in each language."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ..formulas.derivation import Block, Derivation, Note
from ..formulas.factors import Point
from ..formulas.typeset import number
from ..formulas.words import LANGUAGES, PHRASES, Words
from . import markup, steps
from .markup import prose, sign_of, tag

Saying = Callable[[Words], str]
Text = dict[str, str]  # HTML, by language.

DECADES = 4  # A line this many powers of ten below the largest is the faintest.


def strength(x: float, largest: float, decades: float = DECADES) -> float:
    """The size of `x` on a logarithmic scale from 0 to 1."""
    if not 0 < abs(x) < math.inf:
        return float(x != 0)
    return round(max(0, 1 + (math.log10(abs(x)) - math.log10(largest)) / decades), 3)


def largest_of(numbers: Iterable[float]) -> float:
    """The largest size that is finite, or 0."""
    return max((abs(x) for x in numbers if math.isfinite(x)), default=0.0)


@dataclass
class Unit:
    """A shape in the diagram. "rest" stands for nodes or layers that are not drawn."""

    column: int
    kind: Literal["node", "loss", "bias", "weight", "rest"]
    name: Text
    value: str = ""
    gradient: str = ""
    sign: str = ""  # That of the gradient.
    weight: int | None = None  # The weight that a click on it chooses.


@dataclass
class Wire:
    """A line between two units. It stands for a weight, a factor, or just a connection."""

    tail: int
    head: int
    weight: int | None = None
    sign: str = ""
    strength: float = 0.0


@dataclass
class Weight:
    """A weight that can be chosen. Each path is the list of the units that it passes."""

    name: str
    symbol: str
    column: int
    summary: str
    sign: str
    paths: list[list[int]]
    html: Text


@dataclass
class Step:
    kind: Literal["forward", "backward", "weights"]
    column: int
    title: Text
    html: Text


@dataclass
class Scene:
    """Units, wires and weights refer to each other, and to columns, by their places in the lists.

    Attributes:
        columns: The caption of each column.
        notes: What the page leaves out.
        overview: What is shown while no weight is chosen. With none, the first one always is.
        legend: What the colours of the lines stand for.
    """

    lang: str
    digits: int
    subtitle: Text = field(default_factory=dict)
    legend: Text = field(default_factory=dict)
    overview: Text | None = None
    notes: list[Text] = field(default_factory=list)
    columns: list[Text] = field(default_factory=list)
    units: list[Unit] = field(default_factory=list)
    wires: list[Wire] = field(default_factory=list)
    weights: list[Weight] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._sizes: list[tuple[Wire, float]] = []

    def html(self, write: Saying) -> Text:
        """What `write` gives in each language, which is already HTML."""
        return {lang: write(Words(lang, self.digits)) for lang in LANGUAGES}

    def text(self, say: Saying) -> Text:
        """What `say` gives in each language, which is plain text."""
        return self.html(lambda words: prose(say(words)))

    def add_column(self, lines: Callable[[Words], Sequence[str]]) -> int:
        caption = self.html(lambda words: "".join(tag("div", prose(x)) for x in lines(words)))
        return _append(self.columns, caption)

    def add_unit(self, unit: Unit) -> int:
        return _append(self.units, unit)

    def add_point(
        self, column: int, kind: Literal["node", "loss", "weight"], point: Point, mark: str = ""
    ) -> int:
        """A unit with the name and the numbers of `point`."""
        name = self.html(lambda _: markup.symbol(point.symbol.text + mark))
        unit = Unit(column, kind, name, number(point.symbol.value, self.digits))
        if point.node.serial:
            unit.gradient, unit.sign = number(point.gradient, self.digits), sign_of(point.gradient)
        return self.add_unit(unit)

    def add_wire(
        self, tail: int, head: int, size: float | None = None, weight: int | None = None
    ) -> None:
        """A line, coloured by `size` if it has one."""
        self.wires.append(Wire(tail, head, weight, "" if size is None else sign_of(size)))
        if size is not None:
            self._sizes.append((self.wires[-1], size))

    def add_weight(
        self, name: str, column: int, derivation: Derivation, paths: list[list[int]]
    ) -> int:
        """`paths` has, for each path of the derivation, the units to light."""
        point, write = derivation.weight, markup.HtmlTypesetter(self.digits)
        summary = f"{write(derivation.partial)} = {write.number(point.gradient)}"
        html = self.html(lambda words: markup.derivation_html(derivation.in_words(words)))
        sign = sign_of(point.gradient)
        weight = Weight(name, point.symbol.text, column, summary, sign, paths, html)
        return _append(self.weights, weight)

    def add_step(
        self,
        kind: Literal["forward", "backward", "weights"],
        column: int,
        what: Saying,
        about: str,
        blocks: Callable[[Words], Iterable[Block]],
    ) -> None:
        """One step of a pass. `about` is the key of the phrase that introduces it."""

        def title(words: Words) -> str:
            return words(f"step_{kind}", what=what(words))

        def write(words: Words) -> str:
            own = [*blocks(words)]
            body = [Note(words(about)), *own, *steps.remarks(own, words)]
            return tag("h2", prose(title(words))) + markup.as_html(body, self.digits)

        self.steps.append(Step(kind, column, self.text(title), self.html(write)))

    def as_data(self) -> dict[str, Any]:
        """The scene for JSON, with the lines scaled to the largest and the controls' words."""
        largest = largest_of(size for _, size in self._sizes)
        for wire, size in self._sizes:
            wire.strength = strength(size, largest)
        keys = [key for key in PHRASES if key.startswith("page_")]
        phrases = {
            key.removeprefix("page_"): {lang: Words(lang)(key) for lang in LANGUAGES}
            for key in [*keys, "positive", "negative", "zero"]
        }
        scale = [number(x, 1) for x in (largest / 10**DECADES, largest)] if largest else None
        return {**asdict(self), "phrases": phrases, "scale": scale}


def _append(items: list[Any], item: Any) -> int:
    items.append(item)
    return len(items) - 1
