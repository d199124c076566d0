"""Three writers of the same few ops: into a graph, into a file of Java's, and into a TensorFlow `GraphDef`."""

import itertools

import numpy as np
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.util.tensor_util import make_tensor_proto

from samediff import DataType, SameDiff
from tests.formats.java.writer import CONSTANT, LOGIC, File

_IN_TENSORFLOW = {"matmul": "MatMul", "add": "AddV2", "subtract": "Sub", "multiply": "Mul", "tanh": "Tanh"}


class Native:
    def __init__(self):
        self.sd = SameDiff.create("cpu")
        self.weight = self.sd.var

    def constant(self, value):
        """A Python number becomes part of the code, so unequal ones keep the compiler from sharing that."""
        return value.item()

    def input(self):
        return self.sd.placeHolder("x", DataType.FLOAT, "batch", 8)

    def op(self, kind, *inputs):
        math = self.sd.math
        functions = {"matmul": self.sd.mmul, "add": math.add, "subtract": math.sub, "multiply": math.mul}
        return functions.get(kind, math.tanh)(*inputs)

    def captured(self, value):
        return value

    def loop(self, trips, first, body):
        carries = [np.int32(0), first]
        return self.sd.whileLoop(carries, lambda _, now: now[0] < trips, lambda _, now: [now[0] + 1, body(now[1])])[1]


class Java:
    def __init__(self):
        self.file, self._numbers, self._frames = File(), itertools.count(), []
        self.weight, self.data = self.file.stored, self.file.data

    def input(self):
        return self.file.placeholder("x", [-1, 8], np.float32)

    def constant(self, value):
        return self.file.stored(value, kind=CONSTANT)

    def op(self, kind, *inputs):
        return self.file.node(kind, *inputs, dtype=np.float32)

    def captured(self, value):
        return self.file.node("enter", value, family=LOGIC, frameName=self._frames[-1], isConstant=True)

    def loop(self, trips, first, body):
        def condition(counter, _):
            return self.file.node("less", counter, self.captured(self.constant(np.int32(trips))), dtype=bool)

        def trip(counter, value):
            return self.file.node("add", counter, self.captured(self.constant(np.int32(1))), dtype=np.int32), body(
                value
            )

        zero = self.constant(np.int32(0))
        zero = self.captured(zero) if self._frames else zero
        self._frames.append(f"loop{next(self._numbers)}")
        last = self.file.loop(self._frames[-1], [zero, first], condition, trip)[1]
        self._frames.pop()
        return last


class TensorFlow:
    def __init__(self):
        self.graph, self._frames = GraphDef(), []
        self.weight, self.data = self.constant, self.graph.SerializeToString

    def _node(self, kind, *inputs, name=None, **attributes):
        name = name or f"n{len(self.graph.node)}"
        return self.graph.node.add(name=name, op=kind, input=inputs, attr=attributes).name

    def input(self):
        return self._node(
            "Placeholder", name="x", dtype={"type": 1}, shape={"shape": {"dim": [{"size": -1}, {"size": 8}]}}
        )

    def constant(self, value):
        tensor = make_tensor_proto(np.asarray(value))
        return self._node("Const", dtype={"type": tensor.dtype}, value={"tensor": tensor})

    def op(self, kind, *inputs):
        return self._node(_IN_TENSORFLOW[kind], *inputs)

    def captured(self, value, constant=True):
        return self._node("Enter", value, frame_name={"s": self._frames[-1].encode()}, is_constant={"b": constant})

    def loop(self, trips, first, body):
        zero = self.constant(np.int32(0))
        self._frames.append(frame := f"loop{len(self.graph.node)}")
        again = [f"{frame}/counter", f"{frame}/value"]
        merged = [
            self._node("Merge", self.captured(x, False), name) for x, name in zip((zero, first), again, strict=True)
        ]
        test = self._node("LoopCond", self._node("Less", merged[0], self.constant(np.int32(trips))))
        counter, value = (self._node("Switch", each, test) for each in merged)
        self._node("NextIteration", self.op("add", f"{counter}:1", self.constant(np.int32(1))), name=again[0])
        self._node("NextIteration", body(f"{value}:1"), name=again[1])
        self._frames.pop()
        return self._node("Exit", value)
