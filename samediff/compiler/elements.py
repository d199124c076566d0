"""The value of one element of a node, as an expression of its index. Moving elements is index arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from samediff.compiler.expressions import (
    Access,
    Buffer,
    Expr,
    constant,
    guarded,
    index_value,
    load,
    open_guards,
)
from samediff.compiler.narrow import convert
from samediff.compiler.placement import storage_of
from samediff.compiler.program import Node
from samediff.compiler.simplify import solid
from samediff.core.sizes import Dim, Shape, product
from samediff.ops.primitives.elementwise import Cast, Elementwise
from samediff.ops.primitives.indexed import Gather
from samediff.ops.primitives.movement import Assume, Broadcast, Reshape, Slice, Transpose, Update, inverse
from samediff.ops.primitives.sources import Iota, Literal, SizeValue
from samediff.ops.primitives.windows import Sliding, Windows

Guards = tuple[Dim, ...]


@lru_cache(maxsize=1 << 12)
def flatten(index: Shape, shape: Shape) -> Dim:
    """The position of an element in C order."""
    position: Dim = 0
    for coordinate, size in zip(index, shape, strict=True):
        position = position * size + coordinate
    return position


def _unflatten(position: Dim, shape: Shape) -> Shape:
    index = []
    for number, size in enumerate(shape):
        stride = product(shape[number + 1 :])
        index.append(0 if size == 1 else position // stride)
        position = position - index[-1] * stride
    return tuple(index)


class Elements:
    """Inlines nodes into expressions, down to those that have `buffers`."""

    def __init__(self, buffers: dict[Node, Buffer]) -> None:
        self.buffers = buffers
        self.known: dict[tuple[Node, Shape, Guards], Expr] = {}

    def buffer(self, node: Node) -> Buffer:
        """The buffer that holds a node's elements."""
        return self.buffers[storage_of(node)]

    def value(self, node: Node, index: Shape, guards: Guards = ()) -> Expr:
        """The element of `node` at `index`, which is read only where the guards hold."""
        key = (node, index, guards)
        if key not in self.known:
            if isinstance(node.primitive, Literal) and not solid(node.shape):
                self.known[key] = constant(node.primitive.compute().item(), node.dtype)
            elif storage_of(node) in self.buffers:
                self.known[key] = load(Access(self.buffer(node), flatten(index, node.shape), guards))
            else:
                self.known[key] = self.compute(node, index, guards)
        return self.known[key]

    def compute(self, node: Node, index: Shape, guards: Guards = ()) -> Expr:
        """The same, from the inputs of `node` even if it has a buffer."""
        primitive = node.primitive
        if isinstance(primitive, Cast):
            return convert(self.value(node.inputs[0], index, guards), node.dtype)
        if isinstance(primitive, Elementwise):
            return Expr(primitive.name(), node.dtype, tuple([self.value(x, index, guards) for x in node.inputs]))
        if isinstance(primitive, (Iota, SizeValue)):
            return index_value(primitive.size if isinstance(primitive, SizeValue) else index[0])
        if isinstance(primitive, Update):
            return self._updated(primitive, node, index, guards)
        if isinstance(primitive, Gather):
            return load(
                self.indexed(
                    self.buffer(node.inputs[0]), primitive.axes, node.inputs[0].shape, node.inputs[1:], index, guards
                )
            )
        (source,) = node.inputs
        return self.value(source, _source_index(node, source.shape, index), guards)

    def _updated(self, primitive: Update, node: Node, index: Shape, guards: Guards) -> Expr:
        base, piece = node.inputs
        inner = tuple(coordinate - start for coordinate, start in zip(index, primitive.starts, strict=True))
        inside = open_guards((*inner, *(size - 1 - at for size, at in zip(piece.shape, inner, strict=True))))
        old = self.value(base, index, guards)
        if inside is None:
            return old
        new = self.value(piece, inner, guards + inside)
        return guarded(inside, new if primitive.mode == "set" else old.apply("accumulate", new), old)

    def indexed(
        self, buffer: Buffer, axes: Sequence[int], shape: Shape, indices: Sequence[Node], index: Shape, guards: Guards
    ) -> Access:
        """Where a gather reads, or a scatter writes, for one index of the gathered shape."""
        split = len(indices[0].shape)
        offsets = [
            self.value(node, index[:split], guards) * index_value(product(shape[axis + 1 :]))
            for axis, node in zip(axes, indices, strict=True)
        ]
        rest = iter(index[split:])
        position = flatten(tuple(0 if axis in axes else next(rest) for axis in range(len(shape))), shape)
        return Access(buffer, position, guards, sum(offsets[1:], offsets[0]))


def strided(window: Slice | Update, index: Shape) -> Shape:
    """Where an index into a window lies in the whole."""
    return tuple(start + step * at for start, step, at in zip(window.starts, window.steps, index, strict=True))


def in_image(sliding: Sliding, index: Shape) -> Shape:
    """Where an element of a window lies in the image."""
    start, rank = sliding.axis, len(sliding.image)
    sides = zip(index[start:], index[start + rank :], sliding.strides, sliding.dilations, strict=False)
    return (
        *index[:start],
        *(at * stride + k * dilation for at, k, stride, dilation in sides),
        *index[start + 2 * rank :],
    )


def _source_index(view: Node, shape: Shape, index: Shape) -> Shape:
    """Which element of its input, which has `shape`, a movement primitive takes."""
    primitive = view.primitive
    if isinstance(primitive, Broadcast):
        return tuple(0 if size == 1 else at for size, at in zip(shape, index[len(index) - len(shape) :], strict=True))
    if isinstance(primitive, Transpose):
        return tuple(index[axis] for axis in inverse(primitive.order))
    if isinstance(primitive, Slice):
        return strided(primitive, index)
    if isinstance(primitive, Windows):
        return in_image(primitive, index)
    if isinstance(primitive, Assume):
        return index
    assert isinstance(primitive, Reshape)
    if solid(shape) != solid(view.shape):
        return _unflatten(flatten(index, view.shape), shape)
    coordinates = (at for at, size in zip(index, view.shape, strict=True) if size != 1)
    return tuple(0 if size == 1 else next(coordinates) for size in shape)
