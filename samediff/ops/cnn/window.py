"""A window as users describe it, and the padding that its mode gives for an image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import auto
from typing import TYPE_CHECKING, Any

from samediff.core.enums import Choice
from samediff.core.errors import ArgumentError, ShapeError
from samediff.core.shapes import shape_text
from samediff.core.sizes import Dim, Shape, ceil_divide, maximum
from samediff.ops.checks import of_rank
from samediff.ops.cnn.geometry import Geometry
from samediff.ops.integers import integers_of
from samediff.ops.primitives.movement import transpose

if TYPE_CHECKING:
    from samediff.variable import SDVariable

UNSET = -1


class PaddingMode(Choice):
    """How an image is padded, for a window of size k, stride s and dilation d, which spans e = (k - 1) * d + 1.

    VALID pads by the config's p on both sides, and gives (n + 2 * p - e) // s + 1 cells. SAME pads just enough to
    give ceil(n / s), with an odd cell at the end. CAUSAL pads by e - 1 at the start, and gives ceil(n / s).
    """

    VALID = auto()
    SAME = auto()
    CAUSAL = auto()


def at_least(least: int, what: str, values: Any, count: int) -> tuple[int, ...]:
    """`count` integers, none of them under `least`."""
    numbers = integers_of(values)
    if len(numbers) != count:
        raise ArgumentError(f"it needs {count} numbers for the {what}, not {len(numbers)}")
    if min(numbers) < least:
        raise ArgumentError(f"the {what} must be at least {least}, not {min(numbers)}")
    return numbers


@dataclass(frozen=True)
class Window:
    """One entry for each spatial axis. A size of the kernel may be `UNSET`."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: tuple[int, ...]
    mode: PaddingMode

    @staticmethod
    def of(rank: int, kernel: Any, strides: Any, dilations: Any, mode: PaddingMode, padding: Any = None) -> Window:
        """The window with these settings, which are checked."""
        at_least(1, "kernel size", [1 if size == UNSET else size for size in integers_of(kernel)], rank)
        return Window(
            integers_of(kernel),
            at_least(1, "stride", strides, rank),
            at_least(1, "dilation", dilations, rank),
            at_least(0, "padding", (0,) * rank if padding is None else padding, rank),
            mode,
        )

    def fitted(self, sizes: Shape) -> Window:
        """The window with the `sizes` of some weights for those of its kernel that are unset."""
        kernel = [size if own == UNSET else own for own, size in zip(self.kernel, sizes, strict=True)]
        if not all(isinstance(size, int) for size in kernel):
            raise ShapeError(f"the kernel size {shape_text(kernel)} must be known when the op is added")
        return Window.of(len(kernel), kernel, self.strides, self.dilations, self.mode, self.padding)

    def spans(self) -> tuple[int, ...]:
        """How many cells a window covers along each axis, with its gaps."""
        if UNSET in self.kernel:
            raise ArgumentError("it needs a kernel size for every axis")
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=True))

    def over(self, image: Sequence[Dim]) -> Geometry:
        """The geometry on an image of these sizes."""
        sides = zip(image, self.spans(), self.strides, self.padding, strict=True)
        before, after = zip(*(self._padding(*side) for side in sides), strict=True)
        return Geometry(self.kernel, self.strides, self.dilations, before, after)

    def _padding(self, size: Dim, span: int, stride: int, padding: int) -> tuple[Dim, Dim]:
        if self.mode is PaddingMode.VALID:
            return padding, padding
        if self.mode is PaddingMode.CAUSAL:
            return span - 1, 0
        total = maximum((ceil_divide(size, stride) - 1) * stride + span - size, 0)
        return total // 2, total - total // 2

    def source(self, counts: Sequence[Dim]) -> Shape:
        """The sizes of the image that a transposed convolution makes of `counts` windows."""
        sides = zip(counts, self.spans(), self.strides, self.padding, strict=True)
        if self.mode is PaddingMode.VALID:
            return tuple((count - 1) * stride + span - 2 * padding for count, span, stride, padding in sides)
        return tuple(count * stride for count, _, stride, _ in sides)


def same_or_valid(same: bool) -> PaddingMode:
    """The mode that a flag such as `isSameMode` stands for."""
    return PaddingMode.SAME if same else PaddingMode.VALID


def to_channels_last(x: SDVariable, rank: int, first: bool) -> SDVariable:
    """A batch of images with `rank` spatial axes as `[batch, *image, channels]`; `first` says where those are now."""
    of_rank(x, rank + 2)
    return transpose(x, [0, *range(2, rank + 2), 1]) if first else x


def from_channels_last(x: SDVariable, first: bool) -> SDVariable:
    """Undoes `to_channels_last`."""
    last = len(x.getShape()) - 1
    return transpose(x, [0, last, *range(1, last)]) if first else x
