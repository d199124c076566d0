"""`sd.loss`."""

from samediff.ops.loss.classification import Classification
from samediff.ops.loss.ctc import TemporalClassification
from samediff.ops.loss.regression import Regression
from samediff.ops.loss.weighting import LossReduce

__all__ = ["LossReduce", "SDLoss"]


class SDLoss(Classification, Regression, TemporalClassification):
    """Losses. Labels come first, and have the shape of the predictions.

    `weights` is one number, or has the rank of the unreduced loss and broadcasts to it. `lossReduce` is a
    `LossReduce`; with neither, the result is the mean.
    """
