"""What a listener is, and the ready-made ones that report."""

from __future__ import annotations

import math
import os
import time
from enum import auto
from typing import TYPE_CHECKING, Any, NamedTuple

from samediff.core.dtypes import Array
from samediff.core.enums import Choice
from samediff.core.errors import ArgumentError, GraphError
from samediff.core.extras import imported
from samediff.training.history import History, Loss, LossCurve
from samediff.training.rules import count, instance, number, several
from samediff.training.state import Best
from samediff.training.step import NonFiniteError

if TYPE_CHECKING:
    from samediff.samediff import SameDiff
    from samediff.training.trainer import Trainer
    from samediff.variable import SDVariable


class Operation(Choice):
    """What the graph is being run for."""

    TRAINING = auto()
    TRAINING_VALIDATION = auto()
    EVALUATION = auto()
    INFERENCE = auto()


class ListenerResponse(Choice):
    """Whether `fit` goes on."""

    CONTINUE = auto()
    STOP = auto()


class At:
    """Where training stands. It also leads to the `trainer` and to the `history` so far."""

    def __init__(
        self, epoch: int, iteration: int, operation: Operation, fitting: tuple[Trainer, History] | None = None
    ) -> None:
        self._epoch, self._iteration, self._operation, self._fitting = epoch, iteration, operation, fitting

    def _in_fit(self) -> tuple[Trainer, History]:
        if self._fitting is None:
            raise GraphError("there is a trainer and a history only during fit")
        return self._fitting

    @property
    def trainer(self) -> Trainer:
        """The trainer whose `fit` this is."""
        return self._in_fit()[0]

    @property
    def history(self) -> History:
        """The history so far."""
        return self._in_fit()[1]

    def epoch(self) -> int:
        """The epoch, from 0, across calls of `fit`."""
        return self._epoch

    def iteration(self) -> int:
        """The number of updates before this step."""
        return self._iteration

    def operation(self) -> Operation:
        """What is being done."""
        return self._operation

    def updated(self) -> bool:
        """After a step, whether it made an update, and did not only accumulate."""
        return int(self.trainer.counters.iteration) > self._iteration

    def __repr__(self) -> str:
        return f"At(epoch={self._epoch}, iteration={self._iteration}, operation={self._operation.name})"


class ListenerVariables:
    """The variables, or their names, whose values a listener wants in `activationAvailable`."""

    def __init__(
        self,
        trainingVariables: Any = (),
        validationVariables: Any = (),
        inferenceVariables: Any = (),
        evaluationVariables: Any = (),
    ) -> None:
        lists = (trainingVariables, validationVariables, evaluationVariables, inferenceVariables)
        self._lists = dict(zip(Operation, lists, strict=True))

    def requiredVariables(self, operation: Operation) -> Any:
        """Those for one operation."""
        return self._lists[operation]


class OpContext(NamedTuple):
    """One run of an op: copies of its inputs, and the iteration of each loop around it, outermost first."""

    inputs: list[Array]
    iterations: tuple[int, ...]

    def getInputArrays(self) -> list[Array]:
        """`inputs`."""
        return self.inputs


class Listener:
    """Watches `fit` and `evaluate`. Override what you need: a hook that is left alone costs nothing.

    One with a per-op hook, or with inference variables, also hears every other run, and makes all go op by op.
    """

    everyRank = False  # under MPI, whether it runs on every rank and not on rank 0 alone

    def isActive(self, operation: Operation) -> bool:
        """Whether the listener is called during that operation."""
        return True

    def requiredVariables(self, sd: SameDiff) -> ListenerVariables | None:
        """What `activationAvailable` is to be given."""
        return None

    def operationStart(self, sd: SameDiff, op: Operation) -> None:
        """Training, a validation, an evaluation or another run begins."""

    def operationEnd(self, sd: SameDiff, op: Operation) -> None:
        """It has ended, even by an error."""

    def epochStart(self, sd: SameDiff, at: At) -> None:
        """An epoch begins."""

    def iterationStart(self, sd: SameDiff, at: At, data: dict[Any, Any], etlMs: float) -> None:
        """A batch is ready, and took `etlMs` to fetch."""

    def preOpExecution(self, sd: SameDiff, at: At, op: Any, context: OpContext) -> None:
        """An op is about to run: one of the graph, of a body, or of the reverse pass."""

    def opExecution(
        self, sd: SameDiff, at: At, batch: dict[Any, Any], op: Any, context: OpContext, outputs: list[Array]
    ) -> None:
        """It has run, and gave `outputs`."""

    def activationAvailable(
        self, sd: SameDiff, at: At, batch: dict[Any, Any], op: Any, varName: str, activation: Array
    ) -> None:
        """The value of a required variable for this batch."""

    def preUpdate(self, sd: SameDiff, at: At, variable: SDVariable, update: Array) -> None:
        """What the step takes off a weight. The step is one call, so the weight has changed already."""

    def iterationDone(self, sd: SameDiff, at: At, data: dict[Any, Any], loss: Loss) -> ListenerResponse | None:
        """A step has been made. `loss` has the losses before it, and each regulariser's score."""
        return None

    def epochEnd(self, sd: SameDiff, at: At, lossCurve: LossCurve, ms: float) -> ListenerResponse | None:
        """An epoch has been trained and counted. Its validation follows."""
        return None

    def validationDone(self, sd: SameDiff, at: At, ms: float) -> ListenerResponse | None:
        """A validation is complete, and is in `at.history`."""
        return None


BaseListener = Listener


def listeners_in(values: Any) -> tuple[Listener, ...]:
    """One listener or several, checked."""
    found: tuple[Listener, ...] = several(instance(Listener))("a listener", values)
    return found


class ScoreListener(Listener):
    """Prints the loss at every `frequency`-th iteration and, with `reportEpochs`, after each epoch."""

    def __init__(self, frequency: int = 10, reportEpochs: bool = True, reportIterPerformance: bool = True) -> None:
        self.frequency = count()("frequency", frequency)
        self.reportEpochs, self.reportIterPerformance = reportEpochs, reportIterPerformance
        self._since, self._batches = 0.0, 0

    def epochStart(self, sd: SameDiff, at: At) -> None:
        self._since, self._batches = time.perf_counter(), 0

    def iterationDone(self, sd: SameDiff, at: At, data: dict[Any, Any], loss: Loss) -> None:
        self._batches += 1
        if at.iteration() % self.frequency == 0 and at.updated():
            rate = self._batches / max(time.perf_counter() - self._since, 1e-9)
            speed = f" ({rate:,.1f} batches/s)" if self.reportIterPerformance else ""
            _say(f"Loss at epoch {at.epoch()}, iteration {at.iteration()}: {loss.totalLoss():.6g}{speed}")
            self.epochStart(sd, at)

    def epochEnd(self, sd: SameDiff, at: At, lossCurve: LossCurve, ms: float) -> None:
        if self.reportEpochs:
            _say(f"Epoch {at.epoch()} complete in {ms:,.0f} ms: mean loss {float(lossCurve.lastMeanLoss()):.6g}")

    def validationDone(self, sd: SameDiff, at: At, ms: float) -> None:
        if self.reportEpochs:
            _say(f"Epoch {at.epoch()}: validation loss {float(at.history.validationLossCurve().lastMeanLoss()):.6g}")


def _say(line: str) -> None:
    """Print without tearing a progress bar."""
    from tqdm import tqdm

    tqdm.write(line)


class EarlyStoppingListener(Listener):
    """Stops once `patience` scores in a row have not beaten the best by `minDelta`, and restores the best weights.

    It follows the validation loss; or the training loss, if `fit` has no validation; or `metric(history)`.
    Until `fit` finishes, the trainer holds what it has found. So that is saved, and a run that is resumed goes on.
    """

    everyRank = True

    def __init__(
        self,
        patience: int = 5,
        minDelta: float = 0.0,
        metric: Any = None,
        minimize: bool | None = None,
        restoreBestWeights: bool = True,
    ) -> None:
        if metric is not None and not callable(metric):
            raise ArgumentError(f"metric is a function from the History to a number, not {metric!r}")
        self.patience, self.minDelta = count(0)("patience", patience), number(0)("minDelta", minDelta)
        self.metric, self.minimize, self.restoreBestWeights = metric, minimize, restoreBestWeights
        self._best = Best("", None, None, 0, {})
        self._number, self._sign, self._judged = 0, 1, 0

    @property
    def bestScore(self) -> float | None:
        """The best score so far."""
        return self._best.score

    @property
    def bestEpoch(self) -> int | None:
        """The epoch that gave it."""
        return self._best.epoch

    def restoreBest(self, sd: SameDiff) -> None:
        """Store the best weights, as a `fit` that finishes does. One that raises leaves those of its last step."""
        sd.setWeights(self._best.by_name(), strict=False)

    def _begin(self, trainer: Trainer, number: int, data: str) -> bool:
        """Take up what an unfinished `fit` found on the same data. Returns whether patience has run out already."""
        self._sign = 1 if (trainer.config.minimize if self.minimize is None else self.minimize) else -1
        measure = getattr(self.metric, "__name__", type(self.metric).__name__) if self.metric else "loss"
        subject = f"{'least' if self._sign > 0 else 'greatest'} {measure} on {data}"
        found = trainer.bests.get(number)
        self._best = found if found and found.subject == subject else Best(subject, None, None, 0, {})
        self._number, self._judged = number, trainer.batches()
        return self._exhausted()

    def _exhausted(self) -> bool:
        return self._best.waited >= max(self.patience, 1)

    def epochEnd(self, sd: SameDiff, at: At, lossCurve: LossCurve, ms: float) -> ListenerResponse | None:
        return None if at.history.validates else self._judge(sd, at, lossCurve)

    def validationDone(self, sd: SameDiff, at: At, ms: float) -> ListenerResponse | None:
        return self._judge(sd, at, at.history.validationLossCurve())

    def _judge(self, sd: SameDiff, at: At, curve: LossCurve) -> ListenerResponse | None:
        score, best = float(self.metric(at.history) if self.metric else curve.lastMeanLoss()), self._best
        if self._sign * score < (math.inf if best.score is None else self._sign * best.score - self.minDelta):
            problem = at.trainer.problem()
            kept = [*problem.weights, *problem.statistics] if self.restoreBestWeights else []
            weights = {variable: sd.getWeights(variable)[variable.label] for variable in kept}
            best = Best(best.subject, score, at.epoch(), 0, weights)
        else:
            best = best._replace(waited=best.waited + 1)
        self._best = at.trainer.bests[self._number] = best
        self._judged = at.trainer.batches()
        return ListenerResponse.STOP if self._exhausted() else None

    def _finish(self, sd: SameDiff, at: At) -> None:
        """Restore the best weights, at the end of a `fit` that has raised nothing."""
        if self._judged != at.trainer.batches() and not at.history.validates:
            self._judge(sd, at, at.history.lossCurve())  # another listener has stopped it in mid-epoch
        at.trainer.bests.pop(self._number, None)
        if self._best.waited and self._best.score is None:
            what = "the metric" if self.metric else "the validation loss"
            raise NonFiniteError(f"early stopping has no best epoch, since {what} was never finite; check the data")
        self.restoreBest(sd)
        self._best = self._best._replace(weights={})


class TensorBoardListener(Listener):
    """Writes the losses and the learning rate for TensorBoard, and with `histograms` the weights after each epoch."""

    def __init__(self, directory: str | os.PathLike[str], frequency: int = 10, histograms: bool = False) -> None:
        self.directory, self.histograms = os.fspath(directory), histograms
        self.frequency = count()("frequency", frequency)
        self._writer: Any = None

    def operationStart(self, sd: SameDiff, op: Operation) -> None:
        if op is Operation.TRAINING:
            self._writer = imported("tensorboardX", "tensorboard").SummaryWriter(self.directory)

    def iterationDone(self, sd: SameDiff, at: At, data: dict[Any, Any], loss: Loss) -> None:
        if at.iteration() % self.frequency == 0 and at.updated():
            self._write("iteration", loss, at.iteration())
            rate = at.trainer.config.updater.getLearningRate(at.iteration(), at.epoch())
            self._writer.add_scalar("learningRate", rate, at.iteration())

    def epochEnd(self, sd: SameDiff, at: At, lossCurve: LossCurve, ms: float) -> None:
        self._write("training", lossCurve.lastMeanLoss(), at.epoch())
        for name, array in sd.getWeights().items() if self.histograms else ():
            self._writer.add_histogram(f"weights/{name}", array.astype(float), at.epoch())

    def validationDone(self, sd: SameDiff, at: At, ms: float) -> None:
        self._write("validation", at.history.validationLossCurve().lastMeanLoss(), at.epoch())

    def _write(self, group: str, loss: Loss, step: int) -> None:
        for name, value in zip(loss.lossNames(), loss.lossValues(), strict=True):
            self._writer.add_scalar(f"{group}/{name}", value, step)

    def operationEnd(self, sd: SameDiff, op: Operation) -> None:
        if op is Operation.TRAINING and self._writer:
            self._writer.close()
            self._writer = None
