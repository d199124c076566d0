"""`sd.image`. PyTorch has few of these, so the colour ops are written as torchvision writes them."""

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.catalogue.rows.cnn import images, patches
from benchmarks.catalogue.rows.shared import channels_last
from benchmarks.catalogue.table import Row, Sized, maker, unit

BATCH, SIDE = Sized(1, 4), Sized(8, 256)
RGB = unit(BATCH, SIDE, SIDE, 3)
LARGER, SMALLER = Sized(12, 384), Sized(5, 112)
CROPS = Sized(2, 64)

TO_YIQ = torch.tensor(
    [[0.299, 0.59590059, 0.2115], [0.587, -0.27455667, -0.52273617], [0.114, -0.32134392, 0.31119955]]
)
TO_YUV = torch.tensor(
    [[0.299, -0.14714119, 0.61497538], [0.587, -0.2888691, -0.51496512], [0.114, 0.43601035, -0.10001026]]
)
SECTORS = torch.tensor([5.0, 3.0, 1.0])


def draw_boxes(generator, shape):
    corners = generator.uniform(0.05, 0.6, (shape[0], 2))
    return np.concatenate([corners, corners + generator.uniform(0.1, 0.35, corners.shape)], 1)


def draw_apart(generator, shape):
    """Colours whose channels are never close, since the gradients of hue and saturation jump where they cross."""
    return generator.permuted(generator.uniform(0, 0.25, shape) + np.array([0.05, 0.35, 0.65]), axis=-1)


boxes = maker(draw_boxes)
COLOURS = maker(draw_apart)(*RGB.shape)


def times(matrix):
    return lambda x: x @ matrix


def to_hsv(x):
    r, g, b = x.unbind(-1)
    value, low = r.maximum(g).maximum(b), r.minimum(g).minimum(b)
    spread = value - low
    divisor = spread.where(spread > 0, 1)
    sixths = torch.where(value == r, g - b, torch.where(value == g, b - r + 2 * spread, r - g + 4 * spread)) / divisor
    return (sixths / 6).remainder(1), spread / value.where(value > 0, 1), value


def to_rgb(hue, saturation, value):
    k = (hue[..., None] * 6 + SECTORS).remainder(6)
    return value[..., None] - (value * saturation)[..., None] * torch.minimum(k, 4 - k).clamp(0, 1)


def adjust_hue(x, delta):
    hue, saturation, value = to_hsv(x)
    return to_rgb(hue + delta, saturation, value)


def adjust_saturation(x, factor):
    """Each channel keeps its share of the way down from the largest one."""
    value = x.amax(-1, keepdim=True)
    spread = value - x.amin(-1, keepdim=True)
    return value - (value - x) * (value / spread.where(spread > 0, 1)).clamp(max=factor)


def resize(mode, **options):
    return channels_last(lambda x, size, *_: F.interpolate(x, size, mode=mode, **options))


def crop_and_resize(x, corners, _, size):
    """The boxes come image by image, so that each image is sampled once."""
    rows, columns = (
        torch.lerp(corners[:, i, None], corners[:, i + 2, None], torch.linspace(0, 1, size[i])) for i in (0, 1)
    )
    grid = torch.stack(torch.broadcast_tensors(columns[:, None], rows[:, :, None]), -1) * 2 - 1
    crops = channels_last(F.grid_sample)(x, grid.view(len(x), -1, size[1], 2), align_corners=True)
    return crops.reshape(len(corners), *size, -1)


def suppress(corners, scores, most, overlap, least):
    order = scores.argsort(descending=True, stable=True)[: int((scores >= least).sum())]
    low, high = corners[order].chunk(2, 1)
    areas, alive, chosen = (high - low).prod(1), torch.ones(len(order), dtype=torch.bool), []
    while len(chosen) < most and alive.any():
        chosen.append(best := int(alive.max(0).indices))
        shared = (high.minimum(high[best]) - low.maximum(low[best])).clamp_(min=0).prod(1)
        alive &= shared <= overlap * (areas + areas[best] - shared)
    return order[chosen]


def random_crop(x, shape):
    starts = [int(torch.randint(whole - part + 1, ())) for whole, part in zip(x.shape, shape, strict=True)]
    return x[tuple(slice(start, start + part) for start, part in zip(starts, shape, strict=True))]


ROWS = [
    Row("image.rgbToYiq", [RGB], times(TO_YIQ)),
    Row("image.rgbToYuv", [RGB], times(TO_YUV)),
    Row("image.yiqToRgb", [RGB], times(TO_YIQ.inverse().contiguous())),
    Row("image.yuvToRgb", [RGB], times(TO_YUV.inverse().contiguous())),
    Row("image.rgbToHsv", [COLOURS], lambda x: torch.stack(to_hsv(x), -1)),
    Row("image.hsvToRgb", [RGB], lambda x: to_rgb(*x.unbind(-1))),
    Row("image.adjustHue", [COLOURS, 0.2], adjust_hue),
    Row("image.adjustSaturation", [COLOURS, 0.7], adjust_saturation),
    Row("image.adjustContrast", [RGB, 1.5], lambda x, factor: torch.lerp(x.mean((1, 2), keepdim=True), x, factor)),
    Row("image.imageResize", [RGB, [LARGER, LARGER], "ResizeBilinear"], resize("bilinear"), "bilinear"),
    Row("image.imageResize", [RGB, [2 * SIDE, 2 * SIDE], "ResizeNearest"], resize("nearest-exact"), "nearest"),
    Row("image.imageResize", [RGB, [Sized(4, 64)] * 2, "ResizeArea"], resize("area"), "area"),
    Row(
        "image.imageResize",
        [RGB, [SMALLER, SMALLER], False, True, "ResizeBicubic"],
        resize("bicubic", antialias=True),
        "antialiased",
    ),
    Row("image.resizeBiLinear", [RGB, LARGER, LARGER, False, True], lambda x, *size: resize("bilinear")(x, size[:2])),
    Row("image.resizeBiCubic", [RGB, [LARGER, LARGER], True, False], resize("bicubic", align_corners=True)),
    Row(
        "image.cropAndResize",
        [
            images(32, 56, last=True),
            boxes(CROPS, 4).fixed(),
            maker(lambda _, shape, batch: np.arange(*shape) * batch // shape[0], Sized(2, 8))(CROPS),
            [Sized(3, 14)] * 2,
        ],
        crop_and_resize,
    ),
    Row("image.pad", [RGB, [[0, 0], [2, 2], [2, 2], [0, 0]]], lambda x, _: F.pad(x, (0, 0, 2, 2, 2, 2))),
    Row("image.extractImagePatches", [images(16, 28, last=True), [3, 3], [1, 1], [1, 1], False], patches),
    Row("image.nonMaxSuppression", [boxes(Sized(8, 2000), 4), unit(Sized(8, 2000)), 100, 0.5, 0.1], suppress),
    Row("image.randomCrop", [unit(2 * SIDE, 2 * SIDE, 3), [Sized(12, 448)] * 2 + [3]], random_crop, random=True),
]
