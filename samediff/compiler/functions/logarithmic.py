"""Logarithms and the inverse hyperbolic functions. All write a number as 2ᵏ (1 + f), with f from -1/4 to 1/2."""

from __future__ import annotations

import math

from samediff.compiler.expressions import Expr, select
from samediff.compiler.functions.coefficients import ATANH, LOG1P
from samediff.compiler.functions.exponential import LN2
from samediff.compiler.functions.floats import (
    at_least,
    bias,
    bits,
    fma,
    fraction_bits,
    from_bits,
    polynomial,
    rounder,
    shortcut,
    times_sign,
)
from samediff.core.dtypes import DataType


def _exponent(x: Expr) -> tuple[Expr, Expr]:
    """For a positive normal number, -k as a float, and what to add to the bits to divide by 2ᵏ."""
    places = fraction_bits(x)
    field = (bits(x) + (1 << (places - 1))) >> places
    minus_k = (rounder(x) + bias(x)) - from_bits(field | bits(x.like(rounder(x))))
    return minus_k, bits(x.like(1)) - (field << places)


def _with_limits(x: Expr, usual: Expr) -> Expr:
    """`usual` where `x` is positive and finite, and the logarithm of `x` elsewhere."""
    limit = select(x.test("eq", 0), x.like(-math.inf), math.nan)
    return select(x <= 0, limit, select(x < math.inf, usual, x))


def split(x: Expr) -> tuple[Expr, Expr]:
    """k and f. Where `x` is not positive and finite, k is its logarithm, and f is finite unless that is NaN."""
    places = fraction_bits(x)
    subnormal = x < 2.0 ** (1 - bias(x))
    normal = select(subnormal, x * 2.0**places, x)
    minus_k, step = _exponent(normal)
    k = _with_limits(x, select(subnormal, x.like(-places), 0) - minus_k)
    return shortcut("exponent", k, x), shortcut("mantissa", from_bits(bits(normal) + step), x) - 1


def _small_log1p(f: Expr) -> Expr:
    """A polynomial for FLOAT. For DOUBLE, 2 atanh(s) with s = f / (2 + f), using 2s = f - sf to keep f exact."""
    if f.dtype is DataType.FLOAT:
        return fma(f * f, polynomial(f, LOG1P[f.dtype]), f)
    s = f / (f + 2)
    square = s * s
    return fma(-s, fma(-square, polynomial(square, ATANH[f.dtype]), f), f)


def log(x: Expr) -> Expr:
    """k ln 2 + log1p(f)."""
    k, f = split(x)
    return fma(k, LN2, _small_log1p(f))


def log1p(x: Expr) -> Expr:
    """As `log` of 1 + x, but with f = x / 2ᵏ - (1 - 1 / 2ᵏ), which escapes the rounding of that sum."""
    minus_k, step = _exponent(x + 1)
    scale = at_least(from_bits(bits(x.like(1)) + step), 0)  # the greatest k wraps it round to -inf
    f = from_bits(bits(x) + step) - (1 - scale)
    return _with_limits(x + 1, fma(minus_k, -LN2, _small_log1p(f)))


def _log1p_or_log_of_twice(usual: Expr, x: Expr) -> Expr:
    """log1p(usual), or log(2x) for an `x` so large that the two agree and `usual` may have overflowed."""
    large = x > 2.0**28
    logarithm = log1p(select(large, x - 1, usual))
    return select(large, logarithm + LN2, logarithm)


def asinh(x: Expr) -> Expr:
    """log1p(|x| + x² / (1 + sqrt(1 + x²)))."""
    return times_sign(_log1p_or_log_of_twice(abs(x) + x * x / (fma(x, x, 1).apply("sqrt") + 1), abs(x)), x)


def acosh(x: Expr) -> Expr:
    """log1p(t + sqrt(t² + 2t)), with t = x - 1."""
    t = select(x < 1, math.nan, x - 1)
    return _log1p_or_log_of_twice(t + fma(t, t, t + t).apply("sqrt"), x)


def atanh(x: Expr) -> Expr:
    """log1p(2|x| / (1 - |x|)) / 2, with the quotient for small x as 2|x| and a correction."""
    size = abs(x)
    small, twice = size < 0.5, size + size
    quotient = select(small, twice * size, twice) / (1 - size)
    return times_sign(log1p(select(small, twice + quotient, quotient)) * 0.5, x)
