"""Runs a job in samediff, through its public API alone.

To profile one: `sd, call = build(make_job("lenet"))`, and `call()` makes a step.
"""

from functools import partial

from benchmarks.frameworks import Call
from benchmarks.jobs import Job
from benchmarks.ops import EPSILON, Ops
from samediff import Adam, Conv2DConfig, Pooling2DConfig, SameDiff, SDVariable, TrainingConfig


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
    if job.trains:
        return sd, partial(sd.fitBatch, training_batch(sd, job, unknown_batch))
    parameters, loss = objective(sd, job)
    return sd, partial(sd.function(parameters, [loss, *sd.gradients(loss, *parameters)]), *job.parameters)


def objective(sd: SameDiff, job: Job) -> tuple[list[SDVariable], SDVariable]:
    """Adds a gradient job to the graph, and gives its placeholders and its loss."""
    parameters = [
        sd.placeHolder(f"parameter_{index}", array.dtype, *array.shape) for index, array in enumerate(job.parameters)
    ]
    data = [sd.constant(f"data_{index}", array) for index, array in enumerate(job.data)]
    return parameters, job.loss(SameDiffOps(sd), *parameters, *data)


def training_batch(sd: SameDiff, job: Job, unknown_batch: bool) -> dict[str, object]:
    """Adds a step job to the graph, and gives the batch to feed it."""
    parameters = [sd.var(f"parameter_{index}", array) for index, array in enumerate(job.parameters)]
    batch = {f"data_{index}": array for index, array in enumerate(job.data)}
    data = [
        sd.placeHolder(name, array.dtype, "batch" if unknown_batch else len(array), *array.shape[1:])
        for name, array in batch.items()
    ]
    sd.setLossVariables(job.loss(SameDiffOps(sd), *parameters, *data))
    sd.setTrainingConfig(TrainingConfig(Adam()))
    return batch


def gradient(job: Job, backend: str):
    return build(job, backend)[1].func
