"""A picture as a file: its format, its contents, and writing it whole."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from samediff.core.errors import ArgumentError
from samediff.core.files import replacing
from samediff.drawing.diagram import diagram_of
from samediff.drawing.dot import digraph
from samediff.drawing.layout import check_size, lay_out
from samediff.drawing.view import View

if TYPE_CHECKING:
    from samediff.samediff import SameDiff

_FORMATS = {".svg": "svg", ".png": "png", ".pdf": "pdf", ".dot": "dot", ".gv": "dot"}


def format_of(path: str | os.PathLike[str]) -> str:
    """The format that the extension of `path` asks for."""
    if not isinstance(path, (str, os.PathLike)):
        raise ArgumentError(f"render takes a path, not {type(path).__name__}")
    extension = Path(path).suffix.lower()
    if extension not in _FORMATS:
        raise ArgumentError(f"cannot tell the format of {os.fspath(path)!r}; end it with one of {', '.join(_FORMATS)}")
    return _FORMATS[extension]


def draw(sd: SameDiff, view: View, file_format: str) -> bytes:
    """The contents of a file that shows the graph."""
    if file_format == "dot":
        return str(digraph(diagram_of(sd, view)).source).encode()
    check_size(nodes=len(sd.graph.ops))  # before any time goes into differentiating a graph that is too large
    return lay_out(diagram_of(sd, view), file_format)


def render(sd: SameDiff, view: View, path: str | os.PathLike[str]) -> Path:
    """Write the whole picture in the format of `path`, or leave what was there."""
    contents = draw(sd, view, format_of(path))
    with replacing(path) as stream:
        stream.write(contents)
    return Path(path)
