"""A picture that can be saved, or shown in a notebook."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import graphviz

from .render import render


class Graph(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that a notebook can show with no Graphviz on the system."""

    def _repr_image_svg_xml(self) -> str:
        return render(self.source, "svg").decode()


class Drawing:
    """A picture. `.graph` is its `graphviz.Digraph`, and changes to that show when it is saved."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @property
    def graph(self) -> Graph:
        return self._graph

    def _texts(self) -> Mapping[str, Callable[[], str]]:
        """The formats that need no Graphviz, by their suffix."""
        return {".dot": lambda: self.graph.source}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file in the format that the suffix of `path` names."""
        file, texts = Path(path), self._texts()
        suffix, pictures = file.suffix.lower(), (".svg", ".png", ".pdf")
        if suffix in texts:
            file.write_bytes(texts[suffix]().encode())
        elif suffix in pictures:
            file.write_bytes(render(self.graph.source, suffix[1:]))
        else:
            known = ", ".join([*pictures, *texts])
            raise ValueError(f"cannot tell the format of {file.name!r}; end it with one of {known}")

    def _repr_svg_(self) -> str:
        return self.graph._repr_image_svg_xml()

    def __repr__(self) -> str:
        return "<Drawing: show it in a notebook, or call .save('picture.svg')>"
