"""The chain rule for one weight, as numbers, formulas and pictures.

`links` finds what each op does entry by entry, `factor_graph` joins the links into factors, and
`ranking` finds the largest paths. `formulas` writes each factor down by running the ops' rules on
`symbols`. `derivation` puts it all in order, for `text`, `latex`, `path_picture` and
`explorer` to set.
"""

from .drawing import Drawing
from .explanation import Explanation, explain
from .explorer.page import Page
from .graph_picture import draw
from .paths import Factor, Path

__all__ = ["Drawing", "Explanation", "Factor", "Page", "Path", "draw", "explain"]
