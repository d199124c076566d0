"""A weight's gradient is a product along the batch. It can be added up block by block, while each is in cache."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from samediff.compiler.cpu.layout import SHARE
from samediff.compiler.cpu.target import Target
from samediff.compiler.cpu.vectorize import slope
from samediff.compiler.cpu.work import SHARE_WORK, few_rows, is_wide, padded, work_of
from samediff.compiler.expressions import Access, Buffer, Rewriter, load
from samediff.compiler.statements import Statement, Store, axis, box, estimate, extent
from samediff.core.sizes import Atom, Dim, maximum, minimum, product, substitute

_LARGEST = 1 << 19  # bytes of a total; every block reads and writes all of it


@dataclass(eq=False)
class RowSum(Store):
    """A product whose first axis is the first reduced one. Each of `shares` has a total of its own."""

    shares: Dim = 1

    def matrix_axes(self) -> tuple[tuple[Atom, ...], Atom, Atom]:
        return (), self.axes[1], self.axes[2]


def with_row_sums(statements: Sequence[Statement], target: Target, steady: Container[Buffer]) -> Iterator[Statement]:
    """The statements, with each suitable product as a `RowSum` and the sum of its shares."""
    stores = [each for each in statements if isinstance(each, Store)]
    # The kernel of a sum must share out its rows, even if they are few.
    by_columns = {extent(x.axes[0]) for x in stores if is_wide(x) and few_rows([x], target, cached=False) != 0}
    chosen = {x for x in stores if x.target.buffer not in steady and _suits(x, target)}
    useful = work_of(stores, target) // SHARE_WORK if chosen else 0
    for each in statements:
        if isinstance(each, Store) and each in chosen and (rows := extent(each.reduced[0])) not in by_columns:
            yield from _by_share(each, maximum(minimum(useful, rows, target.threads), 1))
        else:
            yield each


def _suits(store: Store, target: Target) -> bool:
    """Whether the result is small beside the inputs, and both of those have the reduced axis outermost."""
    if not store.product or store.matrix_axes()[0]:
        return False
    (_, row, column), (left, right, *_) = store.matrix_axes(), store.product
    rows, columns, depth = (estimate(product(map(extent, axes))) for axes in ([row], [column], store.reduced))
    along_rows = slope(right, column) == 1 and slope(left, store.reduced[0]) not in (1, None)
    small = rows * columns * store.value.dtype.width() <= _LARGEST
    enough = estimate(extent(store.reduced[0])) >= 2 * target.threads
    return along_rows and small and enough and depth * (rows + columns) >= target.threads * rows * columns


def _by_share(store: Store, shares: Dim) -> Iterator[Store]:
    order = (store.reduced[0], *store.axes[:2], *store.reduced[1:])
    axes = tuple(axis(number, extent(each)) for number, each in enumerate(order))
    values: dict[Atom, Dim] = {old: new.size() for old, new in zip(order, axes, strict=True)}
    moved = store.rewritten(Rewriter(lambda size: substitute(size, values)), axes=axes, reduced=(axes[0], *axes[3:]))
    summed = RowSum(**{field.name: getattr(moved, field.name) for field in dataclasses.fields(Store)}, shares=shares)
    if shares == 1:
        yield summed
        return
    result, stride = store.target.buffer, padded(store.target.buffer.size)
    totals = Buffer(result.dtype, stride * shares)
    yield dataclasses.replace(summed, target=Access(totals, SHARE.size() * stride + moved.target.position))
    axes, (row, column, share) = box((*map(extent, store.axes[:2]), shares))
    position = substitute(store.target.position, {store.axes[0]: row, store.axes[1]: column})
    if isinstance(shares, int) and shares <= 4:
        first, *others = (load(Access(totals, number * stride + position)) for number in range(shares))
        yield Store(axes[:-1], Access(result, position), sum(others, first), node=store.node)
    else:
        value = load(Access(totals, share * stride + position))
        yield Store(axes, Access(result, position), value, "add", axes[-1:], node=store.node)
