"""A FlatGraph as the importer takes it. The numbers in this file are the slots of Java's schema."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import IO, Any

from samediff.core.dtypes import Array, DataType
from samediff.core.enums import VariableType
from samediff.core.errors import FormatError, SameDiffError, UnsupportedError
from samediff.formats.flatbuffers.arrays import DTYPES, HIGHEST_RANK, array_of, dtype_of
from samediff.formats.flatbuffers.tables import Buffer, Record
from samediff.formats.importing.source import SourceInput, SourceNode, Stored
from samediff.formats.saved.container import ForeignFileError, damaged

_VARIABLE, _CONSTANT, _ARRAY, _PLACEHOLDER, _SEQUENCE = range(5)
_NEAR = 1 << 10
_CHUNK = 1 << 22
# Kinds of op. Those that broadcast along stated axes exist only outside graphs.
_FAMILIES = {*range(12), *range(14, 18), 20, 21, 119}
# Properties mirror Java's fields and vary by release, so only those that no other slot has are read.
_PROPERTIES = {"keepDims", "biasCorrected", "isComplex", "shape", "dataType", "frameName", "axis", "alpha", "p"}
_REFUSALS = {"invoke": "because Java does not save the function that it calls"}


@dataclass
class Model:
    """All that a file holds. Control flow is still flat."""

    inputs: list[SourceInput] = field(default_factory=list)
    given: dict[str, Array] = field(default_factory=dict)  # what `setArray` left in placeholders
    stored: dict[str, Stored] = field(default_factory=dict)
    nodes: list[SourceNode] = field(default_factory=list)
    dtypes: dict[str, int] = field(default_factory=dict)  # Java's code for each variable
    losses: list[str] = field(default_factory=list)
    config: str = ""
    states: dict[str, dict[str, Array]] = field(default_factory=dict)  # of the updater, by weight and by Java's key


def _root(start: bytes, rest: IO[bytes]) -> Record:
    """The format has no signature. But its first table is near the start, and lists variables and nodes."""
    offset = int.from_bytes(start[:4], "little")
    if offset % 4 or not 4 <= offset < _NEAR:
        raise ForeignFileError.starting(start) from None
    data = bytearray(start)
    while piece := rest.read(_CHUNK):
        data += piece
    try:
        root = Buffer(data).root()
    except FormatError:
        root = None
    if not root or not root.has(1) or not root.has(2):
        raise ForeignFileError.starting(start) from None
    return root


def read(start: bytes, rest: IO[bytes], updater_state: bool) -> Model:
    """The contents of a file, of which `start` has been read already."""
    root = _root(start, rest)
    model = Model(losses=root.texts(6), config=root.text(7))
    names: dict[tuple[int, int], str] = {}
    dtypes = model.dtypes
    for variable in root.records(1):
        name, pair = variable.text(1), _pair(variable.record(0))
        if not name or name in dtypes or pair in names:
            raise damaged(f"the variable {name!r} has no name or number of its own")
        names[pair], dtypes[name] = name, variable.number(2, "i1")
        try:
            _add_variable(model, name, variable)
        except SameDiffError as error:
            raise error.within(f"the variable {name!r}") from None
    for sequence in root.records(9):
        for index, item in enumerate(sequence.records(1)):
            model.stored.setdefault(f"{sequence.text(0)}[{index}]", Stored(array_of(item)))
    model.nodes = [_node(each, names, dtypes) for each in root.records(2)]
    for state in root.records(8) if updater_state else ():
        keys, arrays = state.texts(1), state.records(2)
        if len(keys) != len(arrays):
            raise damaged(f"the updater's state of {state.text(0)!r} is incomplete")
        model.states[state.text(0)] = dict(zip(keys, map(array_of, arrays), strict=True))
    return model


def _pair(record: Record | None) -> tuple[int, int]:
    return (record.number(0, "<i4"), record.number(1, "<i4")) if record else (0, 0)


def _add_variable(model: Model, name: str, variable: Record) -> None:
    kind, record = variable.number(6, "i1"), variable.record(4)
    if kind in (_VARIABLE, _CONSTANT):
        if not record:
            raise FormatError("the file lacks its value; Java loses those in a graph that it has frozen")
        array = array_of(record)
        trained = kind == _VARIABLE and array.dtype.kind != "U"
        model.stored[name] = Stored(array, VariableType.VARIABLE if trained else VariableType.CONSTANT)
    elif kind == _PLACEHOLDER:
        dtype, sizes = dtype_of(variable.number(2, "i1")), variable.numbers(3, "<i8")
        if dtype is DataType.UTF8:
            raise UnsupportedError("a placeholder for strings is not supported")
        if len(sizes) > HIGHEST_RANK or min(sizes, default=0) < -1:
            raise FormatError(f"it has the absurd shape {tuple(sizes[:HIGHEST_RANK])}")
        shape: list[int | None] | None = [None if size < 0 else size for size in sizes] if variable.has(3) else None
        if record:
            model.given[name] = array_of(record)
            shape = shape or [None] * model.given[name].ndim
        model.inputs.append(SourceInput(name, dtype, shape))
    elif kind not in (_ARRAY, _SEQUENCE):
        raise damaged(f"it is of the unknown kind {kind}")


def _node(record: Record, names: dict[tuple[int, int], str], dtypes: dict[str, int]) -> SourceNode:
    """Java's lists of arguments become the attributes `integers`, `floats`, `flags`, `types` and `dimensions`."""
    number, name, kind, family = record.number(0, "<i4"), record.text(1), record.text(16), record.number(2, "i1")
    inputs = [names.get(_pair(each), "") for each in record.records(6)]
    if not all(inputs):
        raise damaged(f"an input of the node {name!r} is not among its variables")
    outputs = [names.get((number, position), "") for position in range(len(record.vector(15, "<u4")))]
    attributes: dict[str, Any] = {
        key: _property(each) for each in record.records(4) if (key := each.text(0)) in _PROPERTIES
    }
    attributes |= {
        "floats": record.numbers(8, "<f8"),
        "integers": record.numbers(9, "<i8"),
        "flags": [each != 0 for each in record.numbers(10, "u1")],
        "dimensions": record.numbers(11, "<i4"),
        "types": record.numbers(22, "i1"),
    }
    if outputs and dtypes.get(outputs[0]) in DTYPES:
        attributes["declared"] = DTYPES[dtypes[outputs[0]]]
    if (scalar := record.record(18)) and (array := array_of(scalar)).size == 1 and array.dtype.kind != "U":
        attributes["scalar"] = array.item()
    refusal = _REFUSALS.get(kind, "") if family in _FAMILIES else f"of the type {family}"
    known = {key: value for key, value in attributes.items() if value is not None}
    return SourceNode(kind or f"number {record.number(3, '<i8')}", name, inputs, outputs, known, refusal=refusal)


def _property(record: Record) -> Any:
    """The one vector that is filled; or its first element, if the property has no shape."""
    vectors = [record.numbers(slot, dtype) for slot, dtype in ((1, "<i4"), (2, "<i8"), (3, "<f8"), (5, "u1"))]
    values = next(filter(None, vectors), None) or record.texts(6)
    return values if record.vector(7, "<i4").size else next(iter(values), None)
