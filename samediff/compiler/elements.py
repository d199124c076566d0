"""The value of one element of a node, as an expression of its index. Moving elements is index arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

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
from samediff.core.shapes import flatten, solid, unflatten
from samediff.core.sizes import Atom, Dim, Shape, as_atom, linear_in, product, terms_of
from samediff.ops.primitives.elementwise import Cast, Elementwise
from samediff.ops.primitives.indexed import Gather
from samediff.ops.primitives.movement import Assume, Broadcast, Reshape, Slice, Transpose, Update, inverse
from samediff.ops.primitives.sources import Iota, Literal, SizeValue
from samediff.ops.primitives.windows import Sliding, Windows

Guards = tuple[Dim, ...]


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
            source, *indices = node.inputs
            return load(
                self.indexed(lambda at: self._place(source, at), source.shape, primitive.axes, indices, index, guards)
            )
        (source,) = node.inputs
        return self.value(source, _source_index(node, source.shape, index), guards)

    def _place(self, node: Node, index: Shape) -> Access:
        """Where an element of a view of a buffer is."""
        while storage_of(node) not in self.buffers:
            node, index = node.inputs[0], _source_index(node, node.inputs[0].shape, index)
        return Access(self.buffer(node), flatten(index, node.shape))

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
        self,
        access: Callable[[Shape], Access],
        shape: Shape,
        axes: Sequence[int],
        indices: Sequence[Node],
        index: Shape,
        guards: Guards = (),
    ) -> Access:
        """Where a gather reads, or a scatter writes, for one index of the gathered shape.

        `access` gives the place of an element of the indexed array. It must be linear along `axes`.
        """
        split = len(indices[0].shape)
        chosen = {axis: Atom("axis", "chosen", axis + 1, (terms_of(shape[axis]),)) for axis in axes}
        rest = iter(index[split:])
        buffer, position, *_ = access(
            tuple(chosen[axis].size() if axis in axes else next(rest) for axis in range(len(shape)))
        )
        offsets: list[Expr] = []
        for atom, node in zip(chosen.values(), indices, strict=True):
            parts = linear_in(position, atom)
            assert parts
            stride, position = parts
            value = self.value(node, index[:split], guards)
            if value.op == "index" and as_atom(value.detail) and not offsets and atom is not chosen[axes[-1]]:
                # A leading index that only counts along a loop is no data: it keeps the rows apart.
                position += value.detail * stride
            else:
                offsets.append(value * index_value(stride))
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
    found: list[Dim] = [0] * len(shape)
    for old, new in reshaped_groups(shape, view.shape):
        position = flatten(*(tuple(each[axis] for axis in new) for each in (index, view.shape)))
        for axis, coordinate in zip(old, unflatten(position, tuple(shape[axis] for axis in old)), strict=True):
            found[axis] = coordinate
    return tuple(found)


def reshaped_groups(before: Shape, after: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The smallest runs of axes that a reshape turns into each other, last first. Axes of size 1 are in none."""
    old, new = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (before, after))
    while old or new:
        ends = {product(after[axis] for axis in new[start:]): start for start in range(len(new))}
        counts = ((start, product(before[axis] for axis in old[start:])) for start in reversed(range(len(old))))
        first, second = next(((start, ends[count]) for start, count in counts if count in ends), (0, 0))
        yield old[first:], new[second:]
        old, new = old[:first], new[:second]
