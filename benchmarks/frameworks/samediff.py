"""Runs a job in samediff, through its public API alone.

To profile one: `sd, call = build(make_job("lenet"))`, and `call()` makes a step.
"""

from functools import partial

import numpy as np

from benchmarks.frameworks import Call
from benchmarks.jobs import Job
from benchmarks.ops import EPSILON, Ops
from samediff import Adam, Conv2DConfig, Pooling2DConfig, SameDiff, TrainingConfig


class SameDiffOps(Ops):
    def __init__(self, sd: SameDiff) -> None:
        self.sd = sd

    def exp(self, x):
        return self.sd.math.exp(x)

    def softplus(self, x):
        return self.sd.nn.softplus(x)

    def minimum(self, x, limit):
        return self.sd.scalarMin(x, limit)

    def sum(self, x, axis=None):
        return self.sd.sum(x) if axis is None else self.sd.sum(x, axis)

    def logsumexp(self, x, axis):
        return self.sd.math.logSumExp(x, axis)

    def std(self, x, axis):
        return self.sd.standardDeviation(x, True, axis)

    def squared_norm(self, x, axis):
        return self.sd.squaredNorm(x, axis)

    def dot(self, x, y, axis):
        return self.sd.dot(x, y, axis)

    def stack(self, *values):
        return self.sd.stack(0, *values)

    def scan(self, body, carries, sequences, length):
        def step(sd, carries, slices):
            return body(SameDiffOps(sd), carries, slices)

        return self.sd.scan(step, carries, sequences, length=length)

    def tanh(self, x):
        return self.sd.math.tanh(x)

    def sigmoid(self, x):
        return self.sd.nn.sigmoid(x)

    def relu(self, x):
        return self.sd.nn.relu(x)

    def gelu(self, x):
        return self.sd.nn.exactGelu(x)

    def mean(self, x, axis=None):
        return self.sd.mean(x) if axis is None else self.sd.mean(x, axis)

    def permute(self, x, *axes):
        return self.sd.permute(x, *axes)

    def split(self, x, pieces):
        return self.sd.split(x, pieces, -1)

    def zero_rows(self, like, width):
        return self.sd.fill([like.getShape()[0], width], like.dataType(), 0.0)

    def convolution(self, images, weights, bias):
        return self.sd.cnn.conv2d(images, weights, bias, Conv2DConfig(dataFormat="NHWC"))

    def max_pool(self, images):
        return self.sd.cnn.maxPooling2d(images, Pooling2DConfig(kH=2, kW=2, sH=2, sW=2, isNHWC=True))

    def layer_norm(self, x, gain, bias):
        return self.sd.nn.layerNorm(x, gain, bias=bias, epsilon=EPSILON)

    def attention(self, queries, keys, values, features):
        return self.sd.nn.scaledDotProductAttention(queries, keys, values)

    def cross_entropy(self, logits, labels):
        return self.sd.loss.softmaxCrossEntropy(labels, logits)

    def second_derivative(self, function, points):
        (slopes,) = self.sd.gradients(function(points), points)
        return self.sd.gradients(slopes, points)[0]


def build(job: Job, backend: str = "cpu", unknown_batch: bool = False) -> tuple[SameDiff, Call]:
    """The job's graph, and a function of no arguments that makes the call that is timed."""
    sd = SameDiff.create(backend=backend)
    feed = add_job(sd, job, unknown_batch)
    if backend == "cuda":
        import cupy

        feed = {name: cupy.asarray(array) for name, array in feed.items()}
    if job.trains:
        sd.setTrainingConfig(TrainingConfig(Adam()))
        return sd, partial(sd.fitBatch, feed)
    call = partial(sd.function(list(feed), ["loss", *sd.gradients("loss", *feed)]), *feed.values())
    if backend != "cuda":
        return sd, call

    def waiting() -> list:
        results = call()
        cupy.cuda.runtime.deviceSynchronize()
        return results

    return sd, waiting


def add_job(sd: SameDiff, job: Job, unknown_batch: bool = False) -> dict[str, np.ndarray]:
    """Adds the job to the graph, ending in "loss". Gives the feed: the data if it trains, or else the parameters."""
    feed = {f"fed_{index}": array for index, array in enumerate(job.data if job.trains else job.parameters)}
    fed = [
        sd.placeHolder(name, array.dtype, "batch" if unknown_batch else len(array), *array.shape[1:])
        for name, array in feed.items()
    ]
    if job.trains:
        arguments = [*(sd.var(f"parameter_{index}", array) for index, array in enumerate(job.parameters)), *fed]
    else:
        arguments = [*fed, *(sd.constant(f"data_{index}", array) for index, array in enumerate(job.data))]
    sd.setLossVariables(job.loss(SameDiffOps(sd), *arguments).rename("loss"))
    return feed


def prepare(job: Job, device: str, backend: str | None = None, unknown_batch: bool = False) -> Call:
    return build(job, backend or device, unknown_batch)[1]


def fetch(array) -> np.ndarray:
    return array.get()


def calls_by_name(job: Job, device: str) -> dict[str, tuple[Call, Call]]:
    """Each method that takes a feed, beside an `sd.function` that computes the same."""
    sd = SameDiff.create(backend=device)
    feed = add_job(sd, job)
    wanted = [variable.name() for variable in sd.trainableVariables()] or list(feed)
    value, gradients = (
        partial(sd.function(list(feed), outputs), *feed.values())
        for outputs in (["loss"], sd.gradients("loss", *wanted))
    )
    return {
        "output": (partial(sd.output, feed, "loss"), value),
        "calculateGradients": (partial(sd.calculateGradients, feed, *wanted), gradients),
    }
