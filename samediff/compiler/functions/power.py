"""The power function."""

from __future__ import annotations

import math

from samediff.compiler.expressions import Expr, select
from samediff.compiler.functions.coefficients import ATANH, ATANH_TAIL
from samediff.compiler.functions.exponential import LN2, exp, ln2_parts
from samediff.compiler.functions.floats import fma, leading, polynomial, times_sign
from samediff.compiler.functions.logarithmic import split
from samediff.core.dtypes import DataType


def _float_power(x: Expr, y: Expr) -> Expr:
    """exp(y log x) for a FLOAT x ≥ 0. The product is made in DOUBLE, and goes to exp as a sum of two FLOATs."""
    k, f = (each.to(DataType.DOUBLE) for each in split(x))
    s = f / (f + 2)
    product = y.to(DataType.DOUBLE) * fma(s, polynomial(s * s, (2, *ATANH[x.dtype])), k * LN2)
    head = product.to(x.dtype)
    return exp(head, select(abs(head) < 110, (product - head.to(DataType.DOUBLE)).to(x.dtype), 0))


def _long_log(k: Expr, f: Expr) -> tuple[Expr, Expr]:
    """k ln 2 + log1p(f) to about 64 bits, as a number of 26 bits and a remainder.

    log1p(f) = 2 atanh(s) + 2 atanh(d), where s is f / (2 + f) cut so short that its cube is exact, and d is tiny.
    """
    s, f_head = leading(f / (f + 2), 17), leading(f, 26)
    d = fma(-s, f - f_head, fma(-s, f_head, fma(s, -2, f))) / fma(-s, f, f + 2)
    square = s * s
    cube = square * s
    cubic = leading(cube * (2 / 3), 26)
    high, low = ln2_parts(f)
    small = fma(d, fma(d * d, 2 / 3, 2), fma(fma(cubic, -1.5, cube), 2 / 3, k * low))
    rest = fma(cube * square, polynomial(square, ATANH_TAIL[f.dtype]), small)
    head = leading(fma(k, high, s + s) + cubic + rest, 26)
    return head, fma(s, 2, fma(k, high, -head)) + cubic + rest


def _double_power(x: Expr, y: Expr) -> Expr:
    """exp(y log x) for a DOUBLE x ≥ 0. The product goes to exp as an exact part and a remainder."""
    k, f = split(x)
    (head, tail), y_head = _long_log(k, f), leading(y, 26)
    rough = y * fma(k, LN2, f)  # within a third of the product, and right about infinities and NaN
    in_range = abs(rough) < 1000
    return exp(select(in_range, y_head * head, rough), select(in_range, fma(y - y_head, head, y * tail), 0))


def _is_whole(x: Expr) -> Expr:
    return x.apply("rint").test("eq", x)


def power(x: Expr, y: Expr) -> Expr:
    """exp(y log |x|), with the logarithm in extra precision, and then C's rules for signs and special values."""
    size = (_float_power if x.dtype is DataType.FLOAT else _double_power)(abs(x), y)
    size = select(y.test("eq", 0) | x.test("eq", 1) | (x.test("eq", -1) & _is_whole(y)), 1, size)
    signed = select(_is_whole(y * 0.5), size, times_sign(size, x))
    return select(_is_whole(y), signed, select((x < 0) & (x > -math.inf), math.nan, size))
