"""Distributions of real numbers. Each draw is a function of uniform ones, and so differentiates in the parameters."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial import chebyshev

from samediff.core.dtypes import DataType, DataTypeLike
from samediff.ops.integers import Integers
from samediff.ops.math.gamma import polynomial
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand
from samediff.ops.primitives.elementwise import COS, EXP, LOG1P, SQRT, cast
from samediff.ops.random.bits import unit_uniform
from samediff.ops.random.sampling import Sample

if TYPE_CHECKING:
    from samediff.variable import SDVariable

_INSIDE = math.erf(math.sqrt(2))  # the chance that a normal draw is within 2 standard deviations
_REACH = -math.log1p(-(_INSIDE**2))


@functools.cache
def _quantile_coefficients(degree: int) -> list[float]:
    """`sqrt(2) * erfinv(y) / y` as a polynomial in `-ln(1 - y ** 2)`, scaled from (0, _REACH) to (-1, 1)."""
    from scipy.special import erfinv

    nodes = chebyshev.chebpts1(degree + 1)
    y = np.sqrt(-np.expm1(-(nodes + 1) * _REACH / 2))
    return list(chebyshev.cheb2poly(chebyshev.chebfit(nodes, math.sqrt(2) * erfinv(y) / y, degree)))


def _standard_normal(sample: Sample) -> SDVariable:
    return SQRT(LOG1P(-sample.uniform()) * -2) * COS(sample.uniform() * (2 * math.pi))


def _scaled(sample: Sample, draws: SDVariable, mean: Operand, stddev: Operand) -> SDVariable:
    return sample.parameter(mean) + sample.parameter(stddev, "stddev must be 0 or more", lambda x: x >= 0) * draws


class Continuous(Namespace):
    """`datatype` is a float type."""

    @op("distribution_uniform")
    def uniform(self, min: Operand, max: Operand, datatype: DataTypeLike, *shape: Integers) -> SDVariable:
        """Draws that are uniform from `min` up to `max`, in a float `datatype`, new on every run.

        As in every random op, the sizes may be symbolic, and the parameters variables that broadcast to them.

        >>> draws = sd.random.uniform(2, 3, DataType.FLOAT, 4, 5).eval()
        >>> draws.shape, bool(((2 <= draws) & (draws <= 3)).all())
        ((4, 5), True)
        """
        sample = Sample(self.graph, datatype, shape)
        # Drawn in the result's dtype, since a finer draw could round up to 1.
        draws = cast(unit_uniform(self.graph, sample.shape, sample.dtype), sample.working)
        low, high = sample.parameter(min), sample.parameter(max)
        return sample.result(low + (high - low) * draws)

    @op("distribution_gaussian")
    def normal(self, mean: Operand, stddev: Operand, datatype: DataTypeLike, *shape: Integers) -> SDVariable:
        """Normal draws, differentiable in `mean` and `stddev`.

        >>> round(float(sd.random.normal(5, 2, DataType.FLOAT, 10_000).eval().std()))
        2
        """
        sample = Sample(self.graph, datatype, shape)
        return sample.result(_scaled(sample, _standard_normal(sample), mean, stddev))

    @op("distribution_lognormal")
    def logNormal(self, mean: Operand, stddev: Operand, datatype: DataTypeLike, *shape: Integers) -> SDVariable:
        """exp(normal(mean, stddev)): the parameters are those of the logarithm.

        >>> round(float(np.log(sd.random.logNormal(3, 1, DataType.FLOAT, 10_000).eval()).mean()))
        3
        """
        sample = Sample(self.graph, datatype, shape)
        return sample.result(EXP(_scaled(sample, _standard_normal(sample), mean, stddev)))

    @op("distribution_truncated")
    def normalTruncated(self, mean: Operand, stddev: Operand, datatype: DataTypeLike, *shape: Integers) -> SDVariable:
        """Normal draws, given that they are within 2 `stddev` of the mean. Their own deviation is 0.88 `stddev`.

        >>> bool(abs(sd.random.normalTruncated(0, 1, DataType.FLOAT, 10_000).eval()).max() <= 2)
        True
        """
        sample = Sample(self.graph, datatype, shape)
        y = (sample.uniform() * 2 - 1) * _INSIDE
        coefficients = _quantile_coefficients(16 if sample.working is DataType.DOUBLE else 7)
        draws = y * polynomial(LOG1P(-y * y) * (-2 / _REACH) - 1, coefficients)
        return sample.result(_scaled(sample, self.sd.clipByValue(draws, -2, 2), mean, stddev))

    @op("random_exponential")
    def exponential(self, rate: Operand, datatype: DataTypeLike, *shape: Integers) -> SDVariable:
        """Exponential draws with mean 1 / rate. The rate, `lambda` in Java, is above 0.

        >>> round(float(sd.random.exponential(0.25, DataType.FLOAT, 10_000).eval().mean()))
        4
        """
        sample = Sample(self.graph, datatype, shape)
        rates = sample.parameter(rate, "the rate must be above 0", lambda x: x > 0)
        return sample.result(-LOG1P(-sample.uniform()) / rates)
