"""`sd.loss`."""

import torch
import torch.nn.functional as F

from benchmarks.catalogue.table import POSITIVE, UNIT, N, Row, Sized, X, below, maker, normal

BATCH, FRAMES, LABELS, CLASSES = Sized(2, 16), Sized(8, 200), Sized(3, 30), Sized(5, 64)
LETTERS = maker(lambda generator, shape, classes: generator.integers(1, classes, shape), CLASSES)(BATCH, LABELS)


def nearly(length):
    return maker(lambda generator, shape, most: generator.integers(most * 3 // 4, most + 1, shape), length)(BATCH)


def labels_last(function):
    return lambda labels, predictions: function(predictions, labels)


def ctc(labels, logits, label_lengths, logit_lengths):
    return F.ctc_loss(logits.log_softmax(-1).transpose(0, 1), labels, logit_lengths, label_lengths, reduction="none")


def weighted_cross_entropy(targets, logits, weight):
    return F.binary_cross_entropy_with_logits(logits, targets, pos_weight=weight, reduction="none")


ROWS = [
    Row("loss.meanSquaredError", [X, X], labels_last(F.mse_loss)),
    Row("loss.meanSquaredError", [X, X, POSITIVE], lambda y, x, w: ((x - y).square() * w).mean(), "weighted"),
    Row("loss.absoluteDifference", [X, X], labels_last(F.l1_loss)),
    Row("loss.huberLoss", [X, X], labels_last(F.huber_loss)),
    Row("loss.hingeLoss", [UNIT, X], lambda y, x: (1 - (2 * y - 1) * x).relu().mean()),
    Row("loss.logLoss", [UNIT, UNIT], labels_last(F.binary_cross_entropy)),
    Row("loss.logPoisson", [POSITIVE, X], labels_last(F.poisson_nll_loss)),
    Row("loss.sigmoidCrossEntropy", [UNIT, X], labels_last(F.binary_cross_entropy_with_logits)),
    Row("loss.softmaxCrossEntropy", [UNIT, X], labels_last(F.cross_entropy)),
    Row("loss.sparseSoftmaxCrossEntropy", [X, below(N)(N)], lambda x, y: F.cross_entropy(x, y, reduction="none")),
    # PyTorch has no gradient for the weights.
    Row("loss.weightedCrossEntropyWithLogits", [UNIT, X, POSITIVE.fixed()], weighted_cross_entropy),
    Row("loss.cosineDistance", [X, X], lambda y, x: 1 - torch.linalg.vecdot(x, y).mean()),
    Row("loss.meanPairwiseSquaredError", [X, X], lambda y, x: 4 * (x - y).var(1).mean()),
    Row("loss.l2Loss", [X], lambda x: x.square().sum() / 2),
    Row(
        "loss.ctcLoss",
        [LETTERS, normal(BATCH, FRAMES, CLASSES), nearly(LABELS), nearly(FRAMES)],
        ctc,
        tolerance=1e-3,
    ),
]
