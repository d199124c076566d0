"""The largest elements along the last axis."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from samediff.core.dtypes import DataType
from samediff.core.errors import ShapeError
from samediff.core.shapes import Requirement
from samediff.core.sizes import Dim, product
from samediff.ops.base.sorting import take_along
from samediff.ops.integers import Integers, one_size
from samediff.ops.namespace import Namespace, op
from samediff.ops.primitives.elementwise import STOP_GRADIENT, cast
from samediff.ops.primitives.movement import Concat, narrow, positions, reshape
from samediff.ops.primitives.reduction import ArgReduce, reduce
from samediff.ops.primitives.selection import TopPositions

if TYPE_CHECKING:
    from samediff.variable import SDVariable

_BLOCK = 16  # elements; the least for which a native pass over blocks repays itself


def _top_positions(x: SDVariable, k: Dim, ranked: bool) -> SDVariable:
    """`TopPositions`, with the work on long rows done by native code."""
    rows, length = x.getShape()
    if k == 1:
        return ArgReduce("max", (1,))(x)
    if not isinstance(k, int) or not isinstance(length, int) or not 0 < 4 * _BLOCK * k <= length:
        return TopPositions(k, ranked)(x)
    # The k largest lie in the k blocks with the largest maxima, or in what is left after the last block.
    width = max(_BLOCK, 1 << math.isqrt(length // k).bit_length() - 1)
    count = length // width
    peaks = reduce("max", reshape(narrow(x, 1, 0, count * width), (rows, count, width)), [2])
    blocks = reshape(TopPositions(k, False)(reshape(peaks, (rows, count))), (rows, k, 1))
    places = reshape(blocks * width + positions(x.graph, (width,), [0]), (rows, k * width))
    if length % width:
        places = Concat(1)(places, positions(x.graph, (rows, length % width), [1]) + count * width)
    return take_along(places, TopPositions(k, ranked)(take_along(x, places, 1)), 1)


class Selection(Namespace):
    """Choosing elements by their size."""

    @op("top_k")
    def topK(self, input: SDVariable, k: Integers | float, sorted: bool = True) -> list[SDVariable]:
        """`[values, positions]` of the `k` largest elements along the last axis; the positions are INT.

        The largest comes first if `sorted`; otherwise they keep their order. Of equal elements the first wins,
        and NaN counts as largest. A fractional `k` is truncated.

        >>> values, positions = sd.nn.topK([3.0, 1.0, 4.0, 1.5], 2)
        >>> values.eval(), positions.eval()
        (array([4., 3.]), array([2, 0], dtype=int32))
        """
        if not input.getShape():
            raise ShapeError("a scalar has no axis to choose along")
        *leading, length = input.getShape()
        count = one_size(int(k) if isinstance(k, float) and math.isfinite(k) else k)
        self.graph.require(Requirement(count, ">=", 0, "k must not be negative, but is {}"))
        self.graph.require(Requirement(length, ">=", count, "the last axis has {} elements, fewer than k, which is {}"))
        rows = reshape(input, (product(leading), length))
        keys = STOP_GRADIENT(cast(rows, rows.dataType().working))
        places = _top_positions(keys, count, bool(sorted))
        return [reshape(each, (*leading, count)) for each in (take_along(rows, places, 1), cast(places, DataType.INT))]
