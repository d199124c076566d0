"""What a job is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.ops import Tensor

Resize = Callable[[int], int]


@dataclass(frozen=True)
class Job:
    """A scalar `loss(ops, *parameters, *data)`, to be differentiated with respect to the parameters.

    If it `trains`, each call also updates them by Adam, and the first axis of its data is the batch.
    """

    size: str
    loss: Callable[..., Tensor]
    parameters: list[np.ndarray]
    data: list[np.ndarray]
    trains: bool = False
