"""The rules for primitives that make values, and for those that move elements by arithmetic on their indices."""

from __future__ import annotations

from samediff.compiler.program import Item, Node
from samediff.compiler.simplify import number_in
from samediff.core.sizes import product
from samediff.formats.onnx.exporting.arithmetic import matrix_product
from samediff.formats.onnx.exporting.context import Context, rule
from samediff.formats.onnx.exporting.elementwise import apply
from samediff.formats.onnx.exporting.indexing import grid, scatter
from samediff.formats.onnx.exporting.shapes import Tensor
from samediff.formats.onnx.exporting.writer import Value
from samediff.ops.primitives.matmul import MatMul
from samediff.ops.primitives.movement import Assume, Broadcast, Concat, Reshape, Slice, Transpose, Update
from samediff.ops.primitives.sources import Iota, Literal, Measure, SizeValue


@rule(Literal)
def _literal(context: Context, node: Node, primitive: Literal) -> Value:
    return context.writer.constant(primitive.compute(), node.dtype)


@rule(Iota)
def _iota(context: Context, node: Node, primitive: Iota) -> Value:
    return context.writer.iota(primitive.length)


@rule(SizeValue)
def _size_value(context: Context, node: Node, primitive: SizeValue) -> Value:
    return context.writer.scalar(primitive.size)


@rule(Measure)
def _measure(context: Context, node: Node, primitive: Measure, count: Node) -> Value:
    writer, value = context.writer, context[count].value
    value = writer.checked(value, [(apply(writer, "le", writer.constant(0), value), "a size from data is negative")])
    writer.atoms[primitive.atom] = writer.reshape(Tensor(value, ()), (1,)).value
    return value


@rule(Item)
def _item(context: Context, node: Node, primitive: Item, several: Node) -> Value:
    found: Value = context.values[several][primitive.position]
    return found


@rule(Assume)
def _assume(context: Context, node: Node, primitive: Assume, x: Node) -> Value:
    return context[x].value


@rule(Reshape)
def _reshape(context: Context, node: Node, primitive: Reshape, x: Node) -> Value:
    if isinstance(x.primitive, MatMul) and len(x.shape) == 2 and isinstance(x.inputs[0].primitive, Reshape):
        # A batch against one matrix was made into one large product, which ONNX's op does by itself.
        (left,), right = x.inputs[0].inputs, context[x.inputs[1]]
        if len(node.shape) > 2 and node.shape[-1] == x.shape[1] and product(node.shape[:-1]) == x.shape[0]:
            batch = context.writer.reshape(context[left], (*node.shape[:-1], right.shape[0]))
            return matrix_product(context, x, x.primitive, batch, right).value
    return context.writer.reshape(context[x], node.shape).value


@rule(Broadcast)
def _broadcast(context: Context, node: Node, primitive: Broadcast, x: Node) -> Value:
    return context.writer.expand(context[x], node.shape)


@rule(Transpose)
def _transpose(context: Context, node: Node, primitive: Transpose, x: Node) -> Value:
    return context.writer.transpose(context[x], primitive.order).value


@rule(Slice)
def _slice(context: Context, node: Node, primitive: Slice, x: Node) -> Value:
    return context.writer.slice(context[x], primitive.starts, primitive.steps, node.shape)


@rule(Concat)
def _concat(context: Context, node: Node, primitive: Concat, *inputs: Node) -> Value:
    return context.writer.op("Concat", *(context[each].value for each in inputs), axis=primitive.axis)


@rule(Update)
def _update(context: Context, node: Node, primitive: Update, base: Node, piece: Node) -> Value:
    writer, starts, steps, value = context.writer, primitive.starts, primitive.steps, context[piece].value
    sides = list(zip(starts, steps, piece.shape, base.shape, strict=True))
    axes = [axis for axis, (start, step, size, whole) in enumerate(sides) if (start, step, size) != (0, 1, whole)]
    if set(steps) == {1}:
        after = tuple(whole - start - size for start, _, size, whole in sides)
        fill = context.number(base)
        if fill and (primitive.mode == "set" or number_in(base) == 0):
            return writer.pad(value, starts, after, fill)
        if primitive.mode == "add":
            # Adding -0.0 changes nothing, not even the sign of a zero.
            return apply(
                writer, "add", context[base].value, writer.pad(value, starts, after, writer.constant(-0.0, node.dtype))
            )
        if len(axes) == 1:
            (axis,), end = axes, starts[axes[0]] + piece.shape[axes[0]]
            front, back = (
                writer.narrow(context[base], axis, *span) for span in ((0, starts[axis]), (end, after[axis]))
            )
            return writer.op("Concat", front, value, back, axis=axis)
    axes = [*range(axes[0], axes[-1] + 1)]
    strides = [product(base.shape[axis + 1 : axes[-1] + 1]) for axis in axes]
    places = grid(
        writer, [(piece.shape[axis], steps[axis] * stride) for axis, stride in zip(axes, strides, strict=True)]
    )
    first = sum(starts[axis] * stride for axis, stride in zip(axes, strides, strict=True))
    moved = Tensor(apply(writer, "add", places.value, writer.size(first)), places.shape)
    return scatter(writer, context[base], axes, moved, context[piece], primitive.mode)
