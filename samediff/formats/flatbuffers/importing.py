"""One of Java's files into a graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

from samediff.core.errors import FormatError, SameDiffError, ShapeError, UnknownNameError
from samediff.core.memory import paused_collector
from samediff.formats.flatbuffers.control import graph_of
from samediff.formats.flatbuffers.mappings import TABLE
from samediff.formats.flatbuffers.reading import Model, read
from samediff.formats.importing.walk import Importer

if TYPE_CHECKING:
    from samediff.samediff import SameDiff


@paused_collector()
def import_file(
    sd: SameDiff,
    start: bytes,
    rest: IO[bytes],
    updater_state: bool,
    shapes: Mapping[str, Sequence[Any]] | None,
    repair: bool,
) -> Model:
    """Build the graph of a file in the empty graph `sd`, and return its contents. `start` has been read already."""
    model = read(start, rest, updater_state)
    for node in model.nodes if repair else ():
        node.attributes["repair"] = True
    try:
        _build(sd, model, shapes)
    except (FormatError, UnknownNameError):
        raise
    except SameDiffError as error:
        if shapes is not None:
            raise
        # Java checks no shape until it runs, so a placeholder may be declared a scalar and be fed a batch.
        doubted = isinstance(error, (ShapeError, IndexError)) and model.inputs
        advice = "; SameDiff.fromFlatFile takes other shapes for the placeholders as shapes=" if doubted else ""
        raise FormatError(f"{error}{advice}") from error
    return model


def _build(sd: SameDiff, model: Model, shapes: Mapping[str, Sequence[Any]] | None) -> None:
    Importer(sd, TABLE, graph_of(model)).build(model.inputs, shapes=shapes)
    sd.graph.outputs = None
    for name, array in model.given.items():
        sd.setArrayForVariable(name, array)
    # Java lists every `sd.loss` result, even one in a body, and keeps the names of those that have been removed.
    sd.setLossVariables([name for name in model.losses if sd.hasVariable(name)])
