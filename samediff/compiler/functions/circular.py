"""The trigonometric functions and their inverses."""

from __future__ import annotations

import math

from samediff.compiler.expressions import Expr, select
from samediff.compiler.functions.coefficients import ASIN, ATAN, COS, SIN, TAN
from samediff.compiler.functions.floats import bits, fma, from_bits, polynomial, rounder, times_sign
from samediff.core.dtypes import DataType

# π/2 as a sum. All parts but the last have 33 bits, so their products with a count below _REACH are exact.
_QUARTER_TURN = {
    DataType.FLOAT: (1.5707963267341256, 6.077100506506192e-11),
    DataType.DOUBLE: (1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32),
}
_REACH = 2.0**20


def _odd_series(x: Expr, coefficients: dict[DataType, tuple[float, ...]]) -> Expr:
    """x + x³ P(x²)."""
    square = x * x
    return fma(x * square, polynomial(square, coefficients[x.dtype]), x)


def _quarter_turns(x: Expr) -> tuple[Expr, Expr]:
    """n, in the low bits of an integer, and r, such that |x| = n π/2 + r and |r| ≤ π/4. The work is in DOUBLE."""
    r = abs(x).to(DataType.DOUBLE)
    shifted = fma(r, 2 / math.pi, rounder(r))
    n = shifted - rounder(r)
    for part in _QUARTER_TURN[x.dtype]:
        r = fma(n, -part, r)
    return bits(shifted).to(bits(x).dtype), r.to(x.dtype)


def _within_reach(name: str, usual: Expr, x: Expr) -> Expr:
    """`usual`, but the C library's result for an angle too large for `_quarter_turns`."""
    return Expr("patch", x.dtype, (abs(x) > _REACH, usual, x), name)


def _sine(n: Expr, r: Expr) -> Expr:
    """sin(n π/2 + r): bit 0 of n chooses the cosine of r, and bit 1 the sign."""
    cosine = fma(r * r, polynomial(r * r, COS[r.dtype]), 1)
    chosen = select((n & 1).test("eq", 0), _odd_series(r, SIN), cosine)
    return times_sign(chosen, from_bits(n << (8 * r.dtype.width() - 2)))


def sin(x: Expr) -> Expr:
    """A polynomial for the sine or cosine of what is left after whole quarter turns."""
    return _within_reach("sin", times_sign(_sine(*_quarter_turns(x)), x), x)


def cos(x: Expr) -> Expr:
    """The sine, a quarter turn on."""
    n, r = _quarter_turns(x)
    return _within_reach("cos", _sine(n + 1, r), x)


def tan(x: Expr) -> Expr:
    """A polynomial t for what is left after whole quarter turns, or -1 / t if their number is odd."""
    n, r = _quarter_turns(x)
    t = _odd_series(r, TAN)
    return _within_reach("tan", times_sign(select((n & 1).test("eq", 0), t, -1 / t), x), x)


def _small_asin(x: Expr) -> tuple[Expr, Expr]:
    """Whether |x| ≤ 1/2; and asin |x| if so, else asin(sqrt((1 - |x|) / 2)), which is half of acos |x|."""
    small = abs(x) <= 0.5
    square = select(small, x * x, fma(abs(x), -0.5, 0.5))
    root = select(small, abs(x), square.apply("sqrt"))
    return small, fma(root * square, polynomial(square, ASIN[x.dtype]), root)


def asin(x: Expr) -> Expr:
    """A polynomial up to 1/2, and π/2 - acos |x| beyond."""
    small, angle = _small_asin(x)
    return times_sign(select(small, angle, fma(angle, -2, math.pi / 2)), x)


def acos(x: Expr) -> Expr:
    """π/2 - asin x up to 1/2, and the half-angle formula beyond."""
    small, angle = _small_asin(x)
    signed = times_sign(angle, x)
    return select(small, math.pi / 2 - signed, fma(signed, 2, select(x < 0, x.like(math.pi), 0)))


def atan(x: Expr) -> Expr:
    """A polynomial up to 1, and π/2 - atan(1 / |x|) beyond."""
    steep = abs(x) > 1
    angle = _odd_series(select(steep, 1 / abs(x), abs(x)), ATAN)
    return times_sign(select(steep, math.pi / 2 - angle, angle), x)


def atan2(y: Expr, x: Expr) -> Expr:
    """The arctangent of the lesser size over the greater, reflected into the octant of (x, y)."""
    rise, run = abs(y), abs(x)
    steep = rise > run
    slope = select(steep, run, rise) / select(steep, rise, run)
    # C reads 0 / 0 as 0 and inf / inf as 1.
    slope = select(rise.test("eq", run), select(rise > 0, x.like(1), 0), slope)
    angle = _odd_series(slope, ATAN)
    angle = select(steep, math.pi / 2 - angle, angle)
    return times_sign(select(times_sign(x.like(1), x) < 0, math.pi - angle, angle), y)
