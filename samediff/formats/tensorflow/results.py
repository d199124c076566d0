"""How the results of TensorFlow's ops are counted, named and typed. That is in TensorFlow, and not in a file."""

from __future__ import annotations

from typing import Any

from samediff.core.dtypes import DataType
from samediff.formats.tensorflow.tensors import type_of

# The ops whose results have names of their own. Any other has one result, or one list of them.
_NAMED = {
    "BlockLSTM BlockLSTMV2 LSTMBlockCell": "i cs f o ci co h",
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3": "y batch_mean batch_variance",
    "GRUBlockCell": "r u c h",
    "ListDiff": "out idx",
    "Merge RefMerge": "output",
    "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits": "loss backprop",
    "Switch RefSwitch": "output_false output_true",
    "TensorArrayConcatV3": "value lengths",
    "TensorArrayV3": "handle flow",
    "TensorListConcat TensorListConcatV2": "tensor lengths",
    "TensorListPopBack": "output_handle tensor",
    "TopKV2": "values indices",
}
NAMES = {kind: names.split() for kinds, names in _NAMED.items() for kind in kinds.split()}
# The attribute that counts an op's results, or lists their types.
_COUNTED = {
    "Case If PartitionedCall StatefulPartitionedCall StatelessCase StatelessIf": "Tout",
    "DynamicPartition": "num_partitions",
    "IdentityN StatelessWhile While": "T",
    "ShapeN": "N",
    "Split SplitV": "num_split",
    "Unpack": "num",
    "_SwitchN": "num_outs",
}
_COUNTERS = {kind: attribute for kinds, attribute in _COUNTED.items() for kind in kinds.split()}
_BOOLEAN = "Equal Greater GreaterEqual IsFinite IsInf IsNan Less LessEqual LogicalAnd LogicalNot LogicalOr NotEqual"


def declared_type(proto: Any) -> DataType | str | None:
    """The element type of a node's result, as far as its attributes tell."""
    if proto.op in _BOOLEAN.split():
        return DataType.BOOL
    names = ("dtype", "out_type", "output_type", "DstT", "T", "Tparams")
    return next(
        (type_of(proto.attr[name].type) for name in names if name in proto.attr and proto.attr[name].type), None
    )


def count_of(proto: Any) -> int:
    """How many results of a node get names even if nothing reads them."""
    if proto.op in _COUNTERS and _COUNTERS[proto.op] in proto.attr:
        attribute = proto.attr[_COUNTERS[proto.op]]
        return int(attribute.i or len(attribute.list.type))
    return 2 if proto.op in ("ListDiff", "RefSwitch", "Switch", "TopKV2") else 1


def value_name(node: str, number: int) -> str:
    """The name of a node's result: the node's own for the first, and then `node:1` and so on."""
    return f"{node}:{number}" if number else node
