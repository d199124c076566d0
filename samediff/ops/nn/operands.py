"""The operands of a layer: one precision to compute in, and shapes that are checked under their names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from samediff.core.dtypes import float_type
from samediff.core.errors import ArgumentError, ShapeError
from samediff.core.graph import Graph
from samediff.core.shapes import shape_text
from samediff.core.sizes import Dim, Shape
from samediff.ops.operands import common_type, lift
from samediff.ops.primitives.elementwise import cast
from samediff.ops.primitives.movement import assume, full, reshape

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def sizes(x: SDVariable, what: str, *axes: str) -> Shape:
    """The shape of `x`, which must have the axes named."""
    if len(x.getShape()) != len(axes):
        raise ShapeError(f"{what} must have shape [{', '.join(axes)}], not {shape_text(x.getShape())}")
    return x.getShape()


def fitted(x: SDVariable, what: str, shape: Shape) -> SDVariable:
    """`x`, which must have `shape`."""
    try:
        return assume(x, shape)
    except ShapeError as error:
        raise ShapeError(f"{what} has the wrong shape: {error}") from None


class Precision:
    """The float type of an op's results, and the one that it computes in: FLOAT for the 16-bit floats."""

    def __init__(self, graph: Graph, *operands: Any) -> None:
        self.graph = graph
        self.result = float_type(common_type(*(each for each in operands if each is not None)))
        self.working = self.result.working

    def take(self, operand: Any, what: str = "an input", shape: Shape | None = None) -> SDVariable:
        """The operand in the working type. It must have `shape`, if that is given."""
        if operand is None:
            raise ArgumentError(f"{what} is missing")
        x = lift(self.graph, operand, self.working)
        return x if shape is None else fitted(x, what, shape)

    def or_zeros(self, operand: Any, what: str, shape: Shape) -> SDVariable:
        """`take` for an operand that is zeros if left out."""
        return full(self.graph, shape, 0, self.working) if operand is None else self.take(operand, what, shape)

    def along(self, operand: Any, what: str, x: SDVariable, axes: Sequence[int]) -> SDVariable:
        """An operand with a value for each place on `axes` of `x`, shaped to broadcast against `x`.

        It has the sizes of those axes alone, or the rank of `x` with size 1 on the others.
        """
        values, shape = self.take(operand, what), x.getShape()
        spread: list[Dim] = [size if axis in axes else 1 for axis, size in enumerate(shape)]
        own = spread if len(values.getShape()) == len(shape) else [shape[axis] for axis in sorted(axes)]
        return reshape(fitted(values, what, tuple(own)), spread)

    def give(self, x: SDVariable) -> SDVariable:
        """`x` in the type of the results."""
        return cast(x, self.result)


def widened(x: SDVariable) -> tuple[Precision, SDVariable]:
    """The precision of an op with one input, and that input in the working type."""
    precision = Precision(x.graph, x)
    return precision, precision.take(x)
