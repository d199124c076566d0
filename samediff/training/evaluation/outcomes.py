"""The scores that follow from counts of true and false positives and negatives."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from enum import auto
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from samediff.core.dtypes import Array
from samediff.core.enums import Choice
from samediff.training.evaluation.base import Accumulating, Column, mean_of_defined, ratio
from samediff.training.rules import number

S = TypeVar("S")


class EvaluationAveraging(Choice):
    """Macro is the mean of the classes' scores. Micro is the score of their summed counts."""

    Macro = auto()
    Micro = auto()


Over: TypeAlias = Column | EvaluationAveraging | None


class Outcomes(NamedTuple):
    """Counts for each class. A score is NaN for a class that does not define it."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array

    def accuracy(self) -> Array:
        return ratio(self.tp + self.tn, sum(self))

    def precision(self) -> Array:
        return ratio(self.tp, self.tp + self.fp)

    def recall(self) -> Array:
        return ratio(self.tp, self.tp + self.fn)

    def false_positive_rate(self) -> Array:
        return ratio(self.fp, self.fp + self.tn)

    def false_negative_rate(self) -> Array:
        return ratio(self.fn, self.fn + self.tp)

    def f_beta(self, beta: float) -> Array:
        return ratio((1 + beta**2) * self.tp, (1 + beta**2) * self.tp + beta**2 * self.fn + self.fp)

    def g_measure(self) -> Array:
        # With errors and no hit, one factor is 0 whatever the other would be.
        return np.where((self.tp == 0) & (self.fp + self.fn > 0), 0, np.sqrt(self.precision() * self.recall()))

    def matthews(self) -> Array:
        tp, fp, fn, tn = (np.asarray(count, np.float64) for count in self)  # the products overflow integers
        return ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


class Deciding(Accumulating[S]):
    """An evaluation of decisions. Each score is `over` one class, by number or name, or an `EvaluationAveraging`.

    0/0 gives 0 for one class, and leaves the class out of a Macro average.
    """

    @abstractmethod
    def _outcomes(self) -> Outcomes:
        """The counts so far."""

    def _usual(self) -> Over:
        """What a plain call reports."""
        return EvaluationAveraging.Macro

    def _score(self, formula: Callable[[Outcomes], Array], over: Over) -> float:
        outcomes = self._outcomes()
        if over is None:
            over = self._usual()
        elif isinstance(over, str) and over.lower() in ("macro", "micro") and over not in self._titles():
            over = EvaluationAveraging.of(over)
        if over is EvaluationAveraging.Macro:
            score: Any = mean_of_defined(formula(outcomes))
        elif over is EvaluationAveraging.Micro:
            score = formula(Outcomes(*(counts.sum() for counts in outcomes)))
        else:
            assert over is not None
            score = formula(outcomes)[self._index(over)]
        return float(np.nan_to_num(score))

    def _count(self, counts: Array, column: Column | None) -> Any:
        return dict(enumerate(counts.tolist())) if column is None else int(counts[self._index(column)])

    def precision(self, over: Over = None) -> float:
        """TP / (TP + FP)."""
        return self._score(Outcomes.precision, over)

    def recall(self, over: Over = None) -> float:
        """TP / (TP + FN)."""
        return self._score(Outcomes.recall, over)

    def f1(self, over: Over = None) -> float:
        """The harmonic mean of precision and recall."""
        return self.fBeta(1, over)

    def fBeta(self, beta: float, over: Over = None) -> float:
        """As `f1`, with recall counting `beta` times as much as precision."""
        beta = number(0)("beta", beta)
        return self._score(lambda outcomes: outcomes.f_beta(beta), over)

    def gMeasure(self, over: Over = None) -> float:
        """The geometric mean of precision and recall."""
        return self._score(Outcomes.g_measure, over)

    def matthewsCorrelation(self, over: Over = None) -> float:
        """The correlation of being in a class with being predicted in it."""
        return self._score(Outcomes.matthews, over)

    def falsePositiveRate(self, over: Over = None) -> float:
        """FP / (FP + TN)."""
        return self._score(Outcomes.false_positive_rate, over)

    def falseNegativeRate(self, over: Over = None) -> float:
        """FN / (FN + TP)."""
        return self._score(Outcomes.false_negative_rate, over)

    def falseAlarmRate(self, over: Over = None) -> float:
        """The mean of the false positive and false negative rates."""
        return (self.falsePositiveRate(over) + self.falseNegativeRate(over)) / 2

    def truePositives(self, column: Column | None = None) -> Any:
        """The count for one class, or a dict of them all by number. So are the next three."""
        return self._count(self._outcomes().tp, column)

    def falsePositives(self, column: Column | None = None) -> Any:
        """How often a class was predicted wrongly."""
        return self._count(self._outcomes().fp, column)

    def falseNegatives(self, column: Column | None = None) -> Any:
        """How often a class was missed."""
        return self._count(self._outcomes().fn, column)

    def trueNegatives(self, column: Column | None = None) -> Any:
        """How often a class was neither true nor predicted."""
        return self._count(self._outcomes().tn, column)

    def _breakdown(self) -> dict[str, Any]:
        outcomes = self._outcomes()
        scores = {"Precision": outcomes.precision(), "Recall": outcomes.recall(), "F1": outcomes.f_beta(1)}
        return {**scores, "TP": outcomes.tp, "FP": outcomes.fp, "FN": outcomes.fn, "TN": outcomes.tn}

    def _value(self, name: str) -> float:
        """The plain score for a member of `Metric`."""
        methods = {"GMEASURE": "gMeasure", "MCC": "matthewsCorrelation", "FAR": "falseAlarmRate"}
        return float(getattr(self, methods.get(name, name.lower()))())
