"""Ops that ONNX itself defines by a function body."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from onnx import FunctionProto, NodeProto, TypeProto, defs, helper
from onnx.shape_inference import InferenceError

from samediff.core.errors import FormatError, UnsupportedError
from samediff.formats.importing.node import Node
from samediff.formats.importing.source import SourceNode, Stored
from samediff.formats.importing.table import Mapping
from samediff.formats.onnx.reading import Reader
from samediff.formats.onnx.tensors import code_of

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def by_function_body(source: SourceNode) -> Mapping | None:
    """The mapping that expands the op's body, if it has one."""
    if not source.version or not defs.has(source.kind):
        return None
    schema = defs.get_schema(source.kind, source.version)
    return expanded if schema.has_function or schema.has_context_dependent_function else None  # type: ignore[attr-defined]


def _type(x: SDVariable | None) -> TypeProto:
    if x is None:
        return TypeProto()
    return helper.make_tensor_type_proto(
        code_of(x.dataType()), [s if isinstance(s, int) else None for s in x.getShape()]
    )


def expanded(node: Node) -> Any:
    """The node as one op, whose expansion is its body."""
    return node.whole(lambda: tuple(body_of(node, node.values)))


def body_of(node: Node, inputs: Sequence[Any]) -> list[Any]:
    """Add the body that ONNX gives for the node's attributes and the types of `inputs`, and return its outputs."""
    source = node.source
    schema: Any = defs.get_schema(source.kind, source.version)
    if schema.has_context_dependent_function:
        proto = NodeProto(op_type=source.kind, input=source.inputs, output=source.outputs)
        for name, value in source.attributes.items():
            if name in schema.attributes and not isinstance(value, Stored):
                proto.attribute.append(helper.make_attribute(name, value, attr_type=int(schema.attributes[name].type)))
        types = [_type(each).SerializeToString() for each in inputs]
        opset = max(schema.context_dependent_function_opset_versions)
        try:
            data = schema.get_context_dependent_function_with_opset_version(opset, proto.SerializeToString(), types)
        except InferenceError as error:
            raise FormatError(str(error)) from None
    else:
        opset = max(schema.function_opset_versions)
        data = schema.get_function_with_opset_version(opset)
    function = FunctionProto.FromString(data)
    if not function.node:
        raise UnsupportedError("ONNX defines no body for it with these attributes and inputs")
    body = Reader().function(function, {"": opset}, source.attributes)
    body.outputs = [own if wanted else "" for own, wanted in zip(body.outputs, source.outputs, strict=False)]
    return node.inline(body, inputs)
