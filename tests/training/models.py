"""A small model with data, for the tests of training."""

import numpy as np

from samediff import Adam, TrainingConfig, XavierInitScheme

_random = np.random.default_rng(0)
DATA = {"x": _random.normal(size=(21, 3)), "y": _random.normal(size=(21, 2))}


def regression(sd, config=None, dropout=False, rows="batch"):
    x, y = sd.placeHolder("x", "float64", rows, 3), sd.placeHolder("y", "float64", rows, 2)
    x = sd.nn.dropout(x, 0.8) if dropout else x
    out = (x @ sd.var("w", XavierInitScheme(), "float64", 3, 2) + sd.var("b", "float64", 2)).rename("out")
    sd.loss.meanSquaredError(y, out, name="loss")
    sd.setTrainingConfig(config or TrainingConfig(Adam(0.1)))
    return sd


def rows(start, stop):
    return {name: array[start:stop] for name, array in DATA.items()}


def assert_same(one, other, tolerance=0):
    theirs = other if isinstance(other, dict) else other.getWeights()
    for name, array in one.getWeights().items():
        np.testing.assert_allclose(array, theirs[name], rtol=tolerance, atol=tolerance)
