"""`sd.cnn`. PyTorch holds the weights in the layout that its kernels want for that of the images."""

import torch
import torch.nn.functional as F

import samediff
from benchmarks.catalogue.rows.shared import channels_last
from benchmarks.catalogue.table import Row, Sized, normal, weights
from samediff import Conv2DConfig, LocalResponseNormalizationConfig, Pooling1DConfig, Pooling2DConfig, Pooling3DConfig

BATCH = Sized(2, 8)
AXES = {1: [""], 2: "HW", 3: "DHW"}
LINE_SIDE, PLANE_SIDE, VOLUME_SIDE = 1024, 56, 16


def images(channels, side, last, rank=2):
    """A batch with these large sizes."""
    channels, sides = Sized(min(channels, 4), channels), [Sized(8 if rank < 3 else 4, side)] * rank
    return normal(BATCH, *sides, channels) if last else normal(BATCH, channels, *sides)


def window(rank, **settings):
    """The fields of a config, such as kH and kW for k."""
    return {letter + axis: value for letter, value in settings.items() for axis in AXES[rank]}


def layout(rank, last):
    return f"N{'DHW'[-rank:]}C" if last else f"NC{'DHW'[-rank:]}"


def convolution(variant, ins, outs, side, k=3, s=1, d=1, groups=1, rank=2, transposed=False):
    """A row for each layout."""
    p = d * (k - 1) // 2
    kind = getattr(samediff, f"{'DeConv' if transposed else 'Conv'}{rank}DConfig")
    function = getattr(F, f"conv{'_transpose' if transposed else ''}{rank}d")
    few = min(groups, 2)
    inner, outer = (outs, ins) if transposed else (ins, outs)
    kernel = weights(*[k] * rank, Sized(min(inner, 4) // few, inner // groups), Sized(min(outer, 4), outer))

    def first(x, w, bias, config):
        return function(x, w, bias, stride=s, padding=p, dilation=d, groups=config.groups)

    def last(x, w, *rest):
        return channels_last(first)(x, w.movedim(-1, 1), *rest)

    for is_last in (False, True):
        name, order = layout(rank, is_last), (*range(rank), rank) if is_last else (rank, *range(rank))
        configs = [kind(**window(rank, s=s, p=p, d=d), groups=count, dataFormat=name) for count in (few, groups)]
        yield Row(
            f"cnn.{'deconv' if transposed else 'conv'}{rank}d",
            [
                images(ins, side, is_last, rank),
                kernel.permuted(rank + 1, *order),
                normal(Sized(4, outs)),
                Sized(*configs),
            ],
            last if is_last else first,
            "-".join(filter(None, [variant, name])),
        )


def depthwise(x, w, bias=None, _=None):
    return F.conv2d(x, w, bias, padding=1, groups=len(w))


def separable(x, depth, point, bias, _):
    return F.conv2d(depthwise(x, depth), point, bias)


def depthwise_rows(last):
    name, channels, x = layout(2, last), Sized(4, 128), images(128, 28, last)
    config, adapt = Conv2DConfig(pH=1, pW=1, dataFormat=name), channels_last if last else lambda function: function
    depth, point = weights(3, 3, channels, 1).permuted(2, 3, 0, 1), weights(1, 1, channels, channels)
    yield Row("cnn.depthWiseConv2d", [x, depth, normal(channels), config], adapt(depthwise), name)
    arguments = [x, depth, point.permuted(3, 2, 0, 1), normal(channels), config]
    yield Row("cnn.separableConv2d", arguments, adapt(separable), name)


def pool(kind, rank, k, s, p, last=False):
    side = [LINE_SIDE * 2, PLANE_SIDE, VOLUME_SIDE][rank - 1]
    config_class, flag = [(Pooling1DConfig, "isNWC"), (Pooling2DConfig, "isNHWC"), (Pooling3DConfig, "isNCDHW")][
        rank - 1
    ]
    config = config_class(**window(rank, k=k, s=s, p=p), **{flag: last != (rank == 3)})
    function, options = getattr(F, f"{kind}_pool{rank}d"), {"count_include_pad": False} if kind == "avg" else {}

    def peer(x, _):
        return function(x, k, s, p, **options)

    arguments = [images(32, side, last, rank), config]
    return Row(
        f"cnn.{kind}Pooling{rank}d", arguments, channels_last(peer) if last else peer, f"{k}-{layout(rank, last)}"
    )


def max_pool_with_positions(x, _):
    values, positions = F.max_pool2d(x, 2, return_indices=True)
    return values, positions + torch.arange(x.shape[1])[:, None, None] * x[0, 0].numel()


def im2col(x, _):
    return F.unfold(x, 3, padding=1).view(*x.shape[:2], 3, 3, *x.shape[2:])


def col2im(x, _):
    return F.fold(x.flatten(1, 3).flatten(2), x.shape[-2:], 3, padding=1)


def patches(x, *_):
    return x.unfold(1, 3, 1).unfold(2, 3, 1).movedim(3, -1).flatten(3)


def dilation(x, w, *_):
    """A running maximum over the nine shifts beats one reduction of the unfolded windows."""
    side = x.shape[1] - 2
    best, *others = (x[:, i : i + side, j : j + side] + w[i, j] for i in range(3) for j in range(3))
    for other in others:
        best = torch.maximum(best, other)
    return best


def space_to_depth(x, *_):
    return x.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).permute(0, 3, 5, 1, 2, 4).flatten(1, 3)


def depth_to_space(x, *_):
    return x.unflatten(1, (2, 2, -1)).permute(0, 3, 4, 1, 5, 2).flatten(4).flatten(2, 3)


def space_to_batch(x, *_):
    return x.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).permute(2, 4, 0, 1, 3, 5).flatten(0, 2)


def batch_to_space(x, *_):
    return x.unflatten(0, (2, 2, -1)).permute(2, 3, 0, 4, 1, 5).flatten(3, 4).flatten(1, 2)


def response_norm(x, _):
    """PyTorch's own divides alpha by the size of the window."""
    return F.local_response_norm(x, 5, alpha=0.5, beta=0.75, k=1.0)


FIRST, LAST = images(32, PLANE_SIDE, False), images(32, PLANE_SIDE, True)
SIDE = Sized(8, 28)
ROWS = [
    *convolution("", 64, 64, 28),
    *convolution("deep", 256, 256, 7),
    *convolution("stem", 3, 64, 112, k=7, s=2),
    *convolution("pointwise", 256, 64, 28, k=1),
    *convolution("strided", 64, 128, 28, s=2),
    *convolution("dilated", 64, 64, 28, d=2),
    *convolution("grouped", 128, 128, 28, groups=8),
    *convolution("", 64, 64, LINE_SIDE, rank=1),
    *convolution("", 16, 16, VOLUME_SIDE, rank=3),
    *convolution("", 64, 64, LINE_SIDE // 2, k=4, s=2, rank=1, transposed=True),
    *convolution("", 128, 64, 14, k=4, s=2, transposed=True),
    *convolution("", 32, 16, 8, k=4, s=2, rank=3, transposed=True),
    *depthwise_rows(last=False),
    *depthwise_rows(last=True),
    *(pool(kind, rank, 2, 2, 0) for kind in ("max", "avg") for rank in (1, 2, 3)),
    *(pool(kind, 2, 3, 2, 1, last) for kind in ("max", "avg") for last in (False, True)),
    Row("cnn.maxPoolWithArgmax", [FIRST, Pooling2DConfig(**window(2, k=2, s=2))], max_pool_with_positions),
    Row("cnn.im2Col", [images(16, 28, False), Conv2DConfig(**window(2, k=3, p=1))], im2col),
    Row(
        "cnn.col2Im",
        [
            normal(BATCH, Sized(4, 16), 3, 3, SIDE, SIDE),
            Sized(*(Conv2DConfig(**window(2, k=side, p=1)) for side in (SIDE.small, SIDE.large))),
        ],
        col2im,
    ),
    Row("cnn.extractImagePatches", [images(16, 28, True), 3, 3], patches),
    Row("cnn.dilation2D", [images(32, 28, True), normal(3, 3, Sized(4, 32))], dilation),
    Row(
        "cnn.localResponseNormalization",
        [LAST, LocalResponseNormalizationConfig(alpha=0.1, beta=0.75, bias=1.0, depth=2)],
        channels_last(response_norm),
    ),
    Row("cnn.spaceToDepth", [FIRST, 2], space_to_depth),
    Row("cnn.depthToSpace", [FIRST, 2], depth_to_space),
    Row("cnn.spaceToBatch", [LAST, [2, 2], [0, 0], [0, 0]], space_to_batch),
    Row("cnn.batchToSpace", [normal(8, *LAST.shape[1:]), [2, 2], [0, 0], [0, 0]], batch_to_space),
    Row("cnn.upsampling2d", [images(32, 28, False), 2], lambda x, scale: F.interpolate(x, scale_factor=scale)),
    Row("cnn.upsampling3d", [images(32, 8, False, 3), True, 2, 2, 2], lambda x, _, *by: F.interpolate(x, None, by)),
]
