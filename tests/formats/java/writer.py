"""Writes files in Java's format, for what the recordings do not hold."""

import json

import flatbuffers
import numpy as np

from samediff import SameDiff

CODES = {"bool": 1, "float16": 3, "float32": 5, "float64": 6, "int8": 7, "int16": 8, "int32": 9, "int64": 10}
VARIABLE, CONSTANT, ARRAY, PLACEHOLDER, SEQUENCE = map(np.int8, range(5))
CUSTOM, LOGIC, RANDOM = 21, 119, 20


def _built(builder, value, done):
    """A dict is a table by slot, a list a vector of tables or strings, and a NumPy scalar a number in a table."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_built(builder, each, done) for each in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    if id(value) not in done:
        fields = {slot: each for slot, each in value.items() if each is not None}
        held = {slot: _built(builder, each, done) for slot, each in fields.items() if not isinstance(each, np.generic)}
        builder.StartObject(24)
        for slot, each in fields.items():
            method = "UOffsetTRelative" if slot in held else each.dtype.name.title()
            getattr(builder, f"Prepend{method}Slot")(slot, held[slot] if slot in held else each.item(), 0)
        done[id(value)] = builder.EndObject()
    return done[id(value)]


def finished(root):
    """The file that starts from this table."""
    builder = flatbuffers.Builder()
    builder.Finish(_built(builder, root, {}))
    return bytes(builder.Output())


def flat_array(value, order="C"):
    array = np.asarray(value)
    layout = [array.ndim, *array.shape, *[1] * array.ndim, 8 * (not array.size), 1, ord(order.lower())]
    data = np.frombuffer(array.astype(array.dtype.newbyteorder(">")).tobytes(order), np.uint8)
    return {0: np.array(layout, np.int64), 1: data, 2: np.int8(CODES[array.dtype.name]), 3: np.int8(1)}


def _property(name, value):
    if isinstance(value, str):
        return {0: name, 6: [value]}
    array = np.atleast_1d(value)
    shape = np.array(np.shape(value), np.int32)
    return {0: name, {"i": 2, "f": 3, "b": 5}[array.dtype.kind]: array, 7: shape}


class File:
    """Each method adds a variable or a node, and returns the name of the result, or the names of several."""

    def __init__(self):
        self.variables, self.nodes, self.root, self._reads = {}, [], {}, []

    def _add(self, name, kind, dtype, pair=None, **slots):
        first, second = pair or (10**6 + len(self.variables), 0)
        name = name or f"v{len(self.variables)}"
        record = {0: {0: np.int32(first), 1: np.int32(second)}, 1: name, 2: np.int8(CODES[np.dtype(dtype).name])}
        self.variables[name] = record | {6: kind, 3: slots.get("shape"), 4: slots.get("array")}
        return name

    def stored(self, value, name=None, kind=None):
        """A VARIABLE if it is float, and else a CONSTANT."""
        array = np.asarray(value)
        kind = (VARIABLE if array.dtype.kind == "f" else CONSTANT) if kind is None else kind
        return self._add(name, kind, array.dtype, array=flat_array(array))

    def placeholder(self, name, shape, dtype=float, value=None):
        shape = None if shape is None else np.array(shape, np.int64)
        return self._add(name, PLACEHOLDER, dtype, shape=shape, array=None if value is None else flat_array(value))

    def node(self, kind, *inputs, out=1, dtype=float, family=CUSTOM, i=(), t=(), b=(), d=(), dims=(), **properties):
        """`out` is a count, a name or names. An input is a name, which may be of a later node, or an array."""
        inputs = [each if isinstance(each, str) else self.stored(each) for each in inputs]
        number, scalar = len(self.nodes) + 1, properties.pop("scalar", None)
        names = [out] if isinstance(out, str) else [None] * out if isinstance(out, int) else out
        names = [self._add(name, ARRAY, dtype, (number, place)) for place, name in enumerate(names)]
        node = {0: np.int32(number), 1: f"{kind}_{number}", 2: np.int8(family), 15: names, 16: kind}
        lists = {8: (t, float), 9: (i, np.int64), 10: (b, bool), 11: (dims, np.int32), 22: (d, np.int8)}
        node |= {slot: np.array(*each) for slot, each in lists.items()}
        node |= {
            4: [_property(*each) for each in properties.items()],
            18: None if scalar is None else flat_array(scalar),
        }
        self.nodes.append(node)
        self._reads.append(inputs)
        return names[0] if len(names) == 1 else names

    def loop(self, name, first, condition, body):
        """The nodes of Java's `whileLoop`. The two functions take the names of the carries."""
        entered = [self.node("enter", each, family=LOGIC, frameName=name) for each in first]
        again = [f"{name}/next_{number}" for number in range(len(first))]
        merged = [self.node("merge", *pair, family=LOGIC) for pair in zip(entered, again, strict=True)]
        test, inside, last = condition(*merged), [], []
        for each in merged:
            leaving, staying = self.node("switch", each, test, out=2, family=LOGIC)
            inside.append(staying)
            last.append(self.node("exit", leaving, family=LOGIC))
        for value, target in zip(body(*inside), again, strict=True):
            self.node("next_iteration", value, out=target, family=LOGIC)
        return last

    def train(self, loss, config, states=None):
        self.root |= {6: [loss], 7: config if isinstance(config, str) else json.dumps(config)}
        self.root[8] = [
            {0: name, 1: list(arrays), 2: [flat_array(each) for each in arrays.values()]}
            for name, arrays in (states or {}).items()
        ]

    def data(self):
        nodes = [
            {6: [self.variables[name][0] for name in reads]} | node
            for node, reads in zip(self.nodes, self._reads, strict=True)
        ]
        return finished({1: list(self.variables.values()), 2: nodes} | self.root)

    def load(self, backend="numpy", **options):
        return SameDiff.fromFlatBuffers(self.data(), backend=backend, **options)


def graph_of(kind, *inputs, **settings):
    """The graph of one node, and its results."""
    file = File()
    names = file.node(kind, *inputs, **settings)
    sd = file.load()
    return sd, [sd.getVariable(name) for name in ([names] if isinstance(names, str) else names)]


def values_of(kind, *inputs, **settings):
    """The results of one node."""
    return [each.eval() for each in graph_of(kind, *inputs, **settings)[1]]
