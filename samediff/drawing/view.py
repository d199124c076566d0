"""What the caller asks of a picture."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING

from samediff.core.errors import ArgumentError
from samediff.core.function import DifferentialFunction

if TYPE_CHECKING:
    from samediff.variable import SDVariable

FORMATS = {".svg": "svg", ".png": "png", ".pdf": "pdf", ".dot": "dot", ".gv": "dot"}


@dataclass(frozen=True)
class Heat:
    """An amount for each op, such as its time, by which the picture is coloured.

    A folded box shows the sum over its ops. An op in a body may have its own amount, which the op around it must
    then leave out. It counts for that op if the body is not drawn.
    """

    values: Mapping[DifferentialFunction, float]
    notes: Mapping[DifferentialFunction, str] = field(default_factory=dict)  # more lines for an op's tooltip
    spell: Callable[[float], str] = "{:.3g}".format  # an amount as text, with its unit


@dataclass(frozen=True)
class View:
    """The options of a picture, which `SameDiff.render` describes."""

    gradients: bool = False
    depth: int | None = None
    around: SDVariable | str | None = None
    radius: int = 2
    fold: bool = True
    heat: Heat | None = None

    def __post_init__(self) -> None:
        for name, value in ("depth", 1 if self.depth is None else self.depth), ("radius", self.radius):
            if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
                raise ArgumentError(f"{name} must be a whole number from 1 up, not {value!r}")
