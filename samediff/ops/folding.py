"""Works out an integer variable as an op is added, where constants and shapes determine it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.core.body import Body, ops_behind
from samediff.core.dtypes import Array
from samediff.core.function import DifferentialFunction
from samediff.core.sizes import Dim, maximum, minimum, never_negative
from samediff.ops.composite import Expanded
from samediff.ops.primitives import elementwise, movement
from samediff.ops.primitives.base import Apply, Primitive
from samediff.ops.primitives.indexed import Check, Gather
from samediff.ops.primitives.reduction import Reduce
from samediff.ops.primitives.sources import Literal, SizeValue

if TYPE_CHECKING:
    from samediff.variable import SDVariable


# Shapes and lists of axes are short. Anything longer is data, and is not worked out as an op is added.
_LONGEST = 4096


def known_value(variable: SDVariable) -> Array | None:
    """The value of an integer variable as an array of sizes, if constants and shapes alone determine it."""
    values: dict[SDVariable, Array | None] = {}
    constants: list[SDVariable] = []

    def value_of(source: SDVariable) -> Array | None:
        if source not in values and source.region and source in source.region.arguments:
            values[source] = known_value(source.region.arguments[source])
        elif source not in values and source.isConstant() and source.cell and source.cell.array.size <= _LONGEST:
            constants.append(source)
            values[source] = source.cell.array.astype(object)
        return values.get(source)

    def run(ops: Iterable[DifferentialFunction]) -> None:
        for op in ops:
            inputs = [value_of(argument) for argument in op.arguments]
            if isinstance(op, Apply):
                values[op.results[0]] = on_sizes(op.primitive, op.results[0], inputs)
            elif isinstance(op, Expanded) and not all(result.dataType().is_float for result in op.results):
                values.update(zip(op.results, call(op.body(), inputs), strict=True))

    def call(body: Body, inputs: Sequence[Array | None]) -> list[Array | None]:
        values.update(zip(body.inputs, inputs, strict=True))
        run(body.ops)
        return [value_of(result) for result in body.results]

    run(ops_behind([variable], _Floats()))
    known = value_of(variable)
    for constant in constants if known is not None else ():
        assert constant.cell
        constant.cell.pinned = True
    return known


class _Floats:
    """Stops a walk at float variables, whose values never give sizes."""

    def __contains__(self, variable: Any) -> bool:
        return bool(variable.dataType().is_float)


def _decide(gap: Dim) -> bool:
    """Whether `gap >= 0`. Raises ArithmeticError if that depends on an unknown size."""
    if not never_negative(gap) and not never_negative(-gap - 1):
        raise ArithmeticError
    return never_negative(gap)


def _truncate(a: Dim, b: Dim) -> Dim:
    sign = 1 if _decide(b) else -1
    return sign * (maximum(a, 0) // (b * sign) - maximum(-a, 0) // (b * sign))


_ON_SIZES: dict[str, Any] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "neg": lambda a: -a,
    "abs": lambda a: a if _decide(a) else -a,
    "div": _truncate,
    "rem": lambda a, b: 0 if b == 0 else a - _truncate(a, b) * b,
    "max": maximum,
    "min": minimum,
    "lt": lambda a, b: _decide(b - a - 1),
    "le": lambda a, b: _decide(b - a),
    "eq": lambda a, b: _decide(a - b) and _decide(b - a),
    "ne": lambda a, b: not (_decide(a - b) and _decide(b - a)),
    "and": lambda a, b: a & b,
    "select": lambda condition, a, b: a if condition else b,
    "stop_gradient": lambda a: a,
}
_MOVES = (
    movement.Reshape,
    movement.Assume,
    movement.Broadcast,
    movement.Transpose,
    movement.Slice,
    movement.Concat,
)


def is_short(variable: SDVariable) -> bool:
    """Whether the variable has so few elements, whatever is fed, that it may be a shape or a list of axes."""
    count = 1
    for size in variable.getShape():
        count = count * size if isinstance(size, int) else _LONGEST + 1
    return count <= _LONGEST


def on_sizes(primitive: Primitive, result: SDVariable, inputs: Sequence[Any]) -> Array | None:
    """One primitive on arrays of sizes, or None if its value is not known."""
    if result.dataType().is_float or not is_short(result) or any(each is None for each in inputs):
        return None
    value: Any
    try:
        if isinstance(primitive, SizeValue):
            value = primitive.size
        elif isinstance(primitive, elementwise.Cast):
            value = inputs[0] + 0 if primitive.dtype.is_integer else None
        elif isinstance(primitive, elementwise.Elementwise) and primitive.label in _ON_SIZES:
            value = np.frompyfunc(_ON_SIZES[primitive.label], len(inputs), 1)(*inputs)
        elif isinstance(primitive, Reduce) and inputs[0].size:
            combine = np.frompyfunc(_ON_SIZES[primitive.kind], 2, 1, identity=None)
            value = combine.reduce(inputs[0], primitive.axes, keepdims=True)
        elif isinstance(primitive, Gather):
            value = primitive.compute(inputs[0], *(index.astype(np.int64) for index in inputs[1:]))
        else:
            value = primitive.compute(*inputs) if isinstance(primitive, (*_MOVES, Literal, Check)) else None
    except (ArithmeticError, ValueError):
        return None
    return None if value is None else np.asarray(value).astype(object)
