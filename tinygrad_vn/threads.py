"""How many threads compiled code may use."""

import contextlib
import math
import os
from pathlib import Path

from .checks import whole_number

_VARIABLE = "TINYGRAD_VN_THREADS"
_MOST_BY_DEFAULT = 8  # Small networks have too little work in a step for more.
_chosen: int | None = None


def set_num_threads(count: int | None) -> None:
    """Use at most `count` threads in what is compiled from now on. None restores the default."""
    global _chosen
    _chosen = None if count is None else whole_number("the number of threads", count)


def get_num_threads() -> int:
    """The number set here or in TINYGRAD_VN_THREADS, or else 8; at most the usable cores."""
    text = os.environ.get(_VARIABLE, "").strip()
    if text and not (text.isdecimal() and int(text)):
        raise ValueError(f"{_VARIABLE} must be a whole number from 1 up, not {text!r}")
    return min(_chosen or int(text or _MOST_BY_DEFAULT), _usable_cores())


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):  # A container may be limited to fewer.
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text("ascii").split())
        cores = min(cores or 1, math.ceil(quota / period))
    return cores or 1
