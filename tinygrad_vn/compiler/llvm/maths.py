"""exp, log, tanh and cosh on whole vectors, within 4 ulp, and right at 0, inf and NaN.

Each brings its argument into a small range by a power of two, and sums a Taylor series there.
"""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .ir import Reg

# ln 2 in two parts. The first has few digits, so its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = float(Decimal(2).ln() - Decimal(_LN2_HIGH))


def _format(x: Reg) -> tuple[Any, np.dtype[Any]]:
    return np.finfo(x.dtype), np.dtype(f"i{x.dtype.itemsize}")


def _series(x: Reg, coefficients: Sequence[float]) -> Reg:
    """Σ cᵢ xⁱ. Taking the terms in pairs lets the processor work on several at once."""
    terms: list[Any] = list(coefficients)
    while len(terms) > 1:
        pairs = [x.fma(high, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return x.like(terms[0])


def _split(x: Reg) -> tuple[Reg, Reg]:
    """The integer n and the small q for which eˣ = 2ⁿ (1 + q)."""
    info, integer = _format(x)
    # Added to this, a number loses its fraction and shows up in the lowest bits.
    rounder = x.like(1.5 * 2.0**info.nmant)
    shifted = x.fma(1 / math.log(2), rounder)
    n = shifted - rounder
    r = n.fma(-_LN2_LOW, n.fma(-_LN2_HIGH, x))
    degree = 7 if info.bits == 32 else 13
    rest = _series(r, [1 / math.factorial(i) for i in range(2, degree + 1)])
    return shifted.bits_as(integer) - rounder.bits_as(integer), rest.fma(r * r, r)


def _two_to(n: Reg, like: Reg) -> Reg:
    info, _ = _format(like)
    power: Reg = (n + (info.maxexp - 1)) << info.nmant
    return power.bits_as(like.dtype)


def exp(x: Reg) -> Reg:
    info, _ = _format(x)
    limit = (info.nmant - info.minexp + 2) * math.log(2)  # Past it lie only 0 and inf.
    x = (x < -limit).choose(-limit, x)
    n, q = _split((x > limit).choose(limit, x))
    half = n >> 1  # In two halves, since 2ⁿ itself may be out of range.
    scale = _two_to(half, x)
    result: Reg = q.fma(scale, scale) * _two_to(n - half, x)
    return result


def tanh(x: Reg) -> Reg:
    size = x.intrinsic("fabs")
    n, q = _split((size > 20).choose(20, size) * 2)
    scale = _two_to(n, x)
    grown = q.fma(scale, scale - 1)  # e²ˣ − 1, with no digits lost near 0.
    result: Reg = grown / (grown + 2)
    return result.intrinsic("copysign", x)


def cosh(x: Reg) -> Reg:
    info, _ = _format(x)
    size, limit = x.intrinsic("fabs"), (info.maxexp + 1.25) * math.log(2)  # Past it lies only inf.
    n, q = _split((size > limit).choose(limit, size))
    scale = _two_to(n - 2, x)  # A quarter, since e^|x| overflows before its half does.
    quarter = q.fma(scale, scale)
    return quarter.fma(2, 0.125 / quarter)


def log(x: Reg) -> Reg:
    info, integer = _format(x)
    tiny = x < info.smallest_normal
    bits = tiny.choose(x * 2.0**info.nmant, x).bits_as(integer)
    # x = 2ⁿ (1 + f), with 1 + f between √½ and √2.
    n = (bits - x.like(math.sqrt(0.5)).bits_as(integer)) >> info.nmant
    f = (bits - (n << info.nmant)).bits_as(x.dtype) - 1
    n = tiny.choose(n - info.nmant, n).cast(np.int32).cast(x.dtype)
    # log(1 + f) = 2s + 2s³/3 + 2s⁵/5 + … with s = f / (2 + f), and 2s = f − s f.
    s = f / (f + 2)
    square = s * s
    rest = _series(square, [2 / (2 * i + 3) for i in range(4 if info.bits == 32 else 10)])
    result = n.fma(_LN2_HIGH, s.fma(rest.fma(square, -f), n.fma(_LN2_LOW, f)))
    odd = x.equals(0).choose(-math.inf, (x < 0).choose(math.nan, x))
    chosen: Reg = ((x > 0) & (x < math.inf)).choose(result, odd)
    return chosen


def log1p(x: Reg) -> Reg:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded  # What rounding 1 + x took from its logarithm.
    result: Reg = log(rounded) + lost.equals(lost).choose(lost, 0)
    return result
