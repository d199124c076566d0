"""Runs a job in samediff, through its public API alone."""

from benchmarks.frameworks import Gradient
from benchmarks.jobs import Job
from benchmarks.ops import Ops
from samediff import SameDiff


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


def gradient(job: Job, backend: str) -> Gradient:
    sd = SameDiff.create(backend=backend)
    parameters = [
        sd.placeHolder(f"parameter_{index}", array.dtype, *array.shape) for index, array in enumerate(job.parameters)
    ]
    data = [sd.constant(f"data_{index}", array) for index, array in enumerate(job.data)]
    loss = job.loss(SameDiffOps(sd), *parameters, *data)
    return sd.function(parameters, [loss, *sd.gradients(loss, *parameters)])
