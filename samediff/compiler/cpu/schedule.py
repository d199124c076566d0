"""Schedules kernels for the CPU: blocks of rows that fit the cache, and a share of the blocks for each thread."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from samediff.compiler.cpu.layout import BEGIN, LATER, SHARE
from samediff.compiler.cpu.packing import (
    Packing,
    choose_tile,
    with_packing,
)
from samediff.compiler.cpu.row_sums import RowSum, with_row_sums
from samediff.compiler.cpu.target import Target
from samediff.compiler.cpu.vectorize import slope
from samediff.compiler.cpu.work import SHARE_WORK, few_rows, padded, work_of
from samediff.compiler.expressions import Access, Buffer, Rewriter, constant, guarded, load
from samediff.compiler.fusion import Nest, kernels, mark_transient, nests, row_length
from samediff.compiler.rows import with_more_rows, with_rows_of_products
from samediff.compiler.statements import (
    Nested,
    Repeat,
    Sizing,
    Statement,
    Step,
    Store,
    box,
    buffers_in,
    estimate,
    extent,
)
from samediff.compiler.steady import steady_buffers, with_steady_kept
from samediff.compiler.unrolling import unrolled
from samediff.core.sizes import Dim, ceil_divide, maximum, minimum, product
from samediff.ops.primitives.reduction import accumulator, identity

_BLOCK_BYTES = 1 << 15
_PRODUCT_BLOCK_BYTES = 1 << 19
_PRODUCT_ROWS = 96  # enough to repay streaming the other input through the cache


@dataclass(eq=False)
class Blocked:
    """Nests run on one block of rows after another. Each of `shares` takes a multiple of `grain` rows.

    If there are several `parts`, the rows are too few for that. They make one block, and threads take a part of
    the columns of each wide product.
    """

    nests: list[Nest]
    rows: Dim
    block: Dim
    grain: int
    shares: Dim
    parts: Dim


Scheduled = Nest | Blocked | Step


def nests_of(step: Scheduled) -> Sequence[Nest]:
    """The nests that a step runs itself."""
    return step.nests if isinstance(step, Blocked) else [step] if isinstance(step, Nest) else []


def schedule(statements: Sequence[Statement], target: Target, watched: Sequence[Buffer] = ()) -> list[Scheduled]:
    """What to run, in order. A nest that stands alone is run whole.

    `watched` is nothing, or the stored arrays among the inputs and then their version.
    """
    prepared = list(_prepared(statements, target, steady_buffers(statements, watched[:-1]), repeated=False))
    return _schedule(with_steady_kept(prepared, watched[:-1], watched[-1]) if watched else prepared, set(), target)


def _prepared(
    statements: Sequence[Statement], target: Target, steady: set[Buffer], repeated: bool
) -> Iterator[Statement]:
    """The statements with tiny loop bodies unrolled and products packed, each weight once for a whole loop."""
    statements = list(with_row_sums(unrolled(statements) if repeated else statements, target, steady))
    for statement in with_packing(statements, target, steady):
        if isinstance(statement, Nested):
            inside = repeated or isinstance(statement, Repeat)
            kept = steady if isinstance(statement, Repeat) else set()
            statement.bodies = [list(_prepared(body, target, kept, inside)) for body in statement.bodies]
        if isinstance(statement, Repeat):
            shared = set(statement.inputs).difference(statement.outputs)
            early = [
                each
                for each in statement.bodies[0]
                if isinstance(each, Packing) and shared.issuperset(a.buffer for a in each.reads)
            ]
            early = [each for each in early if not any(isinstance(step, Sizing) for step in statement.bodies[0])]
            statement.bodies = [[each for each in statement.bodies[0] if each not in early]]
            statement.inputs = [*statement.inputs, *(each.target.buffer for each in early)]
            yield from early
        yield statement


def _schedule(statements: Sequence[Statement], outer: set[Buffer], target: Target) -> list[Scheduled]:
    parts = list(kernels(with_rows_of_products(statements)))
    # In how many kernels and other steps each buffer appears.
    spread = Counter(buffer for part in parts for buffer in buffers_in(part if isinstance(part, list) else [part]))
    steps: list[Scheduled] = []
    for part in parts:
        if isinstance(part, Nested):
            part.bodies = [_schedule(body, buffers_in([part]), target) for body in part.bodies]
        if isinstance(part, Step):
            steps.append(part)
        else:
            private = {each for each in buffers_in(part) - outer if each.role == "temporary" and spread[each] == 1}
            steps += _schedule_kernel(with_more_rows(part), private, target)
    return steps


def _schedule_kernel(kernel: list[Store], private: set[Buffer], target: Target) -> Iterator[Scheduled]:
    found = nests(kernel)
    mark_transient(found, private)
    work, first = work_of(kernel, target), kernel[0]
    sums = [store for store in kernel if isinstance(store, RowSum)]
    slight = isinstance(work, int) and work < 2 * SHARE_WORK and all(store.shares == 1 for store in sums)
    if not first.axes or first.axes[0] in first.ordered or slight:
        yield from found
        return
    rows = extent(first.axes[0])
    lengths = _row_lengths(found)
    row_bytes = maximum(
        1, sum(length * buffer.dtype.width() for buffer, length in lengths.items() if length is not None)
    )
    heights = [choose_tile(x, target).rows for x in kernel if x.product and x.matrix_axes()[1] == x.axes[0]]
    if heights:
        grain = max(heights, key=heights.count) if math.lcm(*heights) > 12 else math.lcm(*heights)
        block = (
            minimum(maximum(_PRODUCT_BLOCK_BYTES // row_bytes, _PRODUCT_ROWS // 2), 2 * _PRODUCT_ROWS) // grain * grain
        )
    else:
        # A statement over the rows alone runs them in the lanes of a vector, as does one that transposes.
        grain = 16 if estimate(row_bytes) * 16 <= 4 * _BLOCK_BYTES or any(map(_reads_columns, kernel)) else 1
        grain = grain if estimate(rows) >= 32 else 1
        block = maximum(_BLOCK_BYTES // row_bytes // 16, 1) * grain
    shares = maximum(minimum(work // SHARE_WORK, ceil_divide(rows, grain), target.threads), 1)
    few = 0 if sums else few_rows(kernel, target)
    for store in sums:
        depth = estimate(product(map(extent, store.reduced[1:])))
        block, shares = maximum(block, -(-_PRODUCT_ROWS // (depth * grain)) * grain), store.shares
    shares, parts = maximum(shares * (1 - few), 1), maximum(minimum(work // SHARE_WORK, target.threads) * few, 1)
    local = {buffer: length for buffer, length in lengths.items() if buffer in private and length is not None}
    _keep_in_cache(found, local, minimum(block, rows), shares, rows * few)
    totals = [
        _total_by_share(nest, number, shares)
        for nest in found
        for number, store in enumerate(nest.stores)
        if first.axes[0] in store.reduced and not store.product
    ]
    yield Blocked(found, rows, block, grain, shares, parts)
    yield from nests(totals)


def _reads_columns(store: Store) -> bool:
    return len(store.axes) > 1 and any(
        slope(a, store.axes[0]) == 1 and slope(a, store.axes[-1]) != 0 for a in store.reads
    )


def _row_lengths(found: list[Nest]) -> dict[Buffer, Dim | None]:
    """For each buffer in memory, the length of a row if every access keeps to its own."""
    lengths: dict[Buffer, Dim | None] = {}
    for nest in found:
        for access in nest.accesses():
            length = row_length(nest.stores[0], access)
            lengths[access.buffer] = length if lengths.get(access.buffer, length) is not None else None
    return lengths


def _keep_in_cache(found: list[Nest], lengths: dict[Buffer, Dim], block: Dim, shares: Dim, whole: Dim) -> None:
    """Shrink the buffers that never leave the kernel to one block for each share, or `whole` rows, and reuse them."""
    last = {access.buffer: nest for nest in found for access in nest.accesses()}
    scratch: dict[Buffer, Buffer] = {}
    free: dict[object, list[Buffer]] = {}

    def place(access: Access) -> Access:
        if access.buffer not in lengths:
            return access
        length = lengths[access.buffer]
        if access.buffer not in scratch:
            spare = free.get((access.buffer.dtype, length))
            size = (
                maximum(padded(block * length) * shares, whole * length)
                if whole != 0
                else padded(block * length) * shares
            )
            scratch[access.buffer] = spare.pop() if spare else Buffer(access.buffer.dtype, size)
        position = access.position - BEGIN.size() * length + SHARE.size() * padded(block * length)
        return access._replace(buffer=scratch[access.buffer], position=position)

    for nest in found:
        used = dict.fromkeys(access.buffer for access in nest.accesses() if access.buffer in lengths)
        if used:
            nest.stores = [store.rewritten(Rewriter(place=place)) for store in nest.stores]
        for buffer in used:
            if last[buffer] is nest:
                free.setdefault((buffer.dtype, lengths[buffer]), []).append(scratch[buffer])


def _total_by_share(nest: Nest, number: int, shares: Dim) -> Store:
    """Make a reduction over the rows keep a total for each share. Returns the statement that combines those."""
    store = nest.stores[number]
    assert store.combine
    result, dtype = store.target.buffer, accumulator(store.combine, store.value.dtype)
    stride = padded(result.size)
    totals = Buffer(dtype, stride * shares)
    own, later = Access(totals, SHARE.size() * stride + store.target.position), (LATER.size() - 1,)
    start = guarded(later, load(own._replace(guards=later)), constant(identity(store.combine, dtype), dtype))
    nest.stores[number] = dataclasses.replace(store, target=own, start=start)
    axes, (position, share) = box((result.size, shares))
    value = load(Access(totals, share * stride + position))
    if shares == 1:
        return Store(axes, Access(result, position), value.to(result.dtype), node=store.node)
    return Store(axes, Access(result, position), value, store.combine, axes[-1:], node=store.node)
