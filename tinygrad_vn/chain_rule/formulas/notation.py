"""What to call each entry: w⁽¹⁾₂₃ in the lessons' networks, and W[1, 2] anywhere else."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...engine.ops import Shape
from ...engine.value import Value
from .expression import Symbol
from .typeset import RAISED_DIGITS, subscript

_OF_A_LAYER = re.compile(f".+⁽[{RAISED_DIGITS}]+⁾")
_OUTPUTS = ("y", "ŷ", "h")
_DATA = ("x", "x̃", "mask", *_OUTPUTS)


@dataclass(frozen=True)
class Notation:
    """What a model knows about its own symbols.

    Attributes:
        samples: The length of the batch axis, if there is one.
        loss: The name of a loss that has no label.
        rate: The name of the learning rate.
        renamed: For some nodes, the name of the entry at each index.
        alike: Whether the paths of all samples have the same formulas.
    """

    samples: int | None = None
    loss: str = "L"
    rate: str = "α"
    renamed: Mapping[Value, Callable[[Shape], str]] = field(default_factory=dict)
    alike: bool = False

    @classmethod
    def guessed(cls, nodes: Iterable[Value]) -> "Notation":
        """The lessons' notation if a layer's output is among `nodes`, and plain indices if not."""
        for node in nodes:
            label = node.label or ""
            if node.call and node.ndim > 1 and _OF_A_LAYER.fullmatch(label):
                return cls(samples=node.shape[0])
        return cls()


class Names:
    """Gives each entry one symbol that no other has, whatever the labels are."""

    def __init__(
        self,
        notation: Notation,
        stations: Iterable[Value],
        loss: Value,
        labels: Mapping[Value, str] | None = None,
    ) -> None:
        """`labels` are for stations that have none of their own."""
        self.notation = notation
        self._labels = {loss: notation.loss, **(labels or {})}
        self._stems: dict[Value, tuple[str, str]] = {}
        self._uses = Counter[str]()
        self._unnamed = 0
        stations = list(stations)
        self._stations = {*stations, loss}
        if not stations[0].label and stations[0] is not loss:
            self._name(stations[0], "w")
        for node in [*stations, loss]:
            self._stem(node)

    def knows(self, node: Value) -> bool:
        """Whether `node` goes by a name, and not by the formula that made it."""
        return bool(node.label) or node in self._stations or node in self.notation.renamed

    def _name(self, node: Value, label: str) -> None:
        self._uses[label] += 1
        uses = self._uses[label]
        self._stems[node] = label, "′" * (uses - 1) if uses <= 3 else f"#{uses}"

    def _stem(self, node: Value) -> tuple[str, str]:
        """The label, and the mark that tells it from earlier nodes with the same label."""
        if node not in self._stems:
            label = node.label or self._labels.get(node)
            if not label:
                self._unnamed += 1
                label = f"u{subscript([self._unnamed])}"
            self._name(node, label)
        return self._stems[node]

    def whole(self, node: Value) -> Symbol:
        """The symbol for all entries of `node`."""
        return Symbol("".join(self._stem(node)), role="tensor")

    def _in_lesson_style(self, node: Value) -> bool:
        label = self._stem(node)[0]
        return bool(self.notation.samples and (label in _DATA or _OF_A_LAYER.fullmatch(label)))

    def _has_samples(self, node: Value) -> bool:
        label = self._stem(node)[0]
        return (
            self._in_lesson_style(node)
            and node.shape[:1] == (self.notation.samples,)
            and (label in _DATA or node.call is not None or label[0] in "za")
        )

    def sample_of(self, node: Value, entry: int) -> int | None:
        """The sample that an entry belongs to, counted from 1, if there are several."""
        if self.notation.samples == 1 or not self._has_samples(node):
            return None
        return entry // (node.size // len(node)) + 1

    def text(self, node: Value, entry: int, sample: int | None = None) -> str:
        """The name of an entry, in a formula that is about `sample`."""
        index = tuple(map(int, np.unravel_index(entry, node.shape))) if node.shape else ()
        if node in self.notation.renamed:
            return self.notation.renamed[node](index)
        label, mark = self._stem(node)
        if not index or (node.size == 1 and not self._in_lesson_style(node)):
            return label + mark
        if not self._in_lesson_style(node):
            return f"{label}{mark}{list(index)}"
        if self._has_samples(node):
            index = () if label in _OUTPUTS and node.size == len(node) else index[1:]
            if (own := self.sample_of(node, entry)) not in (None, sample):
                mark += f"⟨{own}⟩"
        return label + subscript([i + 1 for i in index], node.shape[-len(index) :]) + mark

    def symbol(self, node: Value, entry: int, payload: object, sample: int | None) -> Symbol:
        """The symbol for an entry, with its number in `payload`."""
        call = node.call if node.serial else None
        is_weight = node.serial or (self._in_lesson_style(node) and not self._has_samples(node))
        role = "node" if call else "weight" if is_weight else "input"
        value = float(np.asarray(payload).flat[entry])
        return Symbol(self.text(node, entry, sample), value, role, call.op if call else None)
