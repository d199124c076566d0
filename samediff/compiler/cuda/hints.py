"""Rough values for unknown sizes. They choose a schedule, and the code is right for any sizes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from samediff.compiler.statements import extent
from samediff.core.sizes import Atom, Dim, product, substitute, unknowns

_FROM_DATA = 1 << 14  # a size that is found in mid-run may be large, so it is never left to one block


def size_class(size: int) -> int:
    """64 for sizes up to 256, 1,024 for those up to 4,096, and so on: one schedule serves each class."""
    typical = 64
    while size > 4 * typical:
        typical *= 16
    return typical


def power_below(count: int) -> int:
    """The largest power of two that is at most `count`, or 1."""
    return 1 << max(count, 1).bit_length() - 1


def power_above(count: int) -> int:
    """The least power of two that is at least `count`."""
    return 1 << max(count - 1, 0).bit_length()


class Hints:
    """Called with a size, gives a guess at it that is at least 1."""

    def __init__(self, typical: Mapping[Atom, int]) -> None:
        self._typical = typical
        self._guesses: dict[Dim, int] = {}

    def __call__(self, size: Dim) -> int:
        if size not in self._guesses:
            values = {atom: self._typical.get(atom, _FROM_DATA) for atom in unknowns(size)}
            self._guesses[size] = max(1, int(substitute(size, values)))
        return self._guesses[size]

    def count(self, axes: Iterable[Atom]) -> int:
        """A guess at the number of indices of some axes."""
        return self(product(map(extent, axes)))
