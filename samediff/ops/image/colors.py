"""Colour spaces and adjustments. The channels are on the last axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from samediff.core.dtypes import float_type
from samediff.core.errors import ArgumentError, ShapeError
from samediff.core.shapes import Requirement, shape_text
from samediff.ops.along import average, ratio
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand, lift
from samediff.ops.precision import working
from samediff.ops.primitives.elementwise import ABS, FLOOR, MAX, MIN, cast
from samediff.ops.primitives.movement import Concat, assume, broadcast, narrow

if TYPE_CHECKING:
    from samediff.variable import SDVariable

# A row for each channel of the result.
_TO_YIQ = ((0.299, 0.587, 0.114), (0.59590059, -0.27455667, -0.32134392), (0.2115, -0.52273617, 0.31119955))
_TO_YUV = ((0.299, 0.587, 0.114), (-0.14714119, -0.2888691, 0.43601035), (0.61497538, -0.51496512, -0.10001026))
_FROM_YIQ = ((1, 0.95598634, 0.6208248), (1, -0.27201283, -0.64720424), (1, -1.10674021, 1.70423049))
_FROM_YUV = ((1, 0, 1.13988303), (1, -0.394642334, -0.58062185), (1, 2.03206185, 0))


def _split(x: SDVariable) -> list[SDVariable]:
    """The three channels, in the dtype to compute with."""
    shape = x.getShape()
    if not shape:
        raise ShapeError("it needs a last axis with 3 channels, not a scalar")
    x.graph.require(Requirement(shape[-1], "==", 3, "the last axis has {} channels, but it needs {}"))
    x = working(assume(x, (*shape[:-1], 3)))
    return [narrow(x, len(shape) - 1, channel, 1) for channel in range(3)]


def _join(channels: Sequence[SDVariable], like: SDVariable) -> SDVariable:
    return cast(Concat(len(like.getShape()) - 1)(*channels), float_type(like.dataType()))


def _amount(value: Operand, x: SDVariable) -> SDVariable:
    return broadcast(lift(x.graph, value, x.dataType()), x.getShape())


def _mixed(x: SDVariable, rows: Sequence[Sequence[float]]) -> SDVariable:
    first, second, third = _split(x)
    return _join([first * a + second * b + third * c for a, b, c in rows], x)


def _to_hsv(red: SDVariable, green: SDVariable, blue: SDVariable) -> list[SDVariable]:
    sd, value = red.graph.owner, MAX(MAX(red, green), blue)
    chroma = value - MIN(MIN(red, green), blue)
    from_red = sd.where(green.eq(value), chroma * 2 + (blue - red), chroma * 4 + (red - green))
    turns = ratio(sd.where(red.eq(value), green - blue, from_red), chroma * 6)
    return [turns - FLOOR(turns), ratio(chroma, value), value]


def _to_rgb(hue: SDVariable, saturation: SDVariable, value: SDVariable) -> list[SDVariable]:
    """A channel is full within a sixth of a turn of its own hue, and falls to its least at a third."""
    sd, chroma, channels = hue.graph.owner, value * saturation, []
    for own in (0, 2, 4):
        sixths = hue * 6 - own
        distance = ABS(sixths - FLOOR(sixths * (1 / 6) + 0.5) * 6)
        channels.append(value - chroma * sd.clipByValue(distance - 1, 0, 1))
    return channels


class Colors(Namespace):
    """Colours. Integer images give FLOAT, and are not scaled."""

    @op("rgb_to_hsv")
    def rgbToHsv(self, input: SDVariable) -> SDVariable:
        """[..., 3] from RGB to hue, saturation and value, as `colorsys` does. Hue is in 0..1, and 0 for grey.

        >>> sd.image.rgbToHsv([0.25, 0.5, 0.5]).eval()
        array([0.5, 0.5, 0.5])
        """
        return _join(_to_hsv(*_split(input)), input)

    @op("hsv_to_rgb")
    def hsvToRgb(self, input: SDVariable) -> SDVariable:
        """[..., 3] from hue, saturation and value to RGB. A hue outside 0..1 wraps.

        >>> sd.image.hsvToRgb([0.5, 0.5, 0.5]).eval()
        array([0.25, 0.5 , 0.5 ])
        """
        return _join(_to_rgb(*_split(input)), input)

    @op("rgb_to_yiq")
    def rgbToYiq(self, input: SDVariable) -> SDVariable:
        """[..., 3] from RGB to YIQ, a linear map in which Y = 0.299 R + 0.587 G + 0.114 B."""
        return _mixed(input, _TO_YIQ)

    @op("yiq_to_rgb")
    def yiqToRgb(self, input: SDVariable) -> SDVariable:
        """[..., 3] from YIQ to RGB: undoes `rgbToYiq`."""
        return _mixed(input, _FROM_YIQ)

    @op("rgb_to_yuv")
    def rgbToYuv(self, input: SDVariable) -> SDVariable:
        """[..., 3] from RGB to YUV: Y = 0.299 R + 0.587 G + 0.114 B, U = 0.492 (B - Y) and V = 0.877 (R - Y)."""
        return _mixed(input, _TO_YUV)

    @op("yuv_to_rgb")
    def yuvToRgb(self, input: SDVariable) -> SDVariable:
        """[..., 3] from YUV to RGB: undoes `rgbToYuv`."""
        return _mixed(input, _FROM_YUV)

    @op("adjust_hue")
    def adjustHue(self, input: SDVariable, delta: Operand) -> SDVariable:
        """RGB [..., 3] with `delta`, from -1 to 1 turn, added to its hue.

        >>> sd.image.adjustHue([1.0, 0.0, 0.0], 0.5).eval()
        array([0., 1., 1.])
        """
        if isinstance(delta, (int, float)) and not -1 <= delta <= 1:
            raise ArgumentError(f"delta lies between -1 and 1; {delta} does not")
        hue, saturation, value = _to_hsv(*_split(input))
        return _join(_to_rgb(hue + _amount(delta, hue), saturation, value), input)

    @op("adjust_saturation")
    def adjustSaturation(self, input: SDVariable, factor: Operand) -> SDVariable:
        """RGB [..., 3] with its saturation multiplied by `factor`, and then limited to 0..1.

        >>> sd.image.adjustSaturation([1.0, 0.0, 0.0], 0.5).eval()
        array([1. , 0.5, 0.5])
        """
        # Hue and value stay, so each channel's distance below the value scales as the saturation does. Unlike the
        # way through the hue, this has the right gradient at grey.
        channels = _split(input)
        _, saturation, value = _to_hsv(*channels)
        scale = _amount(factor, value)
        scaled = saturation * scale
        scale = self.sd.where(scaled > 1, 1 / saturation, self.sd.where(scaled < 0, 0, scale))
        return _join([value - (value - channel) * scale for channel in channels], input)

    @op("adjust_contrast_v2")
    def adjustContrast(self, input: SDVariable, factor: Operand) -> SDVariable:
        """(input - m) * factor + m, where m is the mean of [..., H, W, C] over H and W. Nothing is clipped.

        >>> sd.image.adjustContrast([[[1.0], [3.0]]], 2).eval().ravel()
        array([0., 4.])
        """
        x, rank = working(input), len(input.getShape())
        if rank < 3:
            raise ShapeError(f"it needs the shape [..., H, W, C], not {shape_text(input.getShape())}")
        mean = average(x, (rank - 3, rank - 2))
        return cast((x - mean) * _amount(factor, x) + mean, float_type(input.dataType()))
