"""Padding, windows and convolution over any number of axes. Every op of `sd.cnn` is made of these."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from samediff.core.dtypes import Number
from samediff.core.sizes import Dim, Shape, product
from samediff.ops.primitives.movement import Slice, Update, full, reshape, transpose
from samediff.ops.primitives.reduction import MatMul, reduce
from samediff.ops.primitives.windows import Overlap, Windows

if TYPE_CHECKING:
    from samediff.variable import SDVariable


class Geometry(NamedTuple):
    """How a window moves over an image: one entry for each spatial axis. Padding is never negative."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: Shape
    after: Shape

    def padded(self, image: Sequence[Dim]) -> Shape:
        """The sizes of an image with its padding."""
        return tuple(size + a + b for size, a, b in zip(image, self.before, self.after, strict=True))

    def counts(self, image: Sequence[Dim]) -> Shape:
        """How many windows fit along each axis of an image."""
        return Windows(0, self.padded(image), self.kernel, self.strides, self.dilations).counts()


def _around(shape: Shape, axis: int, sizes: Shape, rest: int | None = None) -> Shape:
    """`shape` with `sizes` from `axis` on; with `rest`, that stands for all its other sizes."""
    whole = shape if rest is None else (rest,) * len(shape)
    return (*whole[:axis], *sizes, *whole[axis + len(sizes) :])


def windows(x: SDVariable, axis: int, geometry: Geometry, fill: Number = 0) -> SDVariable:
    """`[..., *image, ...]` as `[..., *counts, *kernel, ...]`, the image starting at `axis`. Padding holds `fill`."""
    shape, rank = x.getShape(), len(geometry.kernel)
    image = geometry.padded(shape[axis : axis + rank])
    if image != shape[axis : axis + rank]:
        canvas = full(x.graph, _around(shape, axis, image), fill, x.dataType())
        x = Update(_around(shape, axis, geometry.before, 0), (1,) * len(shape), "set")(canvas, x)
    return Windows(axis, image, geometry.kernel, geometry.strides, geometry.dilations)(x)


def overlap(patches: SDVariable, axis: int, geometry: Geometry, image: Shape) -> SDVariable:
    """The adjoint of `windows`. The counts of `patches` must be `geometry.counts(image)`."""
    padded = Overlap(axis, geometry.padded(image), geometry.kernel, geometry.strides, geometry.dilations)(patches)
    shape = padded.getShape()
    return Slice(_around(shape, axis, geometry.before, 0), (1,) * len(shape), _around(shape, axis, image))(padded)


def convolve(x: SDVariable, weights: SDVariable, geometry: Geometry, groups: int = 1) -> SDVariable:
    """The cross-correlation of `[batch, *image, in]` with `[*kernel, in / groups, out]`: `[batch, *counts, out]`.

    The inputs have one dtype, and their sizes must agree as written.
    """
    rank, (*_, inputs, outputs) = len(geometry.kernel), weights.getShape()
    patches = windows(x, 1, geometry)
    places, taps = patches.getShape()[: rank + 1], product(geometry.kernel)
    rows = product(places)
    if groups == 1:
        result = MatMul()(reshape(patches, (rows, taps * inputs)), reshape(weights, (taps * inputs, outputs)))
    elif inputs == 1:
        each = (groups, outputs // groups)
        terms = reshape(patches, (*patches.getShape(), 1)) * reshape(weights, (*geometry.kernel, *each))
        result = reduce("add", terms, range(rank + 1, 2 * rank + 1))
    else:
        split = reshape(patches, (*patches.getShape()[:-1], groups, inputs))
        left = reshape(
            transpose(split, [2 * rank + 1, *range(2 * rank + 1), 2 * rank + 2]), (groups, rows, taps * inputs)
        )
        right = transpose(reshape(weights, (taps * inputs, groups, outputs // groups)), (1, 0, 2))
        result = transpose(MatMul()(left, right), (1, 0, 2))
    return reshape(result, (*places, outputs))


def deconvolve(y: SDVariable, weights: SDVariable, geometry: Geometry, image: Shape, groups: int = 1) -> SDVariable:
    """The adjoint of `convolve` in its first input: from `[batch, *counts, out]` to `[batch, *image, in]`."""
    *places, outputs = y.getShape()
    inputs, taps, rows = weights.getShape()[-2], product(geometry.kernel), product(places)
    left = transpose(reshape(y, (rows, groups, outputs // groups)), (1, 0, 2))
    right = transpose(reshape(weights, (taps * inputs, groups, outputs // groups)), (1, 2, 0))
    patches = transpose(reshape(MatMul()(left, right), (groups, rows, taps, inputs)), (1, 2, 0, 3))
    return overlap(reshape(patches, (*places, *geometry.kernel, groups * inputs)), 1, geometry, image)
