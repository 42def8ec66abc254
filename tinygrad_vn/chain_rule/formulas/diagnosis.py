"""Why a gradient is zero, tiny, huge or not a number."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...engine.activations import GELU, RELU, SIGMOID, SOFTMAX, SOFTPLUS, TANH
from ...engine.backward import ancestors
from ...engine.op import Call
from ...engine.ops import shape_of
from ...engine.value import Value
from ..paths.factor_graph import FactorGraph, Hop
from ..paths.links import Array, feeding, kind_of
from .expression import Number, Symbol, symbols_in
from .factors import Factor, Path, Point
from .typeset import Typesetter
from .words import Words

TINY, HUGE = 1e-5, 1e3
FLAT = 1e-2  # An activation with a smaller slope is saturated, or dead.
_SMALL = 1e-3  # Small enough to mention a saturated activation, or paths that cancel.
_SATURATING = (SIGMOID, TANH, SOFTMAX, SOFTPLUS, GELU)


class Diagnosis(NamedTuple):
    text: str
    culprit: Factor | None = None


class Doctor:
    """Examines one gradient, given its largest paths and the gradients of all nodes."""

    def __init__(
        self,
        graph: FactorGraph,
        gradients: Mapping[Value, Array],
        weight: Point,
        loss: Point,
        words: Words,
    ) -> None:
        self.graph, self.gradients, self.weight, self.loss = graph, gradients, weight, loss
        self.words, self.write = words, Typesetter(words.digits)

    def examine(self, paths: Sequence[Path], remainder: float, count: int) -> Diagnosis | None:
        """What is unusual about the gradient, or None."""
        words, gradient = self.words, self.weight.gradient
        if not math.isfinite(gradient):
            return Diagnosis(f"{words('is_broken', value=gradient)} {self._first_failure()}")
        if not paths:
            names = {"loss": self.loss.symbol.text, "weight": self.weight.symbol.text}
            return Diagnosis(words("unused", **names))
        path = paths[0]
        # This sum is in float64, so it tells paths that cancel from a float32 that underflows.
        if abs(sum(path.value for path in paths) + remainder) < _SMALL * abs(path.value):
            return Diagnosis(words("cancel", largest=path.value, value=gradient))
        if gradient == 0 and (zeros := [f for f in path.factors if f.value == 0]):
            # A dead node makes the factors after it 0 too, so the first zero is the cause.
            return self._blame(words("all_zero" if count > 1 else "is_zero"), zeros[-1])
        if abs(gradient) < _SMALL:
            return self._small(path, gradient)
        return self._huge(path, gradient, count) if abs(gradient) > HUGE else None

    def _small(self, path: Path, gradient: float) -> Diagnosis | None:
        words, factors = self.words, path.factors
        sizes = [abs(factor.value) for factor in factors]
        if len(sizes) > 1 and sizes[0] > 1:  # ∂L/∂ŷ makes up for a wrongly saturated output.
            sizes[1] *= sizes[0]
        weakest = factors[int(np.argmin(sizes))]
        stands_out = min(sizes) < FLAT and _dominates(min(sizes), [s for s in sizes if s < 1])
        step = _weakest_step(weakest)
        saturated = step is not None and step.call.op in _SATURATING and abs(step.slope) < FLAT
        if abs(gradient) >= TINY and not (stands_out and saturated):
            return None
        verdict = (
            words("is_tiny", value=gradient)
            if gradient
            else words("underflow", dtype=self.graph.weight.dtype)
        )
        if stands_out:
            return self._blame(verdict, weakest)
        text = f"{verdict} {words('many_small', n=sum(s < 1 for s in sizes), count=len(sizes))}"
        sigmoids = sum(_is_sigmoid(factor) for factor in factors)
        return Diagnosis(f"{text} {words('sigmoids', n=sigmoids)}" if sigmoids > 1 else text)

    def _huge(self, path: Path, gradient: float, count: int) -> Diagnosis:
        words = self.words
        verdict = words("is_huge", value=gradient)
        sizes = [abs(factor.value) for factor in path.factors]
        large = [size for size in sizes if size > 1]
        if large and max(large) > 1 / FLAT and _dominates(max(large), large):
            return self._blame(verdict, path.factors[int(np.argmax(sizes))])
        if abs(path.value) < math.sqrt(abs(gradient)):
            return Diagnosis(f"{verdict} {words('many_paths', largest=path.value, count=count)}")
        return Diagnosis(f"{verdict} {words('many_large', n=len(large), count=len(sizes))}")

    def _blame(self, verdict: str, factor: Factor) -> Diagnosis:
        forms = map(self.write, [factor.partial, factor.expression, Number(factor.value)])
        parts = [verdict, self.words("blame", factor=" = ".join(dict.fromkeys(forms)))]
        return Diagnosis(" ".join(filter(None, [*parts, self._reason(factor)])), factor)

    def _reason(self, factor: Factor) -> str | None:
        words, formula, step = self.words, factor.expression, _weakest_step(factor)
        small = abs(factor.value) < 1
        zeros = [s for s in symbols_in(formula) if s.value == 0 and factor.value == 0]
        if any(symbol.text.startswith("mask") for symbol in zeros):
            return words("dropped")
        if dead := [symbol.text for symbol in zeros if symbol.made_by is RELU]:
            return words("dead_source", name=dead[0])
        if small and step is not None and abs(step.slope) < FLAT:
            op, value = (
                step.call.op,
                float(np.ravel(step.call.seen[step.position + 1])[step.source]),
            )
            if op is RELU:
                return words("dead", value=value)
            if op in _SATURATING:
                text = words("saturated", op=op.name, value=value)
                loss = self.loss.symbol.value
                return f"{text} {words('fitted', value=loss)}" if self._is_right(step) else text
            if step.slope == 0 and (step.position in op.selects or op.kind == "reduce"):
                return words("ignored", op=op.name)
        if isinstance(formula, Symbol):
            is_blank = formula.role == "input" and factor.value == 0
            return words("input_zero" if is_blank else f"{formula.role}_size", name=formula.text)
        if small and factor.head.id == self.loss.id and abs(self.loss.symbol.value) < FLAT:
            return words("fitted", value=self.loss.symbol.value)
        return None

    def _is_right(self, step: Hop) -> bool:
        """Whether `step` is a prediction that is saturated because it is confident and right."""
        return step.node.label == "ŷ" and abs(self.loss.symbol.value) < FLAT

    def _first_failure(self) -> str:
        calls = [(node, call) for node in ancestors(self.graph.loss) if (call := node.call)]
        # A NaN in a branch that was not taken is harmless, and its gradient of 0 shows that.
        used = [(node, call) for node, call in calls if node in self.gradients]
        for node, call in used:
            broken = ~np.isfinite(call.seen[0]) & (self.gradients[node] != 0)
            if broken.any():
                return self._forward_failure(call, int(np.argmax(broken)))
        for node, call in reversed(used):
            if text := self._backward_failure(node, call):
                return text
        return self.words("overflow", dtype=self.graph.weight.dtype)

    def _forward_failure(self, call: Call, entry: int) -> str:
        words, name = self.words, call.op.name
        for x, seen in zip(call.inputs, _inputs_at(call, entry), strict=True):
            if not np.isfinite(seen).all():
                label = getattr(x, "label", None) or words("an_input")
                value = float(seen[~np.isfinite(seen)][0])
                return words("broken_input", name=label, value=value, op=name)
        result = float(np.ravel(call.seen[0])[entry])
        return words("broken_op", value=result, call=f"{name}({self._arguments(call, entry)})")

    def _backward_failure(self, node: Value, call: Call) -> str | None:
        """The op at which a finite gradient comes in, and one that is not finite goes out."""
        inputs = [x for _, x in feeding(call) if isinstance(x, Value) and x in self.gradients]
        if all(np.isfinite(self.gradients[x]).all() for x in inputs):
            return None
        for links in self.graph.links.get(node, {}).values():
            broken = ~np.isfinite(links.slope) & (np.ravel(self.gradients[node])[links.target] != 0)
            if broken.any():
                entry, slope = int(links.target[broken][0]), float(links.slope[broken][0])
                at = self._arguments(call, entry)
                return self.words("broken_slope", op=call.op.name, at=at, value=slope)
        return None

    def _arguments(self, call: Call, entry: int) -> str:
        inputs = _inputs_at(call, entry)
        return ", ".join(self.write.number(float(x[0])) if x.size == 1 else "⋯" for x in inputs)


def _inputs_at(call: Call, entry: int) -> list[Array]:
    """The entries of each input that may have gone into one entry of the result, flat."""
    if kind_of(call) != "elementwise":
        return [np.ravel(x) for x in call.seen[1:]]
    return [np.broadcast_to(x, shape_of(call.seen[0])).flat[[entry]] for x in call.seen[1:]]


def _dominates(size: float, sizes: Sequence[float]) -> bool:
    """Whether one of `sizes` accounts for a third of the orders of magnitude of their product."""
    return size == 0 or abs(math.log(size)) * 3 >= abs(sum(map(math.log, sizes)))


def _weakest_step(factor: Factor) -> Hop | None:
    steps = [step for route in factor.routes for step in reversed(route)]
    return min(steps, key=lambda step: abs(step.slope), default=None)


def _is_sigmoid(factor: Factor) -> bool:
    return any(step.call.op is SIGMOID for route in factor.routes for step in route)
