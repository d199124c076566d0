"""Schedules matrix products: the size of a tile, and copying the right input into panels where that pays."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from samediff.compiler.cpu.target import Target
from samediff.compiler.cpu.vectorize import slope
from samediff.compiler.expressions import Access, Buffer, Rewriter, constant, guarded, load, open_guards
from samediff.compiler.statements import Product, Statement, Store, axis, box, estimate, extent
from samediff.core.shapes import flatten
from samediff.core.sizes import Atom, Dim, ceil_divide, maximum, minimum, product, substitute, unknowns

_UNPACKED_BYTES = 1 << 15  # an input up to this size is in cache wherever its rows lie
_FEW_ROWS = 24  # up to this many read the right input too seldom to repay copying it
_DOT_ROWS = 8  # the same where copying it means transposing it, and dot products are the other way


class Tile(NamedTuple):
    """The part of a product that is held in registers."""

    rows: int
    vectors: int
    lanes: int

    @property
    def columns(self) -> int:
        """The width of the tile, and of a panel."""
        return self.vectors * self.lanes


def choose_tile(store: Store, target: Target) -> Tile:
    """The largest tile that fits the registers and wastes little at the edges."""
    rows, columns = (estimate(extent(each)) for each in store.matrix_axes()[1:])
    lanes = target.vector_bytes // store.value.dtype.width()
    needed = -(-columns // lanes)
    # Narrow tiles load more for each multiplication.
    vectors = min(range(target.registers // 8, 0, -1), key=lambda count: -(-needed // count) * (count + 0.3))
    return Tile(min(rows, 4 if rows < 48 and -rows % 4 < -rows % 6 else 6), vectors, lanes)


class Packing(Store):
    """The copy of a product's right input into panels."""


def with_packing(statements: Sequence[Statement], target: Target) -> Iterator[Statement]:
    """The statements, with each product made ready to read its right input a panel at a time."""
    for statement in statements:
        if not isinstance(statement, Store) or not statement.product:
            yield statement
            continue
        batch, row, column = statement.matrix_axes()
        right, width = statement.product.right, choose_tile(statement, target).columns
        rows, columns = extent(row), extent(column)
        size = estimate(columns * product(map(extent, statement.reduced))) * right.buffer.dtype.width()
        if slope(right, column) != 1:
            unknown = not batch and not isinstance(rows, int) and size > _UNPACKED_BYTES
            yield from _packed(statement, statement.product, width, _more_than(rows, _DOT_ROWS) if unknown else 1)
        elif estimate(columns) <= width or size <= _UNPACKED_BYTES:
            yield statement
        elif (packed := _more_than(rows, _FEW_ROWS)) != 0:
            yield from _packed(statement, statement.product, width, 1 if batch else packed)
        else:
            yield statement if batch or columns % width != 0 else _by_panel(statement, width)


def _more_than(rows: Dim, limit: int) -> Dim:
    """1 if there are more rows than `limit`, else 0."""
    return minimum(maximum(rows - limit, 0), 1)


def _by_panel(store: Store, width: int) -> Store:
    """The product with its panels as a first axis, for threads to share when it has too few rows."""
    row, column, *depth = store.axes
    sizes = (extent(column) // width, extent(row), width, *map(extent, depth))
    panel, *renamed = axes = tuple(axis(number, size) for number, size in enumerate(sizes))
    values: dict[Atom, Dim] = {old: new.size() for old, new in zip(store.axes, renamed, strict=True)}
    values[column] += panel.size() * width
    return store.rewritten(Rewriter(lambda size: substitute(size, values)), axes=axes, reduced=axes[3:])


def _packed(store: Store, marked: Product, width: int, packed: Dim) -> Iterator[Store]:
    """The copy and the product that reads it. If the size `packed` is 0 when they run, the original is read."""
    batch, _, column = store.matrix_axes()
    right, batch = marked.right, tuple(each for each in batch if each in unknowns(marked.right.position))
    count = ceil_divide(extent(column), width)
    shape = (*map(extent, batch), count, *map(extent, store.reduced), width)
    panels = Buffer(right.buffer.dtype, product(shape) * packed)
    axes, index = box(shape if packed == 1 else (count * packed, *shape[1:]))
    at = index[len(batch)] * width + index[-1]
    inside = open_guards((extent(column) - 1 - at,)) or ()
    values = dict(zip((*batch, column, *store.reduced), index, strict=False)) | {column: at}
    element = load(Access(right.buffer, substitute(right.position, values), inside))
    element = guarded(inside, element, constant(0, panels.dtype))
    yield Packing(axes, Access(panels, flatten(index, shape)), element, node=store.node)
    place = (*(each.size() for each in batch), column.size() // width, *(each.size() for each in store.reduced))
    copy = Access(panels, flatten((*place, column.size() % width), shape))
    marked = marked._replace(right=copy, original=None if packed == 1 else right, packed=packed)
    yield dataclasses.replace(store, value=load(marked.left) * load(copy), product=marked)
