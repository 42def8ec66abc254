"""The derivation in the order that a teacher writes it, as blocks for any format to set."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

from ...engine import ops
from .diagnosis import Diagnosis
from .expression import (
    Apply,
    Expr,
    Number,
    Partial,
    Symbol,
    arguments,
    is_constant,
    product,
    symbols_in,
)
from .factors import Factor, Gap, Path, Point
from .notation import Notation
from .typeset import number, subscript
from .words import Words


class Heading(NamedTuple):
    text: str
    topic: str  # "forward", "path", "sum", "update" or "diagnosis".


class Note(NamedTuple):
    text: str


class Values(NamedTuple):
    """Symbols with their numbers, side by side."""

    symbols: list[Symbol]


class Equation(NamedTuple):
    """left = first = second = …, where `sign` is the first of the signs."""

    left: Expr
    rights: list[Expr]
    sign: str = "="


class Chain(NamedTuple):
    """A product with one column for each factor: its symbol, its formula and its number."""

    left: Expr
    columns: list[tuple[Expr | str, Expr | str, Expr]]
    value: Number


Block = Heading | Note | Values | Equation | Chain


@dataclass(frozen=True)
class Derivation:
    """All that is known about one gradient. Each format only sets it."""

    weight: Point
    loss: Point
    paths: tuple[Path, ...]
    remainder: float
    path_count: int
    diagnoses: Mapping[str, Diagnosis | None]  # By language.
    lr: float | None
    notation: Notation
    words: Words

    def in_words(self, words: Words) -> "Derivation":
        """The same derivation in another language."""
        return replace(self, words=words)

    @property
    def diagnosis(self) -> Diagnosis | None:
        return self.diagnoses[self.words.lang]

    @property
    def title(self) -> str:
        return self.words("title", weight=self.weight.symbol.text)

    @property
    def partial(self) -> Partial:
        return Partial(self.loss.symbol, self.weight.symbol)

    def blocks(self) -> Iterator[Block]:
        yield self._heading("forward")
        yield from self._forward()
        for n, path in enumerate(self.paths, 1):
            if path.factors:
                yield from self._path(n, path)
        if self.path_count != 1 or not self.paths[0].factors:
            yield self._heading("sum")
            yield from self._sum()
        if update := self.update():
            yield from (self._heading("update"), update)
        if self.diagnosis:
            yield from (self._heading("diagnosis"), Note(self.diagnosis.text))

    def route(self, path: Path) -> str:
        """What tells a path from the others: "sample 3", or "via a⁽²⁾₁"."""
        parts = [self.words("sample", n=path.sample)] if path.sample else []
        rivals = [{f.tail.id for f in p.factors} for p in self.paths if p.sample == path.sample]
        names, last = [], [True] * len(rivals)
        for factor in path.factors:
            users = [factor.tail.id in ids for ids in rivals]
            if users != last and not all(users):
                names.append(factor.wrt)
            last = users
        if names:
            parts.append(self.words("via", nodes=", ".join(names[:3] + ["⋯"] * (len(names) > 3))))
        return ", ".join(parts)

    def over_samples(self) -> Expr | None:
        """The gradient as one sum over the samples, such as (2/m) Σ (h − y)·x₁, if it is one."""
        if not self.notation.alike or not 1 < self.path_count == self.notation.samples:
            return None
        formulas = {product(f.expression for f in path.factors) for path in self.paths}
        if len(formulas) > 1:
            return None
        return _sum_over_samples(formulas.pop())

    def update(self) -> Equation | None:
        if self.lr is None:
            return None
        weight, gradient = self.weight.symbol, self.weight.gradient

        def stepped(start: Expr, *factors: Expr) -> Expr:
            return added([start, Apply(ops.NEGATIVE, (multiplied(factors),))])

        # A small step needs more digits, or the weight would seem to stay as it is.
        new = weight.value - self.lr * gradient
        digits = next((n + 1 for n in range(1, 8) if number(new, n) != number(weight.value, n)), 0)
        rights = [
            stepped(weight, Symbol(self.notation.rate), self.partial),
            stepped(Number(weight.value, digits), Number(self.lr), Number(gradient)),
            Number(new, digits),
        ]
        return Equation(weight, rights, "←")

    def _heading(self, topic: str) -> Heading:
        return Heading(self.words(topic), topic)

    def _forward(self) -> Iterator[Block]:
        """Each point's formula, after the numbers that a reader needs to check it."""
        ends = {self.weight.id, self.loss.id}
        on_paths = {p.id: p for path in self.paths for p in path.points if p.id not in ends}
        last = max((p.id for p in on_paths.values() if p.sample), default=self.loss.id)
        joint = [on_paths[id] for id in sorted(on_paths) if id > last]  # All samples lead to these.
        ends.update(point.id for point in joint)
        batch = [Symbol("m", m)] if (m := self.notation.samples or 1) > 1 else []
        everywhere = [self.weight.symbol, *batch]
        if by_sample := any(path.sample for path in self.paths):
            yield Values(everywhere)
        for sample in dict.fromkeys([path.sample for path in self.paths] or [None]):
            paths = [path for path in self.paths if path.sample == sample]
            by_id = {p.id: p for path in paths for p in path.points if p.id not in ends}
            points = [by_id[id] for id in sorted(by_id)]
            listed = {*everywhere, self.loss.symbol, *(p.symbol for p in points)}
            needs = {p.id: _take_new([p.definition], listed) for p in points}
            for_loss = [] if by_sample else _take_new([self.loss.definition], listed)
            factors = [f for path in paths for f in path.abridged[::-1] if isinstance(f, Factor)]
            given = _take_new([f.expression for f in factors], listed)
            if sample:
                yield Note(self.words("sample", n=sample).capitalize() + ":")
            plain = [*([] if sample else everywhere), *given]
            for point in points:
                if point.definition is None:
                    plain.append(point.symbol)
                    continue
                yield from _values([*plain, *needs[point.id]])
                yield _defined(point)
                plain = []
            yield from _values([*plain, *for_loss])
        if joint:
            yield from map(_defined, joint)
            yield from _values(_take_new([self.loss.definition], {p.symbol for p in joint}))
        yield _defined(self.loss)

    def _path(self, n: int, path: Path) -> Iterator[Block]:
        alone = self.path_count == 1
        name = self.words("only_path" if alone else "path_of", n=n, count=self.path_count)
        yield Heading(", ".join(filter(None, [name, self.route(path)])), "path")
        if alone and len(path.factors) == 1:  # There is nothing to multiply.
            forms = dict.fromkeys([path.factors[0].expression, Number(path.value)])
            yield Equation(self.partial, [x for x in forms if x != self.partial])
            return
        columns = [
            ("⋯", self.words("factors", n=f.length), Number(f.value))
            if isinstance(f, Gap)
            else (f.partial, f.expression, Number(f.value))
            for f in path.abridged
        ]
        yield Chain(self.partial if alone else _nth("p", n), [*columns], Number(path.value))

    def _sum(self) -> Iterator[Block]:
        words, paths = self.words, self.paths
        unlisted = self.path_count - len(paths)
        rights: list[Expr] = []
        if over_samples := self.over_samples():
            yield Note(words("each_sample", m=self.path_count))
            rights.append(over_samples)
        if unlisted:
            yield Note(words("remainder", others=words.others(unlisted)))
        r, rest = ([Symbol("r")], [Number(self.remainder)]) if unlisted else ([], [])
        if self.path_count > 1:
            rights.append(added([*(_nth("p", n) for n in range(1, len(paths) + 1)), *r]))

        before, middles, after = _take_out_shared(paths)
        if before or after:
            yield Note(words("shared"))
            qs = [_nth("q", n) for n in range(1, len(paths) + 1)]
            values = [Number(_product_of(middle)) for middle in middles]
            for q, middle, value in zip(qs, middles, values, strict=True):
                spelled = any(isinstance(factor, Factor) for factor in middle)
                forms = [multiplied([*map(_partial, middle)])] if spelled else []
                yield Equation(q, [*forms, value])
            symbols = [*map(_partial, before), added(qs), *map(_partial, after)]
            numbers = [*map(_number, before), added(values), *map(_number, after)]
            rights += [added([multiplied(symbols), *r]), added([multiplied(numbers), *rest])]
        if self.path_count > 1:
            rights.append(added([*(Number(path.value) for path in paths), *rest]))
        yield Equation(self.partial, [*rights, Number(self.weight.gradient)])


def multiplied(factors: Sequence[Expr]) -> Expr:
    """A product that keeps every factor as it is, even a 1 or a 0."""
    return factors[0] if len(factors) == 1 else Apply(ops.MULTIPLY, tuple(factors))


def added(terms: Sequence[Expr]) -> Expr:
    return terms[0] if len(terms) == 1 else Apply(ops.ADD, tuple(terms))


def _nth(letter: str, n: int) -> Symbol:
    return Symbol(letter + subscript([n]))


def _partial(factor: Factor | Gap) -> Expr:
    return Symbol("⋯") if isinstance(factor, Gap) else factor.partial


def _number(factor: Factor | Gap) -> Expr:
    return Number(factor.value)


def _product_of(factors: Sequence[Factor | Gap]) -> float:
    return math.prod(factor.value for factor in factors)


def _take_new(formulas: Sequence[Expr | None], listed: set[Symbol]) -> list[Symbol]:
    """The named numbers in `formulas` that are not yet in `listed`, which then gains them."""
    symbols = (s for x in formulas if x is not None for s in symbols_in(x) if s.role != "tensor")
    new = [s for s in dict.fromkeys(symbols) if s not in listed]
    listed.update(new)
    return new


def _values(symbols: list[Symbol]) -> list[Values]:
    return [Values(symbols)] if symbols else []


def _defined(point: Point) -> Equation:
    formula = [point.definition] if point.definition else []
    return Equation(point.symbol, [*formula, Number(point.symbol.value)])


def _sum_over_samples(term: Expr) -> Expr:
    """Σ term, with the constant in front."""
    if negated := arguments(term, ops.NEGATIVE):
        return Apply(ops.NEGATIVE, (_sum_over_samples(negated[0]),))
    first, *rest = arguments(term, ops.MULTIPLY) or (term,)
    if rest and is_constant(first):
        return multiplied([first, Apply(ops.SUM, (multiplied(rest),))])
    return Apply(ops.SUM, (term,))


Run = Sequence[Factor | Gap]


def _take_out_shared(paths: Sequence[Path]) -> tuple[Run, list[Run], Run]:
    """The factors that all paths start with, each one's own, and those that all end with."""
    runs = [path.abridged for path in paths]
    if len(runs) < 2:
        return [], [], []

    def shared(runs: Sequence[Run]) -> int:
        columns = zip(*runs, strict=False)
        return len(list(takewhile(lambda column: all(f is column[0] for f in column), columns)))

    start, end = shared(runs), shared([run[::-1] for run in runs])
    first = runs[0]
    return first[:start], [run[start : len(run) - end] for run in runs], first[len(first) - end :]
