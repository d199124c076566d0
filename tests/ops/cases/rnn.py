"""The rows for `sd.rnn`. The references are plain loops."""

import dataclasses
import functools

import numpy as np
from scipy.special import expit

from samediff import (
    ArgumentError,
    DataTypeError,
    GRUWeights,
    LSTMConfiguration,
    LSTMLayerConfig,
    LSTMLayerWeights,
    LSTMWeights,
    OutOfRangeError,
    ShapeError,
    SRUWeights,
)
from tests.ops.cases import rows
from tests.ops.cases.rows import Case, Refusal, ints

floats = functools.partial(rows.floats, low=-1.0, high=1.0)


def _arrays_in(value):
    values = vars(value).values() if dataclasses.is_dataclass(value) else [value]
    return [each for each in values if isinstance(each, np.ndarray)]


class Holding:
    """Makes inputs of the arrays inside a call's weight holders too."""

    def __init__(self, *args, **keywords):
        super().__init__(*args, **keywords)
        self.arrays = [array for each in self.args for array in _arrays_in(each)]

    def __repr__(self):
        def shown(value):
            if not dataclasses.is_dataclass(value):
                return value
            chosen = {name: each for name, each in vars(value).items() if each is not getattr(type(value), name)}
            return rows.Call(type(value).__name__, (), chosen)

        return repr(rows.Call(self.op, [*map(shown, self.args)], self.keywords))

    def arguments(self, sd, inputs):
        remaining = iter(inputs)

        def filled(value):
            if dataclasses.is_dataclass(value):
                return type(value)(*map(filled, vars(value).values()))
            return next(remaining) if isinstance(value, np.ndarray) else value

        return [*map(filled, self.args)]


class Recurrent(Holding, Case):
    """A case whose reference takes the call's own arguments."""

    def expected(self, arrays):
        results = self.reference(*self.arguments(None, arrays))
        return results if isinstance(results, list) else [results]


class Refused(Holding, Refusal):
    """A refusal of a call with weight holders."""


def _gru(x, h, wx, wh, bias):
    outputs = np.zeros((len(x), *h.shape))
    for t in range(len(x)):
        (xr, xu, xc), (hr, hu, hc) = np.split(x[t] @ wx + bias, 3, 1), np.split(h @ wh, 3, 1)
        u = expit(xu + hu)
        outputs[t] = h = u * h + (1 - u) * np.tanh(xc + expit(xr + hr) * hc)
    return outputs


def _gru_cell(x, h, w):
    r, u = np.split(expit(np.hstack([x, h]) @ w.ruWeight + w.ruBias), 2, 1)
    c = np.tanh(np.hstack([x, r * h]) @ w.cWeight + w.cBias)
    return [r, u, c, u * h + (1 - u) * c]


def _sru(x, c, mask, w):
    outputs, (b0, b1) = np.zeros(x.shape), np.split(w.bias, 2)
    for t in range(x.shape[2]):
        now = x[..., t] * mask
        z0, z1, z2 = np.split(now @ w.weights.T, 3, 1)
        f, r = expit(z1 + b0), expit(z2 + b1)
        c = f * c + (1 - f) * z0
        outputs[..., t] = r * np.tanh(c) + (1 - r) * now
    return outputs


def _lstm_cell(x, c, y, w, config):
    i, z, f, o = np.split(np.hstack([x, y]) @ w.weights + w.bias, 4, 1)
    pi, pf, po = (
        (w.inputPeepholeWeights, w.forgetPeepholeWeights, w.outputPeepholeWeights) if config.peepHole else [0] * 3
    )
    i, f, z = expit(i + c * pi), expit(f + c * pf + config.forgetBias), np.tanh(z)
    bound = config.clippingCellValue or np.inf
    c = (i * z + f * c).clip(-bound, bound)
    o = expit(o + c * po)
    return [i, c, f, o, z, np.tanh(c), o * np.tanh(c)]


def _lstm_block(_, x, c, y, w, config):
    outputs = []
    for t in range(x.shape[1]):
        _, c, *_, y = _lstm_cell(x[:, t], c, y, w, config)
        outputs.append(y)
    return np.stack(outputs, 1)


def _direction(x, c, h, lengths, w, r, peepholes, bias, backwards, acts=(expit, np.tanh, np.tanh)):
    """The sequence, the last h and the last c, an example at a time."""
    (gate, squash, emit), (pi, pf, po) = acts, np.split(peepholes, 3)
    sequence, c, h = np.zeros((len(x), *h.shape)), c.copy(), h.copy()
    for b, length in enumerate(lengths):
        for t in range(length)[:: -1 if backwards else 1]:
            i, f, g, o = np.split(x[t, b] @ w + h[b] @ r + bias, 4)
            c[b] = gate(f + c[b] * pf) * c[b] + gate(i + c[b] * pi) * squash(g)
            sequence[t, b] = h[b] = gate(o + c[b] * po) * emit(c[b])
    return [sequence, h, c]


def _both(x, c, h, lengths, w, config):
    runs = [_direction(x, c[d], h[d], lengths, *(each[d] for each in vars(w).values()), d) for d in (0, 1)]
    sequence, h, c = map(np.stack, zip(*runs, strict=True))
    return [sequence.swapaxes(0, 1), h, c]


def _plain(*acts):
    def reference(x, w, config):
        zeros, lengths = np.zeros((2, 2)), [len(x)] * 2
        return _direction(x, zeros, zeros, lengths, w.weights, w.rWeights, np.zeros(6), 0, False, acts)[0]

    return reference


X, C, H = floats(3, 2, 1), floats(2, 2), floats(2, 2, seed=1)
GRU = floats(1, 6), floats(2, 6), floats(6)
BLOCK = LSTMWeights(floats(3, 8), floats(2), floats(2, seed=1), floats(2, seed=2), floats(8))
LAYER, SRU = LSTMLayerWeights(floats(1, 8), floats(2, 8)), SRUWeights(floats(6, 2), floats(4))
PAIR = LSTMLayerWeights(floats(2, 1, 4), floats(2, 1, 4, seed=1), floats(2, 3), floats(2, 4))
ALL = {"retLastH": True, "retLastC": True}

ROWS = [
    Recurrent("rnn.gru", (X, H, *GRU), _gru),
    Recurrent("rnn.gru", (X[:0], H, *GRU), _gru),
    Recurrent("rnn.gruCell", (X[0], H, GRUWeights(floats(3, 4), floats(3, 2), floats(4), floats(2))), _gru_cell),
    Recurrent("rnn.sru", (floats(2, 2, 3), C, H, SRU), _sru),
    Recurrent(
        "rnn.sruCell",
        (H, C, SRUWeights(floats(2, 6), floats(4))),
        lambda x, c, w: _sru(x[..., None], c, 1, SRUWeights(w.weights.T, w.bias))[..., 0],
    ),
    Recurrent("rnn.lstmCell", (X[0], C, H, BLOCK, LSTMConfiguration(True, "TNS", 0.5, 0.4)), _lstm_cell),
    Recurrent("rnn.lstmblock", (3, floats(2, 3, 1), C, H, BLOCK, LSTMConfiguration(dataFormat="NTS")), _lstm_block),
    Recurrent(
        "rnn.lstmLayer",
        (
            floats(3, 3, 1),
            floats(2, 3, 1),
            floats(2, 3, 1, seed=1),
            ints(2, 0, 3),
            PAIR,
            LSTMLayerConfig("T2NS", "BIDIR_EXTRA_DIM", **ALL),
        ),
        _both,
    ),
    Recurrent(
        "rnn.lstmLayer",
        (
            X,
            LAYER,
            LSTMLayerConfig(gateAct="AFFINE", gateBeta=0.5, cellAct="SCALED_TAHN", cellAlpha=2, outAct="LEAKY_RELU"),
        ),
        _plain(lambda x: x + 0.5, lambda x: 2 * np.tanh(x), lambda x: np.maximum(x, 0.01 * x)),
    ),
    Refused("rnn.gru", (X[0], H, *GRU), ShapeError, "time, batch, features"),
    Refused("rnn.gru", (X, floats(3, 2), *GRU), ShapeError, "hLast"),
    Refused("rnn.gruCell", (X[0], H, SRU), ArgumentError, "expected GRUWeights"),
    Refused("rnn.sruCell", (H, C, SRU), ShapeError, "weights"),
    Refused("rnn.lstmCell", (H, C, H, BLOCK), ShapeError, "weights"),
    Refused(
        "rnn.lstmCell", (X[0], C, H, LSTMWeights(BLOCK.weights), LSTMConfiguration(True)), ArgumentError, "Peephole"
    ),
    Refused("rnn.lstmblock", (X, 3, C, H, BLOCK), DataTypeError, "before x"),
    Refused("rnn.lstmLayer", (X, LSTMLayerWeights(LAYER.weights)), ArgumentError, "rWeights is missing"),
    Refused("rnn.lstmLayer", (X, LAYER, LSTMLayerConfig(directionMode="BIDIR_SUM")), ShapeError, "2, n, 4n"),
    Refused("rnn.lstmLayer", (X, LAYER, LSTMLayerConfig("T2NS")), ArgumentError, "BIDIR_EXTRA_DIM"),
    Refused("rnn.lstmLayer", (X, LAYER, LSTMLayerConfig(retFullSequence=False)), ArgumentError, "must enable"),
    Refused("rnn.lstmLayer", (X, C, H, floats(2), LAYER), DataTypeError, "integers"),
    Refused("rnn.lstmLayer", (X, C, H, ints(1, 4), LAYER), OutOfRangeError, "length 4", late=True),
]
