"""Writes samediff/compiler/functions/coefficients.py. Run it with no arguments; it needs mpmath.

Each polynomial minimises the greatest relative error of the function that it is part of, by Remez's exchange
algorithm on a grid of Chebyshev points.
"""

from itertools import groupby
from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.dps = 60
OUTPUT = Path(__file__).parents[1] / "samediff/compiler/functions/coefficients.py"
GRID = 600


def remez(problem, low, high, terms):
    """The best coefficients, lowest first, and their error. `problem(x)` is the wanted value and its weight."""
    low, high = mp.mpf(low), mp.mpf(high)
    grid = [low + (high - low) * mp.sin(mp.pi * (n + 0.5) / (2 * GRID)) ** 2 for n in range(GRID)]
    wanted, weights = zip(*map(problem, grid), strict=True)
    chosen = [(2 * n + 1) * GRID // (2 * terms + 2) for n in range(terms + 1)]
    for _ in range(50):
        rows = [[*(grid[n] ** k for k in range(terms)), (-1) ** i / abs(weights[n])] for i, n in enumerate(chosen)]
        *coefficients, level = mp.lu_solve(rows, [wanted[n] for n in chosen])
        fitted = [sum(c * x**k for k, c in enumerate(coefficients)) for x in grid]
        errors = [(y - fit) * abs(weight) for y, fit, weight in zip(wanted, fitted, weights, strict=True)]
        sizes = list(map(abs, errors))
        if max(sizes) < 1.01 * abs(level):
            return coefficients, max(sizes)
        chosen = [
            max(run, key=sizes.__getitem__) for _, run in groupby(range(GRID), [e > 0 for e in errors].__getitem__)
        ]
        while len(chosen) > terms + 1:
            chosen.pop(0 if sizes[chosen[0]] < sizes[chosen[-1]] else -1)
    raise ArithmeticError(f"the fit of {problem.__name__} does not settle")


def correction(value, first, factor):
    """The problem of finding P in `value = first + factor * P`."""
    return (value - first) / factor, factor / value


def odd(function, square):
    x = mp.sqrt(square)
    return correction(function(x), x, x**3)


def expm1(x):
    """expm1(x) = x + x² P(x)"""
    return correction(mp.expm1(x), x, x * x)


def log1p(x):
    """log1p(x) = x + x² P(x)"""
    return correction(mp.log1p(x), x, x * x)


def atanh(square):
    """2 atanh(x) = 2x + x³ P(x²)"""
    x = mp.sqrt(square)
    return correction(2 * mp.atanh(x), 2 * x, x**3)


def atanh_tail(square):
    """2 atanh(x) = 2x + 2x³/3 + x⁵ P(x²)"""
    x = mp.sqrt(square)
    return correction(2 * mp.atanh(x), 2 * x + 2 * x**3 / 3, x**5)


def erf(x):
    """erf(x) = -expm1(-x - x P(x))"""
    return -mp.log(mp.erfc(x)) / x - 1, x * mp.erfc(x) / mp.erf(x)


def erfc(t):
    """(1 + 2x) exp(x²) erfc(x) = 1 + t P(t - 1/2), where t = x / (x + 2)"""
    t += 0.5
    x = 2 * t / (1 - t)
    return correction((1 + 2 * x) * mp.exp(x * x) * mp.erfc(x), 1, t)


def ndtr(t):
    """exp(x²/2) Φ(-x) = t P(t - 1/8), where t = 1 / (x + 4)"""
    t += 0.125
    x = 1 / t - 4
    return correction(mp.exp(x * x / 2) * mp.ncdf(-x), 0, t)


def sin(square):
    """sin(x) = x + x³ P(x²)"""
    return odd(mp.sin, square)


def cos(square):
    """cos(x) = 1 + x² P(x²)"""
    return correction(mp.cos(mp.sqrt(square)), 1, square)


def tan(square):
    """tan(x) = x + x³ P(x²)"""
    return odd(mp.tan, square)


def asin(square):
    """asin(x) = x + x³ P(x²)"""
    return odd(mp.asin, square)


def atan(square):
    """atan(x) = x + x³ P(x²)"""
    return odd(mp.atan, square)


# For each dtype, the interval of P's argument and the number of terms.
FITS = {
    expm1: {"FLOAT": (-0.3467, 0.3467, 5), "DOUBLE": (-0.3466, 0.3466, 10)},
    log1p: {"FLOAT": (-0.25, 0.5, 8)},
    atanh: {"FLOAT": (0, 0.04, 4), "DOUBLE": (0, 0.04, 7)},
    atanh_tail: {"DOUBLE": (0, 0.04, 8)},
    erf: {"FLOAT": (0, 4, 8), "DOUBLE": (0, 6, 23)},
    erfc: {"FLOAT": (-0.5, 0.336, 10), "DOUBLE": (-0.5, 0.432, 24)},
    ndtr: {"FLOAT": (-0.071, 0.125, 10)},
    sin: {"FLOAT": (0, 0.617, 3), "DOUBLE": (0, 0.617, 6)},
    cos: {"FLOAT": (0, 0.617, 4), "DOUBLE": (0, 0.617, 7)},
    tan: {"FLOAT": (0, 0.617, 6), "DOUBLE": (0, 0.617, 14)},
    asin: {"FLOAT": (0, 0.25, 5), "DOUBLE": (0, 0.25, 12)},
    atan: {"FLOAT": (0, 1, 8), "DOUBLE": (0, 1, 20)},
}


def lines():
    yield '"""The coefficients of each polynomial P, lowest first. Written by tools/fit_coefficients.py."""\n'
    yield "from samediff.core.dtypes import DataType\n\n# fmt: off"
    for problem, fits in FITS.items():
        yield f"\n# {problem.__doc__}\n{problem.__name__.upper()} = {{"
        for dtype, (low, high, terms) in fits.items():
            coefficients, error = remez(problem, low, high, terms)
            kind, per_line = (np.float32, 6) if dtype == "FLOAT" else (float, 4)
            numbers = [f"{kind(float(each))!s}," for each in coefficients]
            yield f"    DataType.{dtype}: (  # from {low} to {high}, relative error {float(error):.1e}"
            yield from (" " * 8 + " ".join(numbers[n : n + per_line]) for n in range(0, terms, per_line))
            yield "    ),"
        yield "}"


if __name__ == "__main__":
    OUTPUT.write_text("\n".join(lines()) + "\n", encoding="utf-8")
