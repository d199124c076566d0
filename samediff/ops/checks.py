"""Checks on an op's arguments, which name them in their errors."""

from __future__ import annotations

from collections.abc import Sequence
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


def of_rank(x: SDVariable, axes: int | Sequence[str], what: str = "the input") -> Shape:
    """The shape of `x`, which must have that many axes, or those named."""
    shape = x.getShape()
    if len(shape) != (axes if isinstance(axes, int) else len(axes)):
        wanted = f"rank {axes}" if isinstance(axes, int) else f"shape [{', '.join(axes)}]"
        raise ShapeError(f"{what} must have {wanted}, not the shape {shape_text(shape)}")
    return shape


def fitted(x: SDVariable, what: str, shape: Shape) -> SDVariable:
    """`x`, which must have `shape`."""
    try:
        return assume(x, shape)
    except ShapeError as error:
        raise ShapeError(f"{what} has the wrong shape: {error}") from None
