"""The rows for `sd.cnn`. The references visit each cell of each window."""

import numpy as np

from samediff import (
    ArgumentError,
    Conv1DConfig,
    Conv2DConfig,
    Conv3DConfig,
    DeConv1DConfig,
    DeConv2DConfig,
    DeConv3DConfig,
    LocalResponseNormalizationConfig,
    Pooling1DConfig,
    Pooling2DConfig,
    Pooling3DConfig,
    ShapeError,
)
from tests.ops.cases.rows import FLOAT, Case, Refusal, floats, ints


def cells(image, kernel, s=1, d=1, p=0):
    """The counts of windows, and (window, tap, cell) for each tap in the image. `p` may be "same" or "causal"."""
    n, k, s, d = (np.broadcast_to(each, len(image)) for each in (image, kernel, s, d))
    span = (k - 1) * d + 1
    if isinstance(p, str):
        counts = -(-n // s)
        p = span - 1 if p == "causal" else np.maximum((counts - 1) * s + span - n, 0) // 2
    else:
        counts = (n + 2 * np.array(p) - span) // s + 1
    every = [(i, tap, i * s + tap * d - p) for i in np.ndindex(*counts) for tap in np.ndindex(*k)]
    return tuple(counts), [(i, tap, tuple(at)) for i, tap, at in every if ((at >= 0) & (at < n)).all()]


def first(function):
    """A reference for channels last, as one for channels first."""
    return lambda x, *rest: np.moveaxis(function(np.moveaxis(x, 1, -1), *rest), -1, 1)


def _dense(w, groups):
    """Grouped weights as full ones, with zeros between the groups."""
    inputs, outputs = w.shape[-2:]
    own = (np.arange(inputs * groups) // inputs)[:, None] == np.arange(outputs) // (outputs // groups)
    return np.concatenate([w] * groups, -2) * own


def conv(image, kernel, groups=1, **window):
    counts, taps = cells(image, kernel, **window)

    def reference(x, w, bias=0):
        y, w = np.zeros((len(x), *counts, w.shape[-1]), x.dtype), _dense(w, groups)
        for i, tap, at in taps:
            y[:, *i] += x[:, *at] @ w[tap]
        return y + bias

    return reference


def depthwise(image, kernel, **window):
    """For two channels."""
    grouped = conv(image, kernel, groups=2, **window)
    return lambda x, w, bias=0: grouped(x, w.reshape(*kernel, 1, -1), bias)


def deconv(image, kernel, groups=1, **window):
    _, taps = cells(image, kernel, **window)

    def reference(y, w, bias=0):
        w = _dense(w, groups)
        x = np.zeros((len(y), *image, w.shape[-2]))
        for i, tap, at in taps:
            x[:, *at] += y[:, *i] @ w[tap].T
        return x + bias

    return reference


def pool(combine, image, kernel, **window):
    """`combine` gets a window's cells as [cell, batch, channel], their taps, and the other inputs."""
    counts, taps = cells(image, kernel, **window)
    members = [[(tap, at) for i, tap, at in taps if i == place] for place in np.ndindex(counts)]

    def reference(x, *rest):
        values = [combine(np.array([x[:, *at] for _, at in each]), each, *rest) for each in members]
        return np.stack(values, 1).reshape(len(x), *counts, x.shape[-1])

    return reference


def patches(image, kernel, **window):
    """Gives [batch, *counts, *kernel, channels]."""
    counts, taps = cells(image, kernel, **window)

    def reference(x):
        y = np.zeros((len(x), *counts, *kernel, x.shape[-1]), x.dtype)
        for i, tap, at in taps:
            y[:, *i, *tap] = x[:, *at]
        return y

    return reference


def _largest(values, _):
    return values.max(0)


def _mean(values, _):
    return values.mean(0) if len(values) else np.zeros((1, 1))


def _winners(values, members):
    pixels = np.array([at for _, at in members])[values.argmax(0)]
    return np.int32(np.arange(2) * 12 + pixels[..., 0] * 4 + pixels[..., 1])


def _dilated(values, members, w):
    return (values + np.array([w[tap] for tap, _ in members])[:, None]).max(0)


def _normalised(x):
    sums = np.stack([(x[..., max(c - 2, 0) : c + 3] ** 2).sum(-1) for c in range(x.shape[-1])], -1)
    return x / (1.5 + 0.3 * sums) ** 0.6


def _col2im(columns):
    image = np.zeros((1, 2, 3, 4))
    for i, tap, at in cells((3, 4), (2, 2), s=(1, 2), p=(0, 1))[1]:
        image[:, :, *at] += columns[:, :, *tap, *i]
    return image


def _phases(x, rows, columns):
    return [x[:, i::rows, j::columns] for i in range(rows) for j in range(columns)]


def _interleaved(pieces, rows, columns):
    batch, height, width, channels = pieces[0].shape
    x = np.zeros((batch, height * rows, width * columns, channels))
    for phase, piece in zip(_phases(x, rows, columns), pieces, strict=True):
        phase[...] = piece
    return x


NCHW, NHWC, WEIGHTS = floats(1, 2, 3, 4), floats(1, 3, 4, 2), floats(2, 2, 2, 3)
SQUARE = Pooling2DConfig(kH=2, kW=2)
_ACROSS = depthwise((3, 4), (2, 2), s=(1, 2), p=(0, 1))
_POOLED = [first(pool(each, (3, 4), (2, 3), s=(2, 1), p="same")) for each in (_largest, _winners)]
_COLUMNS, _PATCHES = patches((3, 4), (2, 2), d=(1, 2), p="causal"), patches((3, 4), (1, 4), s=(2, 1), p="same")

ROWS = [
    Case(
        "cnn.conv1d",
        (floats(2, 4, 5), floats(2, 2, 4), floats(4), Conv1DConfig(k=2, s=2, d=2, paddingMode="causal", groups=2)),
        first(conv((5,), (2,), groups=2, s=2, d=2, p="causal")),
    ),
    Case("cnn.conv1d", (ints([[1, 2, 3]]), ints([[2]], [[-5]])), lambda x, w: ints([[-8, -11]]), sized=True),
    Case(
        "cnn.conv2d",
        (NHWC, WEIGHTS, None, Conv2DConfig(kH=2, kW=2, sH=2, sW=4, paddingMode="SAME", dataFormat="nhwc")),
        conv((3, 4), (2, 2), s=(2, 4), p="same"),
    ),
    Case("cnn.conv2d", (floats(0, 2, 3, 4), WEIGHTS), first(conv((3, 4), (2, 2))), sized=True),
    Case(
        "cnn.conv3d",
        (floats(1, 2, 2, 3, 2), floats(2, 1, 2, 2, 2), Conv3DConfig(kD=2, kH=1, kW=2, pD=1, sD=2, dW=2)),
        conv((2, 2, 3), (2, 1, 2), s=(2, 1, 1), d=(1, 1, 2), p=(1, 0, 0)),
    ),
    Case(
        "cnn.depthWiseConv2d",
        (NCHW, floats(3, 2, 2, 2), floats(6), Conv2DConfig(kH=2, kW=2, sW=2, pW=1, weightsFormat="OYXI")),
        first(lambda x, w, bias: _ACROSS(x, w.transpose(1, 2, 3, 0), bias)),
    ),
    Case(
        "cnn.separableConv2d",
        (NCHW, floats(2, 2, 2, 2), floats(1, 1, 4, 2), Conv2DConfig(kH=2, kW=2, sW=2, pW=1)),
        first(lambda x, depth, point: _ACROSS(x, depth) @ point[0, 0]),
    ),
    Case(
        "cnn.deconv1d",
        (floats(2, 4, 2), floats(3, 2, 4), floats(4), DeConv1DConfig(k=3, s=2, p=1, d=2, groups=2)),
        first(deconv((5,), (3,), groups=2, s=2, p=1, d=2)),
    ),
    Case(
        "cnn.deconv2d",
        (floats(1, 2, 2, 2), floats(3, 2, 3, 2), DeConv2DConfig(kH=3, kW=2, sH=2, sW=3, isSameMode=True)),
        first(deconv((4, 6), (3, 2), s=(2, 3), p="same")),
    ),
    Case(
        "cnn.deconv3d",
        (floats(1, 2, 1, 2, 2), floats(2, 2, 1, 1, 2), DeConv3DConfig(kD=2, kH=2, kW=1, sW=2, dataFormat="NDHWC")),
        deconv((3, 2, 3), (2, 2, 1), s=(1, 1, 2)),
    ),
    Case(
        "cnn.maxPooling1d",
        (floats(2, 5, 2, high=-1), Pooling1DConfig(k=3, s=2, p=1, isNWC=True)),
        pool(_largest, (5,), (3,), s=2, p=1),
    ),
    Case("cnn.maxPooling1d", (ints([[-3, -5, -4]]), Pooling1DConfig(k=2, p=1)), lambda x: ints([[-3, -3, -4, -4]])),
    Case(
        "cnn.maxPooling2d",
        (NCHW, Pooling2DConfig(kH=2, kW=2, dW=2, paddingMode="CAUSAL")),
        first(pool(_largest, (3, 4), (2, 2), d=(1, 2), p="causal")),
    ),
    Case(
        "cnn.maxPooling3d",
        (floats(1, 2, 3, 3, 1), Pooling3DConfig(kD=2, kH=1, kW=2, sH=2, isNCDHW=False)),
        pool(_largest, (2, 3, 3), (2, 1, 2), s=(1, 2, 1)),
    ),
    Case("cnn.avgPooling1d", (floats(1, 1, 4), Pooling1DConfig(k=2, p=2)), first(pool(_mean, (4,), (2,), p=2))),
    Case(
        "cnn.avgPooling1d",
        (ints([[255, 254]], dtype=np.uint8), Pooling1DConfig(k=2)),
        lambda x: x.mean(-1, keepdims=True),
        dtype=FLOAT,
    ),
    Case(
        "cnn.avgPooling2d",
        (NHWC, Pooling2DConfig(kH=3, kW=2, sW=2, pH=1, isNHWC=True, divisor="INCLUDE_PADDING")),
        pool(lambda values, _: values.sum(0) / 6, (3, 4), (3, 2), s=(1, 2), p=(1, 0)),
    ),
    Case(
        "cnn.avgPooling3d",
        (floats(1, 2, 2, 2, 3), Pooling3DConfig(kD=2, kH=1, kW=3, sW=2, isSameMode=True)),
        first(pool(_mean, (2, 2, 3), (2, 1, 3), s=(1, 1, 2), p="same")),
    ),
    Case(
        "cnn.maxPoolWithArgmax",
        (NCHW, Pooling2DConfig(kH=2, kW=3, sH=2, paddingMode="SAME")),
        lambda x: [each(x) for each in _POOLED],
    ),
    Case(
        "cnn.maxPoolWithArgmax",
        (np.float32([[[[-np.inf, 2, 2, np.nan]]]]), Pooling2DConfig(kH=1, kW=2, pW=2)),
        lambda x: [
            np.float32([[[[-np.inf, -np.inf, 2, 2, np.nan, np.nan, -np.inf]]]]),
            ints([[[-1, 0, 1, 1, 3, 3, -1]]]),
        ],
    ),
    Case(
        "cnn.dilation2D",
        (NHWC, floats(2, 2, 2, high=9), (1, 2, 1, 1), (1, 2), True),
        pool(_dilated, (3, 4), (2, 2), s=(2, 1), d=(1, 2), p="same"),
        sized=True,
    ),
    Case(
        "cnn.localResponseNormalization",
        (floats(1, 2, 1, 6), LocalResponseNormalizationConfig(alpha=0.3, beta=0.6, bias=1.5, depth=2)),
        _normalised,
    ),
    Case(
        "cnn.localResponseNormalization",
        (np.float32([[[[0, 0, 3, 4]]]]), LocalResponseNormalizationConfig(alpha=1, beta=0.5, depth=1)),
        lambda x: x / 5,
    ),
    Case(
        "cnn.im2Col",
        (NCHW, Conv2DConfig(kH=2, kW=2, dW=2, paddingMode="CAUSAL")),
        lambda x: _COLUMNS(np.moveaxis(x, 1, -1)).transpose(0, 5, 3, 4, 1, 2),
    ),
    Case("cnn.col2Im", (floats(1, 2, 2, 2, 2, 3), Conv2DConfig(kH=3, kW=4, sW=2, pW=1)), _col2im, sized=True),
    Case("cnn.extractImagePatches", (NHWC, 1, 4, 2, 1, 1, 1, True), lambda x: _PATCHES(x).reshape(1, 2, 4, 8)),
    Case("cnn.spaceToDepth", (floats(1, 2, 3, 6), 3), first(lambda x: np.concatenate(_phases(x, 3, 3), -1))),
    Case("cnn.depthToSpace", (floats(1, 1, 2, 8), 2, "NHWC"), lambda x: _interleaved(np.split(x, 4, -1), 2, 2)),
    Case(
        "cnn.spaceToBatch",
        (floats(2, 2, 3, 1), (3, 2), (0, 1), (2, 1)),
        lambda x: np.concatenate(_phases(np.pad(x, [(0, 0), (0, 1), (2, 1), (0, 0)]), 3, 2)),
    ),
    Case(
        "cnn.batchToSpace",
        (floats(12, 1, 3, 1), (3, 2), (0, 1), 2, 1),
        lambda x: _interleaved(np.split(x, 6), 3, 2)[:, :-1, 2:-1],
    ),
    Case("cnn.upsampling2d", (NHWC, 3, 2, False), lambda x: x.repeat(3, 1).repeat(2, 2)),
    Case("cnn.upsampling3d", (floats(1, 2, 1, 2, 2), True, 2, 1, 3), lambda x: x.repeat(2, 2).repeat(3, 4)),
    Refusal("cnn.conv2d", (NHWC, WEIGHTS), ShapeError, "has 3 channels, but the weights are for 2"),
    Refusal("cnn.conv2d", (NCHW[0], WEIGHTS), ShapeError, "must have rank 4"),
    Refusal("cnn.conv2d", (NCHW, WEIGHTS, Conv2DConfig(kH=3, kW=2)), ShapeError, "kernel size 2, but it should be 3"),
    Refusal("cnn.conv2d", (NCHW, WEIGHTS, floats(2), Conv2DConfig(kH=2, kW=2)), ShapeError, "bias has 2 elements"),
    Refusal("cnn.conv2d", (NCHW, WEIGHTS, Conv2DConfig(kH=2, kW=2, groups=2)), ShapeError, "divide into 2 groups"),
    Refusal("cnn.conv2d", (NCHW, WEIGHTS, Conv2DConfig(kH=2, kW=2, dH=3)), ShapeError, "less than the window"),
    Refusal("cnn.conv2d", (NCHW, WEIGHTS, Conv3DConfig()), ArgumentError, "expected Conv2DConfig"),
    Refusal("cnn.depthWiseConv2d", (NCHW, WEIGHTS, Conv2DConfig(groups=2)), ArgumentError, "group already"),
    Refusal("cnn.deconv1d", (floats(1, 1, 2), floats(2, 1, 1), DeConv1DConfig(k=2, p=2)), ShapeError, "leaves -1"),
    Refusal("cnn.maxPooling2d", (NCHW, Pooling2DConfig(kH=2)), ArgumentError, "needs a kernel size"),
    Refusal("cnn.maxPooling2d", (NCHW[:, :, :1], SQUARE), ShapeError, "less than the window"),
    Refusal("cnn.dilation2D", (NHWC, floats(2, 2, 2), (1, 1, 1)), ArgumentError, "2 numbers for the stride"),
    Refusal("cnn.col2Im", (floats(1, 1, 2, 2, 2, 2), Conv2DConfig(kH=4, kW=3)), ShapeError, "must be equal"),
    Refusal("cnn.spaceToDepth", (NCHW, 2), ShapeError, "height 3 is not a multiple of 2"),
    Refusal("cnn.depthToSpace", (NCHW, 2), ShapeError, "channels 2 is not a multiple of 4"),
    Refusal("cnn.spaceToBatch", (NHWC, (1, 1), (0, -1), (0, 0)), ShapeError, "negative"),
    Refusal("cnn.batchToSpace", (NHWC, (1, 1), (2, 2), (0, 0)), ShapeError, "leaves -1"),
    Refusal("cnn.upsampling2d", (NCHW, 0), ArgumentError, "at least 1"),
    Refusal("cnn.upsampling3d", (NCHW[None], 2, 2, 2, True), ArgumentError, "True or False"),
]
