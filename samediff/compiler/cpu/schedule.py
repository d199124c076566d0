"""Schedules kernels for the CPU: blocks of rows that fit the cache, and a share of the blocks for each thread."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from samediff.compiler.cpu.layout import BEGIN, LATER, SHARE
from samediff.compiler.cpu.packing import (
    Packing,
    choose_tile,
    with_packing,
)
from samediff.compiler.cpu.sharing import ByColumns, ByDepth, with_shared_axes
from samediff.compiler.cpu.target import Target
from samediff.compiler.cpu.vectorize import slope
from samediff.compiler.cpu.work import SHARE_WORK, STREAMED_BYTES, few_rows, padded, right_bytes, work_of
from samediff.compiler.expressions import Access, Buffer, Rewriter, constant, guarded, load
from samediff.compiler.fusion import Nest, kernels, mark_transient, nests, row_length
from samediff.compiler.rows import with_more_rows, with_rows_of_products
from samediff.compiler.statements import (
    Choose,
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
_TILE_ROWS = 24  # a multiple of the height of every whole tile
_PRODUCT_ROWS = 96  # enough to repay streaming the other input through the cache


class Block(NamedTuple):
    """What the code of a nest knows of the blocks that it is run on."""

    rows: int  # about how many
    grain: int  # divides that exactly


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

    def typical(self) -> Block:
        """The blocks."""
        rows, block, shares, grain = self.rows, self.block, self.shares, 1
        if isinstance(rows, int) and isinstance(block, int) and isinstance(shares, int):
            grains = -(-rows // self.grain)
            grain = math.gcd(rows, block, *(grains * share // shares * self.grain for share in range(shares)))
        return Block(min(estimate(block), estimate(rows)), grain)


Scheduled = Nest | Blocked | Step


def nests_of(step: Scheduled) -> Sequence[Nest]:
    """The nests that a step runs itself."""
    return step.nests if isinstance(step, Blocked) else [step] if isinstance(step, Nest) else []


def schedule(statements: Sequence[Statement], target: Target, watched: Sequence[Buffer] = ()) -> list[Scheduled]:
    """What to run, in order. A nest that stands alone is run whole.

    `watched` is nothing, or the stored arrays among the inputs and then their version.
    """
    prepared = list(_prepared(statements, target, steady_buffers(statements, watched[:-1])))
    return _schedule(with_steady_kept(prepared, watched[:-1], watched[-1]) if watched else prepared, set(), target)


def _prepared(
    statements: Sequence[Statement], target: Target, steady: set[Buffer], invariant: set[Buffer] | None = None
) -> Iterator[Statement]:
    """The statements with tiny loop bodies unrolled and products packed, each weight once for a whole loop.

    Inside a loop, `invariant` is what all its steps share.
    """
    if invariant is not None:
        statements = unrolled(statements)
    statements = list(with_shared_axes(statements, target, steady | invariant if invariant else steady))
    for statement in with_packing(statements, target, steady):
        if isinstance(statement, Choose):
            statement.bodies = [list(_prepared(body, target, set(), invariant)) for body in statement.bodies]
        if isinstance(statement, Repeat):
            shared = set(statement.inputs).difference(statement.outputs)
            statement.bodies = [list(_prepared(body, target, steady, shared)) for body in statement.bodies]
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
    if not first.axes or first.axes[0] in first.ordered:
        yield from found
        return
    rows, lengths = extent(first.axes[0]), _row_lengths(found)
    row_bytes = maximum(1, sum(n * buffer.dtype.width() for buffer, n in lengths.items() if n is not None))
    block, grain = _block_and_grain(kernel, rows, row_bytes, target)
    fixed = next((store.shares for store in kernel if isinstance(store, ByDepth)), None)
    few = 0 if fixed is not None else few_rows(kernel, target)
    useful = minimum(work // SHARE_WORK, target.threads)
    shares = maximum(minimum(useful, ceil_divide(rows, grain)) * (1 - few), 1) if fixed is None else fixed
    parts = maximum(useful * few, 1)
    if shares == parts == 1 and (len(found) == 1 or estimate(rows) < 2 * estimate(block)):
        yield from found
        return
    local = {buffer: length for buffer, length in lengths.items() if buffer in private and length is not None}
    _keep_in_cache(found, local, maximum(minimum(block, rows), rows * few))
    totals = [
        _total_by_share(nest, number, shares)
        for nest in found
        for number, store in enumerate(nest.stores)
        if first.axes[0] in store.reduced and not store.product
    ]
    yield Blocked(found, rows, block, grain, shares, parts)
    yield from nests(totals)


def _block_and_grain(kernel: list[Store], rows: Dim, row_bytes: Dim, target: Target) -> tuple[Dim, int]:
    """The rows of a block, and what those of a share must be a multiple of."""
    products = [store for store in kernel if store.product and not store.matrix_axes()[0]]
    widths = [choose_tile(store, target).columns for store in products if isinstance(store, ByColumns)]
    if widths:
        return math.lcm(*widths, 2 * _PRODUCT_ROWS), math.lcm(*widths)
    tiled = [store for store in products if not isinstance(store, ByDepth)]
    if tiled:
        grain = choose_tile(max(tiled, key=lambda store: estimate(store.count())), target).last_rows
        step = math.lcm(grain, _TILE_ROWS)
        block = (
            minimum(maximum(_PRODUCT_BLOCK_BYTES // row_bytes, _PRODUCT_ROWS // 2), 2 * _PRODUCT_ROWS) // step * step
        )
        streamed = any(right_bytes(store) >= STREAMED_BYTES for store in tiled)
        block = maximum(block, 2 * _PRODUCT_ROWS // step * step if streamed else step)
    else:
        # A statement over the rows alone runs them in the lanes of a vector, as does one that transposes.
        grain = 16 if estimate(row_bytes) * 16 <= 4 * _BLOCK_BYTES or any(map(_reads_columns, kernel)) else 1
        step = grain = grain if estimate(rows) >= 32 else 1
        block = maximum(_BLOCK_BYTES // row_bytes // 16, 1) * grain
    for store in products:
        if isinstance(store, ByDepth):
            # Each block reads and writes the whole result.
            depth = estimate(product(map(extent, store.reduced[1:])))
            block = maximum(block, -(-_PRODUCT_ROWS * (1 if tiled else 4) // (depth * step)) * step)
    return block, grain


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


def _keep_in_cache(found: list[Nest], lengths: dict[Buffer, Dim], block: Dim) -> None:
    """Shrink the buffers that never leave the kernel to one block for each thread, and reuse them."""
    last = {access.buffer: nest for nest in found for access in nest.accesses()}
    scratch: dict[Buffer, Buffer] = {}
    free: dict[object, list[Buffer]] = {}

    def place(access: Access) -> Access:
        if access.buffer not in lengths:
            return access
        length = lengths[access.buffer]
        if access.buffer not in scratch:
            spare = free.get((access.buffer.dtype, length))
            scratch[access.buffer] = spare.pop() if spare else Buffer(access.buffer.dtype, block * length, "scratch")
        position = access.position - BEGIN.size() * length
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
