"""Train a small GPT on lines such as `fbead>daebf...`, then sample new ones with a key-value cache.

The cache is variables of the graph. Each call of the cached sampler reads one token, and patches one position of
each variable in place. The plain sampler reads the whole prefix again, and must draw the same lines.

Usage: python examples/gpt.py [epochs]
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from samediff import Adam, DataType, SameDiff, SDVariable, TrainingConfig, XavierInitScheme

LETTERS = "abcdefgh"
ALPHABET = LETTERS + ">."
LONGEST = 6
CONTEXT = 2 * LONGEST + 2
LAYERS, HEADS, WIDTH = 2, 4, 64
SAMPLES = 100
TEMPERATURE = 0.7


def line(word: str) -> str:
    return f"{word}>{word[::-1]}".ljust(CONTEXT, ".")


def gpt(sd: SameDiff, tokens: SDVariable, positions: SDVariable, attend: Callable) -> SDVariable:
    """Logits for the token after each of `tokens` [batch, time]. A second call shares the weights of the first."""

    def weights(name: str, *shape: int) -> SDVariable:
        if not sd.hasVariable(name):
            sd.var(name, XavierInitScheme(), DataType.FLOAT, *shape)
        return sd.getVariable(name)

    def dense(name: str, x: SDVariable, width: int) -> SDVariable:
        return x @ weights(name, x.getShape()[2], width)

    def norm(x: SDVariable) -> SDVariable:
        return sd.nn.layerNorm(x, np.ones(WIDTH, np.float32), epsilon=1e-5)

    batch, time = tokens.getShape()
    x = weights("token", len(ALPHABET), WIDTH)[tokens] + weights("position", CONTEXT, WIDTH)[positions]
    for layer in range(LAYERS):
        projected = dense(f"{layer}/qkv", norm(x), 3 * WIDTH).reshape(batch, time, 3, HEADS, WIDTH // HEADS)
        attended = attend(*sd.unstack(projected.permute(2, 0, 3, 1, 4), 0))
        x = x + dense(f"{layer}/mix", attended.permute(0, 2, 1, 3).reshape(batch, time, WIDTH), WIDTH)
        x = x + dense(f"{layer}/down", sd.nn.gelu(dense(f"{layer}/up", norm(x), 2 * WIDTH)), WIDTH)
    return dense("output", norm(x), len(ALPHABET))


def cached_step(sd: SameDiff) -> Callable:
    """A function from the newest tokens [SAMPLES, 1] and their position to the next logits."""
    token = sd.placeHolder("newest", DataType.LONG, SAMPLES, 1)
    position = sd.placeHolder("now", DataType.LONG)
    updates = {}

    def remembered(new: SDVariable) -> SDVariable:
        # As a constant it can be assigned, but no later `fit` takes it for a weight.
        cache = sd.constant(f"cache/{len(updates)}", np.zeros((SAMPLES, HEADS, CONTEXT, WIDTH // HEADS), np.float32))
        updates[cache] = cache.at[:, :, position].set(new[:, :, 0])
        return updates[cache]

    def attend(queries: SDVariable, keys: SDVariable, values: SDVariable) -> SDVariable:
        # The mask hides later positions, so the cache needs no clearing between runs.
        seen = sd.range(CONTEXT) <= position
        return sd.nn.scaledDotProductAttention(queries, remembered(keys), remembered(values), seen)

    logits = gpt(sd, token, position, attend)
    return sd.function([token, position], logits[:, 0], updates=updates)


def sample(next_logits: Callable) -> tuple[list[str], np.ndarray]:
    """Lines drawn from the model, always with the same noise, and the logits behind them."""
    random = np.random.default_rng(0)
    tokens, logits = np.full((SAMPLES, 1), ALPHABET.index(".")), []
    for _ in range(CONTEXT):
        logits.append(next_logits(tokens))
        tokens = np.c_[tokens, (logits[-1] / TEMPERATURE + random.gumbel(size=logits[-1].shape)).argmax(1)]
    return ["".join(ALPHABET[code] for code in row[1:]) for row in tokens], np.array(logits)


def main(epochs: int = 5) -> None:
    random = np.random.default_rng(0)
    lines = [line("".join(random.choice(list(LETTERS), size))) for size in random.integers(4, LONGEST + 1, 4000)]
    codes = np.array([[ALPHABET.index(character) for character in "." + text] for text in lines])

    sd = SameDiff.create(seed=0)
    tokens = sd.placeHolder("tokens", DataType.LONG, "batch", "time")
    targets = sd.placeHolder("targets", DataType.LONG, "batch", "time")
    logits = gpt(sd, tokens, sd.range(tokens.getShape()[1]), partial(sd.nn.scaledDotProductAttention, causal=True))
    sd.loss.sparseSoftmaxCrossEntropy(logits, targets).mean(name="loss").markAsLoss()

    sd.setTrainingConfig(TrainingConfig(updater=Adam(2e-3)))
    history = sd.fit({"tokens": codes[:, :-1], "targets": codes[:, 1:]}, epochs=epochs, batchSize=32)

    step = cached_step(sd)
    cached, cached_logits = sample(lambda prefix: step(prefix[:, -1:], prefix.shape[1] - 1))
    plain, plain_logits = sample(sd.function([tokens], logits[:, -1]))
    np.testing.assert_allclose(cached_logits, plain_logits, atol=1e-3)

    print(f"training loss: {history.lossCurve().lastMeanLoss('loss'):.3f} after {epochs} epochs")
    print("samples:", *cached[:5])
    print(f"well formed: {np.mean([text == line(text.split('>')[0]) for text in cached]):.0%}")
    print(f"not in the training set: {np.mean([text not in lines for text in cached]):.0%}")
    print(f"the same without the cache: {np.mean(np.equal(cached, plain)):.0%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
