"""A normal form for the sizes that slicing and joining make of one unknown size: piecewise linear functions."""

from __future__ import annotations

import itertools

from samediff.core.sizes import Atom, Dim, atoms, complexity, maximum, substitute, terms_of, unknowns


def tidy(size: Dim) -> Dim:
    """`size` as `a + b * n` plus multiples of `max(n - k, 0)`, if it is such a function of one unknown `n`."""
    if complexity(size) <= 3 or len(unknowns(size)) != 1:
        return size
    (unknown,) = unknowns(size)
    bends = _bends(size, unknown)
    if bends is None:
        return size

    def at(n: int) -> Dim:
        return substitute(size, {unknown: n})

    n = unknown.size()
    return (
        at(0) + (at(1) - at(0)) * n + sum((at(k + 1) - 2 * at(k) + at(k - 1)) * maximum(n - k, 0) for k in bends if k)
    )


def _bends(size: Dim, unknown: Atom) -> set[int] | None:
    """Values of the unknown between and beyond which `size` is linear, or None if there are none such."""
    found = {0}
    if any(len(monomial) > 1 for monomial, _ in terms_of(size)):
        return None
    for atom in atoms(size):
        inner = [_bends(argument, unknown) for argument in atom.arguments()]
        if atom.kind == "div" or None in inner:
            return None
        starts = {start for each in inner for start in each or ()}
        found |= starts
        for start, (first, second) in itertools.product(starts, itertools.combinations(atom.arguments(), 2)):
            # Where the two lines that leave this point would cross.
            gap, next_gap = (int(substitute(first - second, {unknown: n})) for n in (start, start + 1))
            if gap * (next_gap - gap) < 0:
                found |= {start + gap // (gap - next_gap), start + gap // (gap - next_gap) + 1}
    return found
