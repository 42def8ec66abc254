"""A model's page for the explorer. Each derivation on it is the one that `explain` gives."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby, pairwise, product
from typing import Any

from ...checks import whole_number
from ...engine.value import Value
from ..explanation import Explainer
from ..explorer import markup, steps
from ..explorer.page import Page
from ..explorer.scene import DECADES, Saying, Scene, Unit, largest_of, strength
from ..formulas.derivation import Block, Heading, Note
from ..formulas.factors import Path, Point
from ..formulas.typeset import number, superscript
from ..formulas.words import Words
from ..paths.links import numbered
from .explaining import notation_of, require_room_for
from .flow import root_mean_square
from .outline import Pick, Tier, columns_of, select
from .records import Trial

MAX_BYTES = 2_000_000
_INNER_ENTRIES = 3  # How many entries of a labelled node inside a user's layer the steps show.


def explore(
    trial: Trial, weights: Iterable[str], sample: int, lr: float | None, **options: Any
) -> Page:
    """The page for a trial's batch, which offers at least `weights`."""
    if not trial.network.weighted:
        raise ValueError("this model has no weights to explore; give it a layer such as Dense(1)")
    if whole_number("sample", sample) > trial.samples:
        raise ValueError(f"sample is counted from 1 to {trial.samples} here, so it is not {sample}")
    require_room_for(trial, next(iter(trial.network.weights)), options["detail"])
    options["lr"] = trial.rate if lr is None else lr
    names = [weights] if isinstance(weights, str) else weights
    page = Page(_Stage(trial, names, sample, options).scene)
    if len(page.html.encode()) > MAX_BYTES:
        raise ValueError(
            f"this page would take over {MAX_BYTES / 1e6:g} MB. Name fewer weights, or lower top."
        )
    return page


class _Stage:
    """Runs the model once, and sets the scene from that."""

    def __init__(
        self, trial: Trial, wanted: Iterable[str], sample: int, options: dict[str, Any]
    ) -> None:
        self.weights, self.samples, self.sample = trial.network.weights, trial.samples, sample
        self.count = sum(tensor.size for tensor in set(self.weights.tensors.values()))
        self.scene = Scene(options["lang"], options["digits"])
        self.loss, layers = trial.run(self.samples)
        self.columns = columns_of(layers, self.samples)
        notation = notation_of(trial)
        self.explainer = Explainer(self.loss, notation, **options)
        labels: dict[Value, str] = {
            column.output: f"u⁽{superscript(column.position)}⁾" if column.layer else "x̃"
            for column in self.columns
            if column.output is not None
        }
        self.run = steps.Passes(
            self.loss, self.explainer.gradients, notation, labels, options["digits"]
        )
        self.end = self.run.point(self.loss, 0)
        picks = [self._pick(name) for name in wanted]
        self.shown = select(self.columns, self.run.gradients, picks, options["top"])

        self.points: dict[Tier, list[Point]] = {}  # Those that the steps show.
        self.units: dict[Tier | None, dict[int | str, int]] = {}  # By node, "bias" or "rest".
        self.homes: dict[Value, dict[int | str, int]] = {}  # The units of each node's column.
        self.weight_steps: dict[Tier, list[Block]] = {column: [] for column in self.columns}
        self._add_units()
        self._add_weights()
        self._add_steps()
        self._describe()

    def _pick(self, name: str) -> Pick:
        value, index = self.weights.find(name)
        return next(
            Pick(column, key, index)
            for column in self.columns
            for key, tensor in column.tensors.items()
            if tensor is value
        )

    # The diagram.

    def _add_units(self) -> None:
        """Add the columns, and plain lines between those that no weights will join."""
        scene, shown = self.scene, self.shown.columns
        before: list[int] = []
        for c, (column, after) in enumerate(pairwise([*shown, None])):
            if column is None:
                own = [self._add_gap(c)]
            else:
                scene.add_column(partial(self._captions, column))
                self._add_nodes(c, column, has_bias=bool(after and after.wired))
                own = [unit for key, unit in self.units[column].items() if key != "bias"]
            if not (column and column.wired and shown[c - 1]):
                for tail, head in product(before, own):
                    scene.add_wire(tail, head)
            before = own
        end = scene.add_point(scene.add_column(lambda words: [words("loss")]), "loss", self.end)
        self.homes[self.loss] = {0: end}
        for tail in before:
            scene.add_wire(tail, end)

    def _add_gap(self, c: int) -> int:
        shown, scene = self.shown.columns, self.scene
        first, last = (self.columns.index(x) for x in shown[c - 1 : c + 2] if x)
        scene.add_column(lambda words: [words("layers", n=last - first - 1)])
        unit = scene.add_unit(Unit(c, "rest", scene.text(lambda _: "⋯")))
        for column in self.columns[first + 1 : last]:
            self.homes |= {node: {"rest": unit} for node in self._named(column)}
        return unit

    def _add_nodes(self, c: int, column: Tier, has_bias: bool) -> None:
        scene, nodes = self.scene, self.shown.nodes[column]
        units = self.units[column] = {}
        if has_bias:
            units["bias"] = scene.add_unit(Unit(c, "bias", scene.text(lambda _: "1")))
        points = self.points[column] = []
        named = self._named(column)
        for node in named:
            size = node.size // self.samples
            if self._runs_through_units(node, column):
                self.homes.setdefault(node, units)
                points += (self.run.point(node, (self.sample - 1) * size + k) for k in nodes)
            else:
                start = (self.sample - 1) * size * (node.shape[:1] == (self.samples,))
                entries = range(start, node.size)[: min(size or node.size, _INNER_ENTRIES)]
                points += (self.run.point(node, entry) for entry in entries)
        last = next(
            (node for node in reversed(named) if self._runs_through_units(node, column)), None
        )
        for k, point in zip(nodes, (p for p in points if p.node is last), strict=False):
            units[k] = scene.add_point(c, "node", point)
        if more := column.size - len(units.keys() - {"bias"}):
            name = scene.text(lambda words: words("more", n=more))
            units["rest"] = scene.add_unit(Unit(c, "rest", name))

    def _named(self, column: Tier) -> list[Value]:
        """The labelled nodes that a column computed, up to what it passes on to the next."""
        if column.output is None or column.passed_on is None:
            return []
        if column.layer is None:
            return [column.output]
        earlier = (x.passed_on for x in self.columns[: self.columns.index(column)])
        start = max((x.serial for x in earlier if x is not None), default=0)
        named = [x for x in self.run.named if start < x.serial <= column.passed_on.serial]
        return named if any(x is column.output for x in named) else [column.output, *named]

    def _runs_through_units(self, node: Value, column: Tier) -> bool:
        """Whether `node` has one entry for each unit, as z and a have in a dense layer."""
        assert column.output is not None
        inside = node.serial < column.output.serial and not column.is_dense
        return node.size == self.samples * column.size and not inside

    def _units_on(self, path: Path) -> list[int]:
        """From the weight to the loss. z and a share a unit, and some points have none."""
        units = (self._locate(factor.head) for factor in reversed(path.factors))
        return [unit for unit, _ in groupby(unit for unit in units if unit is not None)]

    def _locate(self, point: Point) -> int | None:
        units = self.homes.get(point.node, {})
        size = point.node.size // self.samples or 1
        return units.get(point.entry % size, units.get("rest"))

    def _add_weights(self) -> None:
        scene, shown = self.scene, self.shown.columns
        added: dict[object, int] = {}  # A layer that is used twice has each weight only once.
        for column, key, index in self.shown.weights:
            c, tensor = shown.index(column), column.tensors[key]
            derivation = self.explainer.derive(tensor, int(numbered(tensor.shape)[index]))
            point = derivation.weight
            if (tensor, index) not in added:
                name = self.weights.name_of(f"{key}{column.position}", index)
                paths = [*map(self._units_on, derivation.paths)]
                added[tensor, index] = scene.add_weight(name, c, derivation, paths)
            weight = added[tensor, index]
            own = self.run.point(tensor, point.entry)
            self.weight_steps[column].append(steps.backward(own, self.end, brief=True))
            if column.wired:
                tail = self.units[shown[c - 1]][index[0] if key == "w" else "bias"]
                scene.add_wire(tail, self.units[column][index[-1]], point.gradient, weight)
            else:
                unit = scene.add_point(c, "weight", point)
                scene.units[unit].weight = weight
                for path in scene.weights[weight].paths:
                    path.insert(0, unit)

    def _captions(self, column: Tier, words: Words) -> list[str]:
        return [
            self._title(column, words),
            *([column.layer.kind] if column.layer and column.tensors else []),
            *([words("nodes", n=column.size)] if column.size > 1 else []),
            *(f"→ {layer.title}" for layer in column.followers),
        ]

    def _title(self, column: Tier, words: Words) -> str:
        if column.layer is None:
            return words("input")
        return words("layer", n=column.position) if column.tensors else column.layer.name

    # The text.

    def _add_steps(self) -> None:
        def add(kind: Any, c: int, what: Saying, about: str, blocks: Sequence[Block]) -> None:
            if blocks:
                self.scene.add_step(kind, c, what, about, lambda _: blocks)

        shown = [(c, column) for c, column in enumerate(self.shown.columns) if column]
        for c, column in shown:
            about = "about_dense" if column.is_dense else "about_forward"
            blocks = [*steps.forward(self.points[column])]
            add("forward", c, partial(self._title, column), about if c else "about_start", blocks)
        last, blocks = len(self.shown.columns), [*steps.forward([self.end])]
        add("forward", last, lambda words: words("loss"), "about_loss", blocks)
        for c, column in reversed(shown[1:]):
            points = sorted(self.points[column], key=lambda point: -point.node.serial)
            blocks = [steps.backward(point, self.end) for point in points]
            title = partial(self._title, column)
            add("backward", c, title, "about_backward", blocks)
            add("weights", c, title, "about_weights", self.weight_steps[column])

    def _describe(self) -> None:
        scene, count = self.scene, self.count
        scene.subtitle = scene.text(self._subtitle)
        scene.legend = scene.text(lambda words: words("weight_lines"))
        scene.overview = scene.html(self._overview)

        def note(key: str, **fields: object) -> None:
            scene.notes.append(scene.text(lambda words: words(key, **fields)))

        offered = {weight.name for weight in scene.weights}
        if len(offered) < count:
            example = next(name for name in self.weights if name not in offered)
            call = f'explore(x, y, weights=["{example}"])'
            note("selection", shown=len(offered), count=count, call=call)
        if self.samples > 1:
            call = f"explore(x, y, sample={self.sample % self.samples + 1})"
            note("of_a_batch", n=self.sample, m=self.samples, call=call)
        if closed := [x.layer.name for x in self.columns if x.layer and not x.wired]:
            note("closed", names=", ".join(dict.fromkeys(closed)))

    def _subtitle(self, words: Words) -> str:
        sizes = [str(column.size) for column in self.columns if column.size]
        parts = [
            "–".join(sizes if len(sizes) <= 8 else [*sizes[:3], "⋯", *sizes[-2:]]),
            words("weight_count", n=self.count),
            words("sample_count", n=self.samples) if self.samples > 1 else "",
            f"{self.end.symbol.text} = {number(self.end.symbol.value, words.digits)}",
        ]
        return " · ".join(part.replace(" ", "\N{NO-BREAK SPACE}") for part in parts if part)

    def _overview(self, words: Words) -> str:
        """The invitation, and a bar for the gradient of each layer."""
        sizes = {
            self._title(column, words): root_mean_square(
                [self.run.gradients.get(w, 0 * w.payload) for w in column.tensors.values()]
            )
            for column in self.columns
            if column.tensors
        }
        largest = largest_of(sizes.values())
        logs = [math.log10(size) for size in sizes.values() if 0 < size < math.inf] or [0]
        decades = max(DECADES, 1.1 * (max(logs) - min(logs)))
        rows = [
            (name, number(size, words.digits), strength(size, largest, decades))
            for name, size in sizes.items()
        ]
        start = markup.tag("h2", markup.prose(words("invitation")))
        start += markup.as_html([Note(words("how_to"))], words.digits)
        if len(rows) == 1:
            return start
        about: list[Block] = [Heading(words("by_layer"), "flow"), Note(words("by_layer_scale"))]
        return start + markup.as_html(about, words.digits) + markup.bars(rows)
