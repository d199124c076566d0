"""Distributions of whole numbers. They have no gradient."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from samediff.core.dtypes import DataType, DataTypeLike
from samediff.core.errors import ArgumentError, ShapeError
from samediff.ops.along import exponentials, require_elements
from samediff.ops.integers import Integers, one_size
from samediff.ops.math.gamma import stirling_rest
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand
from samediff.ops.precision import working
from samediff.ops.primitives.elementwise import EXP, FLOOR, LOG, LOG1P, SQRT, STOP_GRADIENT, cast
from samediff.ops.primitives.indexed import Check
from samediff.ops.primitives.movement import full, full_like, reshape
from samediff.ops.primitives.reduction import cumulative
from samediff.ops.random.bits import unit_uniform
from samediff.ops.random.sampling import Sample

if TYPE_CHECKING:
    from samediff.variable import SDVariable

_FEW = 10  # below this mean, a binomial draw is found by counting up
_MOST_STEPS = 64  # with such a mean, a larger count has a chance below 1e-30


def _chance(sample: Sample, p: Operand) -> SDVariable:
    return STOP_GRADIENT(sample.parameter(p, "p must be from 0 to 1", lambda x: (x >= 0) & (x <= 1)))


def _by_counting(sample: Sample, n: SDVariable, p: SDVariable, wanted: SDVariable) -> SDVariable:
    """Binomial draws where `wanted`: each takes the chances of 0, 1, 2, ... from a uniform draw until it is spent."""
    odds = p / (1 - p)

    def step(sd: Any, state: list[SDVariable]) -> list[SDVariable]:
        k, left, chance, counts = state
        chance = chance * odds * (n - k) * (1 / (k + 1))
        return [k + 1, left - chance, chance, sd.where((left >= 0) & (k < n), k + 1, counts)]

    sd, of_none = sample.graph.owner, EXP(n * LOG1P(-p))
    left = sd.where(wanted, sample.uniform() - of_none, -math.inf)
    start = [full(sample.graph, (), 0, sample.working), left, of_none, full_like(n, 0)]
    return sd.whileLoop(start, lambda sd, state: sd.any(state[1] >= 0) & (state[0] < _MOST_STEPS), step)[3]


def _stirling_error(x: SDVariable) -> SDVariable:
    """What Stirling's formula lacks of lgamma(x), for a whole x. At 1 and 2 the series diverges."""
    where, x = x.graph.owner.where, cast(x, DataType.FLOAT)  # the result is small, so its error is too
    return where(x < 2, 0.08106147, where(x < 3, 0.0413407, stirling_rest(x)))


def _by_rejection(sample: Sample, n: SDVariable, p: SDVariable, wanted: SDVariable) -> SDVariable:
    """Binomial draws where `wanted`, for p <= 1/2 and a mean of 10 or more, by Hormann's algorithm BTRS."""
    sd, spread, odds, mode = sample.graph.owner, SQRT(n * p * (1 - p)), p / (1 - p), FLOOR((n + 1) * p)
    b = 1.15 + 2.53 * spread
    a, alpha = -0.0873 + 0.0248 * b + 0.01 * p, (2.83 + 5.1 / b) * spread

    def rests(k: SDVariable) -> SDVariable:
        return _stirling_error(k + 1) + _stirling_error(n - k + 1)

    at_mode = (mode + 0.5) * LOG((mode + 1) / (odds * (n - mode + 1))) + rests(mode)

    def attempt(sd: Any, state: list[SDVariable]) -> list[SDVariable]:
        u, v = sample.uniform() - 0.5, sample.uniform()
        edge = 0.5 - abs(u)
        k = FLOOR((2 * a / edge + b) * u + n * p + 0.5)
        rest = n - k + 1
        log_ratio = at_mode + (n + 1) * LOG1P((k - mode) / rest) + (k + 0.5) * LOG(odds * rest / (k + 1)) - rests(k)
        rejected = (k < 0) | (k > n) | (LOG(v * alpha / (a / (edge * edge) + b)) > log_ratio)
        return [sd.where(state[0] < 0, sd.where(rejected, -1, k), state[0])]

    return sd.whileLoop([sd.where(wanted, full_like(n, -1), 0)], lambda sd, state: sd.any(state[0] < 0), attempt)[0]


class Discrete(Namespace):
    """Counts and classes."""

    @op("distribution_bernoulli")
    def bernoulli(self, p: Operand, datatype: DataTypeLike, *shape: Integers) -> SDVariable:
        """1 with chance `p`, else 0, in any `datatype`.

        >>> sd.random.bernoulli([0.0, 1.0], DataType.FLOAT, 2).eval()
        array([0., 1.], dtype=float32)
        """
        sample = Sample(self.graph, datatype, shape, counts=True)
        chance = _chance(sample, p)
        return sample.result(self.sd.where(chance.eq(chance), sample.uniform() < chance, chance))

    @op("distribution_binomial")
    def binomial(self, nTrials: Operand, p: Operand, datatype: DataTypeLike, *shape: Integers) -> SDVariable:
        """The number of successes in `nTrials` trials of chance `p`, in any `datatype`. More trials cost no more.

        >>> round(float(sd.random.binomial(10**9, 0.25, DataType.DOUBLE).eval()) / 1e6)
        250
        """
        sample, where = Sample(self.graph, datatype, shape, counts=True), self.sd.where
        rule = "nTrials must be a whole number from 0 to 2 ** 53"
        n = STOP_GRADIENT(sample.parameter(nTrials, rule, lambda x: (x >= 0) & (x <= 2**53) & (x % 1 <= 0)))
        chance = _chance(sample, p)
        rarer = self.sd.math.min(chance, 1 - chance)
        few, many = n * rarer < _FEW, n * rarer >= _FEW
        counts = where(many, _by_rejection(sample, n, rarer, many), _by_counting(sample, n, rarer, few))
        return sample.result(STOP_GRADIENT(where(few | many, where(chance > 0.5, n - counts, counts), math.nan)))

    @op("random_categorical")
    def categorical(self, logits: SDVariable, numSamples: Integers | None = None) -> SDVariable:
        """LONG classes, drawn with the chances `softmax(logits)` on the last axis. A logit of -inf is never drawn.

        Logits [..., classes] give [...], or with `numSamples` that many independent draws each: [..., numSamples].

        >>> sd.random.categorical([[0.0, -np.inf], [-np.inf, 5.0]], 3).eval()
        array([[0, 0, 0],
               [1, 1, 1]])
        """
        if not logits.getShape():
            raise ShapeError("the logits need a last axis, of classes")
        batch, last = logits.getShape()[:-1], len(logits.getShape()) - 1
        require_elements(logits, (last,))
        wide = working(STOP_GRADIENT(logits))
        bounds = cumulative("add", cast(exponentials(wide, (last,))[1], DataType.DOUBLE), last)
        totals = bounds[..., -1:]
        check = Check("each row of logits needs a finite one, and none that is NaN or +inf", ArgumentError)
        totals = check(totals, self.sd.all((totals > 0) & (totals < math.inf)))
        draws = unit_uniform(self.graph, (*batch, 1 if numSamples is None else one_size(numSamples)), DataType.DOUBLE)
        classes = self.sd.math._count_up_to(bounds, draws * totals)
        return reshape(classes, batch) if numSamples is None else classes
