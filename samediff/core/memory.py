"""Memory: arrays aligned for vector code, telling when one may be written over, and the cycle collector."""

import gc
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from samediff.core.dtypes import Array

ALIGNMENT = 64
LARGE = 1 << 14  # bytes from which alignment repays the cost of arranging it


def _block(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Array, int]:
    """Bytes for an array, and the first of them that starts a cache line."""
    block = np.empty(math.prod(shape) * dtype.itemsize + ALIGNMENT, np.uint8)
    return block, -block.ctypes.data % ALIGNMENT


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An uninitialised array that starts on a cache line."""
    return np.ndarray(shape, dtype, *_block(shape, dtype))


class Recycler:
    """Hands out aligned arrays, using again the memory of one that its owner has let go.

    Fresh memory costs a page fault for every page, which can take longer than computing what goes in it.
    """

    def __init__(self) -> None:
        self._blocks: list[Array] = []
        self._offsets: list[int] = []
        self._shape: tuple[int, ...] = ()

    def take(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """An uninitialised array that nothing else can see."""
        if shape != self._shape:
            self._blocks, self._offsets, self._shape = [], [], shape
        for position, offset in enumerate(self._offsets):
            if references(self._blocks, position) == ALONE:
                return np.ndarray(shape, dtype, self._blocks[position], offset)
        block, offset = _block(shape, dtype)
        # A loop holds one result while the next is computed, so two are enough.
        self._blocks, self._offsets = [*self._blocks[-1:], block], [*self._offsets[-1:], offset]
        return np.ndarray(shape, dtype, block, offset)


def stored_copy(array: Array) -> Array:
    """A copy for the graph to keep."""
    if array.nbytes < LARGE:
        return array.copy()
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def references(holder: list[Array], position: int) -> int:
    """A count that exceeds `ALONE` if anything but `holder` can see the memory of one of its arrays."""
    views = 0 if holder[position].base is None else sys.getrefcount(holder[position].base) - _BASE_ALONE
    return sys.getrefcount(holder[position]) + views


_probe = [aligned_empty((), np.dtype(np.uint8))]
_BASE_ALONE = sys.getrefcount(_probe[0].base)
ALONE = references(_probe, 0)


@contextmanager
def paused_collector() -> Iterator[None]:
    """Hold off the cycle collector, which would scan a large graph again and again as a pass allocates."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
