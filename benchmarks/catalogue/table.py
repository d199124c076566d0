"""The vocabulary of the table: a row, and the arguments that differ between its two sizes."""

import dataclasses
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

SIZES = SMALL, LARGE = "small", "large"


@dataclass(frozen=True)
class Sized:
    """An argument, or the length of an axis, with a value for each size."""

    small: Any
    large: Any

    def __rmul__(self, factor: int) -> "Sized":
        return Sized(factor * self.small, factor * self.large)


@dataclass(frozen=True)
class Input:
    """An array that is fed on each call: `draw(generator, shape, *parameters)`, with floats cast to float32."""

    draw: Callable[..., np.ndarray]
    shape: tuple[int | Sized, ...]
    parameters: tuple[Any, ...] = ()
    axes: tuple[int, ...] | None = None
    differentiated: bool = True

    def permuted(self, *axes: int) -> "Input":
        """The same input, which PyTorch holds with its axes in this order. The change is not timed."""
        return dataclasses.replace(self, axes=axes)

    def fixed(self) -> "Input":
        """The same input, with no gradient asked for."""
        return dataclasses.replace(self, differentiated=False)

    def for_peer(self, array: np.ndarray) -> np.ndarray:
        """A value or a gradient of this input, in PyTorch's layout."""
        return array if self.axes is None else np.ascontiguousarray(array.transpose(self.axes))


@dataclass(frozen=True)
class Row:
    """One call of an op. `peer` takes the same arguments, with tensors for the inputs, and does the same in PyTorch."""

    op: str
    arguments: list[Any]
    peer: Callable[..., Any]
    variant: str = ""
    _: KW_ONLY
    # Applied on both sides, where a result is only defined up to its sign or its order.
    then: Callable[[Any], Any] = lambda results: results
    backward: bool = True
    training: bool = False
    # Only the moments of random results can be compared.
    random: bool = False
    # The error allowed, as a share of the largest element of each result.
    tolerance: float = 1e-4

    @property
    def name(self) -> str:
        return f"{self.op}:{self.variant}" if self.variant else self.op


class Case:
    """A row at one size, with its arrays drawn."""

    def __init__(self, row: Row, size: str) -> None:
        self.row, self.size = row, size
        self.inputs: list[Input] = []
        resolved(row.arguments, size, self.inputs.append)
        self.arrays = [drawn(each, size, seed) for seed, each in enumerate(self.inputs)]
        self.differentiated = [
            position
            for position, (each, array) in enumerate(zip(self.inputs, self.arrays, strict=True))
            if row.backward and each.differentiated and array.dtype.kind == "f"
        ]

    def bind(self, function: Callable[..., Any], values: list[Any]) -> Callable[[], Any]:
        """The call of `function` on the row's arguments, with `values` in place of the inputs."""
        remaining = iter(values)
        return partial(function, *resolved(self.row.arguments, self.size, lambda _: next(remaining)))

    def results(self, outcome: Any) -> list[Any]:
        outcome = self.row.then(outcome)
        return list(outcome) if isinstance(outcome, (list, tuple)) else [outcome]


def resolved(value: Any, size: str, replace: Callable[[Input], Any] = lambda each: each) -> Any:
    """`value` at one size, with its inputs replaced, however deep they lie in lists and configs."""
    if isinstance(value, Sized):
        return resolved(getattr(value, size), size, replace)
    if isinstance(value, Input):
        return replace(value)
    if isinstance(value, (list, tuple)):
        return type(value)(resolved(each, size, replace) for each in value)
    if dataclasses.is_dataclass(value):
        return type(value)(**{name: resolved(field, size, replace) for name, field in vars(value).items()})
    return value


@lru_cache(maxsize=16)
def drawn(source: Input, size: str, seed: int) -> np.ndarray:
    shape, parameters = resolved([source.shape, source.parameters], size)
    array = np.asarray(source.draw(np.random.default_rng(seed), shape, *parameters))
    return array.astype(np.float32 if array.dtype.kind == "f" else array.dtype, order="C")


def maker(draw: Callable[..., np.ndarray], *parameters: Any) -> Callable[..., Input]:
    """A function from a shape to an input of that shape."""
    return lambda *shape: Input(draw, shape, parameters)


def between(low: float, high: float) -> Callable[..., Input]:
    return maker(lambda generator, shape: generator.uniform(low, high, shape))


def below(limit: int | Sized, dtype: type = np.int64) -> Callable[..., Input]:
    """Integers from 0 up to `limit`."""
    return maker(lambda generator, shape, limit: generator.integers(0, limit, shape).astype(dtype), limit)


normal = maker(lambda generator, shape: generator.standard_normal(shape))
# Scaled by the fan-in, so that layers do not saturate.
weights = maker(lambda generator, shape: generator.standard_normal(shape) / np.sqrt(np.prod(shape[:-1])))
positive = between(0.5, 2)
unit = between(0.05, 0.95)
flags = below(2, np.bool_)
permutation = maker(lambda generator, shape: generator.permutation(*shape))

# Most ops work on a square matrix with a million elements.
N = Sized(16, 1024)
CELLS = Sized(N.small**2, N.large**2)
X = normal(N, N)
VECTOR = normal(N)
POSITIVE = positive(N, N)
UNIT = unit(N, N)
FLAGS = flags(N, N)
