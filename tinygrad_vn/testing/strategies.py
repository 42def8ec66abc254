"""Hypothesis strategies for property-based tests of differentiable code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine.activations import sigmoid, softplus
from ..engine.ops import Shape
from ..engine.value import Value

try:
    from hypothesis import strategies as st
    from hypothesis.extra import numpy as arrays
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "tinygrad_vn.testing.strategies needs Hypothesis: pip install hypothesis", name=error.name
    ) from error

__all__ = [
    "Expression",
    "broadcastable_shapes",
    "broadcastable_values",
    "expressions",
    "shapes",
    "values",
]


def shapes(max_dims: int = 3, min_side: int = 1, max_side: int = 3) -> st.SearchStrategy[Shape]:
    """Small shapes, from () up. `min_side=0` includes empty ones."""
    return arrays.array_shapes(min_dims=0, max_dims=max_dims, min_side=min_side, max_side=max_side)


def broadcastable_shapes(
    count: int = 2, max_dims: int = 3, min_side: int = 1, max_side: int = 3
) -> st.SearchStrategy[tuple[Shape, ...]]:
    """Tuples of `count` shapes that broadcast together."""
    return arrays.mutually_broadcastable_shapes(
        num_shapes=count, max_dims=max_dims, min_side=min_side, max_side=max_side
    ).map(lambda found: found.input_shapes)


def values(
    shape: Shape | st.SearchStrategy[Shape] | None = None,
    low: float = -3.0,
    high: float = 3.0,
    dtype: Any = np.float64,
) -> st.SearchStrategy[Value]:
    """Leaves of `shape`, by default any small one, with entries from `low` to `high`.

    Zeros and ties are frequent. For a function with a kink or a pole, choose a range without it.
    """
    entries = st.floats(low, high, allow_nan=False, allow_infinity=False, allow_subnormal=False)
    drawn = arrays.arrays(np.float64, shapes() if shape is None else shape, elements=entries)
    return drawn.map(lambda data: Value(data, dtype=dtype))


def broadcastable_values(
    count: int = 2, low: float = -3.0, high: float = 3.0, dtype: Any = np.float64
) -> st.SearchStrategy[tuple[Value, ...]]:
    """Tuples of `count` leaves whose shapes broadcast together."""
    return broadcastable_shapes(count).flatmap(
        lambda found: st.tuples(*(values(shape, low, high, dtype) for shape in found))
    )


# Each is smooth everywhere and at most doubles the size of its inputs, so that any graph of them
# can be checked by finite differences at any point. The key is the step as Python source.
_STEPS: dict[str, Callable[[Any, Any], Any]] = {
    "{0} + {1}": lambda a, b: a + b,
    "{0} - {1}": lambda a, b: a - b,
    "{0} * np.tanh({1})": lambda a, b: a * np.tanh(b),
    "{0} / (1 + {1} ** 2)": lambda a, b: a / (1 + b**2),
    "np.logaddexp({0}, {1})": np.logaddexp,
    "np.sin({0})": lambda a, _: np.sin(a),
    "np.exp(-({0} ** 2))": lambda a, _: np.exp(-(a**2)),
    "np.log(1 + {0} ** 2)": lambda a, _: np.log(1 + a**2),
    "tg.sigmoid({0})": lambda a, _: sigmoid(a),
    "tg.softplus({0})": lambda a, _: softplus(a),
    "np.mean({0})": lambda a, _: np.mean(a),
    "np.flip({0})": lambda a, _: np.flip(a),
}


@dataclass(frozen=True, repr=False)
class Expression:
    """A function of `inputs` arguments that broadcast together. It prints as Python source."""

    inputs: int
    steps: tuple[tuple[str, int, int], ...]  # What to do, and to which two earlier results.

    def __call__(self, *inputs: Any) -> Any:
        if len(inputs) != self.inputs:
            raise TypeError(f"this expression takes {self.inputs} input(s), not {len(inputs)}")
        results = list(inputs)
        for step, i, j in self.steps:
            results.append(_STEPS[step](results[i], results[j]))
        return results[-1]

    def __repr__(self) -> str:
        names = [f"v{i}" for i in range(self.inputs + len(self.steps))]
        lines = [
            f"{name} := {step.format(names[i], names[j])}"
            for name, (step, i, j) in zip(names[self.inputs :], self.steps, strict=True)
        ]
        return f"lambda {', '.join(names[: self.inputs])}: [{', '.join(lines)}][-1]"


@st.composite
def expressions(draw: st.DrawFn, inputs: int = 2, max_steps: int = 8) -> Expression:
    """Random smooth functions, whose graphs use some results twice and others not at all."""
    steps = []
    for known in range(inputs, inputs + draw(st.integers(1, max_steps))):
        # Each step takes one of the latest two results, so that most steps reach the last.
        recent, earlier = st.integers(max(known - 2, 0), known - 1), st.integers(0, known - 1)
        steps.append((draw(st.sampled_from(list(_STEPS))), draw(recent), draw(earlier)))
    return Expression(inputs, tuple(steps))
