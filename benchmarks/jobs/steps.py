"""Jobs that time one training step in float32: both passes, Adam's update, and the loss returned to Python."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod

import numpy as np

from benchmarks.jobs.job import Job, Resize
from benchmarks.ops import Ops, Tensor

CLASSES = 10


def layer(random: np.random.Generator, *shape: int) -> list[np.ndarray]:
    """Weights whose last axis is the outputs, and their bias."""
    weights = random.standard_normal(shape, np.float32) * prod(shape[:-1]) ** -0.5
    return [weights, 0.1 * random.standard_normal(shape[-1], np.float32)]


def layers(random: np.random.Generator, *widths: int) -> list[np.ndarray]:
    return [array for shape in pairwise(widths) for array in layer(random, *shape)]


def examples(random: np.random.Generator, batch: int, *shape: int) -> list[np.ndarray]:
    """Features and one-hot labels."""
    labels = np.eye(CLASSES, dtype=np.float32)[random.integers(CLASSES, size=batch)]
    return [random.standard_normal((batch, *shape), np.float32), labels]


def dense(ops: Ops, x: Tensor, parameters: Sequence[Tensor], activation: Callable[[Tensor], Tensor]) -> Tensor:
    """Linear layers with the activation between them."""
    for index in range(0, len(parameters), 2):
        x = ops.linear(activation(x) if index else x, *parameters[index : index + 2])
    return x


def dashed(*widths: int) -> str:
    return "-".join(map(str, widths))


def pinn(random: np.random.Generator, resize: Resize) -> Job:
    """A tanh network fitted to Poisson's equation by its second derivative."""
    count, widths = resize(256), (1, resize(32), resize(32), resize(32), 1)

    def loss(ops: Ops, *arguments: Tensor) -> Tensor:
        *parameters, points, source = arguments
        curvature = ops.second_derivative(lambda x: dense(ops, x, parameters, ops.tanh), points)
        return ops.mean((curvature + source) ** 2)

    points = random.uniform(-1, 1, (count, 1)).astype(np.float32)
    data = [points, np.pi**2 * np.sin(np.pi * points)]
    return Job(f"{dashed(*widths)}, {count} points", loss, layers(random, *widths), data, trains=True)


def mlp(listed_batch: int, *listed_widths: int) -> Callable[[np.random.Generator, Resize], Job]:
    """A relu classifier."""

    def loss(ops: Ops, *arguments: Tensor) -> Tensor:
        *parameters, features, labels = arguments
        return ops.cross_entropy(dense(ops, features, parameters, ops.relu), labels)

    def make(random: np.random.Generator, resize: Resize) -> Job:
        batch, widths = resize(listed_batch), (*map(resize, listed_widths), CLASSES)
        data = examples(random, batch, widths[0])
        return Job(f"{dashed(*widths)}, batch {batch}", loss, layers(random, *widths), data, trains=True)

    return make


def lenet(random: np.random.Generator, resize: Resize) -> Job:
    """Two 5 x 5 convolutions, each with relu and a 2 x 2 max pool, then two dense layers."""
    batch, first, second, hidden = resize(64), resize(20), resize(50), resize(500)
    side = 16 + resize(12)  # 16 is the least that leaves a pixel.
    flat = (((side - 4) // 2 - 4) // 2) ** 2 * second

    def loss(ops: Ops, *arguments: Tensor) -> Tensor:
        *parameters, x, labels = arguments
        for index in (0, 2):
            x = ops.max_pool(ops.relu(ops.convolution(x, *parameters[index : index + 2])))
        return ops.cross_entropy(dense(ops, ops.reshape(x, -1, flat), parameters[4:], ops.relu), labels)

    filters = layer(random, 5, 5, 1, first) + layer(random, 5, 5, first, second)
    parameters = filters + layers(random, flat, hidden, CLASSES)
    size = f"{side} x {side}, {dashed(first, second, hidden)}, batch {batch}"
    return Job(size, loss, parameters, examples(random, batch, side, side, 1), trains=True)


def lstm(random: np.random.Generator, resize: Resize) -> Job:
    """A classifier on the last hidden state of an LSTM."""
    steps, batch, features, width = resize(50), resize(32), resize(64), resize(128)

    def loss(ops: Ops, *arguments: Tensor) -> Tensor:
        inward, bias, recurrent, *head, x, labels = arguments
        return ops.cross_entropy(ops.linear(ops.lstm(x, inward, recurrent, bias, steps, width), *head), labels)

    recurrent, _ = layer(random, width, 4 * width)
    parameters = [*layer(random, features, 4 * width), recurrent, *layer(random, width, CLASSES)]
    size = f"{steps} steps, {dashed(features, width)}, batch {batch}"
    return Job(size, loss, parameters, examples(random, batch, steps, features), trains=True)


def transformer(random: np.random.Generator, resize: Resize) -> Job:
    """Two pre-norm encoder layers on embedded tokens, and a classifier on their mean."""
    batch, tokens, heads, features = resize(16), resize(64), resize(4), resize(32)
    width = heads * features

    def encode(ops: Ops, x: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        projected = ops.split(ops.linear(ops.layer_norm(x, *parameters[:2]), *parameters[2:4]), 3)
        by_head = [ops.permute(ops.reshape(each, -1, tokens, heads, features), 0, 2, 1, 3) for each in projected]
        attended = ops.reshape(ops.permute(ops.attention(*by_head, features), 0, 2, 1, 3), -1, tokens, width)
        x = x + ops.linear(attended, *parameters[4:6])
        return x + dense(ops, ops.layer_norm(x, *parameters[6:8]), parameters[8:], ops.gelu)

    def loss(ops: Ops, *arguments: Tensor) -> Tensor:
        *parameters, x, labels = arguments
        x = encode(ops, encode(ops, x, parameters[:12]), parameters[12:24])
        return ops.cross_entropy(ops.linear(ops.mean(x, 1), *parameters[24:]), labels)

    def encoder() -> list[np.ndarray]:
        norm = [np.ones(width, np.float32), np.zeros(width, np.float32)]
        attention = layer(random, width, 3 * width) + layer(random, width, width)
        return norm + attention + norm + layers(random, width, 4 * width, width)

    parameters = encoder() + encoder() + layer(random, width, CLASSES)
    size = f"width {width}, {heads} heads, {batch} x {tokens} tokens"
    return Job(size, loss, parameters, examples(random, batch, tokens, width), trains=True)
