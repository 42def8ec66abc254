"""The table that `summary` prints."""

from collections.abc import Sequence

from ..engine.ops import Shape
from .layers import arrays_of
from .module import Module


def table(layers: Sequence[Module], shapes: Sequence[Shape], total: int) -> str:
    """A row for each layer, in ASCII, which is safe in any console."""
    rows = [("Layer", "Activation", "Output shape", "Parameters")]
    for layer, shape in zip(layers, shapes, strict=True):
        activation = getattr(layer, "activation", "")
        name = getattr(activation, "__name__", str(activation))
        count = sum(value.size for value in arrays_of(layer).values())
        rows.append(
            (type(layer).__name__, name, f"({', '.join(map(str, ['m', *shape]))})", f"{count:,}")
        )
    rows.append(("Total", "", "", f"{total:,}"))
    a, b, c, d = (max(map(len, column)) + 2 for column in zip(*rows, strict=True))
    lines = [f"{row[0]:{a}}{row[1]:{b}}{row[2]:{c}}{row[3]:>{d - 2}}" for row in rows]
    rule = "-" * len(lines[0])
    text = "\n".join([lines[0], rule, *lines[1:-1], rule, lines[-1]])
    return text.encode("ascii", "backslashreplace").decode()
