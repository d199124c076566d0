"""Finding the largest elements of each row without sorting it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from samediff.core.dtypes import Array, DataType
from samediff.core.shapes import LongShapeDescriptor
from samediff.core.sizes import Dim
from samediff.ops.primitives.base import Primitive


@dataclass(frozen=True)
class TopPositions(Primitive):
    """The LONG positions of the `count` largest elements in each row of a matrix, which has at least that many.

    They are ascending, or with `ranked` the largest comes first. NaN is largest, and of equals the first wins.
    """

    count: Dim
    ranked: bool

    def infer(self, *inputs: LongShapeDescriptor) -> LongShapeDescriptor:
        return LongShapeDescriptor((inputs[0].shape[0], self.count), DataType.LONG)

    def compute(self, *arrays: Any) -> Any:
        (x,), count = arrays, int(self.count)
        if not count or not x.size:
            return np.zeros((len(x), count), np.int64)
        flat = np.flatnonzero(_chosen(x, count)).reshape(-1, count)
        if self.ranked:
            # A stable sort of the reversed row, reversed again, descends and keeps equals in their order.
            flat = flat[:, ::-1]
            flat = np.take_along_axis(flat, np.argsort(x.ravel()[flat], kind="stable")[:, ::-1], 1)
        return flat - np.arange(0, x.size, x.shape[1])[:, None]


def _chosen(x: Array, count: int) -> Any:
    """Whether each element is among the `count` largest of its row."""
    least = np.partition(x, -count)[:, -count, None]
    chosen = ~(x < least)
    if np.count_nonzero(chosen) > len(x) * count:
        crowded = np.count_nonzero(chosen, 1) > count
        x, least = x[crowded], least[crowded]
        tied = (x == least) | ((x != x) & (least != least))
        above = chosen[crowded] & ~tied & (least == least)
        chosen[crowded] = above | (tied & (tied.cumsum(1) <= count - above.sum(1, keepdims=True)))
    return chosen
