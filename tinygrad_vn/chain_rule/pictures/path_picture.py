"""The picture of one gradient. Read downwards, it follows the chain rule from the loss."""

from collections.abc import Iterator

from ..formulas.derivation import Derivation, multiplied
from ..formulas.expression import Number, Partial
from ..formulas.factors import Factor, Gap, Point
from ..formulas.typeset import Typesetter
from . import style
from .drawing import Graph
from .style import NEUTRAL, cell, colour_of, label, span, stack, stroke, table

MAX_PATHS = 6  # More would not be legible side by side.
_SPELLED_OUT = 5  # A lone path of so many factors is also written as a product of symbols.
_ONE_LINE = 26  # Characters.


class PathPicture:
    def __init__(self, derivation: Derivation) -> None:
        self.derivation, self.words = derivation, derivation.words
        self.write = Typesetter(self.words.digits)
        self.paths = derivation.paths[:MAX_PATHS]
        self.others = derivation.path_count - len(self.paths)
        self.rest = derivation.remainder + sum(p.value for p in derivation.paths[MAX_PATHS:])

    def graph(self) -> Graph:
        derivation, words = self.derivation, self.words
        weight, loss = derivation.weight, derivation.loss
        heading = [span(derivation.title, size=19, bold=True)]
        if self.paths:
            heading += [span(words("legend"), NEUTRAL, 12), style.legend(words)]
        graph = style.new_graph(
            label=label(stack(heading)), labelloc="t", ranksep="0.22", nodesep="0.3"
        )
        # A graph has only one label, so the sum is that of a frameless cluster.
        with graph.subgraph(name="cluster_paths") as body:
            body.attr(label=label(stack(self._footer())), labelloc="b", peripheries="0")
            points = {p.id: p for path in self.paths for p in path.points}
            for point in (points | {loss.id: loss, weight.id: weight}).values():
                self._node(body, point)
            factors = (f for path in self.paths for f in path.abridged)
            for factor in {_identity(f): f for f in factors}.values():
                self._edge(body, factor)
            if self.others:
                lines = [words.others(self.others), words("together", value=self.rest)]
                text = stack(span(line, NEUTRAL, 13) for line in lines)
                body.node("others", label(text), style="rounded,dashed")
                loose = {"style": "dotted", "dir": "none", "penwidth": "1.3"}
                body.edge(_name(loss), "others", weight="2", **loose)
                body.edge("others", _name(weight), **loose)
        return graph

    def _node(self, graph: Graph, point: Point) -> None:
        derivation, write = self.derivation, self.write
        is_weight, is_loss = point.id == derivation.weight.id, point.id == derivation.loss.id
        lines = [span(f"{point.symbol.text} = {write.number(point.symbol.value)}", bold=True)]
        if not is_loss:
            partial = write(Partial(derivation.loss.symbol, point.symbol))
            lines.append(span(f"{partial} = {write.number(point.gradient)}", size=12))
        if point.sample:
            lines.insert(0, span(self.words("sample", n=point.sample), NEUTRAL, 11))
        fill = style.FOCUS if is_weight else style.RESULT if is_loss else style.FILL
        graph.node(_name(point), label(stack(lines)), fillcolor=fill)

    def _edge(self, graph: Graph, factor: Factor | Gap) -> None:
        write, look, fill = self.write, stroke(factor.value), None
        value = write.number(factor.value)
        if isinstance(factor, Gap):
            lines, look["style"] = [self.words("factors", n=factor.length), f"= {value}"], "dotted"
        else:
            partial, formula = write(factor.partial), write(factor.expression)
            steps = [f"= {formula}"] if formula not in (partial, value) else []
            lines = [partial, *steps, f"= {value}"]
            if len(self.paths) == 1:
                lines = [" ".join(lines)]
            elif len(" ".join(lines[:2])) <= _ONE_LINE and steps:
                lines = [" ".join(lines[:2]), lines[2]]
            diagnosis = self.derivation.diagnosis
            fill = style.ALERT if diagnosis and diagnosis.culprit is factor else None
        text = stack((span(f"  {line}  ", colour_of(factor.value)) for line in lines), "LEFT", fill)
        graph.edge(
            _name(factor.head), _name(factor.tail), label(text), dir="back", weight="16", **look
        )

    def _footer(self) -> Iterator[str]:
        derivation, write = self.derivation, self.write
        yield span(" ", size=6)
        yield table(self._sum_rows(), padding=2)
        yield span(" ", size=4)
        if update := derivation.update():
            yield span(f"{write(update.left)} ← {' = '.join(map(write, update.rights))}")
        if derivation.diagnosis:
            yield span(" ", size=6)
            lines = stack(style.paragraph(derivation.diagnosis.text), "LEFT")
            yield table([[cell(lines)]], padding=6, fill=style.ALERT)

    def _sum_rows(self) -> Iterator[list[str]]:
        """A row for each path, with its factors in columns, and then their sum."""
        derivation, write = self.derivation, self.write
        columns = max([1, *(len(path.abridged) for path in self.paths)])

        def row(name: str, values: list[float], result: float) -> list[str]:
            numbers = [write.in_product(Number(x), first=i == 0) for i, x in enumerate(values)]
            cells = [f"· {text}" if i else text for i, text in enumerate(numbers)]
            return [
                cell(span(f"{name}  ", NEUTRAL, 12), "LEFT"),
                *(cell(span(text, size=12), "LEFT") for text in cells),
                *[cell("")] * (columns - len(cells)),
                cell(span(f" = {write.number(result)}", colour_of(result)), "LEFT"),
            ]

        for n, path in enumerate(self.paths, 1):
            name = ", ".join(filter(None, [self.words("path", n=n), derivation.route(path)]))
            yield row(name, [factor.value for factor in path.abridged], path.value)
        if self.others:
            yield row(self.words.others(self.others), [], self.rest)
        forms = [derivation.partial, derivation.over_samples()]
        if derivation.path_count == 1 and 1 < len(self.paths[0].factors) <= _SPELLED_OUT:
            forms.append(multiplied([factor.partial for factor in self.paths[0].factors]))
        left = " = ".join(map(write, filter(None, forms)))
        total = f" = {write.number(derivation.weight.gradient)}"
        rule = {"border": 1, "sides": "T", "color": style.BORDER} if self.paths else {}
        yield [
            cell(span(left, bold=True), "RIGHT", colspan=columns + 1, **rule),
            cell(span(total, bold=True), "LEFT", **rule),
        ]


def _name(point: Point) -> str:
    return f"n{point.id}" if point.id >= 0 else "loss"


def _identity(factor: Factor | Gap) -> tuple[object, ...]:
    """Gaps between the same two points are different arrows if their products differ."""
    return factor.head.id, factor.tail.id, factor.value if isinstance(factor, Gap) else None
