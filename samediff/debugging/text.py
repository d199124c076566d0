"""Times, sizes and arrays as text."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from samediff.core.dtypes import Array, DataType
from samediff.core.shapes import shape_text
from samediff.core.text import counted

_FEW = 8


def seconds_text(seconds: float) -> str:
    """Such as `1.25 ms`."""
    return _scaled(seconds * 1e9, ("ns", "µs", "ms", "s"))


def bytes_text(count: int) -> str:
    """Such as `65.5 kB`."""
    return _scaled(count, ("B", "kB", "MB", "GB"))


def _scaled(amount: float, units: Sequence[str]) -> str:
    power = next((power for power in range(len(units)) if amount < 999.5 * 1000**power), len(units) - 1)
    amount /= 1000**power
    return f"{amount:.{0 if amount >= 99.95 or not power else 1 if amount >= 9.995 else 2}f} {units[power]}"


def array_text(array: Array) -> str:
    """The dtype and shape, with the elements if they are few, and otherwise their range."""
    head = f"{DataType.of(array.dtype)} {shape_text(array.shape)}"
    values = array.astype(float) if DataType.of(array.dtype).is_float else array
    if array.size <= _FEW:
        return f"{head} {' '.join(np.array2string(values, threshold=_FEW, precision=6, separator=', ').split())}"
    finite = values[np.isfinite(values)]
    counts = {"nan": np.isnan(values).sum(), "infinite": np.isinf(values).sum(), "zero": (values == 0).sum()}
    parts = [f"from {finite.min():.6g} to {finite.max():.6g}"] if finite.size else []
    return f"{head} " + ", ".join(parts + [f"{count:,} {kind}" for kind, count in counts.items() if count])


def elements_text(chosen: Array, first: tuple[int, ...]) -> str:
    """Such as ` at [0, 2], and in 4 more elements`. Nothing for a scalar."""
    more = int(chosen.sum()) - 1
    return (f" at {list(first)}" if first else "") + (f", and in {counted(more, 'more element')}" if more else "")
