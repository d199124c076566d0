"""What `fit` returns: the losses and evaluations of each epoch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.core.dtypes import Array
from samediff.core.errors import ArgumentError, OutOfRangeError, UnknownNameError
from samediff.core.extras import imported
from samediff.core.variable import Variable


def _label(key: Any) -> Any:
    return key.label if isinstance(key, Variable) else key


def _position(names: Sequence[str], name: Any) -> int:
    if _label(name) not in names:
        raise UnknownNameError.among("loss", _label(name), names)
    return names.index(_label(name))


def _at(entries: Sequence[Any], epoch: int) -> Any:
    if not -len(entries) <= epoch < len(entries):
        raise OutOfRangeError(f"there is no epoch {epoch} among the {len(entries)} recorded")
    return entries[epoch]


class Loss:
    """The value of each loss, by name. `float` of it is their sum."""

    def __init__(self, names: Sequence[str], values: Sequence[float]) -> None:
        self._names, self._values = names, values

    def lossNames(self) -> list[str]:
        """The names."""
        return list(self._names)

    def lossValues(self) -> list[float]:
        """The values, in the order of the names."""
        return list(self._values)

    def numLosses(self) -> int:
        """How many there are."""
        return len(self._names)

    def getLoss(self, name: Any) -> float:
        """One value."""
        return self._values[_position(self._names, name)]

    def totalLoss(self) -> float:
        """The sum."""
        return sum(self._values)

    __float__ = totalLoss

    def __repr__(self) -> str:
        return f"Loss({dict(zip(self._names, self._values, strict=True))})"


class LossCurve:
    """The mean of each loss in each epoch. Epochs count from the start of this `fit`, or if negative from its end."""

    def __init__(self) -> None:
        self._losses: list[Loss] = []
        self.epochs: list[int] = []  # the trainer's number for each entry

    def add(self, epoch: int, loss: Loss) -> None:
        """Record one more epoch."""
        self._losses.append(loss)
        self.epochs.append(epoch)

    def __len__(self) -> int:
        return len(self._losses)

    def losses(self) -> list[Loss]:
        """One for each epoch."""
        return list(self._losses)

    def totals(self) -> Array:
        """The sum of the losses in each epoch."""
        return np.array([loss.totalLoss() for loss in self._losses])

    def meanLoss(self, key: Any, epoch: int | None = None) -> Any:
        """By `(epoch)`, a `Loss`; by `(name)`, an array over the epochs; by `(name, epoch)`, a number."""
        if not isinstance(key, (str, Variable)):
            return _at(self._losses, key)
        if epoch is None:
            return np.array([loss.getLoss(key) for loss in self._losses])
        return _at(self._losses, epoch).getLoss(key)

    def lastMeanLoss(self, name: Any = None) -> Any:
        """`meanLoss` for the last epoch."""
        return self.meanLoss(-1) if name is None else self.meanLoss(name, -1)

    def lastMeanDelta(self, name: Any = None) -> Any:
        """The last epoch less the one before: a `Loss`, or by name a number."""
        last, before = self.meanLoss(-1), self.meanLoss(-2)
        delta = Loss(last.lossNames(), np.subtract(last.lossValues(), before.lossValues()).tolist())
        return delta if name is None else delta.getLoss(name)


class EvaluationRecord:
    """The evaluations of one epoch, by the name of the output."""

    def __init__(self, evaluations: dict[str, list[Any]]) -> None:
        self._evaluations = evaluations

    def isEmpty(self) -> bool:
        """Whether there are none."""
        return not self._evaluations

    def evaluations(self, output: Any = None) -> Any:
        """The list for one output, or a dict of all."""
        if output is not None and _label(output) not in self._evaluations:
            raise UnknownNameError.among("evaluated output", _label(output), self._evaluations)
        return dict(self._evaluations) if output is None else list(self._evaluations[_label(output)])

    def _candidates(self, output: Any = None, index: int | None = None) -> list[Any]:
        every = [each for listed in self._evaluations.values() for each in listed]
        found: list[Any] = every if output is None else self.evaluations(output)
        if index is not None and not -len(found) <= index < len(found):
            raise OutOfRangeError(f"there is no evaluation {index} among {len(found)}")
        return found if index is None else [found[index]]

    def evaluation(self, output: Any = None, index: int | None = None) -> Any:
        """The one evaluation that the arguments leave."""
        found = self._candidates(output, index)
        if len(found) != 1:
            raise ArgumentError(f"{len(found)} evaluations fit; name an output and an index, or set one in the config")
        return found[0]

    def getValue(self, *arguments: Any) -> float:
        """A metric, by `([output], [index], metric)`, from the first evaluation that has it."""
        *others, last = self._candidates(*arguments[:-1]) or [self.evaluation()]
        for evaluation in others:
            try:
                return float(evaluation.getValue(arguments[-1]))
            except ValueError:
                continue
        return float(last.getValue(arguments[-1]))

    def select(self, arguments: Sequence[Any]) -> Any:
        """By `([output], [index])` an evaluation, and with a metric after them its value."""
        if not arguments:
            return self
        last = _label(arguments[-1])
        names_one = type(last) is int or (len(arguments) == 1 and last in self._evaluations)
        return self.evaluation(*arguments) if names_one else self.getValue(*arguments)


class History:
    """One call of `fit`. Listeners see it grow."""

    def __init__(self, validates: bool = False) -> None:
        self.validates = validates
        self._curve, self._validation_curve = LossCurve(), LossCurve()
        self.training: list[EvaluationRecord] = []
        self.validation: list[EvaluationRecord] = []
        self.milliseconds = 0

    def lossCurve(self) -> LossCurve:
        """The training losses: for each epoch, the plain mean over its batches, as in Java."""
        return self._curve

    def validationLossCurve(self) -> LossCurve:
        """The validation losses: for each time, the mean over the batches, weighted by their rows."""
        return self._validation_curve

    def trainingEpochs(self) -> int:
        """The number of epochs trained."""
        return len(self._curve)

    def validationEpochs(self) -> int:
        """The number of times validated."""
        return len(self._validation_curve)

    def trainingTimeMillis(self) -> int:
        """How long the call took."""
        return self.milliseconds

    def trainingEval(self, *arguments: Any) -> list[Any]:
        """For each epoch: its record; by `(output, [index])` an evaluation; with a metric last, its value."""
        return [record.select(arguments) for record in self.training]

    def validationEval(self, *arguments: Any) -> list[Any]:
        """As `trainingEval`."""
        return [record.select(arguments) for record in self.validation]

    def trainingEvaluations(self, epoch: int) -> EvaluationRecord:
        """The record of one epoch."""
        return _at(self.training, epoch)  # type: ignore[no-any-return]

    def validationEvaluations(self, epoch: int) -> EvaluationRecord:
        """The record of one validation."""
        return _at(self.validation, epoch)  # type: ignore[no-any-return]

    def finalTrainingEvaluations(self) -> EvaluationRecord:
        """The record of the last epoch."""
        return self.trainingEvaluations(-1)

    def finalValidationEvaluations(self) -> EvaluationRecord:
        """The record of the last validation."""
        return self.validationEvaluations(-1)

    def plot(self, path: Any = None, axes: Any = None) -> Any:
        """Draw the losses with matplotlib, on `axes` or a new figure, and save it if there is a `path`.

        Returns the axes.
        """
        if axes is None:
            # A figure that is only saved need not be known to pyplot, which would keep it open.
            maker = (
                imported("matplotlib.figure", "plot").Figure if path else imported("matplotlib.pyplot", "plot").figure
            )
            axes = maker(layout="constrained").add_subplot()
        for label, curve in (("training", self._curve), ("validation", self._validation_curve)):
            if len(curve):
                axes.plot(np.add(curve.epochs, 1), curve.totals(), marker="." if len(curve) < 50 else "", label=label)
        axes.set(xlabel="epoch", ylabel="loss")
        axes.locator_params(axis="x", integer=True)
        if len(self._validation_curve):
            axes.legend()
        if path:
            axes.figure.savefig(path)
        return axes

    def __repr__(self) -> str:
        last = f", loss={self._curve.lastMeanLoss().totalLoss():.6g}" if len(self._curve) else ""
        return f"History(epochs={len(self._curve)}{last})"
