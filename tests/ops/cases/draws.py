"""The rows for `sd.random`."""

import numpy as np
from scipy import stats

from samediff import ArgumentError, DataTypeError, ShapeError
from tests.ops.cases.rows import DOUBLE, FLOAT, INT, LONG, ROW, Draw, Refusal

SHAPE = (100, 200)
CHANCES = np.array([0.1, 0, 0.45, 0.05, 0.4])
LOGITS = np.log(CHANCES, out=np.full(5, -np.inf), where=CHANCES > 0) + 900
CLASSES = stats.rv_discrete(values=(range(5), CHANCES))

ROWS = [
    Draw("random.uniform", (-1, 3, FLOAT, *SHAPE), stats.uniform(-1, 4), SHAPE, FLOAT),
    Draw("random.uniform", (np.array(2.0), 3, DOUBLE, SHAPE), stats.uniform(2, 1), SHAPE, DOUBLE),
    Draw("random.normal", (1, 2, FLOAT, *SHAPE), stats.norm(1, 2), SHAPE, FLOAT),
    Draw("random.normal", (0, np.array(0.5), DOUBLE, SHAPE), stats.norm(0, 0.5), SHAPE, DOUBLE),
    Draw("random.bernoulli", (0.3, FLOAT, *SHAPE), stats.bernoulli(0.3), SHAPE, FLOAT),
    Draw("random.logNormal", (1, 0.5, FLOAT, *SHAPE), stats.lognorm(0.5, scale=np.e), SHAPE, FLOAT),
    Draw("random.normalTruncated", (1, 3, FLOAT, *SHAPE), stats.truncnorm(-2, 2, 1, 3), SHAPE, FLOAT),
    Draw("random.normalTruncated", (np.array(0.0), 1, DOUBLE, SHAPE), stats.truncnorm(-2, 2), SHAPE, DOUBLE),
    Draw("random.exponential", (np.array(4.0), FLOAT, *SHAPE), stats.expon(0, 0.25), SHAPE, FLOAT),
    *(
        Draw("random.binomial", (np.array(n), np.array(p), dtype, *SHAPE), stats.binom(n, p), SHAPE, dtype)
        for n, p, dtype in [(7, 0.3, FLOAT), (10**9, 9e-9, DOUBLE), (25, 0.6, INT), (10**12, 0.4, DOUBLE)]
    ),
    Draw("random.categorical", (np.tile(LOGITS, (*SHAPE, 1)),), CLASSES, SHAPE, LONG),
    Draw("random.categorical", (LOGITS, 20000), CLASSES, (20000,), LONG),
    Refusal("random.exponential", (0, FLOAT, 3), ArgumentError, "above 0"),
    Refusal("random.bernoulli", (1.5, FLOAT, 3), ArgumentError, "from 0 to 1"),
    Refusal("random.binomial", (2.5, 0.5, FLOAT, 3), ArgumentError, "whole number"),
    Refusal("random.normalTruncated", (0, -1, FLOAT, 3), ArgumentError, "stddev"),
    Refusal("random.categorical", (np.zeros((2, 0)),), ShapeError, "0 elements"),
    Refusal("random.categorical", (np.full((2, 3), -np.inf),), ArgumentError, "needs a finite one", late=True),
    Refusal("random.uniform", (0, 1, INT, 3), DataTypeError, "floats, not INT"),
    Refusal("random.normal", (0, 1, FLOAT, -3), ShapeError, "negative"),
    Refusal("random.normal", (ROW, 1, FLOAT, 3), ShapeError, "does not broadcast"),
]
