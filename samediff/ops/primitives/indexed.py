"""Primitives that move elements by indices which come from data, and the check that makes that safe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.core.dtypes import DataType
from samediff.core.errors import DataTypeError, OutOfRangeError, SameDiffError
from samediff.core.shapes import LongShapeDescriptor, without
from samediff.core.sizes import Dim
from samediff.ops.primitives.base import Primitive
from samediff.ops.primitives.elementwise import cast
from samediff.ops.primitives.movement import full, full_like, positions, reshape
from samediff.ops.primitives.reduction import reduce

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _to_front(array: Any, axes: Sequence[int]) -> Any:
    return array.transpose([*axes, *(axis for axis in range(array.ndim) if axis not in axes)])


@dataclass(frozen=True)
class Gather(Primitive):
    """Reads the first input at one LONG index for each of `axes`.

    The indices have one shape and are in range. The result has their axes, then the input's other axes.
    """

    axes: tuple[int, ...]

    def infer(self, *inputs: LongShapeDescriptor) -> LongShapeDescriptor:
        return LongShapeDescriptor(inputs[1].shape + without(inputs[0].shape, self.axes), inputs[0].dataType)

    def compute(self, *arrays: Any) -> Any:
        return _to_front(arrays[0], self.axes)[arrays[1:]]

    def gradient(self, position: int, grad: SDVariable, result: SDVariable, *inputs: SDVariable) -> SDVariable:
        return Scatter(self.axes, "add")(full_like(inputs[0], 0), grad, *inputs[1:])


@dataclass(frozen=True)
class Scatter(Primitive):
    """The first input with the second written (`"set"`) or added (`"add"`) where a `Gather` would read.

    Repeated indices apply in turn.
    """

    axes: tuple[int, ...]
    mode: str

    def compute(self, *arrays: Any) -> Any:
        return self.compute_into(np.array(arrays[0], order="C"), *arrays[1:])

    def compute_into(self, result: Any, updates: Any, *indices: Any) -> Any:
        """The kernel for a first input that may be overwritten."""
        target = _to_front(result, self.axes)
        if self.mode == "set":
            # Flat, because NumPy walks an index of several axes in the order of its memory.
            flat = tuple(np.ravel(index) for index in indices)
            target[flat] = np.reshape(updates, flat[0].shape + target.shape[len(flat) :])
        else:
            np.add.at(target, indices, updates)
        return result

    def gradient(self, position: int, grad: SDVariable, result: SDVariable, *inputs: SDVariable) -> SDVariable:
        base, updates, *indices = inputs
        if position == 0:
            return grad if self.mode == "add" else self(grad, full_like(updates, 0), *indices)
        gathered = Gather(self.axes)(grad, *indices)
        if self.mode == "add":
            return gathered
        # Of the writes to one place only the last counts: find it by scattering their numbers.
        shape, graph = indices[0].getShape(), grad.graph
        numbers = positions(graph, shape, range(len(shape)))
        front = tuple(range(len(self.axes)))
        places = full(graph, tuple(base.getShape()[axis] for axis in self.axes), 0, DataType.LONG)
        last = Gather(front)(Scatter(front, "set")(places, numbers, *indices), *indices).eq(numbers)
        spread = shape + (1,) * (len(updates.getShape()) - len(shape))
        return graph.owner.where(reshape(last, spread), gathered, 0)


@dataclass(frozen=True)
class Nonzero(Primitive):
    """The flat positions of the true elements, of which there are `count`."""

    count: Dim

    def infer(self, *inputs: LongShapeDescriptor) -> LongShapeDescriptor:
        return LongShapeDescriptor((self.count,), DataType.LONG)

    def compute(self, *arrays: Any) -> Any:
        return np.flatnonzero(arrays[0]).astype(np.int64, copy=False)


@dataclass(frozen=True)
class Check(Primitive):
    """The first input, if the second, a BOOL scalar, holds. If not, further scalars fill in `complaint`."""

    complaint: str
    error: type[SameDiffError]

    def compute(self, *arrays: Any) -> Any:
        value, holds, *details = arrays
        if not holds:
            raise self.error(self.complaint.format(*details))
        return value

    def gradient(self, position: int, grad: SDVariable, result: SDVariable, *inputs: SDVariable) -> SDVariable | None:
        return grad if position == 0 else None


def checked_index(index: SDVariable, size: Dim, wrap: bool = True) -> SDVariable:
    """`index` as LONG positions in `range(size)`, or an error when run. With `wrap`, -1 is the last."""
    dtype = index.dataType()
    if not dtype.is_integer:
        raise DataTypeError(f"indices must be integers, not {dtype}")
    sd = index.graph.owner
    wrap = wrap and dtype.kind == "i"
    index = cast(index, DataType.LONG)
    axes = range(len(index.getShape()))
    least, greatest = (reshape(reduce(kind, index, axes), ()) for kind in ("min", "max"))
    limit = full_like(least, size)
    fits = (greatest < limit) & (least >= (-limit if wrap else 0))
    culprit = cast(sd.where(greatest < limit, least, greatest), dtype)
    check = Check("index {} is out of range for size {}", OutOfRangeError)
    return check(sd.where(index < 0, index + limit, index) if wrap else index, fits, culprit, limit)
