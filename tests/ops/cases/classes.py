"""The rows for the op classes. Each is run in a graph and eagerly."""

import math

import numpy as np

from samediff import ArgumentError, DataTypeError, OutOfRangeError, ShapeError
from tests.ops.cases import formulas as f
from tests.ops.cases.formulas import along
from tests.ops.cases.rows import (
    CUBE,
    FLOAT,
    MASK,
    MATRIX,
    OTHER,
    ROW,
    SPECIAL,
    WHOLE,
    Case,
    Refusal,
    floats,
    fractions,
    positive,
)

POSITIVE, WIDE = positive(3, 4), floats(3, 4, low=-8, high=8)
_remainder = np.vectorize(math.remainder)

SCALAR = [
    Case(name, (x, c), lambda x, c=c, reference=reference: reference(x, c))
    for name, x, c, reference in [
        ("ScalarAdd", MATRIX, 0.1, np.add),
        ("ScalarSubtraction", MATRIX, 0.1, np.subtract),
        ("ScalarMultiplication", MATRIX, 0.1, np.multiply),
        ("ScalarDivision", MATRIX, 0.3, np.divide),
        ("ScalarDivision", WHOLE, -2, f.truncated),
        ("ScalarReverseDivision", POSITIVE, 0.3, lambda x, c: c / x),
        ("ScalarReverseSubtraction", MATRIX, 0.1, lambda x, c: c - x),
        ("ScalarMax", MATRIX, 0.1, np.maximum),
        ("ScalarMin", MATRIX, 0.1, np.minimum),
        ("ScalarSet", WHOLE, 3, np.full_like),
        ("ScalarSetValue", MATRIX, 0.1, np.full_like),
        ("ScalarRemainder", WIDE, -1.5, _remainder),
        ("ScalarRemainder", WHOLE, 2, lambda x, c: _remainder(x, c).astype(x.dtype)),
        ("ScalarFMod", WIDE, 1.5, np.fmod),
        *(("Pow", POSITIVE, power, np.power) for power in (0, 1, 4, -1, -2, 0.5, -0.5, 2.7)),
        ("Pow", WHOLE, 5, np.power),
        ("PowDerivative", POSITIVE, 2.5, lambda x, c: c * x ** (c - 1)),
        ("LeakyReLU", MATRIX, 0.2, lambda x, c: np.where(x < 0, c * x, x)),
        ("ReplaceNans", MATRIX, 2, lambda x, c: x),
        ("LogX", POSITIVE, 10, lambda x, c: np.log10(x)),
        ("RectifiedLinear", MATRIX, -0.5, np.maximum),
        ("Relu6", WIDE, 1, lambda x, c: x.clip(c, 6)),
        ("Step", WHOLE, 2.5, lambda x, c: (x > c).astype(x.dtype)),
        ("ScalarEquals", SPECIAL, 1.5, np.equal),
        ("ScalarNotEquals", SPECIAL, 1.5, np.not_equal),
        ("ScalarGreaterThan", SPECIAL, 1.5, np.greater),
        ("ScalarLessThan", SPECIAL, 1.5, np.less),
        ("ScalarGreaterThanOrEqual", SPECIAL, 1.5, np.greater_equal),
        ("ScalarLessThanOrEqual", SPECIAL, 1.5, np.less_equal),
        ("ScalarEps", np.float32([0, 1e-13, -1e-13, 1e-11, np.nan]), 0, lambda x, c: abs(x - c) <= 1e-12),
        ("ScalarAnd", WHOLE, 2, np.logical_and),
        ("ScalarOr", WHOLE, 0, np.logical_or),
        ("ScalarXor", WHOLE, 2, np.logical_xor),
        ("ScalarNot", WHOLE, 2, np.not_equal),
    ]
]

REDUCTIONS = [
    Case(name, (*arrays, -1), along(reference, -1, True), keepDims=True)
    for name, arrays, reference in [
        ("Mean", [CUBE], np.mean),
        ("AMean", [CUBE], f.mean_magnitude),
        ("Norm1", [CUBE], f.norm1),
        ("Norm2", [CUBE], f.norm2),
        ("NormMax", [CUBE], f.largest_magnitude),
        ("SquaredNorm", [CUBE], f.squared_norm),
        ("Entropy", [fractions(2, 3, 4)], f.entropy),
        ("LogEntropy", [fractions(2, 3, 4)], f.log_entropy),
        ("ShannonEntropy", [fractions(2, 3, 4)], f.shannon_entropy),
        ("Sum", [CUBE], np.sum),
        ("Max", [CUBE], np.max),
        ("Min", [CUBE], np.min),
        ("Prod", [CUBE], np.prod),
        ("ASum", [CUBE], f.norm1),
        ("AMax", [CUBE], f.largest_magnitude),
        ("AMin", [CUBE], f.least_magnitude),
        ("Any", [WHOLE > 6], np.any),
        ("All", [WHOLE], np.all),
        ("CountNonZero", [MASK], np.count_nonzero),
        ("CountZero", [WHOLE], f.count_zero),
        ("Variance", [CUBE], lambda x, **along: x.var(ddof=1, **along)),
        ("StandardDeviation", [CUBE], lambda x, **along: x.std(ddof=1, **along)),
        ("Dot", [CUBE, ROW], f.dot),
        ("ManhattanDistance", [MATRIX, OTHER], f.manhattan),
        ("EuclideanDistance", [MATRIX, OTHER], f.euclidean),
        ("CosineSimilarity", [MATRIX, OTHER], f.cosine_similarity),
        ("CosineDistance", [MATRIX, OTHER], f.cosine_distance),
        ("JaccardDistance", [POSITIVE, positive(4)], f.jaccard),
        ("HammingDistance", [MATRIX, OTHER], f.hamming),
    ]
]

ROWS = [
    *SCALAR,
    *REDUCTIONS,
    Case("ReplaceNans", (SPECIAL, 2), lambda x: np.where(np.isnan(x), 2, x)),
    Case("ScalarMin", (SPECIAL, 1), lambda x: np.minimum(x, 1)),
    Case("Pow", (WHOLE[1:], -1), lambda x: 1 / x, dtype=FLOAT),
    Case("SquaredNorm", (WHOLE, 0), along(f.squared_norm, 0), dtype=FLOAT),
    Case("Variance", (floats(3, 1), 1), lambda x: np.zeros(3)),
    Case("Dot", (MATRIX, floats(2, 4), 1), lambda x, y: x @ y.T, allDistances=True),
    Case("EqualsWithEps", (MATRIX, OTHER, [1], 1.0), lambda x, y: (abs(x - y) > 1).sum(1, float)),
    Refusal("ScalarMin", (MATRIX,), ArgumentError, "one number, not 0"),
    Refusal("ScalarMin", (MATRIX, 1, 2), ArgumentError, "one number, not 2"),
    Refusal("ScalarMin", (MATRIX, 1j), ArgumentError, "one real number"),
    Refusal("SquaredNorm", (MATRIX, 2), OutOfRangeError, "axis 2"),
    Refusal("SquaredNorm", (MATRIX, True, True), ArgumentError, "flags"),
    Refusal("Max", (MASK,), DataTypeError, "not BOOL"),
    Refusal("Dot", (MATRIX, floats(3, 5)), ShapeError, "must be equal"),
    Refusal("Dot", (MATRIX,), ArgumentError, "not None"),
]
