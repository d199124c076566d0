"""The gather and scatter ops."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from samediff.core.dtypes import DataType, DataTypeLike
from samediff.core.errors import DataTypeError, ShapeError
from samediff.core.shapes import without
from samediff.core.sizes import Shape
from samediff.ops.integers import Integers, one_axis, one_size, sizes_of
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand, common_type, lift, number_type
from samediff.ops.primitives.elementwise import cast
from samediff.ops.primitives.indexed import Gather, Nonzero, Scatter, checked_index
from samediff.ops.primitives.movement import assume, broadcast, positions
from samediff.ops.primitives.sources import measure

if TYPE_CHECKING:
    from samediff.core.graph import Graph
    from samediff.variable import SDVariable


def true_positions(mask: SDVariable) -> list[SDVariable]:
    """For each axis of `mask`, a LONG vector with the coordinates of the true elements."""
    flat = mask.reshape(-1)
    remaining = Nonzero(measure(mask.graph.owner.math.countNonZero(flat)))(flat)
    coordinates: list[SDVariable] = []
    for size in mask.getShape()[:0:-1]:
        coordinates.insert(0, remaining % size)
        remaining = remaining // size
    return [remaining, *coordinates]


def lift_indices(graph: Graph, indices: Any) -> SDVariable:
    """Indices as a variable. An empty list counts as integers."""
    dtype = DataType.LONG if indices == () else common_type(indices)
    if not dtype.is_integer:
        raise DataTypeError(f"indices must be integers, not {dtype}")
    return lift(graph, indices, dtype)


def _coordinates(indices: SDVariable, shape: Shape) -> list[SDVariable]:
    """For indices whose last axis lists coordinates on the leading axes of `shape`, the checked ones of each axis."""
    if not indices.getShape() or not isinstance(depth := indices.getShape()[-1], int) or depth > len(shape):
        raise ShapeError(f"the last axis of the indices must have a known size, at most the rank {len(shape)}")
    return [checked_index(indices[..., axis], shape[axis]) for axis in range(depth)]


class Indexing(Namespace):
    """Reading and writing chosen elements. An index out of range raises `IndexError`."""

    @op("gather")
    def gather(self, df: SDVariable, indices: Operand, axis: int = 0) -> SDVariable:
        """`np.take(df, indices, axis)`. Gradients of repeated indices add up.

        >>> sd.gather([10, 20, 30], [2, 0, -1]).eval()
        array([30, 10, 30])
        """
        return df[*[slice(None)] * one_axis(axis, len(df.getShape())), lift_indices(self.graph, indices)]

    @op("gather_nd")
    def gatherNd(self, df: SDVariable, indices: Operand) -> SDVariable:
        """`df` at the coordinates that the last axis of `indices` lists, which may cover only its leading axes.

        With `k` coordinates, the result has the shape `indices.shape[:-1] + df.shape[k:]`.

        >>> sd.gatherNd([[1, 2], [3, 4]], [[1, 0], [0, 1]]).eval()
        array([3, 2])
        """
        points = lift_indices(self.graph, indices)
        coordinates = _coordinates(points, df.getShape())
        if not coordinates:
            return broadcast(df, points.getShape()[:-1] + df.getShape())
        return Gather(tuple(range(len(coordinates))))(df, *coordinates)

    def _scatter(self, mode: str, ref: SDVariable, indices: Operand, updates: Operand) -> SDVariable:
        shape, dtype = ref.getShape(), common_type(ref, updates)
        dtype = dtype if mode in ("set", "max", "min") else number_type(dtype)
        wide = dtype if mode == "set" else dtype.working
        rows = checked_index(lift_indices(self.graph, indices), shape[one_axis(0, len(shape))])
        values = broadcast(lift(self.graph, updates, wide), rows.getShape() + without(shape, [0]))
        mode, values = ("add", -values) if mode == "sub" else (mode, values)
        return cast(Scatter((0,), mode)(cast(ref, wide), values, rows), dtype)

    @op("scatter_add")
    def scatterAdd(self, ref: SDVariable, indices: Operand, updates: Operand) -> SDVariable:
        """A copy of `ref` with `updates` added to the rows at `indices`. Repeated indices accumulate.

        `updates` broadcasts to `indices.shape + ref.shape[1:]`.

        >>> sd.scatterAdd([0, 0, 0], [1, 1], [5, 6]).eval()
        array([ 0, 11,  0])
        """
        return self._scatter("add", ref, indices, updates)

    @op("scatter_sub")
    def scatterSub(self, ref: SDVariable, indices: Operand, updates: Operand) -> SDVariable:
        """As `scatterAdd`, but the updates are subtracted."""
        return self._scatter("sub", ref, indices, updates)

    @op("scatter_mul")
    def scatterMul(self, ref: SDVariable, indices: Operand, updates: Operand) -> SDVariable:
        """As `scatterAdd`, but the rows are multiplied by the updates."""
        return self._scatter("mul", ref, indices, updates)

    @op("scatter_div")
    def scatterDiv(self, ref: SDVariable, indices: Operand, updates: Operand) -> SDVariable:
        """As `scatterAdd`, but the rows are divided by the updates. Integers truncate."""
        return self._scatter("div", ref, indices, updates)

    @op("scatter_max")
    def scatterMax(self, ref: SDVariable, indices: Operand, updates: Operand) -> SDVariable:
        """As `scatterAdd`, but each element becomes the largest of itself and its updates. Ties share the gradient.

        >>> sd.scatterMax([1, 5, 1], [0, 1, 0], [3, 4, 2]).eval()
        array([3, 5, 1])
        """
        return self._scatter("max", ref, indices, updates)

    @op("scatter_min")
    def scatterMin(self, ref: SDVariable, indices: Operand, updates: Operand) -> SDVariable:
        """As `scatterMax`, for the smallest."""
        return self._scatter("min", ref, indices, updates)

    @op("scatter_update")
    def scatterUpdate(self, ref: SDVariable, indices: Operand, updates: Operand) -> SDVariable:
        """A copy of `ref` with the rows at `indices` set to `updates`. The last of a repeated index wins."""
        return self._scatter("set", ref, indices, updates)

    @op("compat_sparse_to_dense")
    def sparseToDense(
        self, indices: SDVariable, shape: Integers, values: SDVariable, defaultValue: Operand | None = None
    ) -> SDVariable:
        """An array of `shape` with `values[i]` at the coordinates `indices[i]`, and `defaultValue` or 0 elsewhere.

        `indices` is `(n, rank)`. The last of repeated coordinates wins.

        >>> sd.sparseToDense([[0, 1], [1, 0]], [2, 2], [5, 6], -1).eval()
        array([[-1,  5],
               [ 6, -1]])
        """
        sizes = sizes_of(shape)
        if not sizes or not indices.getShape():
            raise ShapeError("the result and the indices must have at least one axis")
        leading = indices.getShape()[:-1]
        coordinates = _coordinates(assume(indices, (*leading, len(sizes))), sizes)
        start = self.sd.fill(sizes, values.dataType(), 0 if defaultValue is None else defaultValue)
        return Scatter(tuple(range(len(sizes))), "set")(start, broadcast(values, leading), *coordinates)

    @op("onehot")
    def oneHot(
        self,
        indices: SDVariable,
        depth: Integers,
        axis: int = -1,
        on: float = 1,
        off: float = 0,
        dataType: DataTypeLike = DataType.FLOAT,
    ) -> SDVariable:
        """`on` at each index along a new axis of size `depth`, and `off` elsewhere, or throughout if out of range.

        >>> sd.oneHot([1, 5], 2).eval()
        array([[0., 1.],
               [0., 0.]], dtype=float32)
        """
        wanted = self.sd.expandDims(indices, axis)
        shape = wanted.getShape()
        axis = one_axis(axis, len(shape))
        shape = (*shape[:axis], one_size(depth), *shape[axis + 1 :])
        values = (lift(self.graph, value, DataType.of(dataType)) for value in (on, off))
        return self.sd.where(positions(self.graph, shape, [axis]).eq(wanted), *values)
