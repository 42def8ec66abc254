"""Teach the engine a function that it lacks, and test its derivatives with Hypothesis.

Run it as a script, or with `pytest examples/custom_op.py`.
"""

import numpy as np
import scipy.special
from hypothesis import given, settings

import tinygrad_vn as tg
from tinygrad_vn.testing import gradcheck, strategies

erf = tg.Op(
    "erf",
    scipy.special.erf,  # The forward pass may be any code that takes arrays.
    lambda out, x: 2 / np.sqrt(np.pi) * np.exp(-(x**2)),  # The rule is differentiated in turn.
)


def normal_cdf(x, mean):
    return (1 + erf((x - mean) / np.sqrt(2))) / 2


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(strategies.broadcastable_values(2))
def test_two_derivatives_match_finite_differences(values):
    gradcheck(normal_cdf, *values, order=2)


if __name__ == "__main__":
    test_two_derivatives_match_finite_differences()
    print("erf passes gradcheck")

    density = tg.grad(normal_cdf)
    print(f"the normal density at 1 is {density(1.0, 0.0):.6f}")
    print(f"its slope there is {tg.grad(density)(1.0, 0.0):.6f}")

    careless = tg.Op("erf", scipy.special.erf, lambda out, x: np.exp(-(x**2)))
    try:
        gradcheck(careless, 1.0)
    except tg.testing.GradientError as error:
        print("without its constant factor:", error)
