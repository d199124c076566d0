"""Times, sizes and tables as text."""

from __future__ import annotations

from collections.abc import Sequence

from samediff.drawing.text import visible

_WIDEST_COLUMN = 60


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


def table(lines: Sequence[Sequence[str]], numbers: int) -> str:
    """Cells in columns, of which the first `numbers` are set right. A very long cell overflows."""
    cells = [list(map(visible, line)) for line in lines]
    widths = [max(len(cell) for cell in column if len(cell) <= _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    pads = [str.rjust] * numbers + [str.ljust] * (len(widths) - numbers)
    return "\n".join(
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True)).rstrip()
        for line in cells
    )
