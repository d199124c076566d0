"""Losses for predictions of classes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from samediff.core.errors import DataTypeError, ShapeError
from samediff.ops.along import drop, total
from samediff.ops.loss.weighting import DEFAULT, LossReduce, paired, reduced
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand, lift
from samediff.ops.precision import like, working
from samediff.ops.primitives.elementwise import CHAIN, LOG, cast
from samediff.ops.primitives.indexed import checked_index
from samediff.ops.primitives.movement import assume, broadcast, positions, reshape

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _binary_cross_entropy(positive: SDVariable, negative: SDVariable, logits: SDVariable) -> SDVariable:
    softplus = logits.graph.owner.nn.softplus
    return CHAIN(positive, softplus(-logits)) + CHAIN(negative, softplus(logits))


class Classification(Namespace):
    """Margins and cross-entropies."""

    @op("hinge_loss", loss=True)
    def hingeLoss(
        self,
        label: SDVariable,
        predictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: LossReduce | str = DEFAULT,
    ) -> SDVariable:
        """max(0, 1 - (2 * label - 1) * predictions) for labels 0 or 1, weighted and reduced as in `meanSquaredError`.

        >>> sd.loss.hingeLoss([1.0, 0.0], [2.0, 0.5]).eval()
        array(0.75)
        """
        label, predictions, dtype = paired(label, predictions)
        return reduced(self.sd.nn.relu(1 - (2 * label - 1) * predictions), weights, lossReduce, dtype)

    @op("log_loss", loss=True)
    def logLoss(
        self,
        label: SDVariable,
        predictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: LossReduce | str = DEFAULT,
        epsilon: float = 0.0,
    ) -> SDVariable:
        """-label * ln(p + epsilon) - (1 - label) * ln(1 - p + epsilon) of probabilities p, with 0 * ln(0) = 0.

        It is weighted and reduced as in `meanSquaredError`.

        >>> sd.loss.logLoss([1.0, 0.0], [0.25, 0.0]).eval()
        array(0.69314718)
        """
        label, p, dtype = paired(label, predictions)
        return reduced(
            -CHAIN(label, LOG(p + epsilon)) - CHAIN(1 - label, LOG(1 - p + epsilon)), weights, lossReduce, dtype
        )

    @op("sigm_cross_entropy_loss", loss=True)
    def sigmoidCrossEntropy(
        self,
        label: SDVariable,
        predictionLogits: SDVariable,
        weights: Operand | None = None,
        lossReduce: LossReduce | str = DEFAULT,
        labelSmoothing: float = 0.0,
    ) -> SDVariable:
        """`logLoss` of sigmoid(predictionLogits), without overflow. Smoothing moves the labels toward 1/2.

        >>> sd.loss.sigmoidCrossEntropy([1.0, 0.0], [1000.0, 1000.0]).eval()
        array(500.)
        """
        label, logits, dtype = paired(label, predictionLogits)
        label = label * (1 - labelSmoothing) + labelSmoothing / 2 if labelSmoothing else label
        return reduced(_binary_cross_entropy(label, 1 - label, logits), weights, lossReduce, dtype)

    @op("weighted_cross_entropy_with_logits", loss=True)
    def weightedCrossEntropyWithLogits(self, targets: SDVariable, inputs: SDVariable, weights: Operand) -> SDVariable:
        """-weights * t * ln(sigmoid(x)) - (1 - t) * ln(1 - sigmoid(x)), of targets t and logits x, not reduced.

        The weights are those of the positive class, and broadcast to the shape of the targets.

        >>> sd.loss.weightedCrossEntropyWithLogits([1.0, 0.0], [-100.0, 100.0], 3).eval()
        array([300., 100.])
        """
        targets, logits, dtype = paired(targets, inputs)
        factors = broadcast(lift(self.graph, weights, logits.dataType()), logits.getShape())
        return cast(_binary_cross_entropy(factors * targets, 1 - targets, logits), dtype)

    @op("softmax_cross_entropy_loss", loss=True)
    def softmaxCrossEntropy(
        self,
        oneHotLabels: SDVariable,
        logitPredictions: SDVariable,
        weights: Operand | None = None,
        lossReduce: LossReduce | str = DEFAULT,
        labelSmoothing: float = 0.0,
    ) -> SDVariable:
        """-sum(labels * logSoftmax(logits)) along the last axis, with one weight for each example.

        Unreduced, the loss of a matrix is [batch, 1]; at higher ranks the last axis is dropped. Smoothing
        moves the labels toward 1 / classes.

        >>> sd.loss.softmaxCrossEntropy([[0.0, 1.0]], [[-np.inf, 3.0]]).eval()
        array(0.)
        """
        labels, logits, dtype = paired(oneHotLabels, logitPredictions)
        logs, shape = self.sd.nn.logSoftmax(logits), logits.getShape()
        if labelSmoothing:
            labels = labels * (1 - labelSmoothing) + labelSmoothing / lift(self.graph, shape[-1], labels.dataType())
        last = (len(shape) - 1,)
        losses = drop(total(CHAIN(labels, -logs), last), last, keep=len(shape) == 2)
        if weights is not None and len(shape) == 2:
            weights = lift(self.graph, weights, losses.dataType())
            weights = weights[:, None] if len(weights.getShape()) == 1 else weights
        return reduced(losses, weights, lossReduce, dtype)

    @op("sparse_softmax_cross_entropy_loss_with_logits", loss=True)
    def sparseSoftmaxCrossEntropy(self, logits: SDVariable, labels: SDVariable) -> SDVariable:
        """-logSoftmax(logits) at the integer labels, not reduced. The logits come first.

        Logits [..., classes] and labels [...] give [...]. A label that is no class raises `IndexError`.

        >>> sd.loss.sparseSoftmaxCrossEntropy([[0.0, 0.0], [0.0, -np.inf]], [1, 0]).eval()
        array([0.69314718, 0.        ])
        """
        shape, dtype = logits.getShape(), logits.dataType()
        if labels.dataType().is_float and not dtype.is_float:
            raise DataTypeError(f"the logits come first, then the integer labels; these are {dtype}, then floats")
        if len(labels.getShape()) == len(shape) + 1:
            raise ShapeError("the logits come first, then the labels, which have one axis fewer")
        logs = self.sd.nn.logSoftmax(working(logits))
        classes = reshape(checked_index(assume(labels, shape[:-1]), shape[-1], wrap=False), (*shape[:-1], 1))
        last = (len(shape) - 1,)
        losses = total(self.sd.where(positions(self.graph, shape, last).eq(classes), -logs, 0), last)
        return like(drop(losses, last), logits)
