"""Train an LSTM to predict the next character of Python's language reference, and let it write.

The text is the one that `help()` shows. Writing is one `scan`, which feeds each drawn character back in.

Usage: python examples/char_lstm.py [epochs]
"""

import sys
from pydoc_data.topics import topics

import numpy as np

from samediff import (
    Adam,
    DataType,
    Evaluation,
    LSTMLayerConfig,
    LSTMLayerWeights,
    SameDiff,
    SDVariable,
    TrainingConfig,
    XavierInitScheme,
)

CHARACTERS = 200_000
WINDOW = 40
EMBEDDING = 32
UNITS = 128
TEMPERATURE = 0.6


class Model:
    """The weights, which training and writing share."""

    def __init__(self, sd: SameDiff, alphabet: int) -> None:
        def matrix(name: str, *shape: int) -> SDVariable:
            return sd.var(name, XavierInitScheme(), DataType.FLOAT, *shape)

        self.sd = sd
        self.embedding = matrix("embedding", alphabet, EMBEDDING)
        self.lstm = LSTMLayerWeights(
            weights=matrix("lstm/input", EMBEDDING, 4 * UNITS),
            rWeights=matrix("lstm/recurrent", UNITS, 4 * UNITS),
            bias=sd.var("lstm/bias", DataType.FLOAT, 4 * UNITS),
        )
        self.output = matrix("output/weights", UNITS, alphabet)
        self.bias = sd.var("output/bias", DataType.FLOAT, alphabet)

    def __call__(self, tokens: SDVariable, c: SDVariable | None = None, h: SDVariable | None = None) -> tuple:
        """The logits after each of `tokens` [batch, time], and the last states."""
        config = LSTMLayerConfig(lstmdataformat="NTS", retLastH=True, retLastC=True)
        sequence, h, c = self.sd.rnn.lstmLayer(self.embedding[tokens], c, h, None, self.lstm, config)
        return sequence @ self.output + self.bias, c, h

    def write(self, prompt: SDVariable, length: int) -> SDVariable:
        """`length` characters that go on from `prompt` [batch, time], as [length, batch]."""

        def step(sd: SameDiff, carries: list, _: list) -> tuple[list, list]:
            logits, c, h = carries
            token = sd.random.categorical(logits / TEMPERATURE)
            return list(self(token, c, h)), [token[:, 0]]

        logits, c, h = self(prompt)
        _, (written,) = self.sd.scan(step, [logits[:, -1, None], c, h], length=length)
        return written


def main(epochs: int = 4) -> None:
    # Some topics repeat others, which would put held-out text in the training set.
    paragraphs = dict.fromkeys(" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n"))
    prose = " ".join(paragraph for paragraph in paragraphs if paragraph.isascii() and paragraph.endswith("."))
    alphabet, codes = np.unique(list(prose[:CHARACTERS]), return_inverse=True)
    windows = np.lib.stride_tricks.sliding_window_view(codes, WINDOW + 1)[::WINDOW]
    parts = np.split(np.random.default_rng(0).permutation(windows), [len(windows) // 10])
    test, train = ({"tokens": part[:, :-1], "targets": part[:, 1:]} for part in parts)

    sd = SameDiff.create(seed=0)
    tokens = sd.placeHolder("tokens", DataType.LONG, "batch", "time")
    targets = sd.placeHolder("targets", DataType.LONG, "batch", "time")
    model = Model(sd, len(alphabet))
    logits, _, _ = model(tokens)
    sd.loss.sparseSoftmaxCrossEntropy(logits, targets).mean(name="loss").markAsLoss()

    sd.setTrainingConfig(TrainingConfig(updater=Adam(1e-2)))
    history = sd.fit(train, epochs=epochs, batchSize=32)
    evaluation = sd.evaluate(test, logits, Evaluation(axis=-1), labels=targets, batchSize=128)

    followers = np.zeros((len(alphabet), len(alphabet)))
    np.add.at(followers, (train["tokens"], train["targets"]), 1)
    baseline = np.mean(followers.argmax(1)[test["tokens"]] == test["targets"])
    prompt = "The value of "
    written = model.write(tokens, 200).eval({tokens: [np.searchsorted(alphabet, list(prompt))]})

    print(f"training loss: {history.lossCurve().lastMeanLoss('loss'):.3f} after {epochs} epochs")
    print(f"held-out accuracy: {evaluation.accuracy():.1%}")
    print(f"accuracy from the last character alone: {baseline:.1%}")
    print(f"sample: {prompt}{''.join(alphabet[written[:, 0]])}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
