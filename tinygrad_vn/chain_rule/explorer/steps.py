"""The forward and the backward pass one entry at a time, as blocks for `markup` to set."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ...engine.backward import ancestors
from ...engine.value import Value
from ..formulas.derivation import Block, Equation, Note, Values, added, multiplied
from ..formulas.expression import Apply, Expr, Number, Partial, Symbol, symbols_in
from ..formulas.factors import Factor, PathMaker, Point
from ..formulas.notation import Names, Notation
from ..formulas.typeset import Typesetter
from ..formulas.words import Words
from ..paths.factor_graph import FactorGraph
from ..paths.links import Array

_REST = Symbol("⋯")


class Passes:
    """One forward pass with its gradients, in which any entry can be looked up as a point.

    Attributes:
        named: The nodes with a label and a gradient, in the order in which they were computed.
    """

    def __init__(
        self,
        loss: Value,
        gradients: Mapping[Value, Array],
        notation: Notation,
        labels: Mapping[Value, str],
        digits: int,
    ) -> None:
        """`labels` are for nodes that should be points, but have no label of their own."""
        self.loss, self.gradients, self._write = loss, gradients, Typesetter(digits)
        computed = (node for node in ancestors(loss) if node.call and node in self.gradients)
        self.named = [x for x in computed if x is not loss and (x.label or x in labels)]
        self._names = Names(notation, [loss, *self.named, *labels], loss, labels)

    def point(self, node: Value, entry: int) -> Point:
        start = (node, entry) if node in self.gradients else (self.loss, 0)
        graph = FactorGraph(self.loss, *start, until=set(self.named))
        maker = PathMaker(graph, self._names, self.gradients, self._write)
        return maker.point(node, entry, self._names.sample_of(node, entry))


def forward(points: Iterable[Point]) -> Iterator[Block]:
    """How each point was computed: its formula, the same with numbers, and its value."""
    plain: list[Symbol] = []
    for point in points:
        formula = point.definition
        if formula is None:
            plain.append(point.symbol)
            continue
        yield from [Values(plain)] * bool(plain)
        plain = []
        # A symbol for a whole tensor, as in softmax(z), has no one number.
        whole = any(math.isnan(symbol.value) for symbol in symbols_in(formula))
        forms = [formula, *([] if whole else [_with_numbers(formula)]), Number(point.symbol.value)]
        yield Equation(point.symbol, [*dict.fromkeys(forms)])
    yield from [Values(plain)] * bool(plain)


def _with_numbers(x: Expr) -> Expr:
    if isinstance(x, Apply):
        return Apply(x.op, tuple(map(_with_numbers, x.args)))
    return Number(x.value) if isinstance(x, Symbol) else x


def backward(point: Point, loss: Point, brief: bool = False) -> Equation:
    """A gradient from those of the next points. `brief` leaves out the line of bare partials."""
    factors, rest = point.onward

    def line(term: Callable[[Factor], tuple[Expr, Expr]], last: Expr) -> Expr:
        # ∂L/∂L is 1, and nobody writes it.
        terms = [multiplied(term(f)[f.head.node is loss.node :]) for f in factors]
        return added([*terms, *([] if rest is None else [last])])

    left, forms = Partial(loss.symbol, point.symbol), []
    if factors:
        forms = [
            line(lambda f: (Partial(loss.symbol, f.head.symbol), f.partial), _REST),
            line(lambda f: (Partial(loss.symbol, f.head.symbol), f.expression), _REST),
            line(lambda f: (Number(f.head.gradient), Number(f.value)), Number(rest or 0.0)),
        ][brief:]
    working = [x for x in dict.fromkeys(forms) if x != left and not isinstance(x, Number)]
    return Equation(left, [*working, Number(point.gradient)])


def remarks(blocks: Sequence[Block], words: Words) -> list[Note]:
    """What a reader needs to be told about these blocks."""
    sides = (x for block in blocks if isinstance(block, Equation) for x in block.rights)
    return [Note(words("about_rest"))] if any(_REST in symbols_in(x) for x in sides) else []
