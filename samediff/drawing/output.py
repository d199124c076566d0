"""A picture as a file: its format, its contents, and writing it whole."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from samediff.core.errors import ArgumentError, SameDiffError
from samediff.core.files import replacing
from samediff.drawing.dot import Dot
from samediff.drawing.layout import lay_out
from samediff.drawing.picture import diagram_of
from samediff.drawing.svg import polished
from samediff.drawing.view import FORMATS, View

if TYPE_CHECKING:
    from samediff.samediff import SameDiff

_NOTEBOOK_NODES = 500


def format_of(path: str | os.PathLike[str]) -> str:
    """The format that the extension of `path` asks for."""
    if not isinstance(path, (str, os.PathLike)):
        raise ArgumentError(f"render takes a path, not {type(path).__name__}")
    extension = Path(path).suffix.lower()
    if extension not in FORMATS:
        raise ArgumentError(f"cannot tell the format of {os.fspath(path)!r}; end it with one of {', '.join(FORMATS)}")
    return FORMATS[extension]


def draw(sd: SameDiff, view: View, file_format: str) -> bytes:
    """The contents of a file that shows the graph."""
    diagram = diagram_of(sd, view)
    if file_format == "dot":
        return str(Dot(diagram).digraph().source).encode()
    contents = lay_out(diagram, file_format)
    return polished(contents) if file_format == "svg" else contents


def for_notebook(sd: SameDiff, view: View) -> str | None:
    """The picture as SVG. Jupyter asks for it unbidden, so one that would keep it waiting, or fails, is None."""
    with suppress(SameDiffError):
        diagram = diagram_of(sd, view)
        if 0 < len(diagram.nodes) <= _NOTEBOOK_NODES:
            return polished(lay_out(diagram, "svg")).decode()
    return None


def render(sd: SameDiff, view: View, path: str | os.PathLike[str]) -> Path:
    """Write the whole picture in the format of `path`, or leave what was there."""
    contents = draw(sd, view, format_of(path))
    with replacing(path) as stream:
        stream.write(contents)
    return Path(path)
