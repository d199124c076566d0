"""`RegressionEvaluation`: errors and correlations, column by column."""

from __future__ import annotations

from enum import auto
from typing import Any, NamedTuple

import numpy as np

from samediff.core.dtypes import Array
from samediff.training.evaluation.base import Accumulating, Column, Columns, IMetric, ratio
from samediff.training.evaluation.rows import Rows


class _Moments(NamedTuple):
    """For each column. Sums are about the means, since raw sums of squares cancel when the mean is large."""

    n: Array
    means: Array  # [2, columns]: of the labels and of the predictions
    spreads: Array  # [2, columns]: sums of squared deviations
    products: Array  # of the two deviations
    squared: Array  # errors
    absolute: Array  # errors


class RegressionEvaluation(Accumulating[_Moments]):
    """Scores real-valued predictions. Each score is of one column, by number or name, or else the mean of all.

    `nColumns` counts or names the columns. A mask may hide single values. A score that is not defined is NaN.

    >>> evaluation = RegressionEvaluation()
    >>> evaluation.eval([1, 2, 3, 4], [1, 2, 3, 6])
    >>> evaluation.meanSquaredError(0), evaluation.getValue("MAE")
    (1.0, 0.5)
    """

    class Metric(IMetric):
        MSE = auto()
        MAE = auto()
        RMSE = auto()
        RSE = auto()
        PC = auto()
        R2 = auto()

        def minimize(self) -> bool:
            return self.name not in ("PC", "R2")

    def __init__(self, nColumns: Columns = None, *, axis: int = 1) -> None:
        super().__init__(nColumns, axis)

    def _empty(self, width: int) -> _Moments:
        zeros, pairs = np.zeros(width), np.zeros((2, width))
        return _Moments(np.zeros(width, np.int64), pairs, pairs, zeros, zeros, zeros)

    @np.errstate(invalid="ignore", over="ignore")
    def _summary(self, rows: Rows) -> _Moments:
        if not len(rows.kept):
            return self._empty(rows.width)
        # Examples go last, where NumPy sums pairwise.
        kept = rows.kept.T
        values = np.array([rows.labels.T, rows.predictions.T], np.float64, order="C")
        values[:, ~kept] = 0
        n = kept.sum(1)
        # Measured from one of its own values, a constant column has a spread of exactly 0.
        origin = values[:, np.arange(rows.width), kept.argmax(1)]
        means = origin + ((values - origin[..., None]) * kept).sum(2) / np.maximum(n, 1)
        deviations = (values - means[..., None]) * kept
        errors = values[1] - values[0]
        return _Moments(
            n, means, (deviations**2).sum(2), deviations.prod(0).sum(1), (errors**2).sum(1), abs(errors).sum(1)
        )

    @np.errstate(invalid="ignore", over="ignore")
    def _add(self, summary: _Moments) -> None:
        old, new = self._total, summary
        share, shift = new.n / np.maximum(old.n + new.n, 1), new.means - old.means
        weighted = shift * (old.n * share)
        self._total = _Moments(
            old.n + new.n,
            old.means + shift * share,
            old.spreads + new.spreads + weighted * shift,
            old.products + new.products + weighted[0] * shift[1],
            old.squared + new.squared,
            old.absolute + new.absolute,
        )

    def _scores(self) -> dict[str, Array]:
        total = self._total
        squared, relative = ratio(total.squared, total.n), ratio(total.squared, total.spreads[0])
        return {
            "MSE": squared,
            "MAE": ratio(total.absolute, total.n),
            "RMSE": np.sqrt(squared),
            "RSE": relative,
            "PC": ratio(total.products, np.sqrt(total.spreads).prod(0)).clip(-1, 1),
            "R2": 1 - relative,
        }

    def _score(self, name: str, column: Column | None) -> float:
        scores = self._scores()[name]
        if column is not None:
            return float(scores[self._index(column)])
        # Only columns without data are left out: a NaN that the model made must show.
        seen = self._total.n > 0
        return float(ratio(scores[seen].sum(), seen.sum()))

    def numColumns(self) -> int:
        """The number of columns, or 0 if it is not yet known."""
        return self._width

    def meanSquaredError(self, column: Column | None = None) -> float:
        """The mean of (prediction - label)²."""
        return self._score("MSE", column)

    def meanAbsoluteError(self, column: Column | None = None) -> float:
        """The mean of |prediction - label|."""
        return self._score("MAE", column)

    def rootMeanSquaredError(self, column: Column | None = None) -> float:
        """The root of a column's mean squared error."""
        return self._score("RMSE", column)

    def relativeSquaredError(self, column: Column | None = None) -> float:
        """The squared error, over that of predicting the mean label."""
        return self._score("RSE", column)

    def pearsonCorrelation(self, column: Column | None = None) -> float:
        """The correlation of labels and predictions."""
        return self._score("PC", column)

    def rSquared(self, column: Column | None = None) -> float:
        """1 - `relativeSquaredError`."""
        return self._score("R2", column)

    # Java's names, with its odd capitals.
    averageMeanSquaredError = meanSquaredError
    averageMeanAbsoluteError = meanAbsoluteError
    averageRootMeanSquaredError = averagerootMeanSquaredError = rootMeanSquaredError
    averageRelativeSquaredError = averagerelativeSquaredError = relativeSquaredError
    averagePearsonCorrelation = pearsonCorrelation
    averageRSquared = rSquared

    def getValue(self, metric: Any) -> float:
        return self._score(self.Metric.of(metric).name, None)

    def stats(self) -> str:
        return self._table({"Examples": self._total.n, **self._scores()})
