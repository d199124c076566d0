"""Formulas of several steps work in floats of at least 32 bits, and round once at the end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from samediff.core.dtypes import float_type
from samediff.ops.operands import common_type
from samediff.ops.primitives.elementwise import cast

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def working(x: SDVariable, *others: SDVariable) -> SDVariable:
    """`x` as DOUBLE if it or one of `others` is that, else as FLOAT."""
    return cast(x, float_type(common_type(x, *others)).working)


def like(result: SDVariable, *inputs: SDVariable) -> SDVariable:
    """A result in the float type of the inputs that it came from."""
    return cast(result, float_type(common_type(*inputs)))
