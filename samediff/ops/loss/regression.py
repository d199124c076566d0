"""Losses for predictions of quantities."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from samediff.core.sizes import maximum
from samediff.ops.along import centered, count, total
from samediff.ops.integers import Integers, one_axis
from samediff.ops.loss.weighting import DEFAULT, LossReduce, paired, reduced
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand, is_flag
from samediff.ops.precision import like, working
from samediff.ops.primitives.elementwise import CHAIN, EXP, LOG

if TYPE_CHECKING:
    from samediff.variable import SDVariable


class Regression(Namespace):
    """Distances between predictions and labels."""

    @op("mean_sqerr_loss", loss=True)
    def meanSquaredError(
        self,
        label: SDVariable,
        predictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: LossReduce | str = DEFAULT,
    ) -> SDVariable:
        """(predictions - label) ** 2, averaged over all elements.

        As in every loss that has them, `weights` is one number or has the rank of the unreduced loss and
        broadcasts to it, and `lossReduce` says how the weighted losses become the result.

        >>> sd.loss.meanSquaredError([0.0, 0.0], [1.0, 3.0]).eval()
        array(5.)
        >>> sd.loss.meanSquaredError([0.0, 0.0], [1.0, 3.0], [2.0, 0.0], LossReduce.NONE).eval()
        array([2., 0.])
        """
        label, predictions, dtype = paired(label, predictions)
        return reduced((predictions - label) ** 2, weights, lossReduce, dtype)

    @op("absolute_difference_loss", loss=True)
    def absoluteDifference(
        self,
        label: SDVariable,
        predictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: LossReduce | str = DEFAULT,
    ) -> SDVariable:
        """|predictions - label|, weighted and reduced as in `meanSquaredError`.

        >>> sd.loss.absoluteDifference([0.0, 0.0], [1.0, -3.0]).eval()
        array(2.)
        """
        label, predictions, dtype = paired(label, predictions)
        return reduced(abs(predictions - label), weights, lossReduce, dtype)

    @op("huber_loss", loss=True)
    def huberLoss(
        self,
        label: SDVariable,
        predictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: Any = DEFAULT,
        delta: float = 1.0,
    ) -> SDVariable:
        """e ** 2 / 2 where |e| <= delta, else delta * (|e| - delta / 2), with e = predictions - label.

        It is weighted and reduced as in `meanSquaredError`. `delta` may take the place of `lossReduce`.

        >>> sd.loss.huberLoss([0.0, 0.0], [1.0, 3.0]).eval()
        array(1.5)
        """
        if isinstance(lossReduce, (int, float)):
            lossReduce, delta = DEFAULT, lossReduce
        label, predictions, dtype = paired(label, predictions)
        error = predictions - label
        losses = self.sd.where(abs(error) <= delta, error**2 * 0.5, (abs(error) - delta / 2) * delta)
        return reduced(losses, weights, lossReduce, dtype)

    @op("mean_pairwssqerr_loss", loss=True)
    def meanPairwiseSquaredError(
        self,
        label: SDVariable,
        predictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: LossReduce | str = DEFAULT,
    ) -> SDVariable:
        """For each example, twice the mean of (d[i] - d[j]) ** 2 over its pairs of elements, d = predictions - label.

        Examples run along axis 0. The other axes stay with size 1, so the weights for a matrix are [batch, 1].
        An example of one element gives 0.

        >>> sd.loss.meanPairwiseSquaredError([[0.0, 0.0]], [[1.0, 4.0]]).eval()
        array(18.)
        """
        label, predictions, dtype = paired(label, predictions)
        axes = tuple(range(1, len(label.getShape())))
        spread = total(centered(predictions - label, axes) ** 2, axes)
        return reduced(spread * 4 / maximum(count(label, axes) - 1, 1), weights, lossReduce, dtype)

    @op("cosine_distance_loss", loss=True)
    def cosineDistance(
        self,
        label: SDVariable,
        predictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: Any = DEFAULT,
        dimension: Integers = -1,
    ) -> SDVariable:
        """1 - sum(predictions * label) along an axis, which stays with size 1. The inputs should have length 1 there.

        It is weighted and reduced as in `meanSquaredError`. `dimension` may take the place of `lossReduce`.

        >>> sd.loss.cosineDistance([[1.0, 0.0]], [[0.6, 0.8]]).eval()
        array(0.4)
        """
        if not isinstance(lossReduce, (LossReduce, str)):
            lossReduce, dimension = DEFAULT, lossReduce
        label, predictions, dtype = paired(label, predictions)
        axis = one_axis(dimension, len(label.getShape()))
        return reduced(1 - total(predictions * label, (axis,)), weights, lossReduce, dtype)

    @op("log_poisson_loss", loss=True)
    def logPoisson(
        self,
        label: SDVariable,
        predictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: Any = DEFAULT,
        full: bool = False,
    ) -> SDVariable:
        """exp(p) - label * p, for counts and the logarithms p of their rates, reduced as in `meanSquaredError`.

        `full` adds Stirling's ln(label!), label * ln(label) - label + ln(2 * pi * label) / 2, where label > 0.
        It may take the place of `lossReduce`.

        >>> sd.loss.logPoisson([0.0, 3.0], [-np.inf, 0.0]).eval()
        array(0.5)
        """
        if is_flag(lossReduce):
            lossReduce, full = DEFAULT, lossReduce
        label, predictions, dtype = paired(label, predictions)
        losses = EXP(predictions) - CHAIN(label, predictions)
        if full:
            losses += self.sd.where(label > 0, (label + 0.5) * LOG(label) - label + math.log(2 * math.pi) / 2, 0)
        return reduced(losses, weights, lossReduce, dtype)

    @op("l2_loss", loss=True)
    def l2Loss(self, var: SDVariable) -> SDVariable:
        """sum(var ** 2) / 2, a scalar.

        >>> sd.loss.l2Loss([3.0, 4.0]).eval()
        array(12.5)
        """
        wide = working(var)
        return like(self.sd.squaredNorm(wide) * 0.5, var)
