"""Convolutions and pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from samediff.core.dtypes import DataType
from samediff.core.errors import ShapeError
from samediff.core.sizes import Dim, Shape, ceil_divide, maximum, minimum, never_negative, product
from samediff.formats.importing.common import window_fields
from samediff.formats.importing.node import Node
from samediff.formats.onnx.mappings.table import maps
from samediff.ops.along import drop
from samediff.ops.cnn import configs
from samediff.ops.cnn.geometry import Geometry, overlap, windows
from samediff.ops.cnn.window import PaddingMode, Window, at_least
from samediff.ops.integers import sizes_of
from samediff.ops.precision import widened
from samediff.ops.primitives.indexed import Scatter, checked_index
from samediff.ops.primitives.movement import assume, full, positions, reshape, transpose
from samediff.ops.primitives.reduction import identity, reduce

if TYPE_CHECKING:
    from samediff.variable import SDVariable

_AUTOMATIC = {"NOTSET": False, "": False, "VALID": False, "SAME_UPPER": True, "SAME_LOWER": True}


def _window(node: Node, kernel: Sequence[Dim]) -> Window:
    ones = [1] * len(kernel)
    return Window.of(len(kernel), kernel, node.get("strides") or ones, node.get("dilations") or ones, PaddingMode.SAME)


def _is_same(node: Node) -> bool:
    return bool(node.get("auto_pad") and node.choice("auto_pad", _AUTOMATIC))


def geometry_of(node: Node, image: Shape, kernel: Sequence[Dim]) -> Geometry:
    """How the node's window moves over an image."""
    rank = len(image)
    if len(kernel) != rank:
        raise ShapeError(f"the kernel has {len(kernel)} axes, but the input has {rank} after its batch and channels")
    same = _window(node, kernel).over(image)
    if _is_same(node):
        return same if node["auto_pad"] == "SAME_UPPER" else same._replace(before=same.after, after=same.before)
    pads = at_least(0, "padding", (node.get("auto_pad") != "VALID" and node.get("pads")) or [0] * 2 * rank, 2 * rank)
    return same._replace(before=pads[:rank], after=pads[rank:])


def _is_even(geometry: Geometry) -> bool:
    return geometry.before == geometry.after and all(isinstance(each, int) for each in geometry.before)


def _layout(rank: int) -> str:
    return "NC" + "DHW"[-rank:]


def convolved(node: Node, x: SDVariable, weights: SDVariable, bias: SDVariable | None) -> Any:
    """The node's convolution."""
    sd, rank = node.sd, len(x.getShape()) - 2
    geometry = geometry_of(node, x.getShape()[2:], node.get("kernel_shape") or weights.getShape()[2:])
    padding: Shape | None = geometry.before
    if node["auto_pad"] == "SAME_UPPER":
        padding = None
    elif not _is_even(geometry):
        x, padding = sd.nn.pad(x, [(0, 0), (0, 0), *zip(geometry.before, geometry.after, strict=True)]), (0,) * rank
    settings: dict[str, Any] = window_fields(node, geometry, padding) | {
        "groups": node["group"],
        "dataFormat": _layout(rank),
    }
    if rank == 2:
        return sd.cnn.conv2d(x, weights, bias, configs.Conv2DConfig(weightsFormat="OIYX", **settings))
    kernel_first = sd.permute(weights, *range(2, rank + 2), 1, 0)
    return getattr(sd.cnn, f"conv{rank}d")(x, kernel_first, bias, getattr(configs, f"Conv{rank}DConfig")(**settings))


@maps("Conv")
def _convolution(node: Node) -> Any:
    return convolved(node, node.x, node.input(1), node.optional(2))


def _margins(node: Node, geometry: Geometry, reach: Shape) -> list[tuple[Dim, Dim]]:
    """What a transposed convolution cuts from each end of all the cells that it reaches. Less than 0 adds zeros."""
    image, extra = node.shape[2:], node.get("output_padding") or [0] * len(reach)
    wanted = node.get("output_shape", ())[-len(reach) :]
    if not wanted and not _is_same(node):
        return [(a, b - more) for a, b, more in zip(geometry.before, geometry.after, extra, strict=True)]
    wanted = wanted or [size * stride for size, stride in zip(image, geometry.strides, strict=True)]
    margins = []
    for size, own, more in zip(wanted, reach, extra, strict=True):
        total = maximum(own + more - size, 0)
        before = total // 2 if node["auto_pad"] == "SAME_UPPER" else total - total // 2
        margins.append((before, own - size - before))
    return margins


@maps("ConvTranspose")
def _transposed_convolution(node: Node) -> Any:
    sd, weights, bias, image = node.sd, node.input(1), node.optional(2), node.shape[2:]
    rank, kernel = len(image), node.get("kernel_shape") or weights.getShape()[2:]
    geometry = geometry_of(node, image, kernel)
    spans = zip(image, _window(node, kernel).spans(), geometry.strides, strict=True)
    reach = tuple((size - 1) * stride + span for size, span, stride in spans)
    margins = _margins(node, geometry, reach)
    even = all(isinstance(a, int) and a == b and a >= 0 for a, b in margins)
    settings = window_fields(node, geometry, [a if even else 0 for a, _ in margins])
    config = getattr(configs, f"DeConv{rank}DConfig")(groups=node["group"], dataFormat=_layout(rank), **settings)
    kernel_first = sd.permute(weights, *range(2, rank + 2), 1, 0)
    y = getattr(sd.cnn, f"deconv{rank}d")(node.x, kernel_first, bias if even else None, config)
    if even:
        return y
    if not all(never_negative(after) for _, after in margins):
        y = sd.nn.pad(y, [(0, 0), (0, 0), *((0, maximum(-after, 0)) for _, after in margins)])
    sizes = [own - a - b for own, (a, b) in zip(reach, margins, strict=True)]
    y = sd.slice(y, [0, 0, *(a for a, _ in margins)], [*y.getShape()[:2], *sizes])
    return y if bias is None else y + sd.reshape(bias, -1, *[1] * rank)


def _rounded_up(geometry: Geometry, image: Shape) -> Geometry:
    """With more padding at the end, for a last window that is not full. None starts in the padding."""
    after = []
    for size, kernel, stride, dilation, first, last in zip(image, *geometry, strict=True):
        span = (kernel - 1) * dilation + 1
        count = minimum(ceil_divide(size + first + last - span, stride) + 1, ceil_divide(size + first, stride))
        after.append(maximum((count - 1) * stride + span - size - first, 0))
    return geometry._replace(after=tuple(after))


@maps("MaxPool", "AveragePool", "LpPool")
def _pool(node: Node) -> Any:
    image = node.shape[2:]
    declared = geometry = geometry_of(node, image, node["kernel_shape"])
    if (
        node.get("ceil_mode")
        and not _is_same(node)
        and _rounded_up(declared, image).counts(image) != declared.counts(image)
    ):
        geometry = _rounded_up(declared, image)
        if node.get("count_include_pad") and set(geometry.dilations) != {1}:
            # ONNX's test case counts the cells past the padding, and its reference and ONNX Runtime do not.
            node.refuse("count_include_pad together with ceil_mode and dilations")
    rank = len(image)
    if node.kind == "LpPool" or node.wants(1) or geometry is not declared or not _is_even(geometry) or rank > 3:
        return node.whole(lambda: _any_pool(node, geometry, declared))
    divisor = "INCLUDE_PADDING" if node.get("count_include_pad") else "EXCLUDE_PADDING"
    config = getattr(configs, f"Pooling{rank}DConfig")(
        divisor=divisor, **window_fields(node, geometry, geometry.before)
    )
    return getattr(node.sd.cnn, f"{'max' if node.kind == 'MaxPool' else 'avg'}Pooling{rank}d")(node.x, config)


def _any_pool(node: Node, geometry: Geometry, declared: Geometry) -> Any:
    image, graph = node.shape[2:], node.graph
    inside = tuple(range(2 + len(image), 2 + 2 * len(image)))

    def sums(x: SDVariable, geometry: Geometry) -> SDVariable:
        return drop(reduce("add", windows(x, 2, geometry), inside), inside)

    if node.kind == "MaxPool":
        patches = windows(node.x, 2, geometry, identity("max", node.x.dataType()))
        peaks = reduce("max", patches, inside)
        return drop(peaks, inside), _winners(node, geometry, patches, peaks, inside) if node.wants(1) else None
    precision, x = widened(node.x)
    if node.kind == "LpPool":
        return precision.give(sums(abs(x) ** node["p"], geometry) ** (1 / node["p"]))
    cells = full(graph, (1, 1, *image), 1, x.dataType())
    if node["count_include_pad"]:
        # The padding that was asked for counts, but not what rounding up added.
        own = tuple(map(minimum, declared.after, geometry.after))
        cells = full(graph, (1, 1, *geometry._replace(after=own).padded(image)), 1, x.dataType())
        rest = tuple(a - b for a, b in zip(geometry.after, own, strict=True))
        return precision.give(sums(x, geometry) / sums(cells, geometry._replace(before=(0,) * len(image), after=rest)))
    return precision.give(sums(x, geometry) / node.sd.scalarMax(sums(cells, geometry), 1))


def _winners(
    node: Node, geometry: Geometry, patches: SDVariable, peaks: SDVariable, inside: tuple[int, ...]
) -> SDVariable:
    """The flat position in the whole input of each window's first maximum."""
    shape, none = node.shape, identity("min", DataType.LONG)
    places = windows(positions(node.graph, shape, range(len(shape))), 2, geometry, none)
    first = drop(reduce("min", node.sd.where(patches.eq(peaks) | patches.neq(patches), places, none), inside), inside)
    if not node["storage_order"]:
        return first
    image, moved = shape[2:], first - first % product(shape[2:])
    for axis, size in enumerate(image):
        moved = moved + first // product(image[axis + 1 :]) % size * product(image[:axis])
    return moved


@maps("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _global_pool(node: Node) -> Any:
    x, axes = node.x, tuple(range(2, len(node.shape)))
    if not axes:
        return abs(x) if node.kind == "GlobalLpPool" else x
    if node.kind != "GlobalLpPool":
        return (node.sd.mean if node.kind == "GlobalAveragePool" else node.sd.max)(x, axes, keepDims=True)

    def norm() -> SDVariable:
        precision, wide = widened(x)
        return precision.give(reduce("add", abs(wide) ** node["p"], axes) ** (1 / node["p"]))

    return node.whole(norm)


@maps("MaxUnpool", whole=True)
def _unpool(node: Node) -> SDVariable:
    image = node.shape[2:]
    sides = zip(image, *geometry_of(node, image, node["kernel_shape"]), strict=True)
    shape = (*node.shape[:2], *((size - 1) * stride + kernel - a - b for size, kernel, stride, _, a, b in sides))
    shape = sizes_of(node.sizes(2)) if node.has(2) else shape
    zeros = full(node.graph, (product(shape),), 0, node.x.dataType())
    places = checked_index(assume(node.input(1), node.shape), product(shape), wrap=False)
    return reshape(Scatter((0,), "set")(zeros, node.x, places), shape)


@maps("Col2Im", whole=True)
def _columns_to_image(node: Node) -> SDVariable:
    image, kernel = node.known_sizes(1), node.numbers(2)
    geometry, (batch, rows, _), rank = geometry_of(node, image, kernel), node.shape, len(image)
    split = reshape(node.x, (batch, rows // product(kernel), *kernel, *geometry.counts(image)))
    patches = transpose(split, [0, 1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank)])
    return overlap(patches, 2, geometry, image)
