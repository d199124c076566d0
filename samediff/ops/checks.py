"""Checks on an op's arguments, which name them in their errors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from samediff.core.errors import ArgumentError, ShapeError
from samediff.core.shapes import shape_text
from samediff.core.sizes import Shape
from samediff.ops.primitives.movement import assume

if TYPE_CHECKING:
    from samediff.variable import SDVariable


T = TypeVar("T")


def expected(value: Any, kind: type[T]) -> T:
    """`value`, which must be a `kind`."""
    if not isinstance(value, kind):
        raise ArgumentError(f"expected {kind.__name__}, not {type(value).__name__}")
    return value


def of_rank(x: SDVariable, rank: int, what: str = "input") -> Shape:
    """The shape of `x`, which must have `rank` axes."""
    shape = x.getShape()
    if len(shape) != rank:
        raise ShapeError(f"the {what} must have rank {rank}, not the shape {shape_text(shape)}")
    return shape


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
