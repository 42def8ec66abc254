"""The look that all pictures share, and labels in Graphviz's HTML-like markup."""

import html
import re
import textwrap
from collections.abc import Iterable

from ..formulas.words import Words
from .drawing import Graph

# Okabe and Ito's blue and vermilion, which stay apart under every common colour blindness.
POSITIVE, NEGATIVE, NEUTRAL = "#0072B2", "#C24E00", "#6B7280"
INK, BORDER, FILL = "#111827", "#9CA3AF", "#F3F4F6"
FOCUS, RESULT, ALERT = "#FDE68A", "#DBEAFE", "#FEF3C7"
_FONT = "DejaVu Sans,Verdana,sans-serif"
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def new_graph(**attributes: str) -> Graph:
    """An empty picture. It brings its own white ground, so it reads on a dark page too."""
    font = {"fontname": _FONT, "fontcolor": INK}
    box = {"shape": "box", "style": "rounded,filled", "fillcolor": FILL, "color": BORDER}
    return Graph(
        graph_attr={**font, "fontsize": "13", "bgcolor": "white", "pad": "0.25", **attributes},
        node_attr={**font, **box, "fontsize": "14", "margin": "0.12,0.05", "height": "0.3"},
        edge_attr={**font, "fontsize": "13", "color": BORDER, "arrowsize": "0.7"},
    )


def span(text: str, colour: str = INK, size: int | None = None, bold: bool = False) -> str:
    """`text` exactly as typed."""
    # Graphviz would read \N as the node's name, even here.
    markup = html.escape(_UNPRINTABLE.sub(" ", text) or " ").replace("\\", "\\\\")
    points = f' POINT-SIZE="{size}"' if size else ""
    return f'<FONT COLOR="{colour}"{points}>{f"<B>{markup}</B>" if bold else markup}</FONT>'


def cell(markup: str, align: str = "CENTER", **attributes: object) -> str:
    more = "".join(f' {name.upper()}="{x}"' for name, x in attributes.items())
    return f'<TD ALIGN="{align}"{more}>{markup}</TD>'


def table(rows: Iterable[Iterable[str]], padding: int = 1, fill: str | None = None) -> str:
    """A table of cells."""
    body = "".join(f"<TR>{''.join(row)}</TR>" for row in rows)
    ground = f' BGCOLOR="{fill}"' if fill else ""
    return f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="{padding}"{ground}>{body}</TABLE>'


def stack(lines: Iterable[str], align: str = "CENTER", fill: str | None = None) -> str:
    """Pieces of markup, one below the other."""
    return table(([cell(line, align)] for line in lines), fill=fill)


def paragraph(text: str, width: int = 84) -> list[str]:
    return [span(line) for line in textwrap.wrap(text, width, break_on_hyphens=False)]


def label(markup: str) -> str:
    return f"<{markup}>"


def colour_of(x: float) -> str:
    return POSITIVE if x > 0 else NEGATIVE if x < 0 else NEUTRAL


def stroke(x: float) -> dict[str, str]:
    """The look of a line that stands for `x`: colour for its sign, and width for its size."""
    size = abs(x) if x == x else 0.0
    width = 5 - 4.3 / (1 + size**0.75)  # From 0.7 to 5 points, and half-way for a size of 1.
    return {
        "color": colour_of(x),
        "penwidth": f"{width:.2f}",
        "style": "solid" if size else "dashed",
    }


def legend(words: Words) -> str:
    """What the colour and the width of a line mean."""
    keys = [
        span(f"━ {words('positive')}", POSITIVE, 12),
        span(f"━ {words('negative')}", NEGATIVE, 12),
        span(f"╌ {words('zero')}", NEUTRAL, 12),
        span(words("thicker"), NEUTRAL, 12),
    ]
    return table([[cell(key, cellpadding=5) for key in keys]])
