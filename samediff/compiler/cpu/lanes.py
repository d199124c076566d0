"""Turns expressions into instructions, for one element or for one vector of them."""

from __future__ import annotations

from collections.abc import Sequence

from samediff.compiler.cpu import scalars
from samediff.compiler.cpu.ir import Integer, Value, as_value, literal, vector
from samediff.compiler.cpu.layout import BEGIN, END, NestFunction, evaluate
from samediff.compiler.cpu.vectorize import NEAR
from samediff.compiler.expressions import Access, Buffer, Expr
from samediff.compiler.functions import FUNCTIONS
from samediff.compiler.fusion import Nest
from samediff.compiler.statements import extent
from samediff.core.dtypes import DataType
from samediff.core.sizes import Atom, Dim, constant_term, linear_in, product, unknowns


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


class Lanes:
    """Evaluates the expressions of a nest at a point, with `lanes` values of `axis` at once."""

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

    def address(self, access: Access, point: Point) -> tuple[Value, int | None]:
        """The address of the first lane, with the step between lanes if that is short; else all addresses."""
        function, kind = self.function, scalars.stored_kind(access.buffer.dtype)
        start = constant_term(access.position)
        pointer, first = function.base(access.buffer), function.origins[access.buffer]
        offset = self.value(access.offset, point) if access.offset else None
        parts = linear_in(access.position, self.axis) if self.axis else (0, 0)
        step = (
            int(parts[0])
            if parts and isinstance(parts[0], int) and -1 <= parts[0] <= NEAR and not (offset and offset.lanes > 1)
            else None
        )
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
        elif step is None or step == 1:
            value = scalars.read(function, pointer, kind, self.lanes, mask, fixed)
        else:
            pointer, places, spread = self._stretch(pointer, kind, step, mask)
            value = function.shuffle(
                scalars.read(function, pointer, kind, abs(step) * self.lanes, spread, fixed), places
            )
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
        if step is not None and step != 1:
            pointer, places, mask = self._stretch(pointer, value.kind, step, mask)
            value = function.shuffle(
                value, [places.index(at) if at in places else 0 for at in range(abs(step) * self.lanes)]
            )
        scalars.write(function, pointer, value, mask)

    def _stretch(
        self, pointer: Value, kind: str, step: int, mask: Value | None
    ) -> tuple[Value, list[int], Value | None]:
        """For lanes that are `step` apart: the stretch of memory that holds them, their places in it, and its mask."""
        function, lanes = self.function, self.lanes
        first = min(0, step * (lanes - 1))
        places = [step * lane - first for lane in range(lanes)]
        if mask or step != -1:
            owners = [places.index(at) if at in places else lanes for at in range(abs(step) * lanes)]
            inside, outside = (function.splat(each, lanes) for each in (mask or literal(1, "i1"), literal(0, "i1")))
            mask = (
                function.shuffle(inside, owners, outside) if mask else vector([owner < lanes for owner in owners], "i1")
            )
        return function.at(pointer, first, kind), places, mask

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
        if span[0] in self.function.ranges:
            (axis,) = span
            return self.function.ranges[axis]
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
