"""Ops that read an image at places which come from data, and the choice among boxes."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from samediff.core.dtypes import DataType
from samediff.core.shapes import Requirement
from samediff.core.sizes import Dim, maximum, minimum, product
from samediff.formats.importing.node import Node
from samediff.formats.onnx.mappings.resizing import cubic
from samediff.formats.onnx.mappings.table import maps
from samediff.formats.onnx.mappings.windows import geometry_of
from samediff.ops.base.indexing import true_positions
from samediff.ops.checks import fitted, of_rank
from samediff.ops.integers import one_size
from samediff.ops.operands import lift, same_shape
from samediff.ops.precision import Precision, working
from samediff.ops.primitives import elementwise as p
from samediff.ops.primitives.indexed import Gather, checked_index
from samediff.ops.primitives.movement import full, positions, reshape, transpose
from samediff.ops.primitives.reduction import reduce

if TYPE_CHECKING:
    from samediff.variable import SDVariable

Taps: TypeAlias = "list[tuple[SDVariable, SDVariable]]"  # the cells that a place on one axis reads, with their weights
_RADII = {"nearest": 0, "linear": 1, "bilinear": 1, "cubic": 2, "bicubic": 2}


def _taps(places: SDVariable, radius: int) -> Taps:
    if not radius:
        return [(p.cast(p.RINT(places), DataType.LONG), places.graph.owner.onesLike(places))]
    below, rest = p.cast(p.FLOOR(places), DataType.LONG), places - p.FLOOR(places)
    distances = {step: step - rest if step > 0 else rest - step for step in range(1 - radius, radius + 1)}
    return [(below + step, cubic(each, -0.75) if radius == 2 else 1 - each) for step, each in distances.items()]


def _zero_outside(taps: Taps, size: Dim) -> Taps:
    return [(cell, cell.graph.owner.where((cell >= 0) & (cell < size), weight, 0)) for cell, weight in taps]


def _terms(x: SDVariable, images: SDVariable, taps: Sequence[Taps]) -> Iterator[SDVariable]:
    """Each weighted neighbour in `[batch, channels, *image]`, with the channels last. A cell outside reads the edge."""
    sd, image = x.graph.owner, x.getShape()[2:]
    x.graph.require(Requirement(product(image), ">=", 1, "the image has {} cells to read from"))
    for corner in itertools.product(*taps):
        cells = [sd.clipByValue(cell, 0, size - 1) for (cell, _), size in zip(corner, image, strict=True)]
        weight = functools.reduce(operator.mul, (weight for _, weight in corner))
        yield Gather((0, *range(2, 2 + len(image))))(x, *same_shape(images, *cells)) * weight[..., None]


def _sampled(x: SDVariable, images: SDVariable, taps: Sequence[Taps]) -> SDVariable:
    return functools.reduce(operator.add, _terms(x, images, taps))


def _channels_first(y: SDVariable) -> SDVariable:
    last = len(y.getShape()) - 1
    return transpose(y, [0, last, *range(1, last)])


@maps("GridSample", whole=True)
def _grid_sample(node: Node) -> SDVariable:
    sd, (batch, _, *image), corners = node.sd, node.shape, int(bool(node["align_corners"]))
    x, grid, radius = working(node.x), working(node.input(1)), node.choice("mode", _RADII)
    grid = fitted(grid, "the grid", (batch, *grid.getShape()[1:-1], len(image)))
    padding, taps = node.choice("padding_mode", {name: name for name in ("zeros", "border", "reflection")}), []
    for axis, size in enumerate(image):
        places = ((grid[..., len(image) - 1 - axis] + 1) * (size - corners) - (1 - corners)) / 2
        own = _taps(places, radius)
        if padding == "reflection":
            period = maximum(2 * (size - corners), 1)
            phases = [(cell % period, weight) for cell, weight in own]
            own = [(sd.where(phase < size, phase, period - 1 + corners - phase), weight) for phase, weight in phases]
        taps.append(_zero_outside(own, size) if padding == "zeros" else own)
    images = positions(node.graph, grid.getShape()[:-1], [0])
    return p.cast(_channels_first(_sampled(x, images, taps)), node.x.dataType())


@maps("RoiAlign", whole=True)
def _align_regions(node: Node) -> SDVariable:
    sd, graph, precision = node.sd, node.graph, Precision(node.graph, node.x)
    x, count = precision.take(node.x), node.input(1).getShape()[0]
    shifted = node.version >= 16 and node.choice(
        "coordinate_transformation_mode", {"half_pixel": True, "output_half_pixel": False}
    )
    boxes = precision.take(node.input(1), "rois", (count, 4)) * node["spatial_scale"] - 0.5 * shifted
    images = reshape(checked_index(node.input(2), node.shape[0], wrap=False), (count, 1, 1, 1, 1))
    taps, used, cells = [], [], []
    # The samples have the axes [box, row, sample in the row, column, sample in the column].
    for axis, bins in enumerate((node["output_height"], node["output_width"])):
        start, size = reshape(boxes[:, 1 - axis], (count, 1, 1, 1, 1)), node.shape[2 + axis]
        extent = reshape(boxes[:, 3 - axis], start.getShape()) - start
        step = (extent if shifted else sd.scalarMax(extent, 1)) / bins
        most: Dim = node["sampling_ratio"]
        own = full(graph, start.getShape(), most, x.dataType())
        if not most:
            own = sd.scalarMax(p.CEIL(step), 0)
            most = one_size(sd.scalarMax(reduce("max", p.cast(own, DataType.LONG), [0]), 1))
        shape = (1, bins, most, 1, 1) if axis == 0 else (1, 1, 1, bins, most)
        which, sample = (positions(graph, shape, [2 * axis + each]) for each in (1, 2))
        places = start + step * (which + (sample + 0.5) / sd.scalarMax(own, 1))
        inside = (places >= -1) & (places <= size)
        clipped = sd.clipByValue(places, 0, size - 1)
        taps.append([(cell, sd.where(inside, weight, 0)) for cell, weight in _taps(clipped, 1)])
        used.append((sample < own)[..., None])
        cells.append(own[..., None])
    if node.choice("mode", {"avg": True, "max": False}):
        values = sd.where(used[0] & used[1], _sampled(x, images, taps), 0) / sd.scalarMax(cells[0] * cells[1], 1)
        return precision.give(_channels_first(values.sum(2, 4)))
    # ONNX takes the largest of the weighted neighbours, and not of their sums.
    values = sd.where(used[0] & used[1], functools.reduce(sd.math.max, _terms(x, images, taps)), -math.inf)
    return precision.give(_channels_first(sd.where(cells[0] * cells[1] > 0, values, 0).max(2, 4)))


@maps("DeformConv", whole=True)
def _deformed_convolution(node: Node) -> SDVariable:
    sd, graph, precision = node.sd, node.graph, Precision(node.graph, node.x)
    (batch, channels, *image), weights = node.shape, precision.take(node.input(1))
    outputs, _, *kernel = weights.getShape()
    geometry, rank = geometry_of(node, tuple(image), kernel), len(image)
    counts, sets, groups = geometry.counts(image), node["offset_group"], node["group"]
    shape = (batch * sets, *geometry.kernel, *counts)
    offsets = reshape(precision.take(node.input(2)), (*shape[: rank + 1], rank, *counts))
    taps = []
    for axis, (size, _, stride, dilation, before, _) in enumerate(zip(image, *geometry, strict=True)):
        regular = positions(graph, shape, [1 + axis]) * dilation + positions(graph, shape, [1 + rank + axis]) * stride
        taps.append(_zero_outside(_taps(sd.gather(offsets, axis, rank + 1) + (regular - before), 1), size))
    x = reshape(precision.take(node.x), (batch * sets, channels // sets, *image))
    patches = _sampled(x, positions(graph, shape, [0]), taps)
    if node.has(4):
        patches = patches * reshape(precision.take(node.input(4)), (*shape, 1))
    depth = channels // groups * product(kernel)
    columns = reshape(_channels_first(patches), (batch, groups, depth, product(counts)))
    y = reshape(reshape(weights, (groups, outputs // groups, depth)) @ columns, (batch, outputs, *counts))
    return precision.give(y + precision.along(node.input(3), "the bias", y, [1]) if node.has(3) else y)


@maps("NonMaxSuppression", whole=True)
def _suppress(node: Node) -> SDVariable:
    sd, graph, boxes, scores = node.sd, node.graph, node.x, node.input(1)
    batch, classes, count = of_rank(scores, ("batch", "classes", "boxes"), "the scores")
    if node["center_point_box"]:
        boxes = sd.concat(-1, boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2)
    if node.has(4):
        scores = sd.where(scores > reshape(node.input(4), ()), scores, math.nan)
    limit = sd.clipByValue(reshape(node.input(2), ()) if node.has(2) else lift(graph, 0, DataType.LONG), 0, 2**31 - 1)
    known = node.known(limit)
    most = minimum(one_size(limit) if known is None else known.item(), count)

    def choose(_: object, carries: Any, row: list[SDVariable]) -> tuple[Any, list[SDVariable]]:
        chosen = sd.image.nonMaxSuppression(boxes[row[0] // classes], row[1], most, threshold)
        places = positions(graph, chosen.getShape(), [0])
        return [], [sd.scatterUpdate(full(graph, (most,), -1, DataType.LONG), places, chosen)]

    threshold = node.input(3) if node.has(3) else 0.0
    rows = [positions(graph, (batch * classes,), [0]), reshape(scores, (batch * classes, count))]
    table = reshape(sd.scan(choose, [], rows)[1][0], (batch, classes, most))
    image, kind, rank = true_positions(table >= 0)
    return sd.stack(1, image, kind, table[image, kind, rank])
