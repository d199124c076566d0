"""Losses. Java's nodes take the predictions, the weights and the labels, in that order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from samediff.formats.flatbuffers.mappings.table import argument, call, direct, maps, unrepeatable
from samediff.formats.importing.node import Node
from samediff.ops.along import ratio
from samediff.ops.loss.weighting import LossReduce, reduced

if TYPE_CHECKING:
    from samediff.variable import SDVariable

direct("loss", "l2_loss=l2Loss weighted_cross_entropy_with_logits=weightedCrossEntropyWithLogits")

_WEIGHTED = {
    "absolute_difference_loss": "absoluteDifference",
    "hinge_loss": "hingeLoss",
    "huber_loss": "huberLoss",
    "log_loss": "logLoss",
    "mean_sqerr_loss": "meanSquaredError",
    "sigm_cross_entropy_loss": "sigmoidCrossEntropy",
}


def _common(node: Node) -> tuple[SDVariable, SDVariable, SDVariable, LossReduce]:
    """The arguments with which the library's methods start."""
    predictions, weights, labels = node.inputs
    return labels, predictions, weights, dict(enumerate(LossReduce))[node["integers"][0]]


@maps(*_WEIGHTED)
def _weighted(node: Node) -> Any:
    return call(node, f"loss.{_WEIGHTED[node.kind]}", *_common(node), *node["floats"][:1])


@maps("ctc_loss")
def _temporal(node: Node) -> Any:
    if argument(node, "integers", 0, 0):
        node.refuse("a blank other than class 0")
    return call(node, "loss.ctcLoss", *node.inputs)


@maps("log_poisson_loss")
def _poisson(node: Node) -> SDVariable:
    return node.sd.loss.logPoisson(*_common(node), bool(argument(node, "integers", 1, 0)))


@maps("softmax_cross_entropy_loss")
def _cross_entropy(node: Node) -> SDVariable:
    """Java smooths the labels by the size of axis 1, even where the classes are on another."""
    labels, logits, weights, mode = _common(node)
    smoothing = argument(node, "floats", 0, 0.0)
    if smoothing and len(node.shape) > 2:
        share = smoothing / node.sd.sizeAt(labels, 1).castTo(logits.dataType())
        labels, smoothing = labels * (1 - smoothing) + share, 0.0
    return node.sd.loss.softmaxCrossEntropy(labels, logits, weights, mode, smoothing)


@maps("sparse_softmax_cross_entropy_loss_with_logits")
def _sparse_cross_entropy(node: Node) -> SDVariable:
    labels, logits = node.inputs
    return node.sd.loss.sparseSoftmaxCrossEntropy(logits, labels)


@maps("cosine_distance_loss")
def _cosine(node: Node) -> Any:
    """With an array of weights, Java counts the weighted losses that are not 0, and not the weights."""
    (labels, predictions, weights, mode), axis = _common(node), node["integers"][1]
    if mode is not LossReduce.MEAN_BY_NONZERO_WEIGHT_COUNT or not weights.getShape():
        return node.sd.loss.cosineDistance(labels, predictions, weights, mode, axis)

    def mean() -> SDVariable:
        losses = node.sd.loss.cosineDistance(labels, predictions, weights, LossReduce.NONE, axis)
        return ratio(losses.sum(), losses.neq(0).castTo(losses.dataType()).sum())

    return node.whole(mean)


@maps("mean_pairwssqerr_loss")
def _pairwise(node: Node) -> Any:
    """Above rank 2, Java counts only axis 1 among the elements of an example."""
    labels, predictions, weights, mode = _common(node)
    if len(node.shape) <= 2:
        return node.sd.loss.meanPairwiseSquaredError(labels, predictions, weights, mode)
    if mode is LossReduce.NONE:
        unrepeatable(node, "above rank 2, Java gives the unreduced loss a wrong shape")
        return node.sd.loss.meanPairwiseSquaredError(labels, predictions, weights, mode)

    def loss() -> SDVariable:
        gaps, axes = predictions - labels, range(1, len(node.shape))
        count = node.sd.sizeAt(gaps, 1).castTo(gaps.dataType())
        spread = count * (gaps * gaps).sum(*axes, keepDims=True) - gaps.sum(*axes, keepDims=True) ** 2
        return reduced(4 * spread / (count * (count - 1)), weights, mode, gaps.dataType())

    return node.whole(loss)
