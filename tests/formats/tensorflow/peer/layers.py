"""Keras models with random weights. Each entry of `CASES` makes a `Recording`."""

import keras
import numpy as np
from keras import layers

from tests.formats.tensorflow.peer.recording import normal, of_function, whole

CASES = {}


def randomised(model):
    """With biases, gains and statistics that are not their first 0 or 1, which would hide mistakes."""
    for weight in model.weights:
        if weight.name in ("bias", "beta", "gamma", "alpha", "moving_mean", "moving_variance"):
            noise = normal(*weight.shape) / 20
            weight.assign(weight * np.exp(noise) if weight.name == "moving_variance" else weight + noise)
    return model


def stack(name, make, x, **options):
    def record():
        keras.utils.set_random_seed(0)
        model = keras.Sequential(make())
        model(x)
        return of_function(randomised(model), x, **options)

    CASES[name] = record


class TransformerBlock(layers.Layer):
    def __init__(self, width, heads):
        super().__init__()
        self.attention, self.norms = (
            layers.MultiHeadAttention(heads, width // heads),
            [layers.LayerNormalization() for _ in "12"],
        )
        self.inner, self.outer, self.dropout = layers.Dense(4 * width, "gelu"), layers.Dense(width), layers.Dropout(0.1)

    def build(self, shape):
        pass

    def call(self, x):
        x = self.norms[0](x + self.dropout(self.attention(x, x, use_causal_mask=True)))
        return self.norms[1](x + self.outer(self.inner(x)))


def _convolutional():
    return [
        layers.Rescaling(0.5, 0.1),
        layers.ZeroPadding2D(1),
        layers.Conv2D(4, 3, 2, activation="relu6"),
        layers.BatchNormalization(),
        layers.SeparableConv2D(4, 3, padding="same", dilation_rate=2, activation="hard_silu"),
        layers.UpSampling2D(),
        layers.MaxPooling2D(3, 2),
        layers.Conv2DTranspose(4, 3, 2, padding="same"),
        layers.GroupNormalization(2),
        layers.Cropping2D(1),
        layers.AveragePooling2D(2),
        layers.GlobalAveragePooling2D(),
        layers.Dense(3, "softmax"),
    ]


sequences, tokens = normal(2, 5, 3), whole([3, 1, 4, 0, 0], [2, 2, 5, 1, 6])
stack(
    "dense",
    lambda: [layers.Flatten(), layers.Dense(4), layers.PReLU(), layers.Dropout(0.5), layers.Dense(2)],
    sequences,
)
stack("convolutional", _convolutional, normal(2, 9, 8, 3), tolerance=1e-4)
stack(
    "causal",
    lambda: [layers.Conv1D(4, 2, padding="causal", dilation_rate=2), layers.GlobalMaxPooling1D()],
    sequences,
    unknown=2,
)
stack("lstm", lambda: [layers.LSTM(4, return_sequences=True), layers.LSTM(3), layers.Dense(2)], sequences, unknown=2)
stack("lstm_functional", lambda: [layers.LSTM(4, return_sequences=True)], sequences, unknown=2, frames=False)
stack("gru", lambda: [layers.Bidirectional(layers.GRU(3, return_sequences=True)), layers.SimpleRNN(2)], sequences)
stack(
    "masked_lstm",
    lambda: [layers.Embedding(7, 3, mask_zero=True), layers.LSTM(3, return_sequences=True)],
    tokens,
    unknown=2,
)
stack(
    "masked_gru",
    lambda: [layers.Masking(), layers.GRU(3, go_backwards=True)],
    sequences * (tokens > 0)[..., None],
    frames=False,
)
stack(
    "distributed",
    lambda: [layers.TimeDistributed(layers.Dense(2)), layers.Permute((2, 1)), layers.UnitNormalization()],
    sequences,
)
stack("convolutional_lstm", lambda: [layers.ConvLSTM1D(2, 2, padding="same")], normal(2, 3, 4, 2))
stack("transformer", lambda: [TransformerBlock(8, 2)], normal(2, 5, 8), unknown=2)
