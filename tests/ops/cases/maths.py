"""The rows for `sd.math`."""

import numpy as np
from scipy import special
from scipy.spatial import distance

from samediff import DataTypeError, ShapeError
from tests.ops.cases import formulas as f
from tests.ops.cases.formulas import along
from tests.ops.cases.rows import (
    COLUMN,
    CUBE,
    DIVISORS,
    FLOAT,
    MASK,
    MATRIX,
    OTHER,
    ROW,
    ROW_MASK,
    SPECIAL,
    WHOLE,
    Case,
    Refusal,
    floats,
    fractions,
    ints,
    positive,
)

POSITIVE, UNIT = positive(3, 4), floats(3, 4, low=-0.9, high=0.9)
NONZERO = positive(4) * [1, -1, -1, 1]

ARITHMETIC = [
    Case("math.add", (COLUMN, ROW), np.add),
    Case("math.add", (WHOLE, 0.5), lambda x: x + 0.5, dtype=FLOAT),
    Case("math.sub", (MATRIX, COLUMN), np.subtract),
    Case("math.rsub", (MATRIX, ROW), lambda x, y: y - x),
    Case("math.mul", (COLUMN, ROW), np.multiply),
    Case("math.mul", (floats(), WHOLE), np.multiply),
    Case("math.div", (COLUMN, NONZERO), np.divide),
    Case("math.div", (WHOLE, DIVISORS), f.truncated),
    Case("math.rdiv", (NONZERO, COLUMN), lambda x, y: y / x),
    Case("math.rdiv", (DIVISORS, 7), lambda x: f.truncated(7, x)),
    Case("math.trueDiv", (WHOLE, DIVISORS), np.divide, dtype=FLOAT),
    Case("math.floorDiv", (MATRIX, NONZERO), np.floor_divide),
    Case("math.floorDiv", (WHOLE, DIVISORS), np.floor_divide),
    Case("math.floorMod", (COLUMN, NONZERO), np.mod),
    Case("math.mod", (WHOLE, DIVISORS), np.mod),
    Case("math.pow", (POSITIVE, ROW), np.power),
    Case("math.pow", (WHOLE, ints(0, 1, 2, 5)), np.power),
    Case("math.squaredDifference", (COLUMN, ROW), lambda x, y: (x - y) ** 2),
    Case("math.max", (COLUMN, ROW), np.maximum),
    Case("math.min", (COLUMN, ROW), np.minimum),
    Case("math.atan2", (COLUMN, NONZERO), np.arctan2),
    Case("math.clipByValue", (MATRIX, -0.5, 1), lambda x: x.clip(-0.5, 1)),
    Case("math.and_", (MASK, ROW_MASK), np.logical_and),
    Case("math.or_", (MASK, ROW_MASK), np.logical_or),
    Case("math.xor", (WHOLE, DIVISORS), np.bitwise_xor),
    Case("math.not_", (MASK,), np.logical_not),
    Refusal("math.add", (MATRIX, floats(3)), ShapeError, r"'in0' DOUBLE \(3, 4\).*do not broadcast"),
    Refusal("math.mul", (MATRIX, [1, "a"]), DataTypeError, "real numbers"),
    Refusal("math.and_", (MATRIX, MASK), DataTypeError, "integers or BOOL"),
]

FUNCTIONS = [
    *(
        Case(f"math.{name}", (x,), reference)
        for name, x, reference in [
            ("abs", MATRIX, np.abs),
            ("abs", WHOLE, np.abs),
            ("neg", MATRIX, np.negative),
            ("exp", MATRIX, np.exp),
            ("expm1", MATRIX, np.expm1),
            ("log", POSITIVE, np.log),
            ("log1p", POSITIVE, np.log1p),
            ("sin", MATRIX, np.sin),
            ("cos", MATRIX, np.cos),
            ("tan", UNIT, np.tan),
            ("asin", UNIT, np.arcsin),
            ("acos", UNIT, np.arccos),
            ("atan", MATRIX, np.arctan),
            ("sinh", MATRIX, np.sinh),
            ("cosh", MATRIX, np.cosh),
            ("tanh", MATRIX, np.tanh),
            ("asinh", MATRIX, np.arcsinh),
            ("acosh", floats(3, 4, low=1.2, high=4), np.arccosh),
            ("atanh", UNIT, np.arctanh),
            ("erf", MATRIX, special.erf),
            ("erfc", MATRIX, special.erfc),
            ("sqrt", POSITIVE, np.sqrt),
            ("rsqrt", POSITIVE, lambda x: 1 / np.sqrt(x)),
            ("square", MATRIX, np.square),
            ("cube", MATRIX, lambda x: x**3),
            ("cube", WHOLE, lambda x: x**3),
            ("reciprocal", NONZERO, np.reciprocal),
            ("reciprocal", ints(1, -1, 2), np.reciprocal),
            ("sign", MATRIX, np.sign),
            ("sign", WHOLE, np.sign),
            ("floor", MATRIX, np.floor),
            ("ceil", MATRIX, np.ceil),
            ("round", MATRIX, np.round),
            ("isNaN", SPECIAL, np.isnan),
            ("isInfinite", SPECIAL, np.isinf),
            ("isFinite", SPECIAL, np.isfinite),
        ]
    ),
    Case("math.sqrt", (ints(0, 2, 9),), np.sqrt, dtype=FLOAT),
    Case("math.log", (POSITIVE, 2), np.log2),
    Case("math.round", (np.float32([0.5, -2.5, 0.49999997, 2**23 + 1]),), lambda x: np.float32([1, -3, 0, 2**23 + 1])),
    Case("math.step", (MATRIX, 0.5), lambda x: (x > 0.5).astype(float)),
    Refusal("math.exp", (WHOLE,), DataTypeError, "takes floats, not INT"),
    Refusal("math.neg", (MASK,), DataTypeError, "takes numbers, not BOOL"),
]

REDUCTIONS = [
    *(
        Case(f"math.{name}", (x, 0), along(reference, 0))
        for name, x, reference in [
            ("sum", MATRIX, np.sum),
            ("mean", MATRIX, np.mean),
            ("prod", WHOLE, f.product),
            ("norm1", MATRIX, f.norm1),
            ("norm2", MATRIX, f.norm2),
            ("squaredNorm", MATRIX, f.squared_norm),
            ("reduceMax", WHOLE, np.max),
            ("reduceMin", WHOLE, np.min),
            ("normMax", MATRIX, f.largest_magnitude),
            ("asum", WHOLE, f.norm1),
            ("amax", MATRIX, f.largest_magnitude),
            ("reduceAMax", WHOLE, f.largest_magnitude),
            ("amin", MATRIX, f.least_magnitude),
            ("reduceAmin", WHOLE, f.least_magnitude),
            ("amean", MATRIX, f.mean_magnitude),
            ("reduceAmean", COLUMN, f.mean_magnitude),
            ("entropy", fractions(3, 4), f.entropy),
            ("logEntropy", fractions(3, 4), f.log_entropy),
            ("shannonEntropy", fractions(3, 4), f.shannon_entropy),
            ("countNonZero", WHOLE, np.count_nonzero),
            ("countZero", MASK, f.count_zero),
            ("logSumExp", MATRIX, special.logsumexp),
        ]
    ),
    Case("math.logSumExp", (CUBE, 0, -1), along(special.logsumexp, (0, 2), True), keepDims=True),
    Case("math.cosineDistance", (MATRIX, OTHER, 1), along(f.cosine_distance, 1)),
    Case("math.cosineSimilarity", (MATRIX, ROW, -1), along(f.cosine_similarity, 1)),
    Case("math.euclideanDistance", (MATRIX, OTHER, True, False, 0), along(f.euclidean, 0, True)),
    Case("math.euclideanDistance", (MATRIX, floats(2, 4), False, True, 1), distance.cdist),
    Case("math.manhattanDistance", (MATRIX, OTHER), f.manhattan),
    Case("math.jaccardDistance", (POSITIVE, positive(3, 4, seed=1), -1), along(f.jaccard, 1)),
    Case("math.hammingDistance", (WHOLE, abs(WHOLE), 1), along(f.hamming, 1), dtype=FLOAT),
    Refusal("math.euclideanDistance", (CUBE, ROW, 1, 2), ShapeError, "one slice"),
    Refusal("math.logSumExp", (WHOLE,), DataTypeError, "takes floats"),
]

ROWS = [*ARITHMETIC, *FUNCTIONS, *REDUCTIONS]
