"""The rows for `sd.random`."""

import numpy as np
from scipy import stats

from samediff import DataTypeError, ShapeError
from tests.ops.cases.rows import DOUBLE, FLOAT, INT, ROW, Draw, Refusal

SHAPE = (100, 200)

ROWS = [
    Draw("random.uniform", (-1, 3, FLOAT, *SHAPE), stats.uniform(-1, 4), SHAPE, FLOAT),
    Draw("random.uniform", (np.array(2.0), 3, DOUBLE, SHAPE), stats.uniform(2, 1), SHAPE, DOUBLE),
    Draw("random.normal", (1, 2, FLOAT, *SHAPE), stats.norm(1, 2), SHAPE, FLOAT),
    Draw("random.normal", (0, np.array(0.5), DOUBLE, SHAPE), stats.norm(0, 0.5), SHAPE, DOUBLE),
    Draw("random.bernoulli", (0.3, FLOAT, *SHAPE), stats.bernoulli(0.3), SHAPE, FLOAT),
    Refusal("random.uniform", (0, 1, INT, 3), DataTypeError, "floats, not INT"),
    Refusal("random.normal", (0, 1, FLOAT, -3), ShapeError, "negative"),
    Refusal("random.normal", (ROW, 1, FLOAT, 3), ShapeError, "does not broadcast"),
]
