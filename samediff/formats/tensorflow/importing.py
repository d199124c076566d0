"""A frozen TensorFlow graph into a graph."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.protobuf import message, text_format  # type: ignore[import-untyped,unused-ignore]
from tensorboard.compat.proto.graph_pb2 import GraphDef

from samediff.core.errors import ArgumentError, FormatError
from samediff.core.files import file_errors
from samediff.formats.importing.node import Node
from samediff.formats.importing.origin import importing
from samediff.formats.importing.walk import Importer, keyed
from samediff.formats.tensorflow.mappings import TABLE
from samediff.formats.tensorflow.reading import Reader

if TYPE_CHECKING:
    from samediff.samediff import SameDiff

_FREEZE = "a SavedModel, a checkpoint or a Keras file must be frozen first"


class _Importer(Importer):
    def _build(self, node: Node) -> Any:
        by_name = node.source.attributes.pop("_named_results", False)
        outcome = super()._build(node)
        if by_name and len(outcome) > 1:
            # A function reads results by names, and only TensorFlow's definition of the op has their order.
            node.refuse("an op of your own with several results, inside a function,")
        return outcome


def import_graph(
    sd: SameDiff,
    source: Any,
    constants: Mapping[str, Any] | None,
    shapes: Mapping[str, Sequence[Any]] | None,
    outputs: str | Sequence[str] | None,
) -> None:
    """Build a `GraphDef`, given as a path, a message, bytes or a stream, in the empty graph `sd`."""
    constants, shapes = ({_plain(name): each for name, each in keyed(given).items()} for given in (constants, shapes))
    wanted = [_plain(each) for each in (outputs if isinstance(outputs, (list, tuple)) else [outputs] * bool(outputs))]
    with importing(source, "the graph") as file:
        reader = Reader(_parsed(source, file), TABLE.own_classes().__contains__)
        graph, inputs = reader.model(list(dict.fromkeys(wanted)), [*constants, *shapes])
        _Importer(sd, TABLE, graph).build(inputs, constants, shapes)


def _plain(name: object) -> str:
    """A tensor's name as it is here: TensorFlow's `x:0` is `x`."""
    if not isinstance(name, str):
        raise ArgumentError(f"expected the name of a tensor, not {name!r}")
    return name.removesuffix(":0")


def _parsed(source: Any, file: Path | None) -> Any:
    if file:
        if (file / "saved_model.pb").exists():
            raise FormatError(_FREEZE)
        with file_errors(file):
            source = file.read_bytes()
    elif isinstance(source, message.Message):  # TensorFlow's own class is not tensorboard's
        source = source.SerializeToString()
    data = source.read() if hasattr(source, "read") else source
    if not isinstance(data, (bytes, bytearray, memoryview, str)):
        raise ArgumentError(f"expected a path, a GraphDef, bytes or a stream, not {type(source).__name__}")
    with contextlib.suppress(message.DecodeError):
        if not isinstance(data, str) and (graph := GraphDef.FromString(data)).node:
            return graph
    detail = ""
    try:
        text = data if isinstance(data, str) else str(data, "utf-8-sig")
        if (graph := text_format.Parse(text, GraphDef(), allow_unknown_field=True)).node:
            return graph
    except text_format.ParseError as error:
        detail = f" (read as text, it fails on line {error.GetLine()})" if error.GetLine() else ""
    except (RecursionError, ValueError):
        pass
    raise FormatError(f"it is not a TensorFlow GraphDef, or it is damaged or cut short{detail}; {_FREEZE}")
