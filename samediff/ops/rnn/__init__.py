"""`sd.rnn`."""

from samediff.ops.rnn.configs import (
    GRUWeights,
    LSTMActivations,
    LSTMConfiguration,
    LSTMDataFormat,
    LSTMDirectionMode,
    LSTMLayerConfig,
    LSTMLayerWeights,
    LSTMWeights,
    RnnDataFormat,
    SRUWeights,
)
from samediff.ops.rnn.gated import GatedUnits
from samediff.ops.rnn.lstm import LSTM

__all__ = [
    "GRUWeights",
    "LSTMActivations",
    "LSTMConfiguration",
    "LSTMDataFormat",
    "LSTMDirectionMode",
    "LSTMLayerConfig",
    "LSTMLayerWeights",
    "LSTMWeights",
    "RnnDataFormat",
    "SRUWeights",
]


class SDRNN(LSTM, GatedUnits):
    """Recurrent cells, and the layers that run them over time."""
