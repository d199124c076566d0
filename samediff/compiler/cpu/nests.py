"""Generates the vector loops of a nest."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from samediff.compiler.cpu import scalars
from samediff.compiler.cpu.ir import Integer, Value, as_value, literal, vector
from samediff.compiler.cpu.layout import BEGIN, END, NestFunction, evaluate
from samediff.compiler.cpu.vectorize import Loops
from samediff.compiler.expressions import Access, Buffer, Expr
from samediff.compiler.functions import FUNCTIONS
from samediff.compiler.fusion import Nest
from samediff.compiler.statements import Store, extent
from samediff.core.dtypes import DataType
from samediff.core.sizes import Atom, Dim, constant_term, linear_in, product, unknowns
from samediff.ops.primitives.reduction import accumulator, identity

_SHORT_SUM = 16  # up to this many FLOAT additions in a row lose too little to need DOUBLE


class Point:
    """One index of the loops that are open; along the vector axis, one vector of them."""

    def __init__(self, axes: dict[Atom, Integer], mask: Value | None = None) -> None:
        self.axes = axes
        self.mask = mask  # the lanes that are inside the loop, unless all are
        self.values: dict[Expr, Value] = {}
        self.stored: dict[Buffer, dict[Dim, Value]] = {}

    def moved(self, axes: dict[Atom, Integer], mask: Value | None = None) -> Point:
        """A point inside further loops."""
        return Point(self.axes | axes, mask or self.mask)


Body: TypeAlias = Callable[[list[Point], list[Value]], list[Value]]


class Elements:
    """Turns expressions into instructions, at a given point."""

    def __init__(self, function: NestFunction, nest: Nest, axis: Atom | None, lanes: int) -> None:
        self.function, self.nest, self.axis, self.lanes = function, nest, axis, lanes
        self._written = {store.target.buffer for store in nest.stores}

    def scalar(self, size: Dim, point: Point) -> Integer:
        """Index arithmetic, in the first lane."""
        return evaluate(
            self.function, size, lambda atom: point.axes[atom] if atom.kind == "axis" else self.function.size(atom)
        )

    def index(self, size: Dim, point: Point) -> Value:
        """Index arithmetic, in every lane if they differ."""
        if self.axis is None or self.axis not in unknowns(size):
            return as_value(self.scalar(size, point))
        lanes, parts = vector(range(self.lanes), "i64"), linear_in(size, self.axis)
        if parts:
            steps = self.function.multiply(lanes, self.scalar(parts[0], point))
            return as_value(self.function.add(steps, self.scalar(size, point)))
        return as_value(self.scalar(size, point.moved({self.axis: self.function.add(lanes, point.axes[self.axis])})))

    def inside(self, guards: Sequence[Dim], point: Point, mask: Value | None = None) -> Value | None:
        """Where `mask` and all the guards hold, or None for everywhere."""
        for guard in guards:
            holds = self.function.compare("sge", self.index(guard, point), 0)
            mask = self.function.binary("and", mask, holds) if mask else holds
        return mask

    def address(self, access: Access, point: Point) -> tuple[Value, Dim | None]:
        """The address of the first lane, with the step between lanes if that is 0, 1 or -1; else all addresses."""
        function, kind = self.function, scalars.stored_kind(access.buffer.dtype)
        start = constant_term(access.position)
        pointer, first = function.base(access.buffer, start)
        offset = self.value(access.offset, point) if access.offset else None
        parts = linear_in(access.position, self.axis) if self.axis else (0, 0)
        step = parts[0] if parts and parts[0] in (0, 1, -1) and not (offset and offset.lanes > 1) else None
        if step is None and parts:
            pointer = function.at(pointer, self.scalar(access.position - first, point), kind)
            spread = function.multiply(vector(range(self.lanes), "i64"), self.scalar(parts[0], point))
            return function.at(pointer, function.add(spread, offset or 0), kind), None
        position = (
            self.index(access.position - start, point) if step is None else self.scalar(access.position - start, point)
        )
        return function.at(function.at(pointer, function.add(position, offset or 0), kind), start - first, kind), step

    def load(self, access: Access, point: Point) -> Value:
        """The elements at `access`."""
        forwarded = None if access.offset else point.stored.get(access.buffer, {}).get(access.position)
        if forwarded:
            return forwarded
        function, kind = self.function, scalars.stored_kind(access.buffer.dtype)
        pointer, step = self.address(access, point)
        fixed = access.buffer not in self._written
        mask = self.inside(access.guards, point, None if step == 0 else point.mask)
        if step == 0:
            # The frame is as good as any memory to read where the result is not wanted.
            pointer = function.select(function.any(mask), pointer, function.parameters[0]) if mask else pointer
            value = function.load(pointer, kind, 1, fixed)
        elif step == -1:
            pointer, mask = function.at(pointer, 1 - self.lanes, kind), mask and self._reversed(mask)
            value = self._reversed(scalars.read(function, pointer, kind, self.lanes, mask, fixed))
        else:
            value = scalars.read(function, pointer, kind, self.lanes, mask, fixed)
        return function.compare("ne", value, 0) if access.buffer.dtype is DataType.BOOL else value

    def store(self, access: Access, point: Point, value: Value) -> None:
        """Write `value` to `access`. Later loads at this point take it from its register."""
        # Only two positions that are both numbers are sure to differ.
        known = point.stored.get(access.buffer, {})
        apart = not access.offset and isinstance(access.position, int) and isinstance(next(iter(known), 0), int)
        known = point.stored[access.buffer] = known if apart else {}
        if not access.offset:
            known[access.position] = value
        if access.buffer in self.nest.transient:
            return
        function, mask = self.function, point.mask
        value = function.convert("zext", value, "i8") if access.buffer.dtype is DataType.BOOL else value
        pointer, step = self.address(access, point)
        if step == 0:
            return function.store(pointer, value)
        value = function.splat(value, self.lanes)
        if step == -1:
            pointer, value = function.at(pointer, 1 - self.lanes, value.kind), self._reversed(value)
            mask = mask and self._reversed(mask)
        scalars.write(function, pointer, value, mask)

    def _reversed(self, value: Value) -> Value:
        return value if value.lanes == 1 else self.function.shuffle(value, range(value.lanes)[::-1])

    def value(self, expression: Expr, point: Point) -> Value:
        """The value of an expression: a scalar if it is the same in every lane."""
        value = point.values.get(expression)
        if value is None:
            value = point.values[expression] = self._compute(expression, point)
        return value

    def _compute(self, expression: Expr, point: Point) -> Value:
        function, op, detail = self.function, expression.op, expression.detail
        if op == "const":
            return scalars.number(detail, expression.dtype)
        if op == "load":
            return self.load(detail, point)
        if op == "index":
            return self.index(detail, point)
        if op == "inside":
            return self.inside(detail, point) or literal(1, "i1")
        if op in FUNCTIONS and expression.dtype.is_float:
            return self.value(FUNCTIONS[op](*expression.args), point)
        values = [self.value(argument, point) for argument in expression.args]
        if op in ("cast", "truncate", "bitcast"):
            return scalars.convert(function, op, values[0], expression.args[0].dtype, expression.dtype)
        if op == "chain" and not self.nest.axes:
            return scalars.unlikely_chain(function, *values)
        if op in ("libm", "patch"):
            return (scalars.library_call if op == "libm" else scalars.patch)(function, detail, *values)
        return scalars.operate(function, op, expression.args[-1].dtype, *values)

    def bounds(self, span: Sequence[Atom], blocked: bool) -> tuple[Integer, Integer]:
        """The range of the loop over `span`: whole, but for the rows of a block."""
        inner = product(map(extent, span[1:]))
        in_block = blocked and span[0] == self.nest.axes[0]
        start, stop = (BEGIN.size(), END.size()) if in_block else (0, extent(span[0]))
        return self.scalar(start * inner, Point({})), self.scalar(stop * inner, Point({}))

    def lanes_below(self, count: Integer) -> Value | None:
        """The mask of the first `count` lanes."""
        if isinstance(count, int):
            return None if count >= self.lanes else vector([lane < count for lane in range(self.lanes)], "i1")
        few = self.function.convert("trunc", as_value(self.function.extreme("min", count, self.lanes)), "i32")
        return self.function.compare("slt", vector(range(self.lanes), "i32"), few)


class NestWriter(Elements):
    """Writes `for kept axes: totals = identity; for reduced axes: statements; store totals`."""

    def __init__(self, function: NestFunction, nest: Nest, loops: Loops, blocked: bool) -> None:
        super().__init__(function, nest, loops.vector, loops.lanes)
        self.loops, self.blocked = loops, blocked
        self.reductions = [store for store in nest.stores if store.combine]
        self.reduced = [axis for axis in loops.spans if axis in nest.reduced]
        self.across_lanes = loops.vector in self.reduced

    def write(self) -> None:
        """Write the body of the function."""
        self._open([axis for axis in self.loops.spans if axis not in self.reduced], [Point({})], [], self._results)

    def _open(self, axes: Sequence[Atom], points: list[Point], carried: list[Value], body: Body) -> list[Value]:
        """Run `body` inside loops over `axes`."""
        if not axes:
            return body(points, carried)
        function, axis, span = self.function, axes[0], self.loops.spans[axes[0]]
        start, stop = self.bounds(span, self.blocked)
        lanes, unroll = (self.lanes, self.loops.unroll) if axis == self.axis else (1, 1)

        def turn(index: Integer, totals: list[Value], masks: Sequence[Value | None] = (None,) * unroll) -> list[Value]:
            # Of axes that share a loop, the innermost runs through all their values.
            steps = [
                {each: function.add(index, lanes * n) if each == axis else 0 for each in span}
                for n in range(len(masks))
            ]
            inner = [point.moved(step, mask) for point in points for step, mask in zip(steps, masks, strict=True)]
            return self._open(axes[1:], inner, totals, body)

        if lanes == 1:
            return function.loop(start, stop, 1, turn, carried)
        if isinstance(start, int) and isinstance(stop, int):
            rest = (stop - start) % (lanes * unroll)
            carried = function.loop(start, stop - rest, lanes * unroll, turn, carried)
            masks = [self.lanes_below(count) for count in range(rest, 0, -lanes)]
            return turn(stop - rest, carried, masks) if rest else carried
        whole = function.add(function.binary("and", function.binary("sub", stop, start), -lanes * unroll), start)
        carried = function.loop(start, whole, lanes * unroll, turn, carried)

        def tail(index: Integer, totals: list[Value]) -> list[Value]:
            return turn(index, totals, [self.lanes_below(function.binary("sub", stop, index))])

        return function.loop(whole, stop, lanes, tail, carried)

    def _total_type(self, store: Store) -> DataType:
        assert store.combine
        count = product(map(extent, store.reduced))
        per_turn = self.lanes * self.loops.unroll if self.across_lanes else 1
        short = isinstance(count, int) and math.ceil(count / per_turn) <= _SHORT_SUM
        return store.value.dtype if short else accumulator(store.combine, store.value.dtype)

    def _combine(self, store: Store, dtype: DataType, values: Sequence[Value]) -> Value:
        if len(values) == 1:
            return values[0]
        halves = (
            self._combine(store, dtype, half) for half in (values[: len(values) // 2], values[len(values) // 2 :])
        )
        return scalars.operate(self.function, str(store.combine), dtype, *halves)

    def _identity(self, store: Store, dtype: DataType) -> Value:
        return literal(identity(str(store.combine), dtype), scalars.kind_of(dtype))

    def _results(self, points: list[Point], _: list[Value]) -> list[Value]:
        """All the work for one index of the kept axes."""
        function, pairs = self.function, [(store, point) for store in self.reductions for point in points]
        initial = [function.splat(self._identity(store, self._total_type(store)), self.lanes) for store, _ in pairs]
        totals = self._open(self.reduced, points, initial, self._statements)
        for (store, point), total in zip(pairs, totals, strict=True):
            dtype, wanted = self._total_type(store), store.target.buffer.dtype
            while self.across_lanes and total.lanes > 1:
                half = total.lanes // 2
                total = self._combine(store, dtype, [function.shuffle(total, range(n, n + half)) for n in (0, half)])
            total, fresh = scalars.convert(function, "cast", total, dtype, wanted), point.moved({})
            if store.start:
                total = self._combine(store, wanted, [self.value(store.start, fresh), total])
            self.store(store.target, fresh, total)
        return []

    def _statements(self, points: list[Point], totals: list[Value]) -> list[Value]:
        """All the work for one index of every axis."""
        function = self.function
        for point in points:
            for store in self.nest.stores:
                value = self.value(store.value, point)
                if not store.combine:
                    self.store(store.target, point, value)
        updated: list[Value] = []
        for store in self.reductions:
            own, dtype = store.value.dtype, self._total_type(store)
            terms = [function.splat(self.value(store.value, point), self.lanes) for point in points]
            if self.across_lanes:
                neutral = self._identity(store, own)
                terms = [
                    function.select(p.mask, x, neutral) if p.mask else x for p, x in zip(points, terms, strict=True)
                ]
                terms = [self._combine(store, own, terms)]
            for term in terms:
                widened = scalars.convert(function, "cast", term, own, dtype)
                updated.append(self._combine(store, dtype, [totals[len(updated)], widened]))
        return updated
