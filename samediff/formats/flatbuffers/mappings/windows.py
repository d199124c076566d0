"""Convolutions, pools and patches. Their integers start with the kernel, strides, padding, dilations and mode."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from samediff.core.sizes import Dim, ceil_divide, maximum
from samediff.formats.flatbuffers.mappings.table import argument, call, direct, maps, unrepeatable
from samediff.formats.importing.node import Node
from samediff.ops.checks import of_rank
from samediff.ops.cnn import configs
from samediff.ops.cnn.window import PaddingMode, Window

if TYPE_CHECKING:
    from samediff.variable import SDVariable

direct("cnn", "upsampling2d:iif")

_VALID, _SAME, _CAUSAL = PaddingMode
_CONVOLUTIONS: dict[str, tuple[str, type[configs.ConvolutionConfig]]] = {
    "conv1d": ("conv1d", configs.Conv1DConfig),
    "conv2d": ("conv2d", configs.Conv2DConfig),
    "conv3dnew": ("conv3d", configs.Conv3DConfig),
    "depthwise_conv2d": ("depthWiseConv2d", configs.Conv2DConfig),
    "sconv2d": ("separableConv2d", configs.Conv2DConfig),
    "deconv2d": ("deconv2d", configs.DeConv2DConfig),
    "deconv3d": ("deconv3d", configs.DeConv3DConfig),
}
_POOLS = {
    "maxpool2d": "maxPooling2d",
    "avgpool2d": "avgPooling2d",
    "maxpool3dnew": "maxPooling3d",
    "avgpool3dnew": "avgPooling3d",
    "max_pool_with_argmax": "maxPoolWithArgmax",
}


def _window(node: Node, rank: int) -> tuple[Window, list[int]]:
    """The window, and the integers that follow it."""
    kernel, strides, padding, dilations = (node["integers"][part * rank :][:rank] for part in range(4))
    mode, *rest = node["integers"][4 * rank :]
    window = Window.of(rank, [size or -1 for size in kernel], strides, dilations, list(PaddingMode)[mode], padding)
    return window, [*rest, 0, 0]


def _config(kind: Any, window: Window, **others: Any) -> Any:
    numbers = zip("kspd", (window.kernel, window.strides, window.padding, window.dilations), strict=True)
    fields = {letter + axis: value for letter, each in numbers for axis, value in zip(kind.axes, each, strict=True)}
    mode = {"paddingMode": window.mode} if hasattr(kind, "paddingMode") else {"isSameMode": window.mode is not _VALID}
    return kind(**fields, **mode, **others)


def _part(x: SDVariable, axis: int, start: Dim | None, stop: Dim | None) -> SDVariable:
    return x[(*[slice(None)] * axis, slice(start, stop))]


def _skipped(x: SDVariable, start: int, window: Window) -> SDVariable:
    """In same mode Java's padding may be negative, and then it skips cells at the start of the image."""
    for axis, (span, stride) in enumerate(zip(window.spans(), window.strides, strict=True), start):
        if window.mode is _SAME and stride - span >= 2:
            size = x.getShape()[axis]
            x = _part(x, axis, maximum(size - (ceil_divide(size, stride) - 1) * stride - span, 0) // 2, None)
    return x


def _padded(x: SDVariable, start: int, window: Window, before: Sequence[int]) -> tuple[SDVariable, Window]:
    """An image, and a window without padding, for as many steps as same mode has but with `before` at the start."""
    margins = [[0, 0] for _ in x.getShape()]
    for axis, (span, margin) in enumerate(zip(window.spans(), before, strict=True), start):
        margins[axis] = [margin, max(span - 1 - margin, 0)]
        if margin >= span:
            x = _part(x, axis, None, span - 1 - margin)
    x = x.getSameDiff().nn.pad(x, margins)
    return x, dataclasses.replace(window, padding=(0,) * len(before), mode=_VALID)


def _shifted(y: SDVariable, start: int, window: Window) -> SDVariable:
    """`_skipped` for the result of a transposed convolution. The cells that wrap around hold only the bias."""
    for axis, (span, stride) in enumerate(zip(window.spans(), window.strides, strict=True), start):
        if window.mode is not _VALID and (shift := (stride - span) // 2) > 0:
            y = y.getSameDiff().concat(axis, _part(y, axis, -shift, None), _part(y, axis, None, -shift))
    return y


@maps(*_CONVOLUTIONS)
def _convolution(node: Node) -> Any:
    method, kind = _CONVOLUTIONS[node.kind]
    rank, (x, *weights) = len(kind.axes), node.inputs
    window, (last, order, *_) = _window(node, rank)
    image, start = "DHW"[-rank:], 1 if last else 2
    others = {"dataFormat": f"N{image}C" if last else f"NC{image}"}
    layout = ("YXIO", "OIYX", "OYXI")[order]
    if kind is configs.Conv2DConfig:
        others["weightsFormat"] = layout
    elif order:
        node.refuse(f"the format {order} of the weights")
    shape = of_rank(weights[0], rank + 2, "the weights")
    window, channels = window.fitted(shape[layout.index("Y") :][:rank]), of_rank(x, rank + 2)[-1 if last else 1]
    if method.startswith("deconv"):
        return _shifted(call(node, f"cnn.{method}", x, *weights, config=_config(kind, window, **others)), start, window)
    if method == "separableConv2d" and (channels == 1 or len(weights) == 1 or len(weights[1].getShape()) != 4):
        # On one channel, Java convolves with the depth weights alone.
        method = "conv2d" if channels == 1 else "depthWiseConv2d"
        weights = [weights[0], *(each for each in weights[1:] if len(each.getShape()) != 4)]
    if window.mode is _CAUSAL and not method.startswith("conv"):
        x, window = _padded(x, start, window, window.padding)
    return call(node, f"cnn.{method}", _skipped(x, start, window), *weights, config=_config(kind, window, **others))


@maps(*_POOLS)
def _pool(node: Node) -> Any:
    """Java takes causal mode for same mode. In three dimensions, the integers already have H and W swapped."""
    if with_positions := node.kind == "max_pool_with_argmax":
        unrepeatable(node, "Java gives both results the shape of the input, and a running count for the positions")
    rank = 3 if "3d" in node.kind else 2
    window, (extra, last, *_) = _window(node, rank)
    window = dataclasses.replace(window, mode=_VALID if window.mode is _VALID else _SAME)
    divisor = "INCLUDE_PADDING" if extra == 1 else "EXCLUDE_PADDING"
    if rank == 2:
        config = _config(configs.Pooling2DConfig, window, divisor=divisor, isNHWC=bool(last))
    else:
        config = _config(configs.Pooling3DConfig, window, divisor=divisor, isNCDHW=not last)
    x = node.x if with_positions else _skipped(node.x, 1 if last else 2, window)
    return call(node, f"cnn.{_POOLS[node.kind]}", x, config)


@maps("im2col")
def _columns(node: Node) -> SDVariable:
    """Same and causal mode pad the start by the stated padding, and put the rest at the end."""
    x, (window, _) = node.x, _window(node, 2)
    if window.mode is not _VALID:
        x, window = _padded(x, 2, window, window.padding)
    return node.sd.cnn.im2Col(x, _config(configs.Conv2DConfig, window))


@maps("col2im")
def _image(node: Node) -> SDVariable:
    names = ("sH", "sW", "pH", "pW", "kH", "kW", "dH", "dW")
    return node.sd.cnn.col2Im(node.x, configs.Conv2DConfig(**dict(zip(names, node["integers"][:8], strict=True))))


@maps("extract_image_patches")
def _patches(node: Node) -> SDVariable:
    """Same mode pads the start by one cell if the window spans three or more, and else by none."""
    x, numbers = node.x, node["integers"]
    if numbers[6]:
        window = Window.of(2, numbers[:2], numbers[2:4], numbers[4:6], _SAME)
        x, _ = _padded(x, 1, window, [int(span >= 3) for span in window.spans()])
    return node.sd.cnn.extractImagePatches(x, *numbers[:6])


@maps("dilation2d")
def _dilation(node: Node) -> SDVariable:
    same, *numbers = node["integers"]
    return node.sd.cnn.dilation2D(node.x, node.input(1), numbers[4:8], numbers[:4], bool(same))


@maps("lrn")
def _response(node: Node) -> SDVariable:
    bias, alpha, beta = node["floats"][:3]
    config = configs.LocalResponseNormalizationConfig(alpha=alpha, beta=beta, bias=bias, depth=node["integers"][0])
    return node.sd.cnn.localResponseNormalization(node.x, config)


@maps("space_to_depth", "depth_to_space")
def _depth(node: Node) -> Any:
    size, last = node["integers"][:2]
    method = "cnn.spaceToDepth" if node.kind == "space_to_depth" else "cnn.depthToSpace"
    return call(node, method, node.x, size, "NHWC" if last else "NCHW")


@maps("space_to_batch", "batch_to_space")
def _batch(node: Node) -> Any:
    """The first size of the block serves for both axes."""
    method = "cnn.spaceToBatch" if node.kind == "space_to_batch" else "cnn.batchToSpace"
    margins = node.known_sizes(1)
    return call(node, method, node.x, node["integers"][:1] * 2, margins[:2], margins[2:])


@maps("upsampling3d")
def _upsample(node: Node) -> SDVariable:
    """Java writes the first scale again where the layout belongs, so the channels always come first."""
    return node.sd.cnn.upsampling3d(node.x, bool(argument(node, "integers", 3, 0)), *node["integers"][:3])
