"""The rank of an input for which a model declares no shape, from the nodes that read it."""

from __future__ import annotations

import collections

from onnx import GraphProto

from samediff.formats.importing.source import SourceGraph, SourceNode

_FIXED = {"Gemm": 2, "GRU": 3, "LSTM": 3, "RNN": 3, "DepthToSpace": 4, "SpaceToDepth": 4, "RoiAlign": 4}
# Ops whose first result has the rank of their input, unless a second input has more axes.
_KEEPING = (
    "Abs Add BatchNormalization Cast Clip Concat Div Dropout Elu Erf Exp Gelu HardSigmoid HardSwish Identity "
    "InstanceNormalization LayerNormalization LeakyRelu Log LogSoftmax MatMul Max Min Mul Neg Pad Pow PRelu "
    "QuantizeLinear DequantizeLinear Relu Resize Selu Sigmoid Slice Softmax Softplus Sqrt Sub Sum Tanh"
)


def _asked(node: SourceNode, graph: SourceGraph) -> int | None:
    """The rank that a node's first input must have."""
    if kernel := node.attributes.get("kernel_shape"):
        return len(kernel) + 2
    if node.kind in ("Conv", "ConvTranspose") and (weights := graph.stored.get("".join(node.inputs[1:2]))):
        return weights.array.ndim
    return len(node.attributes["perm"]) if "perm" in node.attributes else _FIXED.get(node.kind)


def guessed_rank(name: str, graph: SourceGraph, proto: GraphProto) -> int | None:
    """The nearest rank that a later node needs or the file declares; else 2 for a batch that meets a matrix.

    A wrong guess cannot give a wrong result: an array of another rank is refused when it is fed.
    """
    typed = (each for each in (*proto.output, *proto.value_info) if each.type.tensor_type.HasField("shape"))
    declared = {each.name: len(each.type.tensor_type.shape.dim) for each in typed}
    readers, keeping = collections.defaultdict(list), set(_KEEPING.split())
    for node in graph.nodes:
        for each in node.inputs:
            readers[each].append(node)
    waiting, fallback = collections.deque([name]), None
    while waiting:
        value = waiting.popleft()
        if value in declared:
            return declared[value]
        for node in readers.pop(value, ()):
            if node.inputs[0] == value and not node.refusal and (rank := _asked(node, graph)):
                return rank
            fallback = 2 if node.kind == "MatMul" else fallback
            waiting += node.outputs[:1] if node.kind in keeping else ()
    return fallback
