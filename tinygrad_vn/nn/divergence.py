"""Telling a loss that blows up from one that is merely noisy."""

from collections.abc import Iterable, Sequence

import numpy as np

from .data import Array


class DivergenceError(ArithmeticError):
    """The loss blew up. The model keeps its history and its last good weights."""


# The factors are multiples of the first loss, or of the loss of a model that has learnt nothing
# if that is larger. A spike in mid-run may still pass, so the bar is far higher there.
_AT_ONCE, _AT_THE_END, _STILL_RISING = 1e6, 100, 2


def first_bad_step(losses: Array, share: float, reference: float) -> int | None:
    """The first step whose loss is not finite, or alone lifts its epoch's loss over the bar.

    Args:
        share: The part of an epoch's loss that one step makes up.
    """
    bad = ~np.isfinite(losses) | (losses > _AT_ONCE * reference / share)
    return int(bad.argmax()) if bad.any() else None


def ended_badly(epoch_losses: Sequence[float], reference: float) -> bool:
    """Whether a finished run is far worse than it began, or is worse and rising ever faster."""
    rises = np.diff(epoch_losses[-8:])
    speeding = len(rises) >= 3 and rises[0] > 0 and bool((np.diff(rises) > 0).all())
    return epoch_losses[-1] > reference * (_STILL_RISING if speeding else _AT_THE_END)


def likely_cause(rate: float, blocks: Iterable[Array]) -> str:
    """Why training at this rate diverged, given what the first weights see, and what to do."""
    scale = max(abs(float(end)) for block in blocks for end in (block.min(), block.max()))
    cause = f"The learning rate {rate:g} is too large for the feature scale (up to {scale:.4g})."
    if scale <= 10:
        return f"{cause} Lower the rate."
    return f"{cause} Lower the rate, or scale the features, as tg.nn.Standardize() does."
