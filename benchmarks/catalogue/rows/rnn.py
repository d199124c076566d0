"""`sd.rnn`. PyTorch holds each matrix as [out, in]."""

import torch
import torch.nn.functional as F

from benchmarks.catalogue.table import Row, Sized, normal, weights
from samediff import GRUWeights, LSTMConfiguration, LSTMLayerConfig, LSTMLayerWeights, LSTMWeights, SRUWeights

STEPS, BATCH, UNITS = Sized(4, 32), Sized(2, 32), Sized(8, 128)
SEQUENCE, STATE = normal(STEPS, BATCH, UNITS), normal(BATCH, UNITS)
# A single step is given a larger batch and more units.
CELL_UNITS = Sized(8, 256)
CELL_STATE = normal(Sized(2, 256), CELL_UNITS)


def matrix(rows, columns):
    return weights(rows, columns).permuted(1, 0)


def block_weights(units):
    return LSTMWeights(weights=matrix(2 * units, 4 * units), bias=normal(4 * units))


def gru(x, h, input_weights, state_weights, bias):
    parameters = [input_weights, state_weights, bias, torch.zeros_like(bias)]
    return torch.gru(x, h[None], parameters, True, 1, 0.0, x.requires_grad, False, False)[0]


def gru_cell(x, h, held):
    """PyTorch's cell resets after the product, and gives no gates."""
    r, u = F.linear(torch.cat([x, h], 1), held.ruWeight, held.ruBias).sigmoid().chunk(2, 1)
    c = F.linear(torch.cat([x, r * h], 1), held.cWeight, held.cBias).tanh()
    return r, u, c, torch.lerp(c, h, u)


def lstm(x, input_weights, state_weights, bias):
    zeros = x.new_zeros(1, x.shape[1], state_weights.shape[1])
    parameters = [input_weights, state_weights, bias, torch.zeros_like(bias)]
    return torch.lstm(x, (zeros, zeros), parameters, True, 1, 0.0, x.requires_grad, False, False)[0]


def lstm_block(x, held, _):
    """The blocks i, z, f, o go into PyTorch's order, i, f, z, o."""
    joined, bias = (each.unflatten(0, (4, -1))[[0, 2, 1, 3]].flatten(0, 1) for each in (held.weights, held.bias))
    return lstm(x, *(half.contiguous() for half in joined.chunk(2, 1)), bias)


def lstm_cell(x, c, y, held, _):
    """PyTorch's cell gives no gates."""
    i, z, f, o = F.linear(torch.cat([x, y], 1), held.weights, held.bias).chunk(4, 1)
    i, z, f, o = i.sigmoid(), z.tanh(), f.sigmoid(), o.sigmoid()
    c = torch.addcmul(i * z, f, c)
    h = c.tanh()
    return i, c, f, o, z, h, o * h


def sru_steps(x, c, matrix, bias):
    """On [steps, batch, units], with all but the recurrence out of the loop."""
    z, gates = F.linear(x, matrix).tensor_split([x.shape[-1]], -1)
    f, r = (gates + bias).sigmoid().chunk(2, -1)
    cells = [c := torch.lerp(fresh, c, forget) for fresh, forget in zip(z.unbind(), f.unbind(), strict=True)]
    return torch.lerp(x, torch.stack(cells).tanh(), r)


ROWS = [
    Row("rnn.gru", [SEQUENCE, STATE, matrix(UNITS, 3 * UNITS), matrix(UNITS, 3 * UNITS), normal(3 * UNITS)], gru),
    Row(
        "rnn.gruCell",
        [
            CELL_STATE,
            CELL_STATE,
            GRUWeights(
                ruWeight=matrix(2 * CELL_UNITS, 2 * CELL_UNITS),
                cWeight=matrix(2 * CELL_UNITS, CELL_UNITS),
                ruBias=normal(2 * CELL_UNITS),
                cBias=normal(CELL_UNITS),
            ),
        ],
        gru_cell,
    ),
    Row(
        "rnn.lstmLayer",
        [
            SEQUENCE,
            LSTMLayerWeights(
                weights=matrix(UNITS, 4 * UNITS), rWeights=matrix(UNITS, 4 * UNITS), bias=normal(4 * UNITS)
            ),
            LSTMLayerConfig(),
        ],
        lambda x, held, _: lstm(x, held.weights, held.rWeights, held.bias),
    ),
    Row("rnn.lstmblock", [SEQUENCE, block_weights(UNITS), LSTMConfiguration()], lstm_block),
    Row("rnn.lstmCell", [*[CELL_STATE] * 3, block_weights(CELL_UNITS), LSTMConfiguration()], lstm_cell),
    Row(
        "rnn.sru",
        [normal(BATCH, UNITS, STEPS), STATE, SRUWeights(weights=weights(3 * UNITS, UNITS), bias=normal(2 * UNITS))],
        lambda x, c, held: sru_steps(x.permute(2, 0, 1).contiguous(), c, held.weights, held.bias).permute(1, 2, 0),
    ),
    Row(
        "rnn.sruCell",
        [CELL_STATE, CELL_STATE, SRUWeights(weights=matrix(CELL_UNITS, 3 * CELL_UNITS), bias=normal(2 * CELL_UNITS))],
        lambda x, c, held: sru_steps(x[None], c, held.weights, held.bias)[0],
    ),
]
