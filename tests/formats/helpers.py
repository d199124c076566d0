"""Saving to memory, and changing what a file holds while its checksum stays right."""

import io
import json

import numpy as np

from samediff import SameDiff
from samediff.formats.saved import container, schema


def saved(sd, **options):
    stream = io.BytesIO()
    sd.save(stream, **options)
    return stream.getvalue()


def loaded(data, backend="numpy", **options):
    return SameDiff.load(io.BytesIO(data), backend=backend, **options)


def outline(sd):
    """All that a user can see of the graph's structure."""
    variables = [(v.name(), v.getVariableType(), v.getShapeDescriptor()) for v in sd.variables()]
    ops = [
        (op.getOwnName(), op.opName(), op.argNames(), op.outputVariablesNames(), op.scope, bool(op.forward))
        for op in sd.ops()
    ]
    return variables, ops, sd.getLossVariables(), sd.outputs(), sd.definedFunctionNames()


def round_trip(sd):
    """The graph saved and loaded, once that is seen to have the same structure and to save the same bytes."""
    data = saved(sd)
    twin = loaded(data, sd.backend)
    assert outline(twin) == outline(sd)
    assert saved(twin) == data
    return twin


def assert_same_values(twin, sd, feed, names=None, training=False):
    names = names or [variable.name() for variable in sd.variables() if variable.getCreator()]
    np.testing.assert_equal(twin.output(feed, names, training=training), sd.output(feed, names, training=training))


def unpacked(data):
    """The document and the other tensors."""
    tensors = container.read(io.BytesIO(data), len(data))
    return json.loads(tensors.pop(schema.TENSOR).tobytes()), tensors


def packed(document, tensors):
    stream = io.BytesIO()
    container.write(stream, tensors | {schema.TENSOR: np.frombuffer(json.dumps(document).encode(), np.uint8)})
    return stream.getvalue()


def op_records(document):
    """Every op of a document, those in bodies too."""
    for graph in document["graphs"]:
        yield from (node["op"] for node in graph["nodes"])
        yield from (op for body in graph["bodies"] for op in body["ops"])
