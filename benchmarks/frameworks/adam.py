"""Adam with its usual settings, for the frameworks in which the update is written as a formula."""

from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.ops import Tensor

RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.999, 1e-8


def first_state(parameters: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Copies of the parameters, then the two averages of each, then the count of steps."""
    return [*map(np.copy, parameters), *map(np.zeros_like, 2 * list(parameters)), np.zeros((), np.float32)]


def next_state(state: Sequence[Tensor], gradients: Sequence[Tensor], sqrt: Callable[[Tensor], Tensor]) -> list[Tensor]:
    number, count = len(gradients), state[-1] + 1
    rate = RATE * sqrt(1 - BETA2**count) / (1 - BETA1**count)
    means = [BETA1 * mean + (1 - BETA1) * g for g, mean in zip(gradients, state[number:], strict=False)]
    squares = [BETA2 * square + (1 - BETA2) * g * g for g, square in zip(gradients, state[2 * number :], strict=False)]
    moved = [x - rate * mean / (sqrt(square) + EPSILON) for x, mean, square in zip(state, means, squares, strict=False)]
    return [*moved, *means, *squares, count]
