"""Choosing, while a plan runs, which of its kernels are worth sharing between threads.

What a second core gains depends on how far away it is and on what else it is doing, and both can
change from one second to the next. Sharing never changes a result, so the choice is free.
"""

from collections.abc import Sequence

NEVER = 2**62
_BARS = (0, 20_000, 80_000, 320_000, NEVER)  # Cycles that a kernel must take to be shared.
_FIRST_BAR = 20_000
_TRIAL_SECONDS, _STINT_SECONDS = 0.002, 0.02
_PATIENCE = 40  # A trial that lost some time is followed by this many times as much steady work.


class Tuner:
    """Mostly runs with the best bar so far, and now and then tries another."""

    def __init__(self, shared_cycles: Sequence[float], cycles_a_step: float) -> None:
        def sharing(bar: int) -> int:
            return sum(cycles >= bar for cycles in shared_cycles)

        bars = {sharing(bar): bar for bar in _BARS}  # Of bars with one effect, the highest.
        self.best = bars[sharing(_FIRST_BAR) or sharing(0)]
        self._others = [bar for bar in reversed(bars.values()) if bar != self.best]
        self._seconds = cycles_a_step / 4e9  # For one step with the best bar.
        self._until_trial = _TRIAL_SECONDS
        self._trial = [0.0, 0]  # Its seconds and steps so far.

    def next(self, steps: int) -> tuple[int, int]:
        """The bar to run with, and for how many of the `steps` that are left."""
        if self._until_trial > 0:
            bar, seconds = self.best, min(self._until_trial, _STINT_SECONDS)
        else:
            bar, seconds = self._others[0], _TRIAL_SECONDS
        return bar, min(steps, int(seconds / self._seconds) + 1)

    def report(self, bar: int, steps: int, seconds: float) -> None:
        """Take note that `steps` steps with `bar` took `seconds`."""
        if bar == self.best:
            weight = min(1, 0.2 + seconds / _TRIAL_SECONDS)
            self._seconds += weight * (max(seconds, 1e-7) / steps - self._seconds)
            self._until_trial -= seconds
            return
        seconds, count = self._trial = [self._trial[0] + seconds, self._trial[1] + steps]
        if seconds < _TRIAL_SECONDS / 2:
            return
        lost, self._trial = seconds - count * self._seconds, [0.0, 0]
        self._others.remove(bar)
        self._others.append(self.best if lost < 0 else bar)
        if lost < 0:
            self.best, self._seconds = bar, seconds / count
        self._until_trial = max(_TRIAL_SECONDS, _PATIENCE * lost)
