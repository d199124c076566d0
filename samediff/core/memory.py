"""Memory: arrays aligned for vector code, telling when one may be written over, and the cycle collector."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from samediff.core.dtypes import Array

ALIGNMENT = 64
LARGE = 1 << 14  # bytes from which alignment repays the cost of arranging it


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An uninitialised array that starts on a cache line."""
    size = dtype.itemsize
    for each in shape:
        size *= each
    block = np.empty(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, block, -block.ctypes.data % ALIGNMENT)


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
