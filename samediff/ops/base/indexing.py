"""NumPy's indexing, and the gather and scatter ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.core.dtypes import DataType, DataTypeLike
from samediff.core.errors import DataTypeError, OutOfRangeError, ShapeError
from samediff.core.piecewise import tidy
from samediff.core.shapes import Requirement, without
from samediff.core.sizes import Dim, Shape, Size, ceil_divide, maximum, minimum, never_negative
from samediff.core.variable import Variable
from samediff.ops.integers import Integers, known_value, manageable, one_axis, one_integer, one_size
from samediff.ops.namespace import Namespace, as_variable, op
from samediff.ops.operands import Operand, common_type, computed_condition, is_flag, lift, number_type, same_shape
from samediff.ops.primitives.elementwise import cast
from samediff.ops.primitives.indexed import Gather, Nonzero, Scatter, checked_index
from samediff.ops.primitives.movement import Slice, assume, broadcast, positions, reshape, transpose
from samediff.ops.primitives.sources import measure

if TYPE_CHECKING:
    from samediff.core.graph import Graph
    from samediff.variable import SDVariable

_SLICE = "slice"  # Python's slices do not hash, so one travels as (_SLICE, start, stop, step)


def true_positions(mask: SDVariable) -> list[SDVariable]:
    """For each axis of `mask`, a LONG vector with the coordinates of the true elements."""
    flat = mask.reshape(-1)
    remaining = Nonzero(measure(mask.graph.owner.math.countNonZero(flat)))(flat)
    coordinates: list[SDVariable] = []
    for size in mask.getShape()[:0:-1]:
        coordinates.insert(0, remaining % size)
        remaining = remaining // size
    return [remaining, *coordinates]


def index(x: SDVariable, key: Any) -> SDVariable:
    """`x[key]`."""
    entries = [_entry(x.graph, each) for each in (key if isinstance(key, tuple) else (key,))]
    sd = x.graph.owner
    return sd._gather_at(x, *entries) if any(isinstance(e, Variable) for e in entries) else sd._slice_at(x, *entries)


def _entry(graph: Graph, entry: Any) -> Any:
    if isinstance(entry, slice):
        return _SLICE, entry.start, entry.stop, entry.step
    if entry is None or entry is ... or (isinstance(entry, (int, np.integer, Size)) and not is_flag(entry)):
        return entry
    if isinstance(entry, (list, tuple, range)) and not entry:
        entry = np.zeros(0, np.int64)
    is_array = isinstance(entry, (bool, Variable, list, tuple, range)) or hasattr(entry, "__array__")
    variable = as_variable(graph, computed_condition(entry)) if is_array else None
    if variable is None or variable.dataType().is_float:
        raise OutOfRangeError(f"an index is an integer, a slice, None, ..., or an integer or BOOL array; not {entry!r}")
    return variable


def _within_reach(number: Dim) -> Dim:
    """A bound or a step, cut to what is still beyond any axis but cannot overflow 64-bit arithmetic on sizes."""
    return max(-(2**60), min(number, 2**60)) if isinstance(number, int) else number


def _bound(graph: Graph, bound: Any, size: Dim, backwards: bool) -> Dim:
    """One end of a slice as a position counted from the front, not yet clipped."""
    if isinstance(bound, graph.variable_type) and known_value(bound) is None:
        position = cast(bound, DataType.LONG).reshape(())
        position = graph.owner.where(position < 0, position + size, position)
        return measure(graph.owner.scalarMax(position + backwards, 0)) - backwards
    value = _within_reach(one_size(bound))
    if never_negative(value) or not never_negative(-value):
        graph.require(Requirement(value, ">=", 0, "the computed bound {} of a slice must not be negative"))
        return value
    graph.require(Requirement(-value, ">=", 1, "a slice counts {} elements from the end"))
    return size + value


def slice_range(graph: Graph, size: Dim, start: Any, stop: Any, step: Any) -> tuple[Dim, int, Dim]:
    """The first position, the step and the length of a Python slice of an axis."""
    step = int(_within_reach(one_integer(1 if step is None else step)))
    if step == 0:
        raise ShapeError("the step of a slice cannot be 0")
    first, end = (None if each is None else _bound(graph, each, size, step < 0) for each in (start, stop))
    if step > 0:
        first = 0 if first is None else maximum(first, 0)
        span = (size if end is None else minimum(end, size)) - first
    else:
        first = size - 1 if first is None else minimum(first, size - 1)
        span = first - (-1 if end is None else maximum(end, -1))
    return tidy(first), step, manageable(graph, ceil_divide(maximum(span, 0), abs(step)))


def _point(graph: Graph, position: Dim, size: Dim) -> Dim:
    behind = never_negative(-position - 1)
    complaint = f"index {position} is out of range for size {{}}"
    graph.require(Requirement(size, ">=", -position if behind else position + 1, complaint, OutOfRangeError))
    if not behind:
        graph.require(Requirement(position, ">=", 0, "the computed index {} is negative", OutOfRangeError))
    return position + size if behind else position


def _axes_taken(entry: Any) -> int:
    if isinstance(entry, Variable) and entry.dataType() is DataType.BOOL:
        return len(entry.getShape())
    return 0 if entry is None or entry is ... else 1


class _Selection:
    """An index, resolved against a shape: a strided window, then arrays of positions on some of its axes."""

    def __init__(self, x: SDVariable, entries: Sequence[Any]) -> None:
        graph, shape = x.graph, x.getShape()
        spare = len(shape) - sum(map(_axes_taken, entries))
        if spare < 0 or entries.count(...) > 1:
            raise OutOfRangeError(f"too many indices for rank {len(shape)}" if spare < 0 else "an index takes one ...")
        advanced = any(isinstance(entry, Variable) for entry in entries)
        self.ranges: list[tuple[Dim, int, Dim]] = []
        self.shape: list[Dim] = []  # of the window, with points dropped and new axes put in
        self.arrays: dict[int, SDVariable] = {}
        places = []
        for place, entry in enumerate([*entries] if ... in entries else [*entries, ...]):
            rest = shape[len(self.ranges) :]
            if entry is None:
                self.shape.append(1)
            elif entry is ...:
                self._whole(rest[:spare])
            elif isinstance(entry, tuple):
                self.ranges.append(slice_range(graph, rest[0], *entry[1:]))
                self.shape.append(self.ranges[-1][2])
            elif isinstance(entry, graph.variable_type):
                self._array(entry, rest[: _axes_taken(entry)])
                places.append(place)
            else:
                self.ranges.append((_point(graph, entry, rest[0]), 1, 1))
                places.extend([place] if advanced else [])
            if places == [place]:
                self.place = min(self.arrays, default=len(self.shape))
        # As in NumPy, the axes of the index arrays go first unless the arrays stand side by side.
        if not places or places[-1] - places[0] >= len(places):
            self.place = 0

    def _whole(self, sizes: Sequence[Dim]) -> None:
        self.ranges += [(0, 1, size) for size in sizes]
        self.shape += sizes

    def _array(self, entry: SDVariable, sizes: tuple[Dim, ...]) -> None:
        is_mask = entry.dataType() is DataType.BOOL
        for own, size in zip(entry.getShape(), sizes, strict=True) if is_mask else ():
            entry.graph.require(Requirement(own, "==", size, "a mask of size {} meets an axis of {}", OutOfRangeError))
        arrays = true_positions(assume(entry, sizes)) if is_mask else [checked_index(entry, sizes[0])]
        self.arrays.update(enumerate(arrays, len(self.shape)))
        self._whole(sizes)
        self.shape += [] if sizes else [1]

    def window(self) -> Slice:
        starts, steps, sizes = zip(*self.ranges, strict=True) if self.ranges else ((), (), ())
        return Slice(starts, steps, sizes)

    def order(self, indices: Sequence[SDVariable]) -> list[int]:
        """The permutation from a `Gather`'s axes to those of the result."""
        count = len(indices[0].getShape())
        rest = range(count, count + len(self.shape) - len(self.arrays))
        return [*rest[: self.place], *range(count), *rest[self.place :]]

    def read(self, x: SDVariable) -> SDVariable:
        view = reshape(self.window()(x), self.shape)
        if not self.arrays:
            return view
        try:
            indices = same_shape(*self.arrays.values())
        except ShapeError as error:
            raise OutOfRangeError(f"the index arrays do not fit together: {error}") from None
        return transpose(Gather(tuple(self.arrays))(view, *indices), self.order(indices))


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

    @op("strided_slice")
    def _slice_at(self, x: SDVariable, *entries: Any) -> SDVariable:
        return _Selection(x, entries).read(x)

    @op("gather")
    def _gather_at(self, x: SDVariable, *entries: Any) -> SDVariable:
        return _Selection(x, entries).read(x)

    @op("gather")
    def gather(self, df: SDVariable, indices: Operand, axis: int = 0) -> SDVariable:
        """`np.take(df, indices, axis)`. Gradients of repeated indices add up.

        >>> sd.gather([10, 20, 30], [2, 0, -1]).eval()
        array([30, 10, 30])
        """
        whole = (_SLICE, None, None, None)
        return self._gather_at(df, *[whole] * one_axis(axis, len(df.getShape())), lift_indices(self.graph, indices))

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
        dtype = number_type(dtype) if mode == "add" else dtype
        rows = checked_index(lift_indices(self.graph, indices), shape[one_axis(0, len(shape))])
        values = broadcast(lift(self.graph, updates, dtype), rows.getShape() + without(shape, [0]))
        return Scatter((0,), mode)(cast(ref, dtype), values, rows)

    @op("scatter_add")
    def scatterAdd(self, ref: SDVariable, indices: Operand, updates: Operand) -> SDVariable:
        """A copy of `ref` with `updates` added to the rows at `indices`. Repeated indices accumulate.

        >>> sd.scatterAdd([0, 0, 0], [1, 1], [5, 6]).eval()
        array([ 0, 11,  0])
        """
        return self._scatter("add", ref, indices, updates)

    @op("scatter_update")
    def scatterUpdate(self, ref: SDVariable, indices: Operand, updates: Operand) -> SDVariable:
        """A copy of `ref` with the rows at `indices` set to `updates`. The last of a repeated index wins."""
        return self._scatter("set", ref, indices, updates)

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
