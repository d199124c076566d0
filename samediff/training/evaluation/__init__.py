"""Scores of predictions against labels, accumulated batch by batch."""

from samediff.training.evaluation.base import IEvaluation, IMetric
from samediff.training.evaluation.binary import EvaluationBinary
from samediff.training.evaluation.classification import Evaluation
from samediff.training.evaluation.curves import PrecisionRecallCurve, RocCurve
from samediff.training.evaluation.outcomes import EvaluationAveraging
from samediff.training.evaluation.regression import RegressionEvaluation
from samediff.training.evaluation.roc import ROC, ROCBinary, ROCMultiClass

__all__ = [
    "ROC",
    "Evaluation",
    "EvaluationAveraging",
    "EvaluationBinary",
    "IEvaluation",
    "IMetric",
    "PrecisionRecallCurve",
    "ROCBinary",
    "ROCMultiClass",
    "RegressionEvaluation",
    "RocCurve",
]
