"""Messages for the mistakes that people make with values."""

import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np

from .op import Op
from .ops import shape_of

DROPS_GRAPH = (
    "{what} would drop this Value's graph, and its gradient with it. For a plain number or "
    "array write v.item() or v.data. To stay differentiable write np.exp(v) for math.exp(v), "
    "X @ w for X.dot(w), and np.stack([a, b]) to make one tensor from several values."
)
TRAINS_NOTHING = (
    "`p {sign}= …` on a weight would bind the name to a new node and leave the weight as it was. "
    "To update it write `p.data {sign}= …`, or use `with tg.no_grad():`. For a new node write "
    "`p = p {sign} …`."
)
NO_GRAPH = (
    "there is no gradient to find: this value was computed under no_grad, or only from constants "
    "and detached values"
)
NO_SEED = (
    "backward starts from one number, but this value has shape {shape}. Write v.sum().backward(), "
    "or pass a seed of that shape."
)
IN_A_BATCH = (
    "under vmap, {what} would have to hold a different result for each sample. Return the result, "
    "and use tg.grad in place of backward."
)
PACKAGE = __name__.split(".")[0]


class BadSample(Exception):
    """Under `vmap`, the sample in this `row` of this `batch` has failed a check."""

    def __init__(self, batch: Any, row: int) -> None:
        super().__init__(f"sample {row} is not valid")
        self.batch, self.row = batch, row


def is_ours(module: str | None) -> bool:
    """Whether a module of this name is the library's."""
    return (module or "").split(".")[0] == PACKAGE


def shape_error(
    op: Op, inputs: Sequence[Any], payloads: Sequence[Any], error: ValueError
) -> ValueError:
    """NumPy's complaint about an op, retold with the labels and shapes of the inputs."""
    names = [
        getattr(x, "label", None) or default for x, default in zip(inputs, "abcd", strict=False)
    ]
    shapes = [shape_of(x) for x in payloads]
    described = [f"{name} {shape}" for name, shape in zip(names, shapes, strict=False)]
    if op.name == "matmul":
        left, right = shapes
        start = f"cannot multiply {described[0]} by {described[1]}"
        if not left or not right:
            return ValueError(f"{start}: @ takes no scalar. Did you mean {names[0]} * {names[1]}?")
        inner = right[-2:][0]
        if left[-1] != inner:
            swapped = right[-1] == left[-2:][0]
            hint = f" Did you mean {names[1]} @ {names[0]}?" if swapped else ""
            return ValueError(f"{start}: {left[-1]} ≠ {inner}.{hint}")
    kind = np.linalg.LinAlgError if isinstance(error, np.linalg.LinAlgError) else ValueError
    return kind(f"cannot apply {op.name} to {' and '.join(described)}: {error}")


def users_frame() -> FrameType:
    """The innermost frame outside this library."""
    frame = sys._getframe()
    inside = ("tinygrad_vn", "numpy", "contextlib")
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in inside:
        frame = frame.f_back
    return frame


def users_stacklevel() -> int:
    """The `stacklevel` that makes the caller's warning point to the user's own line."""
    frame, users, level = sys._getframe(1), users_frame(), 1
    while frame is not users and frame.f_back:
        frame, level = frame.f_back, level + 1
    return level


def users_line() -> str:
    """The file, the number and the text of the line outside this library that is running."""
    import linecache
    from pathlib import PurePath

    frame = users_frame()
    file, number = frame.f_code.co_filename, frame.f_lineno
    text = linecache.getline(file, number).strip()
    return f"{PurePath(file).name}, line {number}" + (f" (`{text}`)" if text else "")


def anywhere(wrong: Any) -> bool:
    """Whether any entry of a mask of bad input is true.

    A traced mask has no entries yet. Compiled code tests it at each call instead, and hands a
    call that fails back to Python, which then comes here with real entries.
    """
    if hasattr(wrong, "sound_alarm"):
        wrong.sound_alarm()
        return False
    return bool(np.count_nonzero(wrong) if isinstance(wrong, np.ndarray) else wrong)
