"""An ONNX model into a graph."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
from onnx import ModelProto

from samediff.core.errors import ArgumentError, FormatError, SameDiffError
from samediff.core.files import file_errors
from samediff.core.memory import paused_collector
from samediff.formats.importing.walk import Importer
from samediff.formats.onnx.mappings import TABLE
from samediff.formats.onnx.reading import Reader

if TYPE_CHECKING:
    from samediff.samediff import SameDiff


def import_model(
    sd: SameDiff, source: Any, constants: Mapping[str, Any] | None, shapes: Mapping[str, Sequence[Any]] | None
) -> None:
    """Build a model, given as a path, a `ModelProto`, bytes or a binary stream, in the empty graph `sd`."""
    file = Path(source) if isinstance(source, (str, os.PathLike)) else None
    try:
        with paused_collector():
            model = _parsed(source, file)
            graph, inputs = Reader(model.functions, file).model(model)
            Importer(sd, TABLE, graph).build(inputs, constants, shapes)
    except OSError:
        raise
    except SameDiffError as error:
        raise error.within(f"cannot import {str(file)!r}" if file else "cannot import the model") from error.__cause__


def _parsed(source: Any, file: Path | None) -> ModelProto:
    if isinstance(source, ModelProto):
        return source
    if file:
        with file_errors(file):
            source = file.read_bytes()
    data = source.read() if hasattr(source, "read") else source
    if not isinstance(data, (bytes, bytearray, memoryview)):
        raise ArgumentError(
            f"expected a path, an onnx.ModelProto, bytes or a binary stream, not {type(source).__name__}"
        )
    try:
        return cast(ModelProto, ModelProto.FromString(data))
    except DecodeError:
        raise FormatError("it is not an ONNX model, or it is damaged or cut short") from None
