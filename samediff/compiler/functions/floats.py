"""Polynomials, and arithmetic on the bits of floats."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from samediff.compiler.expressions import Expr, select
from samediff.core.dtypes import DataType


def by_width(x: Expr, single: float, double: float) -> float:
    """The number that goes with the dtype of `x`."""
    return single if x.dtype is DataType.FLOAT else double


def fraction_bits(x: Expr) -> int:
    """The number of bits below the exponent."""
    return int(np.finfo(x.dtype.numpy).nmant)


def bias(x: Expr) -> int:
    """The exponent field of 1.0."""
    return int(np.finfo(x.dtype.numpy).maxexp) - 1


def rounder(x: Expr) -> float:
    """Adding this rounds to a whole number, which the sum then holds in its lowest bits."""
    return 1.5 * (1 << fraction_bits(x))


def bits(x: Expr) -> Expr:
    """A float as an unsigned integer."""
    return x.to(DataType.UINT32 if x.dtype is DataType.FLOAT else DataType.UINT64, "bitcast")


def from_bits(pattern: Expr) -> Expr:
    """The inverse of `bits`."""
    return pattern.to(DataType.FLOAT if pattern.dtype is DataType.UINT32 else DataType.DOUBLE, "bitcast")


def sign_bit(x: Expr) -> Expr:
    """The bits of `x` with all but the sign cleared."""
    return bits(x) & bits(x.like(-0.0))


def times_sign(x: Expr, model: Expr) -> Expr:
    """`x`, negated where the sign bit of `model` is set."""
    return from_bits(bits(x) ^ sign_bit(model))


def leading(x: Expr, count: int) -> Expr:
    """The first `count` significant bits of `x`. Products of short numbers are exact without a fused `fma`."""
    return from_bits(bits(x) & -(1 << (fraction_bits(x) + 1 - count)))


def shortcut(op: str, portable: Expr, *operands: Expr) -> Expr:
    """`op` of the operands on a target that has instructions for it, else `portable`, which means the same."""
    return Expr(op, portable.dtype, (*operands, portable))


def at_most(x: Expr, limit: Expr | float) -> Expr:
    """The lesser, in one instruction. A NaN in `x` is kept."""
    return select(x > limit, limit, x)


def at_least(x: Expr, limit: Expr | float) -> Expr:
    """The greater, in one instruction. A NaN in `x` is kept."""
    return select(x < limit, limit, x)


def fma(a: Expr, b: Expr | float, c: Expr | float) -> Expr:
    """`a * b + c`, rounded once or twice."""
    return a.apply("fma", b, c)


def polynomial(x: Expr, coefficients: Sequence[Expr | float]) -> Expr:
    """The polynomial with these coefficients, lowest first.

    Neighbouring terms are paired into a polynomial in x² (Estrin's scheme), which shortens the chain of dependent
    instructions for the price of one product.
    """
    if len(coefficients) > 4:
        return polynomial(x * x, [polynomial(x, coefficients[n : n + 2]) for n in range(0, len(coefficients), 2)])
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total
