"""`sd.loss`."""

from __future__ import annotations

from enum import auto
from typing import TYPE_CHECKING, Any

from samediff.core.dtypes import float_type
from samediff.core.enums import Choice
from samediff.core.errors import ShapeError
from samediff.core.shapes import common_size, shape_text
from samediff.core.sizes import maximum, product
from samediff.ops.along import drop, ratio, total
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand, common_type, floating, lift
from samediff.ops.primitives.elementwise import CHAIN, LOG, cast
from samediff.ops.primitives.indexed import checked_index
from samediff.ops.primitives.movement import assume, broadcast, positions, reshape

if TYPE_CHECKING:
    from samediff.variable import SDVariable


class LossReduce(Choice):
    """How a loss L and its weights W, broadcast to its shape, become the result. A zero divisor gives 0."""

    NONE = auto()  # W * L
    SUM = auto()  # sum(W * L)
    MEAN_BY_WEIGHT = auto()  # sum(W * L) / sum(W)
    MEAN_BY_NONZERO_WEIGHT_COUNT = auto()  # sum(W * L) / count(W != 0)


_DEFAULT = LossReduce.MEAN_BY_NONZERO_WEIGHT_COUNT


def _paired(labels: SDVariable, predictions: SDVariable) -> list[SDVariable]:
    """Labels and predictions as floats of one shape.

    They do not broadcast: labels [n] against predictions [n, 1] would silently compare all pairs.
    """
    first, second = labels.getShape(), predictions.getShape()
    if len(first) != len(second):
        raise ShapeError(f"labels {shape_text(first)} and predictions {shape_text(second)} must have one shape")
    shape, dtype = (
        tuple(map(common_size, zip(first, second, strict=True))),
        float_type(common_type(labels, predictions)),
    )
    return [cast(assume(each, shape), dtype) for each in (labels, predictions)]


def _reduced(losses: SDVariable, weights: Operand | None, mode: LossReduce | str) -> SDVariable:
    mode, shape = LossReduce.of(mode), losses.getShape()
    if weights is None:
        if mode is LossReduce.NONE:
            return losses
        return losses.sum() if mode is LossReduce.SUM else losses.sum() / maximum(product(shape), 1)
    factors = lift(losses.graph, weights, losses.dataType())
    if len(factors.getShape()) not in (0, len(shape)):
        raise ShapeError(f"the weights must be one number or broadcast to {shape_text(shape)} with its rank")
    factors = broadcast(factors, shape)
    weighted = CHAIN(factors, losses)
    if mode in (LossReduce.NONE, LossReduce.SUM):
        return weighted if mode is LossReduce.NONE else weighted.sum()
    divisors = factors if mode is LossReduce.MEAN_BY_WEIGHT else cast(factors.neq(0), losses.dataType())
    return ratio(weighted.sum(), divisors.sum())


class SDLoss(Namespace):
    """Losses. Labels come first; `weights` and `lossReduce` are optional, and the default is the mean."""

    @op("mean_sqerr_loss", loss=True)
    def meanSquaredError(
        self,
        label: SDVariable,
        predictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: LossReduce | str = _DEFAULT,
    ) -> SDVariable:
        """(predictions - label) ** 2, averaged over all elements.

        >>> sd.loss.meanSquaredError([0.0, 0.0], [1.0, 3.0]).eval()
        array(5.)
        """
        label, predictions = _paired(label, predictions)
        return _reduced((predictions - label) ** 2, weights, lossReduce)

    @op("absolute_difference_loss", loss=True)
    def absoluteDifference(
        self,
        label: SDVariable,
        predictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: LossReduce | str = _DEFAULT,
    ) -> SDVariable:
        """|predictions - label|."""
        label, predictions = _paired(label, predictions)
        return _reduced(abs(predictions - label), weights, lossReduce)

    @op("huber_loss", loss=True)
    def huberLoss(
        self,
        label: SDVariable,
        predictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: Any = _DEFAULT,
        delta: float = 1.0,
    ) -> SDVariable:
        """e ** 2 / 2 where |e| <= delta, else delta * (|e| - delta / 2), with e = predictions - label.

        As in the original, `delta` may take the place of `lossReduce`.
        """
        if isinstance(lossReduce, (int, float)):
            lossReduce, delta = _DEFAULT, lossReduce
        label, predictions = _paired(label, predictions)
        error = predictions - label
        losses = self.sd.where(abs(error) <= delta, error**2 * 0.5, (abs(error) - delta / 2) * delta)
        return _reduced(losses, weights, lossReduce)

    @op("hinge_loss", loss=True)
    def hingeLoss(
        self,
        label: SDVariable,
        predictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: LossReduce | str = _DEFAULT,
    ) -> SDVariable:
        """max(0, 1 - (2 * label - 1) * predictions), for labels that are 0 or 1."""
        label, predictions = _paired(label, predictions)
        return _reduced(self.sd.nn.relu(1 - (2 * label - 1) * predictions), weights, lossReduce)

    @op("log_loss", loss=True)
    def logLoss(
        self,
        label: SDVariable,
        predictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: LossReduce | str = _DEFAULT,
        epsilon: float = 0.0,
    ) -> SDVariable:
        """-label * ln(p + epsilon) - (1 - label) * ln(1 - p + epsilon) of probabilities p, with 0 * ln(0) = 0."""
        label, p = _paired(label, predictions)
        return _reduced(-CHAIN(label, LOG(p + epsilon)) - CHAIN(1 - label, LOG(1 - p + epsilon)), weights, lossReduce)

    @op("sigm_cross_entropy_loss", loss=True)
    def sigmoidCrossEntropy(
        self,
        label: SDVariable,
        predictionLogits: SDVariable,
        weights: Operand | None = None,
        lossReduce: LossReduce | str = _DEFAULT,
        labelSmoothing: float = 0.0,
    ) -> SDVariable:
        """`logLoss` of sigmoid(predictionLogits), without overflow. Smoothing moves the labels toward 1/2."""
        label, logits = _paired(label, predictionLogits)
        label = label * (1 - labelSmoothing) + labelSmoothing / 2 if labelSmoothing else label
        softplus = self.sd.nn.softplus
        return _reduced(CHAIN(label, softplus(-logits)) + CHAIN(1 - label, softplus(logits)), weights, lossReduce)

    @op("softmax_cross_entropy_loss", loss=True)
    def softmaxCrossEntropy(
        self,
        oneHotLabels: SDVariable,
        logitPredictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: LossReduce | str = _DEFAULT,
        labelSmoothing: float = 0.0,
    ) -> SDVariable:
        """-sum(labels * logSoftmax(logits)) along the last axis, with one weight for each example.

        Unreduced, the loss of a matrix is [batch, 1]; at higher ranks the last axis is dropped.

        >>> sd.loss.softmaxCrossEntropy([[0.0, 1.0]], [[-np.inf, 3.0]]).eval()
        array(0.)
        """
        labels, logits = _paired(oneHotLabels, logitPredictions)
        logs, shape = self.sd.nn.logSoftmax(logits), logits.getShape()
        if labelSmoothing:
            labels = labels * (1 - labelSmoothing) + labelSmoothing / lift(self.graph, shape[-1], labels.dataType())
        last = (len(shape) - 1,)
        losses = drop(total(CHAIN(labels, -logs), last), last, keep=len(shape) == 2)
        if weights is not None and len(shape) == 2:
            weights = lift(self.graph, weights, losses.dataType())
            weights = weights[:, None] if len(weights.getShape()) == 1 else weights
        return _reduced(losses, weights, lossReduce)

    @op("sparse_softmax_cross_entropy_loss_with_logits", loss=True)
    def sparseSoftmaxCrossEntropy(self, logits: SDVariable, labels: SDVariable) -> SDVariable:
        """-logSoftmax(logits) at the integer labels, in their shape and not reduced. The logits come first."""
        logs, shape = self.sd.nn.logSoftmax(logits), logits.getShape()
        classes = reshape(checked_index(assume(labels, shape[:-1]), shape[-1], wrap=False), (*shape[:-1], 1))
        last = (len(shape) - 1,)
        return drop(total(self.sd.where(positions(self.graph, shape, last).eq(classes), -logs, 0), last), last)

    @op("l2_loss", loss=True)
    def l2Loss(self, var: SDVariable) -> SDVariable:
        """sum(var ** 2) / 2."""
        return self.sd.squaredNorm(floating(var)) * 0.5
