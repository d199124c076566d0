"""The rows for `sd.nn`."""

import numpy as np
from scipy import special, stats

from samediff import ArgumentError, OutOfRangeError, ShapeError
from tests.ops.cases.rows import CUBE, MATRIX, ROW, Case, Refusal, floats

WIDE, WEIGHTS, BIAS = floats(3, 4, low=-8, high=8), floats(4, 2), floats(2, seed=1)


def _standardised(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


ROWS = [
    *(
        Case(f"nn.{name}", (WIDE,), reference)
        for name, reference in {
            "tanh": np.tanh,
            "relu": lambda x: np.maximum(x, 0),
            "relu6": lambda x: x.clip(0, 6),
            "leakyRelu": lambda x: np.where(x < 0, 0.01 * x, x),
            "sigmoid": special.expit,
            "softplus": lambda x: np.logaddexp(x, 0),
            "logSigmoid": special.log_expit,
            "softsign": lambda x: x / (1 + abs(x)),
            "swish": lambda x: x * special.expit(x),
            "gelu": lambda x: x * special.expit(1.702 * x),
            "preciseGelu": lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2,
            "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
            "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
            "hardSigmoid": lambda x: (0.2 * x + 0.5).clip(0, 1),
            "hardTanh": lambda x: x.clip(-1, 1),
            "softmax": lambda x: special.softmax(x, -1),
            "logSoftmax": lambda x: special.log_softmax(x, -1),
        }.items()
    ),
    Case("nn.relu", (WIDE, 2), lambda x: np.maximum(x, 2)),
    Case("nn.relu6", (WIDE, -3), lambda x: x.clip(-3, 6)),
    Case("nn.leakyRelu", (WIDE, 0.3), lambda x: np.where(x < 0, 0.3 * x, x)),
    Case("nn.softmax", (CUBE, 1), lambda x: special.softmax(x, 1)),
    Case("nn.logSoftmax", (CUBE,), lambda x: special.log_softmax(x, 0), dimension=0),
    Case("nn.biasAdd", (CUBE, ROW), np.add),
    Case("nn.biasAdd", (CUBE, floats(3), True), lambda x, bias: x + bias[:, None]),
    Case("nn.linear", (MATRIX, WEIGHTS, BIAS), lambda x, w, b: x @ w + b),
    Case("nn.reluLayer", (MATRIX, WEIGHTS, BIAS), lambda x, w, b: np.maximum(x @ w + b, 0)),
    Case("nn.layerNorm", (MATRIX, ROW), lambda x, gain: stats.zscore(x, -1) * gain),
    Case(
        "nn.layerNorm",
        (CUBE, floats(3), floats(3, seed=1), True, 1, 2),
        lambda x, gain, bias: _standardised(x, (1, 2), 0.1) * gain[:, None] + bias[:, None],
        epsilon=0.1,
    ),
    Case("nn.layerNorm", (MATRIX, ROW, [0, 0, 1, 2], 0), lambda x, gain: stats.zscore(x, 0) * gain + [0, 0, 1, 2]),
    Case("nn.dropout", (MATRIX, 0.5), lambda x: x),
    Case("nn.dropoutInverted", (MATRIX,), lambda x: x, rate=0.25),
    Refusal("nn.softmax", (MATRIX, 2), OutOfRangeError, "axis 2"),
    Refusal("nn.softmax", (MATRIX, True), ArgumentError, "expected an integer"),
    Refusal("nn.biasAdd", (MATRIX, BIAS), ShapeError, "must be equal"),
    Refusal("nn.linear", (MATRIX, MATRIX, ROW), ShapeError, "inner sizes"),
    Refusal("nn.layerNorm", (MATRIX, BIAS), ShapeError, "must be equal"),
    Refusal("nn.dropout", (MATRIX,), ArgumentError, "either"),
    Refusal("nn.dropout", (MATRIX, 1.5), ArgumentError, "between 0 and 1"),
]
