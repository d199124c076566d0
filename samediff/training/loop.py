"""The loop behind `fit`: epochs of steps, validation, and the listeners around them."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from samediff.core.dtypes import Array
from samediff.training.data import Arrays, Source, rows_in
from samediff.training.history import History, Loss
from samediff.training.listeners import At, Listener, Operation
from samediff.training.observers import Observers
from samediff.training.parallel import Team
from samediff.training.progress import Progress
from samediff.training.step import Step
from samediff.training.trainer import Trainer

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _milliseconds(since: float) -> float:
    return (time.perf_counter() - since) * 1000


class Loop:
    """One call of `fit`."""

    def __init__(self, trainer: Trainer, listeners: Sequence[Listener], team: Team | None, history: History) -> None:
        self._trainer, self._team, self._history = trainer, team, history
        self._listeners = [each for each in listeners if each.everyRank or not (team and team.rank)]
        self._training = Observers(trainer, self._listeners, Operation.TRAINING, trainer.config.trainEvaluation)
        # The ranks must agree on what a step gives and on when they talk, whoever is listening.
        self._wanted, self._changes = self._training.wanted(listeners), Observers.overridden(listeners, "preUpdate")
        self._may_stop = bool(Observers.overridden(listeners, "iterationDone"))
        self._bar: Progress | None = None
        self._stopped = False
        self._fetching = 0.0  # when the wait for the next batch began

    def run(
        self, data: Source, epochs: int, steps: int | None, validation: Source | None, frequency: int, bar: bool
    ) -> None:
        """Train, and fill in the history."""
        start = time.perf_counter()
        with ExitStack() as stack:
            stack.enter_context(self._training.operation())
            if bar and epochs:
                self._bar = Progress(epochs, steps or data.length)
                stack.callback(self._bar.close)
            for number in range(epochs):
                epoch = int(self._trainer.counters.epoch)
                if self._epoch(data, steps, number) and validation and epoch % frequency == 0:
                    self._validate(validation, epoch)
                self._history.milliseconds = round(_milliseconds(start))
                if self._agree():
                    break

    def _at(self, epoch: int, operation: Operation = Operation.TRAINING) -> At:
        return At(epoch, int(self._trainer.counters.iteration), operation, self._trainer, self._history)

    def _agree(self) -> bool:
        """Whether to stop, as all ranks then know."""
        self._stopped = self._team.any(self._stopped) if self._team else self._stopped
        return self._stopped

    @contextmanager
    def _resuming(self, data: Source, steps: int | None) -> Iterator[int]:
        """Gives the number of batches of this epoch that an interrupted call has trained on, and notes the place."""
        trainer, skip = self._trainer, 0
        if isinstance(data, Arrays):
            cut = [int(trainer.counters.epoch), data.rows, data.batch_size, steps or data.length]
            if trainer.place and trainer.place[:-1] == cut and 0 <= trainer.batches() - trainer.place[-1] < cut[-1]:
                skip = trainer.batches() - trainer.place[-1]
            trainer.place = [*cut, trainer.batches() - skip]
        try:
            yield skip
        except Exception:
            trainer.place = None
            raise
        finally:
            trainer.settle()

    def _epoch(self, data: Source, steps: int | None, number: int) -> bool:
        """Train for one epoch. Returns whether that was completed."""
        trainer, observers, start = self._trainer, self._training, time.perf_counter()
        with self._resuming(data, steps) as skip:
            epoch = int(trainer.counters.epoch)
            observers.begin()
            if self._listeners:
                observers.tell("epochStart", self._at(epoch))
            names = [loss.label for loss in trainer.problem().losses]
            totals, count = [0.0] * len(names), 0
            plain = len(names) == 1 and not (self._team or observers.each_step)
            self._fetching = start
            for keys, batches in data.chunks(epoch, steps, skip):
                before = count
                if plain:
                    plan, total = trainer.step(keys), totals[0]
                    for batch in batches:
                        total += float(plan(batch)[0])
                        count += 1
                    totals[0] = total
                else:
                    for losses in self._observed(keys, batches, epoch, names):
                        totals = [total + loss for total, loss in zip(totals, losses, strict=False)]
                        count += 1
                if self._bar:
                    self._bar.advance(count - before, number, sum(totals) / count)
                if self._stopped:
                    break
        self._history.lossCurve().add(epoch, Loss(names, [total / count for total in totals]))
        self._history.training.append(observers.record())
        if self._stopped:
            return False
        trainer.counters.epoch.set(epoch + 1)
        trainer.place = None
        if self._listeners:
            self._stopped = observers.tell("epochEnd", self._at(epoch), self._history.lossCurve(), _milliseconds(start))
        return True

    def _observed(
        self, keys: tuple[Any, ...], batches: Iterable[Sequence[Any]], epoch: int, names: list[str]
    ) -> Iterator[list[float]]:
        """Make steps, with all that goes on around them, and give the losses of each."""
        trainer, observers = self._trainer, self._training
        for batch in batches:
            at, feed = self._at(epoch), dict(zip(keys, batch, strict=True))
            observers.tell("iterationStart", at, feed, _milliseconds(self._fetching))
            scores = trainer.scores() if observers.hooks["iterationDone"] else {}
            results, problem = self._step(keys, batch), trainer.problem()
            losses, rest = list(map(float, results[: len(problem.losses)])), results[len(problem.losses) :]
            trainer.settle()
            observers.show(at, feed, dict(zip(self._wanted, rest, strict=False)))
            if self._changes and at.updated():
                for weight, change in zip(problem.weights, rest[len(self._wanted) :], strict=True):
                    observers.tell("preUpdate", at, weight, change)
            self._stopped = observers.tell(
                "iterationDone", at, feed, Loss([*names, *scores], [*losses, *scores.values()])
            )
            yield losses
            if self._may_stop and self._agree():
                return
            self._fetching = time.perf_counter()

    def _step(self, keys: tuple[Any, ...], batch: Sequence[Any]) -> list[Array]:
        """The losses, the wanted values, and the changes if a listener takes those."""
        wanted, changes = self._wanted, bool(self._changes)
        if self._team:
            return self._team.step(keys, wanted, changes, batch)
        if not wanted and not changes:
            return self._trainer.step(keys)(batch)
        return self._trainer.plan(("step", wanted, changes), keys, functools.partial(_showing, wanted, changes))(batch)

    def _validate(self, data: Source, epoch: int) -> None:
        trainer, start, operation = self._trainer, time.perf_counter(), Operation.TRAINING_VALIDATION
        observers = Observers(trainer, self._listeners, operation, trainer.config.validationEvaluation)
        at, wanted = self._at(epoch, operation), observers.wanted(self._listeners)
        names = [loss.label for loss in trainer.problem().losses]
        totals, rows = [0.0] * len(names), 0
        with observers.operation():
            observers.begin()
            for keys, batches in data.chunks():
                plan = trainer.plan(("validation", wanted), keys, lambda step: [*step.losses(), *wanted], False)
                for batch in batches:
                    results, count = plan(batch), rows_in(batch)
                    totals = [total + count * float(loss) for total, loss in zip(totals, results, strict=False)]
                    rows += count
                    if wanted:
                        values = dict(zip(wanted, results[len(names) :], strict=True))
                        observers.show(at, dict(zip(keys, batch, strict=True)), values)
        self._history.validationLossCurve().add(epoch, Loss(names, [total / rows for total in totals]))
        self._history.validation.append(observers.record())
        # As in the original, it is the listeners of training that hear the outcome.
        self._stopped |= self._training.tell("validationDone", at, _milliseconds(start))


def _showing(wanted: tuple[SDVariable, ...], changes: bool, step: Step) -> list[SDVariable]:
    losses = step.whole()
    return [*losses, *wanted, *(step.changes.values() if changes else ())]
