"""Matrix products: a tile of the result stays in registers while rows of one input meet a panel of the other."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from samediff.compiler.cpu import scalars
from samediff.compiler.cpu.ir import Integer, Value, literal
from samediff.compiler.cpu.layout import NestFunction
from samediff.compiler.cpu.nests import Elements, Point
from samediff.compiler.cpu.target import Target
from samediff.compiler.cpu.vectorize import slope
from samediff.compiler.elements import flatten
from samediff.compiler.expressions import Access, Buffer, constant, guarded, load, open_guards
from samediff.compiler.fusion import Nest
from samediff.compiler.statements import Statement, Store, box, estimate, extent
from samediff.core.sizes import Atom, ceil_divide, product, substitute, unknowns

_DEPTH = 256  # the most steps along the inner axis for one visit to a tile, so that a panel stays in cache
_UNPACKED_BYTES = 1 << 15  # an input up to this size is in cache wherever its rows lie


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
    rows, columns = (estimate(extent(axis)) for axis in store.axes[-3:-1])
    lanes = target.vector_bytes // store.value.dtype.width()
    needed = -(-columns // lanes)
    most = target.registers // 8
    # Narrow tiles load more for each multiplication.
    vectors = min(range(most, 0, -1), key=lambda count: -(-needed // count) * (count + 0.3))
    return Tile(min(rows, 4 if rows < 48 and -rows % 4 < -rows % 6 else 6), vectors, lanes)


class Packing(Store):
    """The copy of a product's right input into panels."""


def with_packing(statements: Sequence[Statement], target: Target) -> Iterator[Statement]:
    """The statements, with the right input of a product first copied into panels where that pays."""
    for statement in statements:
        if isinstance(statement, Store) and statement.product:
            right, tile = statement.product.right, choose_tile(statement, target)
            rows, columns, depth = (estimate(extent(axis)) for axis in statement.axes[-3:])
            scattered = columns > tile.columns and columns * depth * right.buffer.dtype.width() > _UNPACKED_BYTES
            if slope(right, statement.axes[-2]) != 1 or (scattered and rows > 4 * tile.rows):
                yield from _packed(statement, right, tile.columns)
                continue
        yield statement


def _packed(store: Store, right: Access, width: int) -> Iterator[Store]:
    *batch, _, column, inner = store.axes
    batch = [axis for axis in batch if axis in unknowns(right.position)]
    shape = (*map(extent, batch), ceil_divide(extent(column), width), extent(inner), width)
    panels = Buffer(right.buffer.dtype, product(shape))
    axes, index = box(shape)
    at = index[-3] * width + index[-1]
    inside = open_guards((extent(column) - 1 - at,)) or ()
    position = substitute(right.position, dict(zip(batch, index, strict=False)) | {column: at, inner: index[-2]})
    element = guarded(inside, load(Access(right.buffer, position, inside)), constant(0, panels.dtype))
    yield Packing(axes, Access(panels, flatten(index, shape)), element)
    place = (*(axis.size() for axis in batch), column.size() // width, inner.size(), column.size() % width)
    packed = Access(panels, flatten(place, shape))
    assert store.product
    left = load(store.product.left)
    yield dataclasses.replace(store, value=left * load(packed), product=store.product._replace(right=packed))


class ProductWriter(Elements):
    """Writes `for depth blocks: for panels: for tiles: for depth: multiply and add`."""

    def __init__(self, function: NestFunction, nest: Nest, tile: Tile, blocked: bool) -> None:
        super().__init__(function, nest, None, tile.lanes)
        (self.statement,) = nest.stores
        assert self.statement.product
        self.product, self.tile, self.blocked = self.statement.product, tile, blocked
        self.row, self.column, self.inner = nest.axes[-3:]
        self.kind = scalars.kind_of(self.statement.value.dtype)
        self.zero = function.splat(literal(0, self.kind), tile.lanes)

    def write(self) -> None:
        """Write the body of the function."""
        self._batches(self.nest.axes[:-3], Point({}))

    def _batches(self, axes: Sequence[Atom], point: Point) -> None:
        loop = self.function.loop
        if axes:
            loop(
                *self.bounds(axes[:1], self.blocked),
                1,
                lambda at, _: self._batches(axes[1:], point.moved({axes[0]: at})),
            )
            return
        depth = self.scalar(extent(self.inner), point)
        step = -(-depth // max(1, round(depth / _DEPTH))) if isinstance(depth, int) else _DEPTH
        columns, rows = self.bounds([self.column], False), self.bounds([self.row], self.blocked)

        def block(first: Integer, _: object) -> None:
            last = self.function.extreme("min", self.function.add(first, step), depth)

            def panel(column: Integer, _: object) -> None:
                at = point.moved({self.column: column})
                loop(*rows, self.tile.rows, lambda row, _: self._tile(at, row, rows[1], first, last))

            loop(*columns, self.tile.columns, panel)

        loop(0, self.function.extreme("max", depth, 1), step, block)

    def _pointer(self, access: Access, point: Point, axes: dict[Atom, Integer], vector: Integer = 0) -> Value:
        pointer, _ = self.address(access, point.moved(axes))
        return self.function.at(pointer, self.function.multiply(vector, self.lanes), self.kind)

    def _mask(self, point: Point, vector: Integer) -> Value | None:
        """The lanes of one vector of the tile that are inside the result."""
        function, columns = self.function, self.scalar(extent(self.column), point)
        if isinstance(columns, int) and isinstance(vector, int):
            partial = columns % self.tile.columns
            if not partial or (vector + 1) * self.lanes <= partial:
                return None
        start = function.add(point.axes[self.column], function.multiply(vector, self.lanes))
        return self.lanes_below(function.add(columns, function.multiply(start, -1)))

    def _right(self, point: Point, at: Integer, vector: Integer) -> Value:
        pointer = self._pointer(self.product.right, point, {self.inner: at}, vector)
        # Panels are padded to their full width.
        padded = slope(self.product.right, self.column) is None
        return scalars.read(
            self.function, pointer, self.kind, self.lanes, None if padded else self._mask(point, vector), True
        )

    def _left(self, point: Point, row: Integer, at: Integer) -> Value:
        return self.function.load(self._pointer(self.product.left, point, {self.row: row, self.inner: at}), self.kind)

    def _tile(self, point: Point, top: Integer, bottom: Integer, first: Integer, last: Integer) -> None:
        function, tile, height = self.function, self.tile, extent(self.row)
        rows = [function.add(top, number) for number in range(tile.rows)]
        if not isinstance(height, int) or height % tile.rows:
            # Past the end the last row is computed again, and stored again.
            rows[1:] = [function.extreme("min", row, function.add(bottom, -1)) for row in rows[1:]]
        cells = [(row, vector) for row in rows for vector in range(tile.vectors)]

        def step(at: Integer, totals: list[Value]) -> list[Value]:
            rights = [self._right(point, at, vector) for vector in range(tile.vectors)]
            remaining = iter(totals)
            lefts = (function.splat(self._left(point, row, at), tile.lanes) for row in rows)
            return [function.intrinsic("fmuladd", left, right, next(remaining)) for left in lefts for right in rights]

        totals = function.loop(first, last, 1, step, [self.zero] * len(cells))
        places = [
            (self._pointer(self.statement.target, point, {self.row: r}, v), self._mask(point, v)) for r, v in cells
        ]
        if first != 0:

            def resume(totals: list[Value]) -> tuple[list[Value], Value]:
                earlier = [scalars.read(function, at, self.kind, tile.lanes, mask, False) for at, mask in places]
                return [function.binary("fadd", *pair) for pair in zip(earlier, totals, strict=True)], literal(0, "i1")

            totals = function.repeat(totals, resume, function.compare("ne", first, 0))
        for (pointer, mask), total in zip(places, totals, strict=True):
            scalars.write(function, pointer, total, mask)
        if self.product.guard is not None:
            pairs = zip(totals[::2], [*totals[1::2], totals[0]], strict=False)
            spoilt = functools.reduce(
                functools.partial(function.binary, "or"), (function.binary("fcmp uno", a, b, "i1") for a, b in pairs)
            )
            finished = function.compare("eq", last, self.scalar(extent(self.inner), point))
            with function.when(function.binary("and", finished, function.any(spoilt))):
                end = function.extreme("min", function.add(top, tile.rows), bottom)
                function.loop(top, end, 1, lambda row, _: self._guarded_row(point, row, last))

    def _guarded_row(self, point: Point, row: Integer, depth: Integer) -> None:
        """One row of a tile again, this time with the gradient's zeros beating infinities and NaNs."""
        function, dtype = self.function, self.statement.value.dtype

        def one(vector: Integer, _: object) -> None:
            def step(at: Integer, totals: list[Value]) -> list[Value]:
                factors = [self._left(point, row, at), self._right(point, at, vector)][
                    :: -1 if self.product.guard else 1
                ]
                return [function.binary("fadd", totals[0], scalars.operate(function, "chain", dtype, *factors))]

            (total,) = function.loop(0, depth, 1, step, [self.zero])
            pointer = self._pointer(self.statement.target, point, {self.row: row}, vector)
            scalars.write(function, pointer, total, self._mask(point, vector))

        function.loop(0, self.tile.vectors, 1, one)
