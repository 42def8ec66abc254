"""A scene, the style sheet and the scripts as one HTML file that needs nothing else."""

import base64
import json
import os
import zlib
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from .scene import Scene


class Page:
    """An interactive page. `save` it and open it in a browser, or show it in a notebook.

    Attributes:
        html: The whole document.
        weights: The names of the weights that it offers.
    """

    def __init__(self, scene: Scene) -> None:
        self.weights = [weight.name for weight in scene.weights]
        # Derivations repeat themselves, and shrink to a twentieth. Base64 also keeps a label
        # such as "</script>" from meaning anything to the browser.
        packed = zlib.compress(json.dumps(scene.as_data(), allow_nan=False).encode())
        self.html = Template(_read("page.html")).substitute(
            lang=scene.lang,
            style=_read("page.css"),
            scene=base64.b64encode(packed).decode(),
            script=_read("diagram.js") + "\n" + _read("page.js"),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file whose name ends with .html."""
        file = Path(path)
        if file.suffix.lower() not in (".html", ".htm"):
            raise ValueError(
                f"the explorer is a web page, so end {file.name!r} with .html. For a picture, "
                "save model.draw() or model.explain(x, y, weight)."
            )
        file.write_bytes(self.html.encode())

    def _repr_html_(self) -> str:
        """In a frame, the page shares no styles, names or keys with the notebook or other pages."""
        return (
            '<iframe title="Backpropagation explorer" style="width:100%;height:760px;border:0" '
            f'srcdoc="{escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Page of {len(self.weights)} weights: show it in a notebook, or .save('a.html')>"


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
