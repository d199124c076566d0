"""The curves that a falling threshold traces, and their areas."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from samediff.core.dtypes import Array
from samediff.training.evaluation.base import ratio


class RocCurve(NamedTuple):
    """The false and true positive rates of `score >= threshold`, from (0, 0) to (1, 1)."""

    threshold: Array
    fpr: Array
    tpr: Array

    def calculateAUC(self) -> float:
        """The area by trapezoids, in which a tie counts half."""
        return _area(self.fpr, self.tpr)


class PrecisionRecallCurve(NamedTuple):
    """The precision and recall of `score >= threshold`, from a precision of 1 at a recall of 0."""

    threshold: Array
    precision: Array
    recall: Array

    def calculateAUCPR(self) -> float:
        """The area by trapezoids."""
        return _area(self.recall, self.precision)

    def averagePrecision(self) -> float:
        """The area by steps, which does not flatter tied scores as trapezoids do."""
        return float(np.diff(self.recall) @ self.precision[1:]) if len(self.recall) > 1 else float("nan")


class Sweep(NamedTuple):
    """How many positives and negatives reach each threshold. The first threshold admits none."""

    threshold: Array
    tp: Array
    fp: Array

    @classmethod
    def of(cls, levels: Array, negatives: Array, positives: Array) -> Sweep:
        """From the counts at each of the rising `levels`."""
        used = np.flatnonzero(negatives + positives)[::-1]
        return cls(np.r_[np.inf, levels[used]], np.r_[0, positives[used].cumsum()], np.r_[0, negatives[used].cumsum()])

    def roc(self) -> RocCurve:
        return RocCurve(self.threshold, ratio(self.fp, self.fp[-1]), ratio(self.tp, self.tp[-1]))

    def precision_recall(self) -> PrecisionRecallCurve:
        precision = np.r_[1.0, ratio(self.tp, self.tp + self.fp)[1:]]
        return PrecisionRecallCurve(self.threshold, precision, ratio(self.tp, self.tp[-1]))


def _area(x: Array, y: Array) -> float:
    return float(np.trapezoid(y, x)) if len(x) > 1 else float("nan")
