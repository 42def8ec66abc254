"""Finding the op that first made a NaN or an inf."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .errors import users_line
from .mode import Watch, is_recording, recording
from .op import Call
from .operand import Operand
from .pieces import Patches
from .value import Value, payload_of


class AnomalyError(FloatingPointError):
    """An op or its derivative gave NaN or inf."""


def _entries(x: Any) -> Any:
    x = x.parts[0] if isinstance(x, Patches) else x
    x = payload_of(x)
    return 0.0 if isinstance(x, Operand) else np.asarray(x)  # Traced entries are not known.


def _describe(bad: Any, inputs: Any, elementwise: bool) -> str:
    at = tuple(np.argwhere(~np.isfinite(bad))[0].tolist())
    text = f"{'NaN' if np.isnan(bad[at]) else bad[at]}" + (f" at index {list(at)}" if at else "")
    if elementwise and np.broadcast_shapes(bad.shape, *map(np.shape, inputs)) == bad.shape:
        text += " from " + " and ".join(f"{np.broadcast_to(x, bad.shape)[at]:g}" for x in inputs)
    return text


class _Detector(Watch):
    """Blames an op only for what it makes from finite inputs, since a mask may hold −inf."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[int, str] = {}

    def made(self, value: Value, call: Call | None) -> None:
        super().made(value, call)
        if call is None:
            return
        self.lines[value.serial] = line = users_line()
        out, *inputs = map(_entries, call.seen)
        new_inf = np.isinf(out).any() and all(np.isfinite(x).all() for x in inputs)
        if new_inf or np.isnan(out).any():
            old = any(np.isnan(x).any() for x in inputs)
            raise AnomalyError(
                f"{call.op.name} {'was given NaN, and gave' if old else 'gave'} "
                f"{_describe(out, inputs, call.op.kind == 'elementwise')}, in {line}"
            )

    def passed_back(self, value: Value, i: int, share: Any) -> None:
        super().passed_back(value, i, share)
        call: Any = value.call
        if not np.isfinite(share := _entries(share)).all():
            inputs = [_entries(x) for x in call.seen[1:]]
            line = self.lines.get(value.serial, "a line that ran before detect_anomaly")
            raise AnomalyError(
                f"in the backward pass, the derivative of {call.op.name} by its input {i + 1} gave "
                f"{_describe(share, inputs, call.op.kind == 'elementwise')}. The op is in {line}"
            )


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Inside the block, raise at the first op that gives NaN or inf, forward or backward.

    The error names the op and the line of your code. Every op is several times slower.
    """
    with recording(is_recording(), _Detector()), np.errstate(all="ignore"):
        yield
