"""Dense, attention and recurrent layers, random draws, and ops on pictures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from samediff.core.dtypes import DataType
from samediff.core.sizes import product
from samediff.formats.flatbuffers.mappings.table import argument, call, direct, maps
from samediff.formats.importing.node import Node
from samediff.ops.rnn.configs import (
    GRUWeights,
    LSTMActivations,
    LSTMConfiguration,
    LSTMDirectionMode,
    LSTMLayerConfig,
    LSTMLayerWeights,
    LSTMWeights,
    SRUWeights,
)
from samediff.ops.rnn.sequences import in_layout, time_first

if TYPE_CHECKING:
    from samediff.variable import SDVariable

direct(
    "nn",
    """biasadd=biasAdd:b xw_plus_b=linear relu_layer=reluLayer softmax:i log_softmax=logSoftmax:i
    softmax_bp=softmaxDerivative:i""",
)
direct("rnn", "gru")
direct(
    "image",
    """adjust_contrast_v2=adjustContrast:t adjust_contrast=adjustContrast:t adjust_hue=adjustHue:t
    adjust_saturation=adjustSaturation:t hsv_to_rgb=hsvToRgb rgb_to_hsv=rgbToHsv rgb_to_yiq=rgbToYiq
    rgb_to_yuv=rgbToYuv yiq_to_rgb=yiqToRgb yuv_to_rgb=yuvToRgb random_crop=randomCrop
    resize_bicubic=resizeBiCubic:bb resize_bilinear=resizeBiLinear:iibb""",
)

_DISTRIBUTIONS = {
    "distribution_uniform": "uniform",
    "distribution_gaussian": "normal",
    "distribution_lognormal": "logNormal",
    "distribution_truncated": "normalTruncated",
    "distribution_bernoulli": "bernoulli",
    "distribution_binomial": "binomial",
}
_RESIZE_METHODS = ("Bilinear", "Nearest", "Bicubic", "Area", "Gaussian", "Lanczos3", "Lanczos5", "Mitchellcubic")


def _present(node: Node, start: int, flags: list[Any]) -> list[SDVariable | None]:
    """The inputs from `start` on, with None for each that its flag says is left out."""
    given = node.inputs[start:][::-1]
    return [given.pop() if flag else None for flag in flags]


@maps("batchnorm")
def _batch_norm(node: Node) -> SDVariable:
    gamma, beta = _present(node, 3, node["integers"][:2])
    axes = dict.fromkeys(node["integers"][2:] or [-1])
    return node.sd.nn.batchNorm(node.x, node.input(1), node.input(2), gamma, beta, node["floats"][0], *axes)


@maps("layer_norm")
def _layer_norm(node: Node) -> SDVariable:
    axes, first = dict.fromkeys(node["integers"]), argument(node, "flags", 0, True)
    return node.sd.nn.layerNorm(node.x, node.input(1), *axes, bias=node.optional(2), channelsFirst=first)


@maps("prelu")
def _prelu(node: Node) -> SDVariable:
    """A negative shared axis lands one axis too early, and the slopes may have any shape of the right length."""
    shape, slopes = node.shape, node.input(1)
    shared = {axis if axis > 0 else axis + len(shape) - 1 for axis in node["integers"]}
    wanted = tuple(1 if axis in shared else size for axis, size in enumerate(shape))[1:]
    if slopes.getShape() != wanted and product(slopes.getShape()) == product(wanted):
        slopes = slopes.reshape(wanted)
    return node.sd.nn.prelu(node.x, slopes, *sorted(shared))


@maps("dot_product_attention", "multi_head_dot_product_attention")
def _attention(node: Node) -> Any:
    if argument(node, "integers", 1, 0):
        node.refuse("returning the attention's weights")
    method, count = ("nn.dotProductAttention", 3) if node.kind[0] == "d" else ("nn.multiHeadDotProductAttention", 7)
    return call(node, method, *node.inputs[:count], node.optional(count), bool(node["integers"][0]))


@maps("dropout", "dropout_inverted")
def _dropout(node: Node) -> Any:
    """Java's plain dropout does not scale what it keeps. Outside training, each gives the mean of Java's draws."""
    keep = argument(node, "floats", 0, None) or node["p"]
    if node.kind == "dropout_inverted":
        return node.sd.nn.dropoutInverted(node.x, keep)
    return node.sd.nn.dropout(node.x, keep) * keep


@maps(*_DISTRIBUTIONS)
def _draw(node: Node) -> Any:
    """Java's truncated normal is always FLOAT."""
    settings = node["floats"][: 1 if node.kind == "distribution_bernoulli" else 2]
    if node.kind == "distribution_binomial":
        settings[0] = int(settings[0])
    dtype = DataType.FLOAT if node.kind == "distribution_truncated" else node.get("dataType") or node["declared"]
    return call(node, f"random.{_DISTRIBUTIONS[node.kind]}", *settings, dtype, node["shape"])


@maps("random_exponential")
def _exponential(node: Node) -> SDVariable:
    return node.sd.random.exponential(node["floats"][0], DataType.FLOAT, node.x)


@maps("gruCell")
def _gru_cell(node: Node) -> Any:
    return call(node, "rnn.gruCell", node.x, node.input(1), GRUWeights(*node.inputs[2:]))


@maps("sru")
def _sru(node: Node) -> SDVariable:
    return node.sd.rnn.sru(node.x, node.input(3), node.optional(4), SRUWeights(node.input(1), node.input(2)))


@maps("sruCell")
def _sru_cell(node: Node) -> SDVariable:
    return node.sd.rnn.sruCell(node.x, node.input(1), SRUWeights(*node.inputs[2:]))


def _cell_config(node: Node) -> LSTMConfiguration:
    return LSTMConfiguration(bool(node["integers"][0]), "TNS", *node["floats"][:2])


@maps("lstmBlockCell")
def _lstm_cell(node: Node) -> Any:
    return call(node, "rnn.lstmCell", *node.inputs[:3], LSTMWeights(*node.inputs[3:]), _cell_config(node))


@maps("lstmBlock", whole=True)
def _lstm_block(node: Node) -> Any:
    """All seven results of each step. Java's method cannot run, and takes the first result for the last."""
    sd, weights, layout = node.sd, LSTMWeights(*node.inputs[-5:]), ("TNS", "NST", "NTS")[node["integers"][1]]
    runs = node.x.dataType().is_integer
    x, *states = [each for each in node.inputs[:-5] if each.dataType().is_float]
    x = time_first(x, layout)
    zeros = sd.fill((x.getShape()[1], node.inputs[-1].getShape()[0] // 4), x.dataType(), 0)

    def step(_: Any, carries: list[SDVariable], slices: list[SDVariable]) -> Any:
        values = sd.rnn.lstmCell(slices[0], carries[0], carries[1], weights, _cell_config(node))
        return [values[1], values[6]], values

    results = [in_layout(each, layout) for each in sd.scan(step, states or [zeros, zeros], [x])[1]]
    return (results[0] if runs else sd.identity(results[6]), *results[1:])


@maps("lstmLayer")
def _lstm_layer(node: Node) -> Any:
    """The order is that of Java's kernel, which its method mixes up: the states, and two of the activations."""
    sd, x = node.sd, node.x
    layout, direction, *activations = node["integers"][:5]
    bias, lengths, h, c, peepholes = _present(node, 3, node["flags"][:5])
    weights = LSTMLayerWeights(node.input(1), node.input(2), peepholes, bias)
    name, mode = ("TNS", "NTS", "NST", "T2NS")[layout], list(LSTMDirectionMode)[direction]
    chosen: list[Any] = [list(LSTMActivations)[each] for each in activations]
    config = LSTMLayerConfig(name, mode, *chosen, *node["flags"][5:8], *node["floats"][:1])
    if mode is not LSTMDirectionMode.BWD or lengths is None:
        return tuple(sd.rnn.lstmLayer(x, c, h, lengths, weights, config))
    # Backwards alone, Java runs an example's last steps and not its first.
    config.directionMode, time = LSTMDirectionMode.FWD, name.index("T")
    first, *rest = sd.rnn.lstmLayer(sd.reverse(x, time), c, h, lengths, weights, config)
    return (sd.reverse(first, time) if config.retFullSequence else first, *rest)


@maps("image_resize")
def _resize(node: Node) -> SDVariable:
    keep_ratio, antialias = (argument(node, "flags", position, False) for position in range(2))
    method = f"Resize{_RESIZE_METHODS[argument(node, 'integers', 0, 0)]}"
    return node.sd.image.imageResize(node.x, node.input(1), keep_ratio, antialias, method)


@maps("crop_and_resize")
def _crop(node: Node) -> Any:
    if argument(node, "integers", 0, 0):
        node.refuse("taking the nearest pixel")
    return call(node, "image.cropAndResize", *node.inputs, *node["floats"][:1])


@maps("non_max_suppression")
def _suppress(node: Node) -> SDVariable:
    """Java has a place for each box that scores enough, and leaves 0 in those of the suppressed."""
    sd, scores = node.sd, node.input(1)
    most = node.numbers(2)[0] if node.has(2) else node["integers"][0]
    overlap, least = node["floats"][:2]
    chosen = sd.image.nonMaxSuppression(node.x, scores, most, overlap, least)
    places = sd.scalarMin(sd.math.countNonZero(scores >= least), most)
    return sd.slice(sd.concat(0, chosen, sd.fill(scores.getShape(), DataType.INT, 0)), [0], places.reshape(1))
