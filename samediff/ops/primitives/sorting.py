"""The primitive that sorts. It gives only the order; a gather then moves the elements, and has the gradient."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from samediff.core.dtypes import Array, DataType
from samediff.core.shapes import LongShapeDescriptor
from samediff.ops.primitives.base import Primitive


def _by_rank_then_position(ranks: Array, places: Array) -> Any:
    """`places` in the order of `ranks`, both below 2**32. Packed into one word, they take NumPy's vector sort."""
    packed = ranks.astype(np.uint64) << np.uint64(32) | places.view(np.uint64)
    packed.sort()
    packed &= np.uint64(2**32 - 1)
    return packed.view(np.int64)


@dataclass(frozen=True)
class ArgSort(Primitive):
    """The LONG positions that put the last axis in ascending order. Ties keep their order, and NaN goes last."""

    def infer(self, *inputs: LongShapeDescriptor) -> LongShapeDescriptor:
        return LongShapeDescriptor(inputs[0].shape, DataType.LONG)

    def compute(self, *arrays: Any) -> Any:
        # NumPy's stable sort of wide types is several times slower than its unstable one with the ties mended.
        (x,) = arrays
        if x.size < 512 or x.itemsize <= 2 or x.shape[-1] >= 2**32:
            return np.argsort(x, stable=True)
        places = np.arange(x.shape[-1])
        if x.dtype.kind != "f" and int(x.max()) - int(x.min()) < 2**32:
            return _by_rank_then_position((x - x.min()).view(f"u{x.itemsize}"), places)
        if x.dtype == np.float32:
            bits = np.where(x == x, x + 0, np.nan).view(np.int32)  # one zero and one NaN
            return _by_rank_then_position((bits ^ (bits >> 31 | np.int32(-(2**31)))).view(np.uint32), places)
        order = np.argsort(x)
        ranked = np.take_along_axis(x, order, -1)
        rises = (ranked[..., 1:] != ranked[..., :-1]) & (ranked[..., :-1] == ranked[..., :-1])
        return order if rises.all() else _by_rank_then_position(np.insert(rises, 0, False, -1).cumsum(-1), order)
