"""The primitive that prints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.core.function import DifferentialFunction
from samediff.ops.primitives.base import Primitive

if TYPE_CHECKING:
    from samediff.variable import SDVariable


@dataclass(frozen=True)
class Print(Primitive):
    """The input, which is also written to standard output after `message`."""

    message: str

    def compute(self, *arrays: Any) -> Any:
        start = f"{self.message}: "
        print(start + np.array2string(np.asarray(arrays[0]), prefix=start), flush=True)
        return arrays[0]

    def gradient(self, position: int, grad: SDVariable, result: SDVariable, *inputs: SDVariable) -> SDVariable:
        return grad


class Prints:
    """Decides which prints run. The reverse pass repeats forward work, and must not repeat its prints."""

    def __init__(self) -> None:
        self._forward: set[DifferentialFunction | None] = set()
        self._count = 0

    def admit(self, op: DifferentialFunction | None, backward: bool) -> bool:
        """Whether this copy of the user's `op` is to print."""
        owner = op and op.kernel_owner()
        self._forward.update(() if backward else [owner])
        admitted = not (backward and owner in self._forward)
        self._count += admitted
        return admitted

    def __len__(self) -> int:
        return self._count
