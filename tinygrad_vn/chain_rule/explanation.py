"""`explain`: the chain rule for one weight."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ..checks import number, whole_number
from ..engine.backward import ancestors
from ..engine.value import Value
from .explorer.one_weight import as_page
from .formulas.derivation import Derivation
from .formulas.diagnosis import Doctor
from .formulas.factors import Path, PathMaker
from .formulas.latex import as_latex
from .formulas.notation import Names, Notation
from .formulas.text import as_text, for_console
from .formulas.typeset import Typesetter
from .formulas.words import LANGUAGES, Words
from .paths.factor_graph import FactorGraph
from .paths.links import gradients_of
from .paths.ranking import rank
from .pictures.drawing import Drawing, Graph
from .pictures.path_picture import PathPicture


class Explanation(Drawing):
    """The gradient of one weight as a sum of paths, each a product of factors.

    Print it, show it in a notebook, or `save` it as .svg, .png, .pdf, .dot, .tex, .txt or .html.

    Attributes:
        gradient: The derivative of the loss by the weight, as `backward` gives it.
        paths: The largest paths, largest first.
        remainder: The sum of all other paths.
        path_count: How many paths there are in all.
        diagnosis: Why the gradient is zero, tiny, huge or NaN; None when it is ordinary.
        derivation: All of this in the form that every format is made from.
    """

    def __init__(self, derivation: Derivation) -> None:
        self.derivation = derivation
        self.gradient: float = derivation.weight.gradient
        self.paths: list[Path] = list(derivation.paths)
        self.remainder: float = derivation.remainder
        self.path_count: int = derivation.path_count
        self.diagnosis: str | None = derivation.diagnosis.text if derivation.diagnosis else None

    @cached_property
    def graph(self) -> Graph:
        """The picture, as a `graphviz.Digraph`."""
        return PathPicture(self.derivation).graph()

    def text(self, ascii: bool = False) -> str:
        """The derivation. With `ascii`, any console or file can take it."""
        return as_text(self.derivation, ascii)

    def latex(self, document: bool = True) -> str:
        """The derivation as a document for pdflatex, or as just its body."""
        return as_latex(self.derivation, document)

    def html(self) -> str:
        """The explorer's page for this one weight, as a whole document."""
        return as_page(self.derivation).html

    def _texts(self) -> Mapping[str, Callable[[], str]]:
        own = {".tex": self.latex, ".txt": lambda: self.text() + "\n", ".html": self.html}
        return {**super()._texts(), **own}

    def __repr__(self) -> str:
        return for_console(self.text)


def explain(
    loss: Value,
    weight: Value,
    index: Any = None,
    *,
    top: int = 5,
    lang: str = "en",
    digits: int = 4,
    lr: float | None = None,
    detail: bool = False,
    notation: Notation | None = None,
) -> Explanation:
    """The chain rule for ∂loss/∂weight. It needs no `backward` and changes no `.grad`.

    >>> w = Value(2.0, label="w")
    >>> why = explain(((3 * w).named("z") ** 2).named("L"), w)
    >>> [(f.of, f.wrt, f.formula, f.value) for f in why.paths[0].factors]
    [('L', 'z', '2·z', 12.0), ('z', 'w', '3', 3.0)]

    Args:
        loss: A value with one entry.
        weight: Any value that needs a gradient: a leaf, or a node on the way.
        index: Which entry of a tensor, counted from 0.
        top: How many paths to list.
        lang: "en" or "vi".
        digits: The significant digits that are shown.
        lr: The learning rate. With it, the update is shown.
        detail: Make every operation a factor. By default a factor runs from one labelled node to
            the next, unless there is none on the way.
        notation: What a model knows about its own symbols.
    """
    _check_ends(loss, weight)
    entry = _entry(weight, index)
    explainer = Explainer(loss, notation, top=top, lang=lang, digits=digits, lr=lr, detail=detail)
    return Explanation(explainer.derive(weight, entry))


class Explainer:
    """Derives the gradients of one loss, from one backward pass. The options are `explain`'s."""

    def __init__(
        self,
        loss: Value,
        notation: Notation | None,
        *,
        top: int,
        lang: str,
        digits: int,
        lr: float | None,
        detail: bool,
    ) -> None:
        if not loss.requires_grad:
            raise ValueError(
                "the loss has no graph: it was computed under no_grad, or only from constants and "
                "detached values"
            )
        self.loss, self.notation, self.detail = loss, notation, detail
        self.top, self.words = whole_number("top", top), Words(lang, whole_number("digits", digits))
        self.lr = None if lr is None else number("the learning rate", lr, least=0)
        self.gradients = gradients_of(loss)

    def derive(self, weight: Value, entry: int) -> Derivation:
        """The derivation for `weight.flat[entry]`."""
        loss, gradients, digits = self.loss, self.gradients, self.words.digits
        with np.errstate(all="ignore"):
            graph = FactorGraph(loss, weight, entry, self.detail)
            trails, remainder, count = rank(graph, self.top)
            notation = self.notation or Notation.guessed(graph.stations)
            names = Names(notation, graph.stations, loss)
            maker = PathMaker(graph, names, gradients, Typesetter(digits))
            paths = tuple(map(maker.path, trails))
            ends = maker.point(weight, entry), maker.point(loss, 0)
            doctors = {x: Doctor(graph, gradients, *ends, Words(x, digits)) for x in LANGUAGES}
            diagnoses = {
                x: doctor.examine(paths, remainder, count) for x, doctor in doctors.items()
            }
        derivation = Derivation(
            *ends, paths, remainder, count, diagnoses, self.lr, notation, self.words
        )
        # Writing it once now fixes its numbers and names, whatever happens to the values later.
        list(derivation.blocks())
        return derivation


def _check_ends(loss: Value, weight: Value) -> None:
    for what, x in (("loss", loss), ("weight", weight)):
        if not isinstance(x, Value):
            hint = " For a weight's name, write model.explain(x, y, name)." * isinstance(x, str)
            raise TypeError(f"the {what} must be a Value, not {type(x).__name__}.{hint}")
    if weight.serial > loss.serial > 0 and any(x is loss for x in ancestors(weight)):
        raise ValueError("the weight was computed from the loss. Write explain(loss, weight).")
    if loss.size != 1:
        raise ValueError(
            f"the loss must be one number, but has shape {loss.shape}. Write loss.sum(), or pick "
            "an entry."
        )
    if not weight.requires_grad:
        raise ValueError("the weight is a constant. Make it with requires_grad=True.")


def _entry(weight: Value, index: Any) -> int:
    """The number of the entry at `index`."""
    if index is None and weight.size == 1:
        return 0
    parts = tuple(index) if isinstance(index, tuple | list | np.ndarray) else (index,)
    if len(parts) == weight.ndim and all(
        isinstance(i, int | np.integer) and not isinstance(i, bool) and -n <= i < n
        for i, n in zip(parts, weight.shape, strict=True)
    ):
        return int(np.ravel_multi_index(parts, weight.shape, mode="wrap")) if parts else 0
    name = weight.label or "the weight"
    if not weight.shape:
        raise NoSuchEntry(f"{name} is a scalar, so leave out index={index!r}")
    first, last = (0,) * weight.ndim, tuple(n - 1 for n in weight.shape)
    given = "say which entry" if index is None else f"there is no entry {index!r}"
    raise NoSuchEntry(
        f"{name} has shape {weight.shape}, so {given}: from index={first} to index={last}"
    )


class NoSuchEntry(IndexError, ValueError):
    """An index that is not one entry of the weight."""
