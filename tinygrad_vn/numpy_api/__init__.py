"""NumPy's own functions on values. Importing this package registers them.

Most are composites: short programs in the primitive ops, which need no derivative of their own.
They also run on the compiler's tracers, so they may look at shapes but never at entries.
"""

from . import (
    choices,
    contraction,
    elementwise,
    indexing,
    joining,
    linalg,
    norms,
    plain,
    products,
    reductions,
    sampled,
    shapes,
    statistics,
)

__all__ = [
    "choices",
    "contraction",
    "elementwise",
    "indexing",
    "joining",
    "linalg",
    "norms",
    "plain",
    "products",
    "reductions",
    "sampled",
    "shapes",
    "statistics",
]

elementwise.register_outer_methods()
