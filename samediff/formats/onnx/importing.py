"""An ONNX model into a graph."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx import ModelProto

from samediff.core.errors import ArgumentError, SameDiffError
from samediff.core.memory import paused_collector
from samediff.formats.importing.walk import Importer
from samediff.formats.onnx.files import parsed, read_model
from samediff.formats.onnx.mappings import TABLE
from samediff.formats.onnx.reading import Reader, inputs_of

if TYPE_CHECKING:
    from samediff.samediff import SameDiff


def import_model(
    sd: SameDiff, source: Any, constants: Mapping[str, Any] | None, shapes: Mapping[str, Sequence[Any]] | None
) -> None:
    """Build a model, given as a path, a `ModelProto`, bytes or a binary stream, in the empty graph `sd`."""
    file = Path(source) if isinstance(source, (str, os.PathLike)) else None
    try:
        with paused_collector():
            model = read_model(file) if file else _in_memory(source)
            graph = Reader(model.functions, file).model(model)
            Importer(sd, TABLE, graph).build(inputs_of(graph), constants, shapes)
    except OSError:
        raise
    except SameDiffError as error:
        raise error.within(f"cannot import {str(file)!r}" if file else "cannot import the model") from error.__cause__


def _in_memory(source: Any) -> Any:
    if isinstance(source, ModelProto):
        return source
    data = source.read() if hasattr(source, "read") and not isinstance(source, io.TextIOBase) else source
    if not isinstance(data, (bytes, bytearray, memoryview)):
        kind = type(source).__name__
        raise ArgumentError(f"expected a path, an onnx.ModelProto, bytes or a binary stream, not {kind}")
    return parsed(data)
