"""Generates a block's tile of a matrix product, and the statements that follow on each of its elements.

Each thread makes 4 by 4 results. Where that takes fewer threads than the block has, they form *slices* that share
out the inner axis. The inputs are read through any index arithmetic, so a convolution copies no windows.
"""

from __future__ import annotations

from samediff.compiler.cuda import scalars
from samediff.compiler.cuda.code import Code, Point
from samediff.compiler.cuda.forms import BLOCK, Tiled, scattered
from samediff.compiler.cuda.nests import Span, Totals
from samediff.compiler.cuda.products import mended
from samediff.compiler.cuda.tasks import Task
from samediff.compiler.expressions import Access, Expr
from samediff.compiler.fusion import Nest
from samediff.compiler.statements import extent
from samediff.core.sizes import Atom, ceil_divide

_PADDING = 4  # elements; spreads a column over the banks of shared memory, and keeps rows aligned


class TileWriter:
    """While a block multiplies one stretch of the inner axis from shared memory, it fetches the next."""

    def __init__(self, code: Code, task: Task, store: Tiled) -> None:
        (nest,) = task.steps
        assert isinstance(nest, Nest) and store.product
        self._code, self._store, self._nest, self._tile = code, store, nest, store.tile
        batch, rows, columns = store.matrix_axes()
        self._batch, self._inner = Span("batch", batch), Span("inner", store.reduced)
        self._kind = scalars.type_of(store.value.dtype)
        self._workers = store.tile.rows * store.tile.columns // 16
        self._slices = code.threads // self._workers
        # For each input: its name, where it is, the axis that it shares with the result, and the tile's part of that.
        self._sides: list[tuple[str, Access, Atom, int]] = [
            ("left", store.product.left, rows, store.tile.rows),
            ("right", store.product.right, columns, store.tile.columns),
        ]

    def write(self) -> None:
        """Write the code."""
        code, tile, kind = self._code, self._tile, self._kind
        held = tile.depth * (tile.rows + tile.columns + 2 * _PADDING)
        code.shared = max(code.shared, max(held, 16 * code.threads) * self._store.value.dtype.width())
        down, across = (code.size(ceil_divide(extent(axis), size)) for _, _, axis, size in self._sides)
        block, depth = code.names[BLOCK], code.size(self._inner.count)
        code.line(f"const idx batch = {block} / {across} / {down};")
        code.line(f"const idx left_first = {block} / {across} % {down} * {tile.rows};")
        code.line(f"const idx right_first = {block} % {across} * {tile.columns};")
        code.line(f"const int slice = t / {self._workers}, row = t % {self._workers} / {tile.columns // 4} * 4;")
        code.line(f"const int column = t % {tile.columns // 4} * 4;")
        code.line(f"{kind}* const left = ({kind}*)shared;")
        code.line(f"{kind}* const right = left + {tile.depth * (tile.rows + _PADDING)};")
        code.line(f"Four<{kind}> sums[4] = {{}};")
        for name, _, _, size in self._sides:
            code.line(f"{kind} {name}_next[{size * tile.depth // code.threads}];")
        with code.under(f"for (idx ahead = 0; ahead < {depth} + {tile.depth}; ahead += {tile.depth})", unroll=1):
            with code.under(f"if (ahead < {depth})"):
                self._move(depth)
            with code.under("if (ahead > 0)"):
                self._multiply()
            code.line("__syncthreads();")
            with code.under(f"if (ahead < {depth})"):
                self._move(None)
                code.line("__syncthreads();")
        with code.under("for (int r = 0; r < 4; ++r)", unroll=4):
            code.line(f"*(Four<{kind}>*)(left + (slice * {tile.rows} + row + r) * {tile.columns} + column) = sums[r];")
        code.line("__syncthreads();")
        self._finish()

    def _move(self, depth: str | None) -> None:
        """Fetch this thread's elements of the next stretch into registers or, with no `depth`, put them down."""
        code = self._code
        for name, access, axis, size in self._sides:
            count = size * self._tile.depth // code.threads
            with code.under(f"for (int n = 0; n < {count}; ++n)", unroll=count):
                code.line(f"const int element = t + n * {code.threads};")
                if scattered([access], axis) > scattered([access], self._store.reduced[-1]):
                    # Eight neighbours fill a sector of memory, and the warp's four rows then meet no bank twice.
                    code.line(f"const int k = element % 8 + element / {8 * size} * 8, at = element / 8 % {size};")
                else:
                    code.line(f"const int k = element / {size}, at = element % {size};")
                if depth is None:
                    code.line(f"{name}[k * {size + _PADDING} + at] = {name}_next[n];")
                    continue
                code.line(f"const idx i = {name}_first + at, j = ahead + k;")
                names = {self._batch.variable: "batch", axis: "i", self._inner.variable: "j"}
                point = Point(code, names, self._batch.axes | self._inner.axes)
                inside = f"i < {point.index(extent(axis))} && j < {depth} && {point.inside(access.guards)}"
                code.line(f"{name}_next[n] = {inside} ? {point.element(access)} : 0;")

    def _multiply(self) -> None:
        code, tile, kind = self._code, self._tile, self._kind
        turns = tile.depth // self._slices
        with code.under(f"for (int n = 0; n < {turns}; ++n)", unroll=turns):
            code.line(f"const int k = slice + n * {self._slices};")
            code.line(f"const Four<{kind}> a = *(const Four<{kind}>*)(left + k * {tile.rows + _PADDING} + row);")
            code.line(f"const Four<{kind}> b = *(const Four<{kind}>*)(right + k * {tile.columns + _PADDING} + column);")
            with code.under("for (int e = 0; e < 16; ++e)", unroll=16):
                total = "sums[e / 4].at[e % 4]"
                fused = scalars.operate("fma", self._store.value.dtype, "a.at[e / 4]", "b.at[e % 4]", total)
                code.line(f"{total} = {fused};")

    def _finish(self) -> None:
        """Go through the tile in the order of memory, adding up the slices."""
        code, tile, store, nest = self._code, self._tile, self._store, self._nest
        count, (_, rows, columns) = tile.rows * tile.columns, store.matrix_axes()
        totals = Totals(code, nest.stores, count // code.threads)
        with code.under(f"for (int element = t; element < {count}; element += {code.threads})", unroll=2):
            code.line(
                f"const idx i = left_first + element / {tile.columns}, j = right_first + element % {tile.columns};"
            )
            with code.under(f"if (i < {code.size(extent(rows))} && j < {code.size(extent(columns))})"):
                point = Point(code, {self._batch.variable: "batch", rows: "i", columns: "j"}, self._batch.axes)
                made = Expr("product", store.value.dtype)
                slices = (f"left[element + {number * count}]" for number in range(self._slices))
                point.values[made] = code.let(self._kind, " + ".join(slices))
                following = Point(code, {nest.axes[0]: point.index(store.target.position)}, transient=nest.transient)
                following.values[nest.stores[0].value] = point.value(mended(store, made, store.value))
                totals.run(following)
        totals.combine(1, code.threads, "t == 0")
        with code.under("if (t == 0)"):
            totals.store(Point(code))
