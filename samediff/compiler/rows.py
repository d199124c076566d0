"""Merges the leading axes of statements into one axis of rows, so that more of them fuse and share out."""

from __future__ import annotations

from collections.abc import Sequence

from samediff.compiler.expressions import Rewriter
from samediff.compiler.fusion import row_length
from samediff.compiler.statements import Statement, Store, axis, estimate, extent
from samediff.core.shapes import unflatten
from samediff.core.sizes import Atom, Dim, atoms, product, substitute, unknowns

_ENOUGH_ROWS = 64


def with_rows_of_products(statements: Sequence[Statement]) -> list[Statement]:
    """The statements, with leading axes merged where that gives them the rows of some matrix product."""
    wanted = {
        extent(each.axes[0])
        for each in statements
        if isinstance(each, Store) and each.product and not each.matrix_axes()[0]
    }

    def matched(store: Store) -> Store:
        counts = [product(map(extent, store.axes[:end])) for end in range(1, len(store.axes) + 1)]
        count = next((number for number, rows in enumerate(counts, 1) if rows in wanted), 1)
        if count == 1 or store.product or not _may_merge(store, count):
            return store
        merged = _merged(store, count)
        # Dividing to find a row costs nothing if the row is long.
        return merged if not _divides(merged) or estimate(product(map(extent, merged.axes[1:]))) >= 16 else store

    return [matched(each) if wanted and isinstance(each, Store) else each for each in statements]


def with_more_rows(kernel: list[Store]) -> list[Store]:
    """If a kernel's rows may be too few to share out, merge the next axis into them, as long as that is exact."""
    written = {store.target.buffer for store in kernel}

    def by_row(store: Store) -> list[bool]:
        return [row_length(store, each) is not None for each in (*store.reads, store.target) if each.buffer in written]

    while len(leading := kernel[0].axes[:2]) == 2:
        rows = extent(leading[0])
        if (isinstance(rows, int) and rows >= _ENOUGH_ROWS) or not all(
            s.axes[:2] == leading and _may_merge(s, 2) for s in kernel
        ):
            break
        merged = [_merged(store, 2) for store in kernel]
        if any(map(_divides, merged)) or list(map(by_row, merged)) != list(map(by_row, kernel)):
            break
        kernel = merged
    return kernel


def _may_merge(store: Store, count: int) -> bool:
    leading = store.axes[:count]
    if store.product and len(store.matrix_axes()[0]) < count:
        return False
    return not any(each in store.ordered for each in leading) and len({each in store.reduced for each in leading}) == 1


def _divides(store: Store) -> bool:
    return any(
        atom.kind == "div" and store.axes[0] in unknowns(atom.size()) for size in store.sizes() for atom in atoms(size)
    )


def _merged(store: Store, count: int) -> Store:
    leading, rest = store.axes[:count], store.axes[count:]
    row = axis(0, product(map(extent, leading)))
    renamed = {leading[0]: row} | {old: axis(number, extent(old)) for number, old in enumerate(rest, 1)}
    values: dict[Atom, Dim] = {old: new.size() for old, new in renamed.items()}
    values.update(zip(leading, unflatten(row.size(), tuple(map(extent, leading))), strict=True))
    reduced, ordered = (
        tuple(renamed[old] for old in each if old in renamed) for each in (store.reduced, store.ordered)
    )
    rewriter = Rewriter(lambda size: substitute(size, values))
    return store.rewritten(rewriter, axes=tuple(renamed.values()), reduced=reduced, ordered=ordered)
