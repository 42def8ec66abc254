"""The chain rule for one weight, as numbers, formulas and pictures.

`paths` finds the numbers, `formulas` writes them down, and `pictures` and `explorer` show them.
`networks` does all that for a model's weights, by their names.
"""

from .explanation import Explanation, explain
from .explorer.page import Page
from .formulas.factors import Factor, Path
from .pictures.drawing import Drawing
from .pictures.graph_picture import draw

__all__ = ["Drawing", "Explanation", "Factor", "Page", "Path", "draw", "explain"]
