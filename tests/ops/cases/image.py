"""The rows for `sd.image`. The references for resizing multiply by dense matrices."""

import colorsys

import numpy as np
from scipy import ndimage

from samediff import ArgumentError, Mode, OutOfRangeError, ShapeError
from tests.ops.cases.cnn import patches
from tests.ops.cases.rows import FLOAT, Case, Fixed, Refusal, floats, fractions, ints

YIQ = np.array([[0.299, 0.59590059, 0.2115], [0.587, -0.27455667, -0.52273617], [0.114, -0.32134392, 0.31119955]])
YUV = np.array([[0.299, -0.14714119, 0.61497538], [0.587, -0.2888691, -0.51496512], [0.114, 0.43601035, -0.10001026]])
FROM_YIQ = np.array([[1, 1, 1], [0.95598634, -0.27201283, -1.10674021], [0.6208248, -0.64720424, 1.70423049]])
FROM_YUV = np.array([[1, 1, 1], [0, -0.394642334, 2.03206185], [1.13988303, -0.58062185, 0]])


def _per_pixel(function):
    return lambda x: np.array([function(*pixel) for pixel in x.reshape(-1, 3)], x.dtype).reshape(x.shape)


def _adjusted(x, turn=0, factor=1):
    hue, saturation, value = np.moveaxis(_per_pixel(colorsys.rgb_to_hsv)(x), -1, 0)
    return _per_pixel(colorsys.hsv_to_rgb)(np.stack([(hue + turn) % 1, (saturation * factor).clip(0, 1), value], -1))


def _keys(t, a=-0.5):
    return np.select([t < 1, t < 2], [(a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t**3 - 5 * t**2 + 8 * t - 4)])


def _mitchell(t):
    return np.select([t < 1, t < 2], [7 * t**3 - 12 * t**2 + 16 / 3, -7 / 3 * t**3 + 12 * t**2 - 20 * t + 32 / 3]) / 6


KERNELS = {
    "ResizeBilinear": lambda t: np.maximum(1 - t, 0),
    "ResizeBicubic": _keys,
    "ResizeGaussian": lambda t: np.exp(-2 * t * t) * (t < 1.5 - 1e-9),
    "ResizeLanczos3": lambda t: np.sinc(t) * np.sinc(t / 3) * (t < 3),
    "ResizeLanczos5": lambda t: np.sinc(t) * np.sinc(t / 5) * (t < 5),
    "ResizeMitchellcubic": _mitchell,
}


def matrix(method, antialias=False):
    def weights(n, m):
        if method == "ResizeArea":
            return np.eye(n).repeat(m, 0).reshape(m, n, n).mean(1)
        if method == "ResizeNearest":
            return np.eye(n).repeat(2 * m, 0)[n :: 2 * n]
        t = abs(np.arange(n) + 0.5 - (np.arange(m)[:, None] + 0.5) * n / m)
        raw = KERNELS[method](t / (max(n / m, 1) if antialias else 1))
        return raw / raw.sum(1, keepdims=True)

    return weights


def _repeating_edges(kernel, positions):
    def weights(n, m):
        cells = np.arange(-3, n + 3)
        return kernel(abs(cells - positions(n, m)[:, None])) @ np.eye(n)[cells.clip(0, n - 1)]

    return weights


def resized(size, weights):
    return lambda x: np.einsum("ih,jw,...hwc->...ijc", *map(weights, x.shape[-3:-1], size), x)


def _crops(image, boxes, chosen):
    def plane(pixels, y1, x1, y2, x2):
        at = np.meshgrid(np.linspace(y1, y2, 2) * 2, np.linspace(x1, x2, 3) * 3, indexing="ij")
        return ndimage.map_coordinates(pixels, at, order=1, cval=-3)

    return np.array(
        [np.stack([plane(image[i, ..., c], *box) for c in (0, 1)], -1) for box, i in zip(boxes, chosen, strict=True)]
    )


def _suppressed(boxes, scores):
    low, high = np.sort(boxes.reshape(-1, 2, 2), 1).transpose(1, 0, 2)
    shared = (np.minimum(high, high[:, None]) - np.maximum(low, low[:, None])).clip(0).prod(-1)
    overlap, chosen = shared / (shared.diagonal() + shared.diagonal()[:, None] - shared), []
    for box in np.argsort(-scores):
        chosen += [box] if scores[box] >= -1 and (overlap[box, chosen] <= 0.2).all() else []
    return ints(*chosen)


RGB, IMAGE, BATCH = fractions(2, 4, 3), floats(7, 2, 2), floats(2, 3, 4, 2)
BOXES = np.array([[0.125, 0.875, 0.75, 0.0625], [0.25, -0.25, 0.625, 0.75]])
_PATCHES = patches((3, 4), (2, 2), s=(1, 2), d=(2, 1))

ROWS = [
    Case("image.rgbToHsv", (RGB,), _per_pixel(colorsys.rgb_to_hsv)),
    Case(
        "image.rgbToHsv", (np.float32([[0, 0, 0], [2, 2, 2], [1, 1, 0], [1, 0, 1]]),), _per_pixel(colorsys.rgb_to_hsv)
    ),
    Case("image.hsvToRgb", (RGB,), _per_pixel(colorsys.hsv_to_rgb)),
    Case("image.rgbToYiq", (RGB,), lambda x: x @ YIQ),
    Case("image.rgbToYuv", (ints([255, 0, 128], dtype=np.uint8),), lambda x: x @ YUV, dtype=FLOAT),
    Case("image.yiqToRgb", (floats(3),), lambda x: x @ FROM_YIQ),
    Case("image.yuvToRgb", (RGB,), lambda x: x @ FROM_YUV),
    Case("image.adjustHue", (RGB[0], np.array(-0.375)), lambda x, turn: _adjusted(x, turn=turn)),
    Case("image.adjustSaturation", (RGB, 1.4), lambda x: _adjusted(x, factor=1.4)),
    Case("image.adjustContrast", (BATCH, -2), lambda x: 3 * x.mean((1, 2), keepdims=True) - 2 * x),
    Case(
        "image.imageResize",
        (IMAGE, (3, 5), False, True, "ResizeLanczos3"),
        resized((3, 5), matrix("ResizeLanczos3", True)),
    ),
    Case("image.imageResize", (IMAGE, Fixed([5, 3]), "ResizeArea"), resized((5, 3), matrix("ResizeArea"))),
    Case("image.imageResize", (BATCH, (9, 6), True), resized((5, 6), matrix("ResizeNearest")), method="ResizeNearest"),
    Case(
        "image.imageResize",
        (ints([[7], [9]]), ints(1, 3), "ResizeNearest"),
        lambda x, size: ints([[7], [9], [9]]),
        sized=True,
    ),
    Case(
        "image.resizeBiLinear",
        (BATCH, 1, 6, True),
        resized((1, 6), _repeating_edges(KERNELS["ResizeBilinear"], lambda n, m: np.linspace(0, n - 1, m))),
    ),
    Case(
        "image.resizeBiCubic",
        (IMAGE, (9, 3)),
        resized((9, 3), _repeating_edges(lambda t: _keys(t, -0.75), lambda n, m: np.arange(m) * n / m)),
    ),
    Case("image.cropAndResize", (BATCH, BOXES, ints(1, 0), (2, 3), -3), _crops),
    Case("image.randomCrop", (IMAGE, 7, 2, 2), lambda x: x),
    Case("image.extractImagePatches", (BATCH, (2, 2), (1, 2), (2, 1)), lambda x: _PATCHES(x).reshape(2, 1, 2, 8)),
    Case(
        "image.pad", (floats(2, 3), [[1, 0], [2, 1]], Mode.REFLECT, 0), lambda x: np.pad(x, [[1, 0], [2, 1]], "reflect")
    ),
    Refusal("image.rgbToHsv", (IMAGE,), ShapeError, "has 2 channels"),
    Refusal("image.adjustHue", (RGB, 1.5), ArgumentError, "between -1 and 1"),
    Refusal("image.adjustContrast", (RGB[0], 2), ShapeError, "H, W, C"),
    Refusal("image.imageResize", (IMAGE, (3, 0)), ShapeError, "at least 1"),
    Refusal("image.imageResize", (IMAGE, (3, 3, 2)), ArgumentError, "2 numbers"),
    Refusal("image.imageResize", (IMAGE[:0], (3, 3)), ShapeError, "has 0 pixels"),
    Refusal("image.imageResize", (IMAGE, (3, 3), "cubic"), ArgumentError, "not a ImageResizeMethod"),
    Refusal("image.resizeBiLinear", (IMAGE, 3, 3, True, True), ArgumentError, "not both"),
    Refusal("image.cropAndResize", (BATCH, BOXES, ints(1, 2), (2, 2)), OutOfRangeError, "index 2", late=True),
    Refusal("image.cropAndResize", (BATCH, BOXES, ints(1, 0, 1), (2, 2)), ShapeError, "3 indices for 2 boxes"),
    Refusal("image.randomCrop", (IMAGE, (8, 2, 2)), ShapeError, "no window of size 8"),
    Refusal("image.nonMaxSuppression", (floats(2, 3), floats(2), 1), ShapeError, "not 3 numbers"),
    Refusal("image.nonMaxSuppression", (BOXES, floats(2), -1), ArgumentError, "negative"),
    Refusal("image.nonMaxSuppression", (BOXES, floats(2), 1, 2.0), ArgumentError, "between 0 and 1"),
    Case(
        "image.nonMaxSuppression",
        (floats(20, 4), floats(20), ints(30), 0.2, -1),
        lambda *arrays: _suppressed(*arrays[:2]),
    ),
]
