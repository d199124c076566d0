"""Penalties on the size of the weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from samediff.training.rules import instance, number
from samediff.training.schedules import Schedule, scheduled
from samediff.training.settings import Setting
from samediff.training.updaters import UpdateContext

if TYPE_CHECKING:
    from samediff.variable import SDVariable


@dataclass(repr=False)
class Regularization(Setting):
    """Adds `term` to the gradient before the updater sees it or, with `afterUpdater`, to the update."""

    coefficient: float | Schedule
    afterUpdater: ClassVar[bool] = False
    rules: ClassVar = {"coefficient": scheduled(number(0)), "applyLR": instance(bool)}

    def term(self, weight: SDVariable, context: UpdateContext) -> SDVariable:
        """The slope of the penalty."""
        return context.cast(self.coefficient) * weight

    def score(self, weight: SDVariable, context: UpdateContext) -> SDVariable:
        """The penalty."""
        return context.cast(self.coefficient) / 2 * (weight * weight).sum()


class L2Regularization(Regularization):
    """coefficient / 2 * sum(w ** 2)."""


class L1Regularization(Regularization):
    """coefficient * sum(abs(w))."""

    def term(self, weight: SDVariable, context: UpdateContext) -> SDVariable:
        return context.cast(self.coefficient) * weight.getSameDiff().math.sign(weight)

    def score(self, weight: SDVariable, context: UpdateContext) -> SDVariable:
        return context.cast(self.coefficient) * abs(weight).sum()


@dataclass(repr=False)
class WeightDecay(Regularization):
    """Takes coefficient * w off the weight, times the learning rate if `applyLR`. With Adam, that is AdamW."""

    applyLR: bool = True
    afterUpdater: ClassVar[bool] = True

    def term(self, weight: SDVariable, context: UpdateContext) -> SDVariable:
        return context.cast(self.coefficient) * context.cast(context.rate if self.applyLR else 1) * weight
