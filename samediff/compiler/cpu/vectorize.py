"""Chooses the loops of a nest: which axes merge, which one runs in the lanes of a vector, and how wide."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from samediff.compiler.cpu.target import Target
from samediff.compiler.expressions import Access, Expr, walk
from samediff.compiler.fusion import Nest
from samediff.compiler.statements import estimate, extent
from samediff.core.sizes import Atom, Dim, linear_in, unknowns


class Loops(NamedTuple):
    """How to run a nest."""

    spans: dict[Atom, list[Atom]]  # each loop, outermost first, with the axes that it covers
    vector: Atom | None
    lanes: int
    unroll: int  # vectors for each turn of the vector loop
    cost: float  # roughly the instructions for the whole nest


def _sizes_in(expressions: Sequence[Expr], targets: Sequence[Access] = ()) -> Iterator[Dim]:
    for access in (*targets, *(each.detail for each in expressions if each.op == "load")):
        yield from (access.position, *access.guards)
    for each in expressions:
        yield from each.detail if each.op == "inside" else [each.detail] if each.op == "index" else ()


def slope(access: Access, axis: Atom) -> Dim | None:
    """How far the access moves for each step along `axis`, if that is steady."""
    if access.offset and any(axis in unknowns(size) for size in _sizes_in(list(walk(access.offset)))):
        return None
    parts = linear_in(access.position, axis)
    return parts[0] if parts else None


def _merged(nest: Nest) -> dict[Atom, list[Atom]]:
    """Neighbouring axes become one loop where every index runs on from the inner into the outer."""
    sizes = {size for store in nest.stores for size in _sizes_in(store.expressions, [store.target])}
    apart = nest.stores[0].ordered

    def runs_on(size: Dim, outer: Atom, inner: Atom) -> bool:
        coarse, fine = linear_in(size, outer), linear_in(size, inner)
        return bool(coarse and fine and coarse[0] == fine[0] * extent(inner))

    spans = {axis: [axis] for axis in nest.axes}
    for outer, inner in pairwise(nest.axes):
        alike = (outer in nest.reduced) == (inner in nest.reduced) and outer not in apart and inner not in apart
        if alike and all(runs_on(size, outer, inner) for size in sizes):
            spans[inner][:0] = spans.pop(outer)
    return spans


def choose_loops(nest: Nest, target: Target, block: int | None = None) -> Loops:
    """The cheapest way found to run a nest, on `block` rows at a time if that is given."""
    spans = _merged(nest)
    accesses = list(dict.fromkeys(nest.accesses()))
    dtypes = {each.dtype for store in nest.stores for each in store.expressions if each.op not in ("index", "const")}
    dtypes |= {store.value.dtype for store in nest.stores}
    widest = max(dtype.width() for dtype in {dtype for dtype in dtypes if dtype.is_float} or dtypes)
    work = sum(store.cost for store in nest.stores)
    reductions = sum(bool(store.reduced) for store in nest.stores)
    sizes = {axis: max(1, estimate(extent(axis))) for axis in nest.axes}
    if block and nest.axes:
        sizes[nest.axes[0]] = block
    counts = {axis: math.prod(map(sizes.__getitem__, span)) for axis, span in spans.items()}
    total = math.prod(counts.values())
    best = Loops(spans, None, 1, 1, total * work)
    for axis in reversed(spans):
        if axis in nest.stores[0].ordered:
            continue
        lanes = min(target.vector_bytes // max(widest, 2), 1 << max(1, (counts[axis] - 1).bit_length()))
        vectors = total / counts[axis] * math.ceil(counts[axis] / lanes)
        cost = vectors * (work + 2 * lanes * sum(slope(access, axis) not in (0, 1, -1) for access in accesses))
        if axis in nest.reduced:
            outputs = math.prod(count for other, count in counts.items() if other not in nest.reduced)
            cost += outputs * reductions * 3 * math.log2(lanes)
        if cost < best.cost:
            best = Loops(spans, axis, lanes, _unroll(work, reductions, axis in nest.reduced), cost)
    # Kept axes go outside, so that a reduction stays in registers; the vector axis goes last among its like.
    order = sorted(spans, key=lambda axis: (axis in nest.reduced, axis == best.vector))
    return best._replace(spans={axis: spans[axis] for axis in order})


def _unroll(work: int, reductions: int, across_lanes: bool) -> int:
    """Independent vectors hide the latency of a running total, or of a long polynomial."""
    if reductions and work <= 40 and (across_lanes or reductions <= 3):
        return 4
    return 2 if work <= 100 and (reductions or work > 20) else 1
