"""Ops that read a shape or change it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from samediff.core.dtypes import DataType
from samediff.core.errors import ArgumentError, ShapeError
from samediff.core.shapes import Requirement, axes_of, common_size, replaced, shape_text, without
from samediff.core.sizes import Dim, product
from samediff.ops.integers import Integers, integers_of, known_value, manageable, one_axis, one_integer, sizes_of
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand, common_type, lift
from samediff.ops.primitives import movement
from samediff.ops.primitives.movement import Concat, assume, broadcast, flip, full, narrow, reshape

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _with_axis(x: SDVariable, axis: int) -> SDVariable:
    shape = x.getShape()
    axis = one_axis(axis, len(shape) + 1)
    return reshape(x, (*shape[:axis], 1, *shape[axis:]))


def _completed(x: SDVariable, shape: Integers) -> Integers:
    """`shape`, but if that comes from data, with what the other sizes leave of `x` in place of a -1."""
    if not isinstance(shape, x.graph.variable_type) or known_value(shape) is not None:
        return shape
    sd, free = x.graph.owner, shape.eq(-1)
    return sd.where(free, sd.size(x) // sd.where(free, 1, shape).prod(), shape)


def is_column_major(order: str) -> bool:
    """Whether an order of elements is Fortran's, `"f"`, and not C's, `"c"`."""
    if order not in ("c", "C", "f", "F"):
        raise ArgumentError(f'the order must be "c" or "f", not {order!r}')
    return order.lower() == "f"


class Arranging(Namespace):
    """Shapes, and moving whole axes."""

    @op("shape_of")
    def shape(self, input: SDVariable) -> SDVariable:
        """The shape as a LONG vector."""
        sizes = [full(self.graph, (1,), size, DataType.LONG) for size in input.getShape()]
        return Concat(0)(*sizes) if sizes else full(self.graph, (0,), 0, DataType.LONG)

    @op("size")
    def size(self, x: SDVariable) -> SDVariable:
        """The number of elements, as a LONG scalar."""
        return full(self.graph, (), product(x.getShape()), DataType.LONG)

    @op("size_at")
    def sizeAt(self, x: SDVariable, dimension: int) -> SDVariable:
        """The size of one axis, as a LONG scalar."""
        return full(self.graph, (), x.getShape()[one_axis(dimension, len(x.getShape()))], DataType.LONG)

    @op("rank")
    def rank(self, x: SDVariable) -> SDVariable:
        """The number of axes, as an INT scalar."""
        return full(self.graph, (), len(x.getShape()), DataType.INT)

    @op("reshape")
    def reshape(self, x: SDVariable, *shape: Integers) -> SDVariable:
        """The elements, in C order, in another shape. One size may be -1, for the rest.

        >>> sd.reshape([1, 2, 3, 4], 2, -1).getShape()
        (2, 2)
        """
        sizes = sizes_of(_completed(x, shape[0]) if len(shape) == 1 else shape)
        free = [axis for axis, size in enumerate(sizes) if size == -1]
        if len(free) > 1:
            raise ShapeError(f"only one size of {shape_text(sizes)} may be -1")
        if free:
            sizes = replaced(
                sizes, free, product(x.getShape()) // (product(without(sizes, free)) if 0 not in sizes else 1)
            )
        return reshape(x, sizes)

    @op("permute")
    def permute(self, x: SDVariable, *dimensions: Integers) -> SDVariable:
        """Axis `i` of the result is axis `dimensions[i]` of `x`. With none, the axes are reversed."""
        rank = len(x.getShape())
        order = axes_of(integers_of(dimensions), rank) or range(rank)[::-1]
        if len(order) != rank:
            raise ShapeError(f"it needs an order for all {rank} axes, not {len(order)}")
        return movement.transpose(x, order)

    @op("transpose")
    def transpose(self, x: SDVariable) -> SDVariable:
        """`x` with all its axes reversed."""
        return self.permute(x)

    @op("expand_dims")
    def expandDims(self, x: SDVariable, axis: int) -> SDVariable:
        """`x` with a new axis of size 1."""
        return _with_axis(x, axis)

    @op("squeeze")
    def squeeze(self, x: SDVariable, axis: int) -> SDVariable:
        """`x` without one axis of size 1. An axis known to have another size is left alone."""
        shape = x.getShape()
        axis = one_axis(axis, len(shape))
        if isinstance(shape[axis], int) and shape[axis] != 1:
            return x
        return reshape(assume(x, replaced(shape, [axis], 1)), without(shape, [axis]))

    @op("broadcast_to")
    def broadcastTo(self, x: SDVariable, *shape: Integers) -> SDVariable:
        """`x` repeated to fill `shape`, as in NumPy."""
        return broadcast(x, sizes_of(shape))

    @op("tile")
    def tile(self, x: SDVariable, *repeat: Integers) -> SDVariable:
        """`x` repeated whole, with one count for each axis.

        >>> sd.tile([1, 2], 2).eval()
        array([1, 2, 1, 2])
        """
        counts, shape = sizes_of(repeat), x.getShape()
        if len(counts) != len(shape):
            raise ShapeError(f"it needs a count for each of {len(shape)} axes, not {len(counts)}")
        pairs = list(zip(counts, shape, strict=True))
        spread = reshape(x, [size for own in shape for size in (1, own)])
        return reshape(broadcast(spread, tuple(size for pair in pairs for size in pair)), [a * b for a, b in pairs])

    @op("reverse")
    def reverse(self, x: SDVariable, *dimensions: Integers) -> SDVariable:
        """`x` backwards along the axes."""
        for axis in axes_of(integers_of(dimensions), len(x.getShape())):
            x = flip(x, axis)
        return x

    def _alike(self, inputs: Sequence[Any]) -> list[SDVariable]:
        """The inputs, given singly or in one list, in their common dtype."""
        if len(inputs) == 1 and isinstance(inputs[0], tuple):
            inputs = inputs[0]
        if not inputs:
            raise ArgumentError("it needs at least one input")
        dtype = common_type(*inputs)
        return [lift(self.graph, each, dtype) for each in inputs]

    @op("concat")
    def concat(self, dimension: int, *inputs: Operand | Sequence[Operand]) -> SDVariable:
        """The inputs joined along an axis, which comes first.

        >>> sd.concat(0, np.array([1]), np.array([2, 3])).eval()
        array([1, 2, 3])
        """
        pieces = self._alike(inputs)
        shapes = [piece.getShape() for piece in pieces]
        axis = one_axis(dimension, len(shapes[0]))
        if len(set(map(len, shapes))) > 1:
            raise ShapeError("the inputs must have one rank")
        common = tuple(common_size(sizes) for sizes in zip(*shapes, strict=True))
        joined = Concat(axis)(*(assume(x, replaced(common, [axis], x.getShape()[axis])) for x in pieces))
        return assume(joined, replaced(common, [axis], manageable(self.graph, joined.getShape()[axis])))

    @op("stack")
    def stack(self, axis: int, *values: Operand | Sequence[Operand]) -> SDVariable:
        """Inputs of one shape, joined along a new axis, which comes first."""
        return self.concat(axis, *(_with_axis(each, axis) for each in self._alike(values)))

    @op("split")
    def split(self, input: SDVariable, numSplit: Integers, splitDim: int) -> list[SDVariable]:
        """`numSplit` equal pieces along an axis."""
        pieces = one_integer(numSplit)
        axis = one_axis(splitDim, len(input.getShape()))
        if pieces < 1:
            raise ShapeError(f"it cannot make {pieces} pieces")
        whole: Dim = input.getShape()[axis]
        size = whole // pieces
        self.graph.require(Requirement(whole, "==", size * pieces, f"{{}} does not divide into {pieces} equal pieces"))
        return [narrow(input, axis, size * number, size) for number in range(pieces)]

    @op("unstack")
    def unstack(self, value: SDVariable, axis: int, num: int | None = None) -> list[SDVariable]:
        """The slices along an axis, without that axis. `num` is needed if its size is unknown."""
        shape = value.getShape()
        axis = one_axis(axis, len(shape))
        number = one_integer(shape[axis] if num is None else num)
        pieces = self.split(assume(value, replaced(shape, [axis], number)), number, axis)
        return [reshape(piece, without(shape, [axis])) for piece in pieces]
