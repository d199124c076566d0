"""Numbers that change as training goes on. Each is a formula of graph ops, so it runs inside the step."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import auto
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from samediff.core.dtypes import Array, DataType
from samediff.core.enums import Choice
from samediff.core.errors import ArgumentError, NotDefinedError
from samediff.core.function import DifferentialFunction
from samediff.core.graph import Graph
from samediff.core.shapes import LongShapeDescriptor
from samediff.training.rules import Rule, count, instance, number, positive
from samediff.training.settings import REVISION, Setting

if TYPE_CHECKING:
    from samediff.runtime.function import Function
    from samediff.variable import SDVariable


class ScheduleType(Choice):
    """Which counter a schedule reads. Both start at 0."""

    ITERATION = auto()
    EPOCH = auto()


class Schedule(Setting):
    """A subclass gives `formula`, which is compiled, or `valueAt`, which each step then calls in Python."""

    _function: tuple[int, Function] | None = None
    transient: ClassVar = ("_function",)

    def formula(self, iteration: SDVariable, epoch: SDVariable) -> SDVariable:
        """The value, from the counters as DOUBLE scalars."""
        if type(self).valueAt is Schedule.valueAt:
            raise NotDefinedError(f"{type(self).__name__} must define formula or valueAt")
        return _ValueAt(self, iteration, epoch).outputVariable()

    def valueAt(self, iteration: int, epoch: int) -> float:
        """The value for those counters."""
        if self._function is None or self._function[0] != REVISION[0]:
            sd = Graph.create_reference()
            counters = [sd.placeHolder(name, DataType.DOUBLE) for name in ("iteration", "epoch")]
            self._function = REVISION[0], sd.function(counters, self.formula(*counters))
        return float(self._function[1](iteration, epoch))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_function": None}


class _ValueAt(DifferentialFunction):
    def __init__(self, schedule: Schedule, iteration: SDVariable, epoch: SDVariable) -> None:
        super().__init__(iteration.getSameDiff(), iteration, epoch)
        # A bound method, so that copies of the op go on asking the user's own object.
        self.value_at = schedule.valueAt

    def opName(self) -> str:
        return "schedule_value_at"

    def calculateOutputDataTypes(self, dataTypes: Any) -> list[DataType]:
        return [DataType.DOUBLE]

    def calculateOutputShape(self) -> list[LongShapeDescriptor]:
        return [LongShapeDescriptor((), DataType.DOUBLE)]

    def compute(self, *counters: Array) -> list[Array]:
        return [np.array(self.value_at(*map(int, counters)), np.float64)]


def scheduled(rule: Rule) -> Rule:
    """`rule`, or a schedule."""
    return lambda what, value: value if isinstance(value, Schedule) else rule(what, value)


def _table(what: str, values: Any) -> tuple[tuple[int, float], ...]:
    if not isinstance(values, (Mapping, tuple)) or 0 not in dict(values):
        raise ArgumentError(f"{what} must be a dict that has the key 0, not {values!r}")
    return tuple(sorted((count(0)(f"a key of {what}", k), number()(what, v)) for k, v in dict(values).items()))


@dataclass(repr=False)
class FixedSchedule(Schedule):
    """`value`, always."""

    value: float
    rules: ClassVar = {"value": number()}

    def formula(self, iteration: SDVariable, epoch: SDVariable) -> SDVariable:
        return iteration * 0 + self.value


@dataclass(repr=False)
class _Counted(Schedule):
    """A function of one counter, `i`."""

    scheduleType: ScheduleType | str
    rules: ClassVar = {
        "scheduleType": lambda _, value: ScheduleType.of(value),
        **dict.fromkeys(["initialValue", "finalValue", "gamma", "power", "decayRate", "stepSize"], number()),
        **dict.fromkeys(["initialLearningRate", "maxLearningRate", "annealingDecay"], number()),
        **dict.fromkeys(["step", "maxIter"], positive),
        "cycleLength": count(2),
        "annealingLength": count(0),
        "values": _table,
    }

    def formula(self, iteration: SDVariable, epoch: SDVariable) -> SDVariable:
        return self._at(epoch if self.scheduleType is ScheduleType.EPOCH else iteration)

    def _at(self, i: SDVariable) -> SDVariable:
        raise NotImplementedError


@dataclass(repr=False)
class ExponentialSchedule(_Counted):
    """initialValue * gamma ** i.

    >>> ExponentialSchedule("EPOCH", 1.0, 0.5).valueAt(100, 2)
    0.25
    """

    initialValue: float
    gamma: float

    def _at(self, i: SDVariable) -> SDVariable:
        return self.initialValue * self.gamma**i


@dataclass(repr=False)
class InverseSchedule(_Counted):
    """initialValue / (1 + gamma * i) ** power."""

    initialValue: float
    gamma: float
    power: float

    def _at(self, i: SDVariable) -> SDVariable:
        return self.initialValue / (1 + self.gamma * i) ** self.power


@dataclass(repr=False)
class StepSchedule(_Counted):
    """initialValue * decayRate ** floor(i / step)."""

    initialValue: float
    decayRate: float
    step: float

    def _at(self, i: SDVariable) -> SDVariable:
        return self.initialValue * self.decayRate ** (i // self.step)


@dataclass(repr=False)
class SigmoidSchedule(_Counted):
    """initialValue / (1 + exp(-gamma * (i - stepSize))), which rises where gamma is positive."""

    initialValue: float
    gamma: float
    stepSize: float

    def _at(self, i: SDVariable) -> SDVariable:
        return self.initialValue * i.getSameDiff().nn.sigmoid(self.gamma * (i - self.stepSize))


@dataclass(repr=False)
class PolySchedule(_Counted):
    """initialValue * (1 - i / maxIter) ** power, and 0 from maxIter on."""

    initialValue: float
    power: float
    maxIter: float

    def _at(self, i: SDVariable) -> SDVariable:
        return i.getSameDiff().where(i < self.maxIter, self.initialValue * (1 - i / self.maxIter) ** self.power, 0)


@dataclass(repr=False)
class CosineSchedule(_Counted):
    """Half a cosine wave from initialValue to finalValue, which holds from maxIter on."""

    initialValue: float
    maxIter: float
    finalValue: float = 0.0

    def _at(self, i: SDVariable) -> SDVariable:
        maths = i.getSameDiff().math
        wave = (1 + maths.cos(maths.min(i / self.maxIter, 1) * math.pi)) / 2
        return self.finalValue + (self.initialValue - self.finalValue) * wave


@dataclass(repr=False)
class MapSchedule(_Counted):
    """The value at the largest key that is not above i. There must be a key 0."""

    values: Any

    def _at(self, i: SDVariable) -> SDVariable:
        result = i
        for start, value in self.values:
            result = i.getSameDiff().where(i >= start, value, result)
        return result


@dataclass(init=False, repr=False)
class CycleSchedule(_Counted):
    """Linearly up from the initial rate and down again, then decaying below it; and so in each cycle.

    By position: `type, max, cycleLength`, or `type, initial, max, cycleLength, annealingLength, annealingDecay`.
    """

    maxLearningRate: float
    cycleLength: int
    initialLearningRate: float
    annealingLength: int
    annealingDecay: float

    def __init__(self, scheduleType: ScheduleType | str, *numbers: Any, **named: Any) -> None:
        full = ("initialLearningRate", "maxLearningRate", "cycleLength", "annealingLength", "annealingDecay")
        given = dict(zip(full if len(numbers) > 2 else full[1:], numbers, strict=False)) | named
        if len(numbers) not in (0, 1, 2, 5) or not set(full[1:3]) <= set(given) <= set(full):
            raise ArgumentError(f"CycleSchedule takes {' and '.join(full[1:3])}, or all of {', '.join(full)}")
        super().__init__(scheduleType)
        self.maxLearningRate = given["maxLearningRate"]
        self.cycleLength = given["cycleLength"]
        self.initialLearningRate = given.get("initialLearningRate", self.maxLearningRate / 10)
        self.annealingLength = given.get("annealingLength", (self.cycleLength + 5) // 10)
        self.annealingDecay = given.get("annealingDecay", 0.1)
        if self.cycleLength - self.annealingLength < 2:
            raise ArgumentError("CycleSchedule's cycleLength must be at least 2 more than its annealingLength")

    def _at(self, i: SDVariable) -> SDVariable:
        position, low = i % self.cycleLength, self.initialLearningRate
        rise = (self.cycleLength - self.annealingLength) // 2
        linear = self.maxLearningRate - (self.maxLearningRate - low) * abs(position - rise) / rise
        annealed = low * self.annealingDecay ** (position + (self.annealingLength - self.cycleLength))
        return i.getSameDiff().where(position < 2 * rise, linear, annealed)


@dataclass(repr=False)
class RampSchedule(Schedule):
    """A warm-up: baseSchedule * min(1, (iteration + 1) / numIter)."""

    baseSchedule: Schedule
    numIter: float
    rules: ClassVar = {"baseSchedule": instance(Schedule), "numIter": positive}

    def formula(self, iteration: SDVariable, epoch: SDVariable) -> SDVariable:
        ramp = iteration.getSameDiff().math.min((iteration + 1) / self.numIter, 1)
        return self.baseSchedule.formula(iteration, epoch) * ramp
