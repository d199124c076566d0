"""The vocabulary that jobs are written in, beyond Python's operators and NumPy's indexing."""

from collections.abc import Callable
from typing import Any, Protocol

Tensor = Any
ScanBody = Callable[["Ops", list[Tensor], list[Tensor]], tuple[list[Tensor], list[Tensor]]]


class Ops(Protocol):
    """Each framework maps these to its own best op."""

    def exp(self, x: Tensor) -> Tensor: ...

    def softplus(self, x: Tensor) -> Tensor: ...

    def minimum(self, x: Tensor, limit: float) -> Tensor: ...

    def sum(self, x: Tensor, axis: int | None = None) -> Tensor: ...

    def logsumexp(self, x: Tensor, axis: int) -> Tensor: ...

    def std(self, x: Tensor, axis: int) -> Tensor:
        """The standard deviation, with Bessel's correction."""

    def squared_norm(self, x: Tensor, axis: int) -> Tensor: ...

    def dot(self, x: Tensor, y: Tensor, axis: int) -> Tensor: ...

    def stack(self, *values: Tensor) -> Tensor:
        """Joins the values along a new first axis."""

    def scan(
        self, body: ScanBody, carries: list[Tensor], sequences: list[Tensor], length: int
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Loops `body(ops, carries, slices) -> (carries, outputs)`; gives final carries, stacked outputs."""
