"""Users' names and tables as lines of text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

# Control characters, line separators, the marks that reverse what follows, and what XML or UTF-8 cannot hold.
_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# A longer cell overflows its column. Padding every row to it would make the table quadratic in size.
_WIDEST_COLUMN = 60


def visible(text: str) -> str:
    """`text` on one line, with what cannot be shown spelled as Python spells it."""
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    """Such as "1 op" or "5,000 ops"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int) -> str:
    """Such as "'a', 'b' and 3 more"."""
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")


def table(lines: Iterable[Sequence[Any]], align: str = "<", rule: bool = False) -> str:
    """Cells in columns, with floats to four digits. `rule` underlines the first line.

    `align` has `<` or `>` for each column, and its last holds for the rest.
    """
    cells = [[f"{cell:#.4g}" if isinstance(cell, float) else visible(str(cell)) for cell in line] for line in lines]
    columns = []
    for number, column in enumerate(zip(*cells, strict=True)):
        lengths, left = list(map(_length, column)), align[min(number, len(align) - 1)] == "<"
        width = max((length for length in lengths if length <= _WIDEST_COLUMN), default=0)
        gaps = (" " * (width - length) for length in lengths)
        heading, *rest = (cell + gap if left else gap + cell for cell, gap in zip(column, gaps, strict=True))
        columns.append([heading, *["-" * width] * rule, *rest])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _length(text: str) -> int:
    """In the cells of a terminal, of which a Chinese character takes two and an accent none."""
    if text.isascii():
        return len(text)
    import wcwidth

    return int(wcwidth.wcswidth(text))
