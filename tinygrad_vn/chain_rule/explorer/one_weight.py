"""The page of one explanation. Its diagram is the paths from the weight to the loss."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from ..formulas.derivation import Block, Derivation, Note
from ..formulas.factors import Path, Point
from ..formulas.words import Words
from ..pictures.path_picture import MAX_PATHS
from . import steps
from .page import Page
from .scene import Scene


def as_page(derivation: Derivation) -> Page:
    weight, loss, paths = derivation.weight, derivation.loss, derivation.paths[:MAX_PATHS]
    scene = Scene(derivation.words.lang, derivation.words.digits)
    scene.subtitle = scene.text(lambda words: derivation.in_words(words).title)
    scene.legend = scene.text(lambda words: words("factor_lines"))
    if derivation.path_count > len(paths):
        counts = {"shown": len(paths), "count": derivation.path_count}
        scene.notes.append(scene.text(lambda words: words("drawn_paths", **counts)))

    columns, units = _columns(weight, loss, paths), dict[int, int]()
    samples = {point.sample for points in columns for point in points} - {None}
    for points in columns:
        column = scene.add_column(lambda _: [])
        for point in points:
            mark = f"⟨{point.sample}⟩" if point.sample and len(samples) > 1 else ""
            units[point.id] = scene.add_point(
                column,
                "weight" if point is weight else "loss" if point is loss else "node",
                point,
                mark,
            )
    for (tail, head), value in {
        (units[f.tail.id], units[f.head.id]): f.value for path in paths for f in path.abridged
    }.items():
        scene.add_wire(tail, head, value)
    lit = [[units[point.id] for point in path.points] for path in paths]
    lit += [[] for _ in derivation.paths[MAX_PATHS:]]
    scene.units[0].weight = scene.add_weight(weight.symbol.text, 0, derivation, lit)
    _add_steps(scene, columns, loss)
    return Page(scene)


def _columns(weight: Point, loss: Point, paths: Sequence[Path]) -> list[list[Point]]:
    """The points, each one column further than the furthest that leads to it."""
    depths = {weight.id: 0}
    for factor in sorted((f for path in paths for f in path.abridged), key=lambda f: f.head.id):
        depths[factor.head.id] = max(depths.get(factor.head.id, 0), depths[factor.tail.id] + 1)
    depths.setdefault(loss.id, 1)
    points = {p.id: p for path in paths for p in path.points} | {loss.id: loss, weight.id: weight}
    columns: list[list[Point]] = [[] for _ in range(max(depths.values()) + 1)]
    for point in points.values():
        columns[depths[point.id]].append(point)
    return columns


def _add_steps(scene: Scene, columns: Sequence[Sequence[Point]], loss: Point) -> None:
    def backward(points: Iterable[Point]) -> Iterator[Block]:
        return (steps.backward(point, loss) for point in points)

    for c, points in enumerate(columns):
        about = "about_start" if c == 0 else "about_loss" if loss in points else "about_forward"
        blocks = partial(_by_sample, points, steps.forward)
        scene.add_step("forward", c, partial(_names, points), about, blocks)
    for c, points in reversed([*enumerate(columns[:-1])]):
        blocks = partial(_by_sample, points, backward)
        scene.add_step("backward", c, partial(_names, points), "about_backward", blocks)


def _names(points: Sequence[Point], words: Words) -> str:
    return ", ".join(dict.fromkeys(point.symbol.text for point in points))


def _by_sample(
    points: Sequence[Point], write: Callable[[Sequence[Point]], Iterable[Block]], words: Words
) -> Iterator[Block]:
    for sample in dict.fromkeys(point.sample for point in points):
        if sample:
            yield Note(words("sample", n=sample).capitalize() + ":")
        yield from write([point for point in points if point.sample == sample])
