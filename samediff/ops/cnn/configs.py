"""The settings of convolutions and pools. A config checks itself when it is made, and again when it is used."""

from __future__ import annotations

from dataclasses import dataclass
from enum import auto
from typing import ClassVar

from samediff.core.enums import Choice
from samediff.core.errors import ArgumentError
from samediff.ops.cnn.window import UNSET, PaddingMode, Window, at_least, same_or_valid
from samediff.ops.operands import is_flag, is_number


class DataFormat(Choice):
    """The axes of a batch of images: batch (N), channels (C), height and width."""

    NCHW = auto()
    NHWC = auto()


class WeightsFormat(Choice):
    """The axes of 2-D weights: height (Y), width (X), input channels (I) and output channels (O)."""

    YXIO = auto()
    OIYX = auto()
    OYXI = auto()


class Divisor(Choice):
    """Whether the cells of padding count in a window's average."""

    EXCLUDE_PADDING = auto()
    INCLUDE_PADDING = auto()


class Pooling2DType(Choice):
    """A kind of pooling. It has no effect: the method that is called decides."""

    MAX = auto()
    AVG = auto()
    PNORM = auto()


Pooling3DType = Pooling2DType


@dataclass(kw_only=True)
class WindowConfig:
    """Has a kernel size `k`, a stride `s`, a padding `p` and a dilation `d` for each of its `axes`."""

    axes: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        # The default of a field tells what it may hold.
        for name, value in vars(self).items():
            default = getattr(type(self), name)
            if isinstance(default, Choice):
                setattr(self, name, type(default).of(value))
            elif is_flag(default) and not is_flag(value):
                raise ArgumentError(f"{name} is True or False, not {value!r}")
        self.window()

    def window(self) -> Window:
        """The settings, axis by axis."""
        k, s, p, d = ([getattr(self, letter + axis) for axis in self.axes] for letter in "kspd")
        mode = vars(self).get("paddingMode") or same_or_valid(vars(self)["isSameMode"])
        return Window.of(len(self.axes), k, s, d, mode, p)


@dataclass(kw_only=True)
class _Line(WindowConfig):
    axes = ("",)
    k: int = UNSET
    s: int = 1
    p: int = 0
    d: int = 1


@dataclass(kw_only=True)
class _Plane(WindowConfig):
    axes: ClassVar[tuple[str, ...]] = ("H", "W")
    kH: int = UNSET
    kW: int = UNSET
    sH: int = 1
    sW: int = 1
    pH: int = 0
    pW: int = 0
    dH: int = 1
    dW: int = 1


@dataclass(kw_only=True)
class _Volume(_Plane):
    axes = ("D", "H", "W")
    kD: int = UNSET
    sD: int = 1
    pD: int = 0
    dD: int = 1


@dataclass(kw_only=True)
class ConvolutionConfig(WindowConfig):
    """With `groups`, the channels fall into that many consecutive runs, each convolved alone."""

    dataFormat: str | DataFormat = ""
    groups: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(1, "number of groups", self.groups, 1)
        image = "DHW"[-len(self.axes) :]
        layout = self.dataFormat.name if isinstance(self.dataFormat, DataFormat) else str(self.dataFormat).upper()
        if layout not in (f"NC{image}", f"N{image}C"):
            raise ArgumentError(f"the dataFormat is NC{image} or N{image}C, not {self.dataFormat!r}")
        self.dataFormat = layout

    def channels_first(self) -> bool:
        """Whether the channels come before the spatial axes."""
        return str(self.dataFormat).startswith("NC")


@dataclass(kw_only=True)
class Conv1DConfig(ConvolutionConfig, _Line):
    """Kernel size `k` (by default the weights'), stride `s`, padding `p` and dilation `d`; "NCW" or "NWC"."""

    paddingMode: PaddingMode | str = PaddingMode.VALID
    dataFormat: str = "NCW"


@dataclass(kw_only=True)
class Conv2DConfig(ConvolutionConfig, _Plane):
    """Kernel size `k` (by default the weights'), stride `s`, padding `p` and dilation `d`; "NCHW" or "NHWC".

    >>> Conv2DConfig(sH=2, sW=2, paddingMode="SAME", dataFormat="NHWC").paddingMode.name
    'SAME'
    """

    paddingMode: PaddingMode | str = PaddingMode.VALID
    dataFormat: str | DataFormat = "NCHW"
    weightsFormat: WeightsFormat | str = WeightsFormat.YXIO


@dataclass(kw_only=True)
class Conv3DConfig(ConvolutionConfig, _Volume):
    """As `Conv2DConfig`, with depth, and channels last by default: "NDHWC" or "NCDHW". `biasUsed` has no effect."""

    paddingMode: PaddingMode | str = PaddingMode.VALID
    dataFormat: str = "NDHWC"
    biasUsed: bool = False


@dataclass(kw_only=True)
class DeConv1DConfig(ConvolutionConfig, _Line):
    """The window of the convolution that is transposed, as in `Conv1DConfig`; "NCW" or "NWC"."""

    isSameMode: bool = False
    dataFormat: str = "NCW"


@dataclass(kw_only=True)
class DeConv2DConfig(ConvolutionConfig, _Plane):
    """The window of the convolution that is transposed, as in `Conv2DConfig`; "NCHW" or "NHWC"."""

    isSameMode: bool = False
    dataFormat: str | DataFormat = "NCHW"


@dataclass(kw_only=True)
class DeConv3DConfig(ConvolutionConfig, _Volume):
    """The window of the convolution that is transposed, as in `Conv3DConfig`; "NCDHW" or "NDHWC"."""

    isSameMode: bool = False
    dataFormat: str = "NCDHW"


@dataclass(kw_only=True)
class PoolingConfig(WindowConfig):
    """The kernel size has no default, and the stride is 1 unless it is set."""

    divisor: Divisor | str = Divisor.EXCLUDE_PADDING
    type: Pooling2DType | str = Pooling2DType.MAX

    def channels_first(self) -> bool:
        """Whether the channels come before the spatial axes."""
        raise NotImplementedError

    def counts_padding(self) -> bool:
        """Whether an average divides by the whole size of the kernel."""
        return self.divisor is Divisor.INCLUDE_PADDING


@dataclass(kw_only=True)
class Pooling1DConfig(PoolingConfig, _Line):
    """Kernel size `k`, stride `s`, padding `p` and dilation `d`. The input is NCW unless `isNWC`."""

    paddingMode: PaddingMode | str = PaddingMode.VALID
    isNWC: bool = False

    def channels_first(self) -> bool:
        return not self.isNWC


@dataclass(kw_only=True)
class Pooling2DConfig(PoolingConfig, _Plane):
    """Kernel size `k`, stride `s`, padding `p` and dilation `d`. The input is NCHW unless `isNHWC`.

    An `extra` of 1 is the same as the divisor INCLUDE_PADDING.
    """

    paddingMode: PaddingMode | str = PaddingMode.VALID
    isNHWC: bool = False
    extra: float = 0.0

    def channels_first(self) -> bool:
        return not self.isNHWC

    def counts_padding(self) -> bool:
        return self.extra == 1 or super().counts_padding()


@dataclass(kw_only=True)
class Pooling3DConfig(PoolingConfig, _Volume):
    """Kernel size `k`, stride `s`, padding `p` and dilation `d`. The input is NCDHW if `isNCDHW`, else NDHWC."""

    isSameMode: bool = False
    isNCDHW: bool = True

    def channels_first(self) -> bool:
        return self.isNCDHW


@dataclass(kw_only=True)
class LocalResponseNormalizationConfig:
    """The constants of `localResponseNormalization`. `depth` is the radius of the window, and must be given."""

    alpha: float = 0.0
    beta: float = 0.0
    bias: float = 0.0
    depth: int = 0

    def __post_init__(self) -> None:
        at_least(1, "depth", self.depth, 1)
        for name, value in vars(self).items():
            if not is_number(value):
                raise ArgumentError(f"{name} is a number, not {value!r}")
