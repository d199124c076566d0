"""Finds ONNX's pools among reductions over windows."""

from __future__ import annotations

from typing import Any

from samediff.compiler.program import Node
from samediff.compiler.simplify import number_in
from samediff.core.dtypes import DataType
from samediff.core.shapes import without
from samediff.formats.onnx.exporting.context import Context
from samediff.formats.onnx.exporting.shapes import Tensor
from samediff.ops.primitives.movement import Update, inverse
from samediff.ops.primitives.reduction import Reduce, identity
from samediff.ops.primitives.windows import Windows


def pool(context: Context, node: Node, primitive: Reduce) -> tuple[Tensor, Tensor] | None:
    """The `MaxPool` or `AveragePool` of the windows that the node reduces, and the image that it reads."""
    (patches,), writer = node.inputs, context.writer
    windows = patches.primitive
    if not isinstance(windows, Windows) or node.dtype is not DataType.FLOAT or primitive.kind not in ("max", "add"):
        return None
    rank, axis, is_max = len(windows.kernel), windows.axis, primitive.kind == "max"
    is_image = rank <= 3 and axis in (1, 2) and len(patches.shape) == 2 * rank + 2
    inside = tuple(range(axis + rank, axis + 2 * rank))
    if not is_image or primitive.axes != inside or not (is_max or set(windows.dilations) == {1}):
        return None
    image, pads = _unpadded(patches.inputs[0], windows, identity(primitive.kind, node.dtype))
    order = [*range(rank + 2)] if axis == 2 else [0, rank + 1, *range(1, rank + 1)]
    own: dict[str, Any] = {"dilations": windows.dilations} if is_max else {"count_include_pad": 1}
    first = writer.transpose(context[image], order).value
    op = "MaxPool" if is_max else "AveragePool"
    pooled = writer.op(op, first, kernel_shape=windows.kernel, strides=windows.strides, pads=pads, **own)
    shape = without(node.shape, inside)
    return writer.transpose(Tensor(pooled, tuple(shape[each] for each in order)), inverse(order)), context[image]


def _unpadded(padded: Node, windows: Windows, fill: float) -> tuple[Node, tuple[Any, ...]]:
    """The image inside the padding, and ONNX's `pads`. Those must be numbers, and less than the kernel."""
    update, rank = padded.primitive, len(windows.kernel)
    if isinstance(update, Update) and update.mode == "set" and set(update.steps) == {1}:
        canvas, image = padded.inputs
        axes = range(windows.axis, windows.axis + rank)
        before = update.starts[axes.start : axes.stop]
        pads = (*before, *(padded.shape[axis] - image.shape[axis] - update.starts[axis] for axis in axes))
        fits = all(isinstance(pad, int) and pad < size for pad, size in zip(pads, windows.kernel * 2, strict=True))
        if fits and number_in(canvas) == fill and without(image.shape, axes) == without(padded.shape, axes):
            return image, pads
    return padded, (0,) * 2 * rank
