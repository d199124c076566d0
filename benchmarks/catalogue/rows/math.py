"""`sd.math`."""

import math

import torch
import torch.nn.functional as F

from benchmarks.catalogue.rows.shared import clip_by_norm, largest, smallest
from benchmarks.catalogue.table import CELLS, FLAGS, POSITIVE, UNIT, VECTOR, N, Row, Sized, X, below, between, normal
from samediff import Conditions

ABOVE = Conditions.greaterThan(0.5)
CLASSES = Sized(4, 100)
LABELS = below(CLASSES)(CELLS)
IDS = below(Sized(64, 1 << 18))(Sized(32, 1 << 16))


def round_half_away(x):
    return (x + torch.copysign(torch.tensor(0.49999997), x.detach())).trunc()


def rational_tanh(x):
    y = x * (2 / 3)
    square = y * y
    return 1.7159 * y.sign() * (1 - 1 / (1 + y.abs() + square + 1.41645 * square * square))


def first_index(x, _, axis):
    found, position = (x > 0.5).max(axis)
    return position.where(found, -1)


def last_index(x, _, axis):
    found, position = (x > 0.5).flip(axis).max(axis)
    return (x.shape[axis] - 1 - position).where(found, -1)


def is_max(x):
    return torch.zeros(x.numel(), dtype=torch.bool).index_fill_(0, x.argmax(), True).view_as(x)


def list_diff(x, y):
    positions = torch.isin(x, y, invert=True).nonzero()[:, 0]
    return x[positions], positions


def normalize_moments(counts, sums, squares, shift):
    mean = sums / counts
    return mean + shift, squares / counts - mean * mean


def entropy(x, axis):
    return torch.special.entr(x).sum(axis)


SAME_NAME = {
    X: "abs neg sign ceil floor square exp expm1 sin cos atan sinh cosh tanh asinh erf erfc",
    UNIT: "tan asin acos atanh",
    POSITIVE: "log log1p sqrt rsqrt reciprocal lgamma digamma",
    between(1.1, 3)(N, N): "acosh",
}
FUNCTIONS = [
    *(Row(f"math.{name}", [x], getattr(torch, name)) for x, names in SAME_NAME.items() for name in names.split()),
    Row("math.cube", [X], lambda x: x**3),
    Row("math.round", [X], round_half_away),
    Row("math.step", [X, 0.5], lambda x, value: (x > value).float()),
    Row("math.rationalTanh", [X], rational_tanh),
    Row("math.rectifiedTanh", [X], lambda x: x.tanh().relu()),
    Row("math.isNaN", [X], torch.isnan),
    Row("math.isInfinite", [X], torch.isinf),
    Row("math.isFinite", [X], torch.isfinite),
    Row("math.not_", [FLAGS], torch.logical_not),
]
ARITHMETIC = [
    Row("math.add", [X, X], torch.add),
    Row("math.add", [X, VECTOR], torch.add, "broadcast"),
    Row("math.sub", [X, X], torch.sub),
    Row("math.rsub", [X, X], torch.rsub),
    Row("math.mul", [X, X], torch.mul),
    Row("math.mul", [X, normal(N, 1)], torch.mul, "broadcast"),
    Row("math.mul", [X, 2.5], torch.mul, "number"),
    Row("math.div", [X, POSITIVE], torch.div),
    Row("math.rdiv", [POSITIVE, X], lambda x, y: y / x),
    Row("math.trueDiv", [X, POSITIVE], torch.div),
    Row("math.floorDiv", [X, POSITIVE], lambda x, y: torch.div(x, y, rounding_mode="floor")),
    Row("math.floorMod", [X, POSITIVE], torch.remainder),
    Row("math.pow", [POSITIVE, X], torch.pow),
    Row("math.pow", [POSITIVE, 1.7], torch.pow, "number"),
    Row("math.squaredDifference", [X, X], lambda x, y: F.mse_loss(x, y, reduction="none")),
    Row("math.max", [X, X], torch.maximum),
    Row("math.min", [X, X], torch.minimum),
    Row("math.atan2", [X, X], torch.atan2),
    Row("math.and_", [FLAGS, FLAGS], torch.bitwise_and),
    Row("math.or_", [FLAGS, FLAGS], torch.bitwise_or),
    Row("math.xor", [FLAGS, FLAGS], torch.bitwise_xor),
    Row("math.mergeAdd", [X, X, X], lambda x, y, z: (x + y).add_(z)),
    Row("math.mergeAvg", [X, X, X], lambda x, y, z: (x + y).add_(z).div_(3)),
    Row("math.mergeMax", [X, X, X], lambda x, y, z: x.maximum(y).maximum(z)),
    Row("math.mergeMaxIndex", [X, X, X], lambda *inputs: torch.stack(inputs).max(0).indices),
]
REDUCTIONS = [
    Row("math.reduceMax", [X, 1], largest),
    Row("math.reduceMin", [X, 1], smallest),
    Row("math.normMax", [X, 1], lambda x, axis: largest(x.abs(), axis)),
    Row("math.amax", [X, 1], lambda x, axis: largest(x.abs(), axis)),
    Row("math.amin", [X, 1], lambda x, axis: smallest(x.abs(), axis)),
    Row("math.asum", [X, 1], lambda x, axis: x.abs().sum(axis)),
    Row("math.amean", [X, 1], lambda x, axis: x.abs().mean(axis)),
    Row("math.entropy", [UNIT, 1], entropy),
    Row("math.logEntropy", [UNIT, 1], lambda x, axis: entropy(x, axis).log()),
    Row("math.shannonEntropy", [UNIT, 1], lambda x, axis: entropy(x, axis) / math.log(2)),
    Row("math.logSumExp", [X, 1], torch.logsumexp),
    Row("math.countNonZero", [X, 1], torch.count_nonzero),
    Row("math.countZero", [X, 1], lambda x, axis: x.shape[axis] - x.count_nonzero(axis)),
    Row("math.zeroFraction", [X], lambda x: 1 - x.count_nonzero() / x.numel()),
    Row("math.iamax", [X, 1], lambda x, axis: x.abs().argmax(axis)),
    Row("math.iamin", [X, 1], lambda x, axis: x.abs().argmin(axis)),
    Row("math.firstIndex", [X, ABOVE, 1], first_index),
    Row("math.lastIndex", [X, ABOVE, 1], last_index),
    Row("math.isMax", [X], is_max),
    Row("math.isNonDecreasing", [normal(CELLS)], lambda x: (x[1:] >= x[:-1]).all()),
    Row("math.isStrictlyIncreasing", [normal(CELLS)], lambda x: (x[1:] > x[:-1]).all()),
    Row("math.moments", [X, [1]], lambda x, axes: torch.var_mean(x, axes, correction=0)[::-1]),
    Row("math.normalizeMoments", [between(5, 10)(), X, POSITIVE, 0.5], normalize_moments),
    Row("math.standardize", [X, 1], lambda x, axis: F.layer_norm(x, x.shape[axis:], eps=0)),
    Row("math.clipByNorm", [X, 1.0, 1], clip_by_norm),
    Row("math.clipByAvgNorm", [X, 0.01, 1], lambda x, limit, axis: clip_by_norm(x, limit * x.shape[axis], axis)),
]
DISTANCES = [
    Row("math.euclideanDistance", [X, X, 1], lambda x, y, axis: torch.linalg.vector_norm(x - y, dim=axis)),
    Row("math.manhattanDistance", [X, X, 1], lambda x, y, axis: (x - y).abs().sum(axis)),
    Row("math.cosineSimilarity", [X, X, 1], F.cosine_similarity),
    Row("math.cosineDistance", [X, X, 1], lambda x, y, axis: 1 - F.cosine_similarity(x, y, axis)),
    Row("math.hammingDistance", [X, X, 1], lambda x, y, axis: (x != y).count_nonzero(axis) / x.shape[axis]),
    Row("math.jaccardDistance", [UNIT, UNIT, 1], lambda x, y, a: 1 - x.minimum(y).sum(a) / x.maximum(y).sum(a)),
]
MATRICES = [
    Row("math.eye", [N], torch.eye),
    Row("math.diag", [VECTOR], torch.diag),
    Row("math.diagPart", [X], torch.diag),
    Row("math.setDiag", [X, VECTOR], torch.diagonal_scatter),
    Row("math.trace", [X], torch.trace),
    Row("math.cross", [normal(Sized(16, 1 << 18), 3)] * 2, torch.linalg.cross),
    Row("math.meshgrid", [[VECTOR, VECTOR], False], lambda inputs, _: torch.meshgrid(inputs, indexing="ij")),
    Row(
        "math.embeddingLookup",
        [normal(8 * N, Sized(8, 128)), below(8 * N)(8 * N), "MOD"],
        lambda x, indices, _: F.embedding(indices, x),
    ),
    Row(
        "math.confusionMatrix",
        [LABELS, LABELS, CLASSES],
        lambda labels, guesses, n: torch.bincount(guesses.add(labels, alpha=n), minlength=n * n).view(n, n),
    ),
    Row("math.listDiff", [IDS, IDS], list_diff),
]
ROWS = [*FUNCTIONS, *ARITHMETIC, *REDUCTIONS, *DISTANCES, *MATRICES]
