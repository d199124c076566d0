"""The exponential, hyperbolic and error functions. All write exp(x) as 2ⁿ (1 + q), with q between -0.3 and 0.42."""

from __future__ import annotations

import math

from samediff.compiler.expressions import Expr, select
from samediff.compiler.functions.coefficients import ERF, ERFC, EXPM1, NDTR
from samediff.compiler.functions.floats import (
    at_least,
    at_most,
    bias,
    bits,
    by_width,
    fma,
    fraction_bits,
    from_bits,
    leading,
    polynomial,
    rounder,
    shortcut,
    times_sign,
)
from samediff.core.dtypes import DataType

LN2 = math.log(2)


def ln2_parts(x: Expr) -> tuple[float, float]:
    """Two numbers that add up to ln 2. The first is short enough that its product with an exponent is exact."""
    return by_width(x, 0.693145751953125, 0.6931471803691238), by_width(
        x, 1.4286068203094173e-06, 1.9082149292705877e-10
    )


def _steps(x: Expr) -> tuple[Expr, Expr]:
    """The whole number n nearest x / ln 2, and 2ⁿ where that is a normal number."""
    shift = rounder(x) + bias(x)
    shifted = fma(x, 1 / LN2, shift)
    return shifted - shift, from_bits(bits(shifted) << fraction_bits(x))


def _small_expm1(r: Expr) -> Expr:
    return fma(r * r, polynomial(r, EXPM1[r.dtype]), r)


def _reduce(x: Expr, tail: Expr | None = None) -> tuple[Expr, Expr]:
    """n and q for the exponential of `x`, or of the exact sum of `x` and a small `tail`."""
    n, _ = _steps(x + tail if tail else x)
    high, low = ln2_parts(x)
    r = fma(n, -high, x)
    return n, _small_expm1(r + fma(n, -low, tail) if tail else fma(n, -low, r))


def ldexp(x: Expr, n: Expr) -> Expr:
    """x 2ⁿ, for a whole n of up to twice the greatest exponent. It takes two factors, so that both are normal."""
    both = bits(n + (rounder(x) + 2 * bias(x)))
    first = both >> 1
    product = x * from_bits(first << fraction_bits(x)) * from_bits((both - first) << fraction_bits(x))
    return shortcut("ldexp", product, x, n)


def _below_overflow(x: Expr) -> Expr:
    """`x`, held at a point where even half of its exponential overflows."""
    return at_most(x, by_width(x, 90, 711))


def exp(x: Expr, tail: Expr | None = None) -> Expr:
    """2ⁿ (1 + q). Results that round to zero are made from a zero, since underflow is slow on some processors."""
    vanishes = x < by_width(x, -104, -746)
    n, q = _reduce(select(vanishes, 0, _below_overflow(x)), tail)
    return ldexp(select(vanishes, 0, q + 1), n)


def expm1(x: Expr) -> Expr:
    """2ⁿ q + (2ⁿ - 1), computed at half size because 2ⁿ overflows a little before the result does."""
    held = at_least(at_most(x, by_width(x, 89, 710)), -40)
    (_, power), (_, q) = _steps(held), _reduce(held)
    half = from_bits(bits(power) - (1 << fraction_bits(x)))
    return select(abs(x) < 2.0**-54, x, fma(half, q, half - 0.5) * 2)


def _half_exp(x: Expr) -> Expr:
    n, q = _reduce(_below_overflow(x))
    return ldexp(q + 1, n - 1)


def sinh(x: Expr) -> Expr:
    """(e + e / (e + 1)) / 2 with e = expm1(|x|), or exp(|x|) / 2 where the other term is too small to count."""
    held = _below_overflow(abs(x))
    (_, power), (_, q) = _steps(held), _reduce(held)
    e = fma(power, q, power - 1)
    return times_sign(select(held < 20, (e + e / (e + 1)) * 0.5, _half_exp(abs(x))), x)


def cosh(x: Expr) -> Expr:
    """h + 1 / 4h, with h = exp(|x|) / 2."""
    half = _half_exp(abs(x))
    return half + 0.25 / half


def _rough_expm1(x: Expr) -> Expr:
    """expm1 of a moderate `x`, with ln 2 in one part. The error grows with |x|, which suits curves that flatten."""
    n, power = _steps(x)
    return fma(power, _small_expm1(fma(n, -LN2, x)), power - 1)


def tanh(x: Expr) -> Expr:
    """e / (e + 2), with e = expm1(2|x|)."""
    e = _rough_expm1(at_most(abs(x + x), 40))
    return times_sign(e / (e + 2), x)


def sech2(x: Expr) -> Expr:
    """4t / (1 + t)², with t = exp(-2|x|): the slope of tanh."""
    t = exp(abs(x) * -2)
    return t * 4 / fma(t, t + 2, 1)


def erf(x: Expr) -> Expr:
    """-expm1(log(erfc |x|)). The logarithm is nearly a parabola, so one polynomial covers the whole range."""
    size = at_most(abs(x), by_width(x, 4, 6))
    logarithm = fma(-size, polynomial(size, ERF[x.dtype]), -size)
    return times_sign(abs(_rough_expm1(logarithm)), x)


def erfc(x: Expr) -> Expr:
    """exp(-x²) (1 + p) / (1 + 2|x|), where p is a small polynomial in |x| / (|x| + 2); for negative x, 2 minus that.

    The square is split into an exact product and a remainder, because exp would magnify its rounding.
    """
    size = at_most(abs(x), by_width(x, 10.2, 27.3))
    head = leading(size, (fraction_bits(x) + 1) // 2)
    n, q = _reduce(-head * head, (head - size) * (head + size))
    t = size / (size + 2)
    p = t * polynomial(t - 0.5, ERFC[x.dtype])
    tail = ldexp((fma(p, q, p + q) + 1) / fma(size, 2, 1), n)
    return select(x < 0, 2 - tail, tail)


def ndtr(x: Expr) -> Expr:
    """The normal distribution function. Far to the left it magnifies a rounding of x about x² times.

    So the square needs no splitting, as it does in `erfc`.
    """
    if x.dtype is not DataType.FLOAT:
        return erfc(x * -math.sqrt(0.5)) * 0.5
    size = at_most(abs(x), 14.5)
    exponent, t = size * size * -0.5, 1 / (size + 4)
    n, _ = _steps(exponent)
    ratio = t * polynomial(t - 0.125, NDTR[x.dtype])
    tail = ldexp(fma(ratio, _small_expm1(fma(n, -LN2, exponent)), ratio), n)
    return select(x > 0, 1 - tail, tail)
