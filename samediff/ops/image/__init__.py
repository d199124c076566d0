"""`sd.image`."""

from samediff.ops.image.colors import Colors
from samediff.ops.image.regions import Regions
from samediff.ops.image.resizing import ImageResizeMethod, Resizing
from samediff.ops.nn.padding import PadMode

__all__ = ["ImageResizeMethod", "Mode"]

Mode = PadMode


class SDImage(Colors, Regions, Resizing):
    """Colours, crops and resizing, for images with channels last."""
