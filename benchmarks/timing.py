"""Timing several contenders side by side."""

import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

OURS = "tinygrad_vn"
Contenders = dict[str, Callable[[], object]]


@dataclass
class Result:
    """Each contender's seconds for one unit of work, in every round."""

    work: str
    target: float | None
    times: dict[str, list[float]]
    note: str = ""

    def median(self, name: str) -> float:
        return statistics.median(self.times[name])

    @property
    def peers(self) -> list[str]:
        """Fastest first."""
        return sorted((name for name in self.times if name != OURS), key=self.median)

    @property
    def ratio(self) -> float:
        return self.median(self.peers[0]) / self.median(OURS)

    def row(self) -> str:
        """A row of the Markdown table. The spread is that of the ratio over the rounds."""
        ratios = [a / b for a, b in zip(self.times[self.peers[0]], self.times[OURS], strict=True)]
        cells = [
            self.work + (f" ({self.note})" if self.note else ""),
            duration(self.median(OURS)),
            ", ".join(f"{name} {duration(self.median(name))}" for name in self.peers),
            f"**{self.ratio:.2f}×** ({min(ratios):.1f}–{max(ratios):.1f})",
            f"{self.target:g}×" if self.target else "",
        ]
        return f"| {' | '.join(cells)} |"


HEADER = f"| work | {OURS} | peers | ratio (spread) | target |\n" + "| --- " * 5 + "|"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        if seconds >= size or unit == "ns":
            return f"{float(f'{seconds / size:.3g}'):g} {unit}"
    raise AssertionError


def race(
    work: str, target: float | None, contenders: Contenders, units: int = 1, rounds: int = 5
) -> Result:
    """Warm each contender up, then let them take turns. One call does `units` units of work."""
    repeats = {}
    for name, call in contenders.items():
        call()
        repeats[name] = max(1, int(0.1 / _seconds(call, 1)))
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            gc.collect()
            time.sleep(0.15)  # The last contender's threads spin for a while before they sleep.
            times[name].append(_seconds(call, repeats[name]) / units)
    return Result(work, target, times)


def _seconds(call: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats
