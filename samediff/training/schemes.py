"""Schemes that draw the first value of a variable."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from samediff.core.dtypes import Array
from samediff.core.errors import ShapeError


class WeightInitScheme:
    """Draws an array of a given shape. The original's leading `order`, `"c"` or `"f"`, is accepted and unused."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments: tuple[Any, ...] = arguments[1:] if arguments and isinstance(arguments[0], str) else arguments

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        """The values. The graph casts them to the variable's dtype."""
        raise NotImplementedError


class ConstantInitScheme(WeightInitScheme):
    """One value everywhere."""

    def __init__(self, *arguments: Any, value: float = 0) -> None:
        super().__init__(*arguments)
        self.value = self.arguments[0] if self.arguments else value

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        return np.full(shape, self.value)


class ZeroInitScheme(ConstantInitScheme):
    """Zeros."""


class OneInitScheme(ConstantInitScheme):
    """Ones."""

    def __init__(self, order: str = "c") -> None:
        super().__init__(value=1)


class IdentityInitScheme(WeightInitScheme):
    """The identity matrix."""

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        if len(shape) != 2 or shape[0] != shape[1]:
            raise ShapeError(f"the identity scheme needs a square matrix, not {shape}")
        return np.eye(shape[0])


class _FanScheme(WeightInitScheme):
    """Scales its draws by the numbers of inputs and outputs of a unit.

    Unless given, they come from a shape `[..., in, out]`, whose leading axes are a convolution's window.
    """

    scale: ClassVar[Callable[[float, float], float]]  # the standard deviation, or a uniform draw's bound
    uniform: ClassVar[bool]

    def __init_subclass__(cls, scale: Callable[[float, float], float] | None = None, uniform: bool = False) -> None:
        if scale:
            cls.scale, cls.uniform = staticmethod(scale), uniform

    def __init__(self, *arguments: Any, fanIn: float | None = None, fanOut: float | None = None) -> None:
        super().__init__(*arguments)
        self.fanIn = self.arguments[0] if self.arguments else fanIn
        self.fanOut = self.arguments[-1] if self.arguments else fanOut

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        sizes = (1, 1, *shape, *shape) if len(shape) < 2 else shape
        window = math.prod(sizes[:-2])
        scale = type(self).scale(self.fanIn or window * sizes[-2], self.fanOut or window * sizes[-1])
        return generator.uniform(-scale, scale, shape) if self.uniform else generator.normal(0, scale, shape)


class XavierInitScheme(_FanScheme, scale=lambda fan_in, fan_out: math.sqrt(2 / (fan_in + fan_out))):
    """Normal, with variance 2 / (in + out)."""


class XavierFanInInitScheme(_FanScheme, scale=lambda fan_in, fan_out: math.sqrt(1 / fan_in)):
    """Normal, with variance 1 / in."""


class ReluInitScheme(_FanScheme, scale=lambda fan_in, fan_out: math.sqrt(2 / fan_in)):
    """Normal, with variance 2 / in."""


class UniformInitScheme(_FanScheme, scale=lambda fan_in, fan_out: math.sqrt(1 / fan_in), uniform=True):
    """Uniform within 1 / sqrt(in)."""


class XavierUniformInitScheme(
    _FanScheme, scale=lambda fan_in, fan_out: math.sqrt(6 / (fan_in + fan_out)), uniform=True
):
    """Uniform within sqrt(6 / (in + out))."""


class ReluUniformInitScheme(_FanScheme, scale=lambda fan_in, fan_out: math.sqrt(6 / fan_in), uniform=True):
    """Uniform within sqrt(6 / in)."""
