"""Reductions, running totals, softmaxes and products."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from samediff.core.shapes import axes_of
from samediff.core.sizes import product
from samediff.formats.importing.node import Node
from samediff.formats.onnx.mappings.elementwise import as_type
from samediff.formats.onnx.mappings.table import listed, maps
from samediff.ops.along import drop
from samediff.ops.primitives.reduction import reduce

if TYPE_CHECKING:
    from samediff.variable import SDVariable

_REDUCTIONS = {
    "ReduceL1": "norm1",
    "ReduceL2": "norm2",
    "ReduceLogSum": "sum",
    "ReduceLogSumExp": "math.logSumExp",
    "ReduceMax": "max",
    "ReduceMean": "mean",
    "ReduceMin": "min",
    "ReduceProd": "prod",
    "ReduceSum": "sum",
    "ReduceSumSquare": "squaredNorm",
}


@maps(*_REDUCTIONS)
def _reduction(node: Node) -> Any:
    x, method, keep = node.x, _REDUCTIONS[node.kind], bool(node["keepdims"])
    empty = node.has(1) and node.input(1).getShape() == (0,)
    axes = axes_of(dict.fromkeys([] if empty else listed(node, "axes", 1) or []), len(node.shape))
    if not axes and node.get("noop_with_empty_axes"):
        # Nothing is combined, but each element is still squared, say.
        x, axes, keep = node.sd.expandDims(x, 0), (0,), False
    axes = axes or tuple(range(len(node.shape)))
    if method in ("max", "min") and not all(
        isinstance(size, int) and size for size in map(x.getShape().__getitem__, axes)
    ):
        # Unlike the library's, these give the least or greatest value for no elements.
        return node.whole(lambda: drop(reduce(method, x, axes), axes, keep))
    result = attrgetter(method)(node.sd)(x, axes, keepDims=keep)
    return as_type(node.sd.math.log(result) if node.kind == "ReduceLogSum" else result, x.dataType())


@maps("ArgMax", "ArgMin")
def _position(node: Node) -> SDVariable:
    axis, find = node.axis(), node.sd.argmax if node.kind == "ArgMax" else node.sd.argmin
    if not node.get("select_last_index"):
        return find(node.x, axis, keepDims=bool(node["keepdims"]))
    return -find(node.sd.reverse(node.x, axis), axis, keepDims=bool(node["keepdims"])) + (node.shape[axis] - 1)


@maps("CumSum", "CumProd")
def _running(node: Node) -> SDVariable:
    running = node.sd.cumsum if node.kind == "CumSum" else node.sd.cumprod
    (axis,) = node.numbers(1)
    return running(node.x, axis, exclusive=bool(node["exclusive"]), reverse=bool(node["reverse"]))


def _along(node: Node) -> Callable[[SDVariable, int], SDVariable]:
    def hardmax(x: SDVariable, axis: int) -> SDVariable:
        return node.sd.oneHot(node.sd.argmax(x, axis), x.getShape()[axis], axis, 1, 0, x.dataType())

    return {"Softmax": node.sd.nn.softmax, "LogSoftmax": node.sd.nn.logSoftmax}.get(node.kind, hardmax)


@maps("Softmax", "LogSoftmax", "Hardmax", since=13)
def _softmax(node: Node) -> SDVariable:
    return _along(node)(node.x, node.axis())


@maps("Softmax", "LogSoftmax", "Hardmax")
def _softmax_of_rows(node: Node) -> SDVariable:
    """These versions take all the axes from `axis` on as one."""
    shape, axis = node.shape, node.axis()
    if axis == len(shape) - 1:
        return _along(node)(node.x, axis)
    rows = node.sd.reshape(node.x, *shape[:axis], product(shape[axis:]))
    return node.sd.reshape(_along(node)(rows, axis), shape)


@maps("Gemm")
def _gemm(node: Node) -> SDVariable:
    a, b = node.input(0), node.input(1)
    result = node.sd.mmul(a, b, bool(node["transA"]), bool(node["transB"]))
    result = result if node["alpha"] == 1 else result * node["alpha"]
    if node.has(2) and node["beta"]:
        result = result + (node.input(2) if node["beta"] == 1 else node.input(2) * node["beta"])
    return as_type(result, a.dataType())


@maps("Einsum")
def _einsum(node: Node) -> SDVariable:
    return node.sd.einsum(node["equation"], *node.inputs)
