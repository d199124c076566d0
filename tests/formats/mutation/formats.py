"""Each format's sample files, and how a file becomes a tree of dicts, lists and values, and a file again."""

import functools
import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import Message
from tensorboard.compat.proto.graph_pb2 import GraphDef

from samediff import SameDiff, SameDiffError
from samediff.formats.flatbuffers.tables import Buffer
from tests.formats.helpers import packed, saved, unpacked
from tests.formats.java import writer
from tests.formats.java.recordings import EVERYTHING, FILES
from tests.formats.onnx import backend
from tests.formats.onnx.models import model_of
from tests.formats.onnx.test_import_control import GRAPHS, WEIGHTS
from tests.formats.tensorflow import recordings


class Format(NamedTuple):
    """`samples` gives groups of functions that each make a file. A small group is drawn from as often as a large."""

    samples: Callable
    to_tree: Callable
    from_tree: Callable


def _given(files):
    return [lambda data=data: data for data in files]


@functools.cache
def _java():
    return [
        _given(x for name, x in FILES.items() if name.startswith(f) and name.endswith(".fb")) for f in ("ops", "models")
    ]


@functools.cache
def _tensorflow():
    return [_given(each.graph for each in recordings.load().values())]


def _converted(write):
    """The samples of Java and TensorFlow, as this library writes them."""

    def convert(read, sample):
        try:
            return write(read(sample(), backend="numpy"))
        except SameDiffError:  # such as a file that is there to be refused
            return None

    readers = [SameDiff.fromFlatBuffers, SameDiff.fromFlatBuffers, SameDiff.importFrozenTF]
    groups = zip(readers, _java() + _tensorflow(), strict=True)
    return [[functools.cache(functools.partial(convert, read, each)) for each in group] for read, group in groups]


@functools.cache
def _saved():
    return [*_converted(saved), [(Path(__file__).parents[2] / "data" / "saved" / "version1.samediff").read_bytes]]


def _exported(sd):
    sd.exportOnnx(stream := io.BytesIO())
    return stream.getvalue()


def _with_inputs_stored(case):
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for declared, value in zip(model.graph.input, backend.inputs_of(case), strict=False):
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
    del model.graph.input[:]
    return model.SerializeToString()


@functools.cache
def _onnx():
    models = (model_of(f"(float[n, 3] x, int64 count) => (y, z) {{ {text} }}", **WEIGHTS) for text in GRAPHS.values())
    own = [_given(each.SerializeToString() for each in models), *_converted(_exported)]
    # ONNX's own cases reach every mapping, but take seconds to make.
    cases = [functools.partial(_with_inputs_stored, x) for x in backend.eligible_cases().values()] if EVERYTHING else []
    return own + [cases] * 4 * EVERYTHING


def _fields(value):
    """A protocol buffer as the keywords that construct it."""
    if isinstance(value, Message):
        return {field.name: _fields(each) for field, each in value.ListFields()}
    if isinstance(value, Mapping):
        return {key: _fields(value[key]) for key in sorted(value)}
    return value if isinstance(value, (bytes, str, int, float)) else [_fields(each) for each in value]


def _protocol_buffer(samples, kind):
    return Format(
        samples,
        lambda data: _fields(kind.FromString(data)),
        lambda tree: kind(**tree).SerializeToString(deterministic=True),
    )


# Java's schema by slot: a dict is a table, a list a vector, and a text a dtype.
_PAIR = {0: "i4", 1: "i4"}
_ARRAY = {0: ["i8"], 1: ["u1"], 2: "i1", 3: "i1"}
_PROPERTY = {0: str, 1: ["i4"], 2: ["i8"], 3: ["f8"], 5: ["u1"], 6: [str], 7: ["i4"]}
_NODE = {0: "i4", 1: str, 2: "i1", 3: "i8", 4: [_PROPERTY], 6: [_PAIR], 8: ["f8"], 9: ["i8"], 10: ["u1"], 11: ["i4"]}
_GRAPH = {
    1: [{0: _PAIR, 1: str, 2: "i1", 3: ["i8"], 4: _ARRAY, 6: "i1"}],
    2: [_NODE | {15: [str], 16: str, 18: _ARRAY, 22: ["i1"]}],
    6: [str],
    7: str,
    8: [{0: str, 1: [str], 2: [_ARRAY]}],
    9: [{0: str, 1: [_ARRAY]}],
}


def _table(record, schema):
    def field(slot, kind):
        if kind is str or kind == [str]:
            return record.text(slot) if kind is str else record.texts(slot)
        if isinstance(kind, str):
            return np.dtype(kind).type(record.number(slot, kind))
        if isinstance(kind, dict):
            return _table(record.record(slot), kind)
        if isinstance(kind[0], str):
            return record.vector(slot, kind[0]).copy()
        return [_table(each, kind[0]) for each in record.records(slot)]

    return {slot: field(slot, kind) for slot, kind in schema.items() if record.has(slot) or isinstance(kind, str)}


FORMATS = {
    "saved": Format(_saved, lambda data: list(unpacked(data)), lambda tree: packed(*tree)),
    "onnx": _protocol_buffer(_onnx, onnx.ModelProto),
    "flatbuffers": Format(_java, lambda data: _table(Buffer(data).root(), _GRAPH), writer.finished),
    "tensorflow": _protocol_buffer(_tensorflow, GraphDef),
}
