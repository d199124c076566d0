"""The remainder of a division that truncates."""

from __future__ import annotations

from samediff.compiler.expressions import Expr, select
from samediff.compiler.functions.floats import leading, times_sign
from samediff.core.dtypes import DataType


def fmod(x: Expr, y: Expr) -> Expr:
    """|x| - n |y| with the sign of x, exactly: a short n times either half of a DOUBLE needs no rounding."""
    a, b = abs(x).to(DataType.DOUBLE), abs(y).to(DataType.DOUBLE)
    n = (a / b).apply("floor")
    if x.dtype is DataType.FLOAT:
        rest = a - n * b
    else:
        head = leading(b, 26)
        rest = a - n * head - n * (b - head)
    # The quotient may have been rounded up to a whole number.
    usual = times_sign(select(rest < 0, rest + b, rest).to(x.dtype), x)
    return Expr("patch", x.dtype, (~((n < 2.0**24) & (a + b < 1e300)), usual, x, y), "fmod")
