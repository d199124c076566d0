"""The logarithm of the gamma function and its derivatives of every order, from elementary functions.

Each moves its argument up by the recurrence to where a series converges, and reflects negative ones.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from numpy.polynomial import Polynomial

from samediff.core.dtypes import DataType
from samediff.ops.namespace import Namespace, op
from samediff.ops.precision import like, working
from samediff.ops.primitives.elementwise import CHAIN, LOG, LOG1P, RINT, SIN, TAN

if TYPE_CHECKING:
    from samediff.variable import SDVariable

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B(2), B(4), ...
_EULER = 0.5772156649015329
_ROOT, _ROOT_REST = 1.4616321449683622, 9.549995429965697e-17  # their sum is the positive root of digamma


def polynomial(x: SDVariable, coefficients: Sequence[float]) -> SDVariable:
    """The polynomial with these coefficients, at least two, from the constant one up."""
    value = x * float(coefficients[-1]) + float(coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        value = value * x + float(coefficient)
    return value


def _effort(x: SDVariable) -> tuple[int, list[tuple[int, float]]]:
    """From where the asymptotic series are exact for the dtype, and the pairs (k, B(k)) that they need."""
    start, terms = (10, 8) if x.dataType() is DataType.DOUBLE else (5, 4)
    return start, [(2 * number + 2, each) for number, each in enumerate(_BERNOULLI[:terms])]


def stirling_rest(x: SDVariable) -> SDVariable:
    """lgamma(x) less `(x - 1/2) * ln(x) - x + ln(2 * pi) / 2`, by its asymptotic series."""
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, [b / (k * (k - 1)) for k, b in _effort(x)[1]])


def _log_gamma(x: SDVariable) -> SDVariable:
    from scipy.special import zeta

    where, (start, _) = x.graph.owner.where, _effort(x)
    reflected = x < -0.5
    y = where(reflected, -x, x)
    whole = RINT(y)
    t = y - whole
    # The Taylor series about 2 has no constant term, so the roots at 1 and 2 are met without cancellation.
    terms = range(2, 28 if x.dataType() is DataType.DOUBLE else 13)
    near_two = t * polynomial(t, [1 - _EULER, *((-1) ** k * zeta(k, 2) / k for k in terms)])
    factor = where(whole < 1, abs(y) * (1 + y), where(whole < 2, y, 1))
    for step in range(2, start):
        factor = where(whole > step, factor * (t + step), factor)
    log = LOG(where(y < start, factor, y))
    stirling = (y - 0.5) * (log - 1) + (math.log(2 * math.pi) - 1) / 2 + stirling_rest(y)
    value = where(y < start, near_two + where(whole < 2, -log, log), stirling)
    mirrored = -LOG(abs(SIN(t * math.pi)) * y * (1 / math.pi)) - value
    return where(reflected, where(y.eq(whole), math.inf, mirrored), value)


def _digamma_of_positive(x: SDVariable) -> SDVariable:
    """digamma(x) - digamma(root), term by term. Each term is a multiple of `x - root`, so none cancel."""
    start, series = _effort(x)
    rounded = float(x.dataType().numpy.type(_ROOT))
    distance = x - rounded - (_ROOT - rounded + _ROOT_REST)
    inverse, at_root = 1 / (x + start), 1 / (_ROOT + start)
    # digamma(z) = ln(z) - rest(1 / z), asymptotically.
    rest = Polynomial([0, 0.5, *(each for k, b in series for each in (b / k, 0))])
    divided = (rest - rest(at_root)) // Polynomial([-at_root, 1])
    value = LOG1P(distance * at_root) + distance * inverse * polynomial(inverse, list((divided * at_root).coef))
    for step in reversed(range(start)):
        value += distance * (1 / (_ROOT + step)) / (x + step if step else x)
    return x.graph.owner.where(x.eq(math.inf), x, value)


def _polygamma_of_positive(x: SDVariable, order: int) -> SDVariable:
    """A multiple of Hurwitz's zeta function, by the Euler-Maclaurin formula."""
    start, series = _effort(x)
    inverse = 1 / (x + start)
    tail = [b * math.comb(k + order - 1, order) / k for k, b in series]
    value = inverse**order * (1 / order + inverse * (0.5 + inverse * polynomial(inverse * inverse, tail)))
    for step in reversed(range(start)):
        value += (1 / (x + step if step else x)) ** (order + 1)
    return value * float((-1) ** (order + 1) * math.factorial(order))


def _cotangent_derivative(t: SDVariable, order: int) -> SDVariable:
    """That derivative of `pi * cot(pi * t)`, for |t| <= 1/2."""
    where, far = t.graph.owner.where, abs(t) > 0.25
    tangent = TAN(where(far, where(t < 0, -0.5 - t, 0.5 - t), t) * math.pi)
    derivative = Polynomial([0, math.pi])
    for _ in range(order):
        derivative = derivative.deriv() * Polynomial([-math.pi, 0, -math.pi])
    return polynomial(where(far, tangent, 1 / tangent), list(derivative.coef))


def _polygamma_gradient(grad: SDVariable, _: SDVariable, x: SDVariable, order: int = -1) -> list[SDVariable]:
    return [CHAIN(grad, x.graph.owner.math._polygamma(x, order + 1))]


class Gamma(Namespace):
    """Right to a few ulp for x > 0. For x < 0 the error near a root is small, but not beside the value."""

    @op("polygamma", gradient=_polygamma_gradient)
    def _polygamma(self, x: SDVariable, order: int) -> SDVariable:
        """That derivative of digamma."""
        where, wide = self.sd.where, working(x)
        y, t = where(wide < 0, 1 - wide, wide), wide - RINT(wide)
        value = _polygamma_of_positive(y, order) if order else _digamma_of_positive(y)
        mirrored = value * (-1) ** order - _cotangent_derivative(t, order)
        at_pole = math.inf if order % 2 else math.nan
        return like(where(wide < 0, where(t.eq(0), at_pole, mirrored), value), x)

    @op("lgamma", gradient=_polygamma_gradient)
    def lgamma(self, x: SDVariable) -> SDVariable:
        """ln(|gamma(x)|), which is inf at 0, -1, -2, ... Integers give FLOAT.

        >>> sd.math.lgamma([1.0, 2.0, 5.0]).eval().round(6)
        array([0.      , 0.      , 3.178054])
        """
        return like(_log_gamma(working(x)), x)

    @op("digamma")
    def digamma(self, x: SDVariable) -> SDVariable:
        """The derivative of `lgamma`: -inf at 0, and NaN at -1, -2, ... Integers give FLOAT.

        >>> sd.math.digamma([1.0, 2.0]).eval()
        array([-0.57721566,  0.42278434])
        """
        return self._polygamma(x, 0)
