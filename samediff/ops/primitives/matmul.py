"""The matrix product."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.core.dtypes import Array
from samediff.core.errors import ShapeError
from samediff.core.shapes import LongShapeDescriptor
from samediff.ops.primitives.base import Primitive
from samediff.ops.primitives.movement import (
    transpose,
)

if TYPE_CHECKING:
    from samediff.variable import SDVariable


@dataclass(frozen=True)
class MatMul(Primitive):
    """The product of matrices on the last two axes. The leading axes of the two inputs are equal.

    `guard` is the position of an input that is a gradient. As with `chain`, its zeros beat the other's
    infinities and NaNs.
    """

    guard: int | None = None

    def turned(self) -> MatMul:
        """The primitive for the transposed inputs in the other order."""
        return MatMul(None if self.guard is None else 1 - self.guard)

    def infer(self, *inputs: LongShapeDescriptor) -> LongShapeDescriptor:
        left, right = inputs
        if left.shape[:-2] != right.shape[:-2] or left.shape[-1] != right.shape[-2]:
            raise ShapeError(f"cannot multiply {left} by {right}")
        return LongShapeDescriptor(left.shape[:-1] + right.shape[-1:], left.dataType)

    def compute(self, *arrays: Any) -> Any:
        left, right = arrays
        result = left @ right
        if self.guard is None or not result.size or not np.isnan(result.min()):
            return result
        guarded = _guarded_product(left, right) if self.guard == 0 else _guarded_product(right.mT, left.mT).mT
        return np.where(np.isnan(result), guarded, result)

    def gradient(self, position: int, grad: SDVariable, result: SDVariable, *inputs: SDVariable) -> SDVariable:
        left, right = inputs
        return MatMul(0)(grad, swap_last(right)) if position == 0 else MatMul(1)(swap_last(left), grad)


def _guarded_product(grad: Array, slope: Array) -> Any:
    def meet(first: Array, second: Array) -> Any:
        return first.astype(np.float32) @ second.astype(np.float32) > 0

    # An infinity leaves its sign behind, since 0 in its place would make NaN of an infinite gradient.
    total = grad @ np.nan_to_num(slope, nan=0, posinf=1, neginf=-1)
    for infinity in (np.inf, -np.inf):
        total[meet(grad > 0, slope == infinity) | meet(grad < 0, slope == -infinity)] += infinity
    total[meet(grad != 0, np.isnan(slope))] = np.nan
    return total


def swap_last(x: SDVariable) -> SDVariable:
    """`x` with its last two axes exchanged."""
    rank = len(x.getShape())
    return transpose(x, [*range(rank - 2), rank - 1, rank - 2])
