"""What the caller asks of a picture."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from samediff.core.function import DifferentialFunction


@dataclass(frozen=True)
class Heat:
    """An amount for each op, such as its time, by which the picture is coloured.

    A folded box shows the sum over its ops. An op in the body of a loop or a branch may have its own amount, which
    the op around it must then leave out.
    """

    values: Mapping[DifferentialFunction, float]
    notes: Mapping[DifferentialFunction, str] = field(default_factory=dict)  # more lines for an op's tooltip
    spell: Callable[[float], str] = "{:.3g}".format  # an amount as text, with its unit


@dataclass(frozen=True)
class View:
    """The options of a picture."""

    gradients: bool = False
    heat: Heat | None = None
