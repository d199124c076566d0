"""Runs a job in PyTensor, compiled by Numba."""

import pytensor
import pytensor.tensor as pt

from benchmarks.frameworks import Gradient
from benchmarks.jobs import Job
from benchmarks.ops import Ops


class PyTensorOps(Ops):
    exp = staticmethod(pt.exp)
    softplus = staticmethod(pt.softplus)
    minimum = staticmethod(pt.minimum)
    sum = staticmethod(pt.sum)
    logsumexp = staticmethod(pt.logsumexp)

    def std(self, x, axis):
        # PyTensor divides by an int64 count, which turns float32 into float64.
        return pt.std(x, axis, ddof=1).astype(x.dtype)

    def squared_norm(self, x, axis):
        return pt.sum(x**2, axis)

    def dot(self, x, y, axis):
        return pt.sum(x * y, axis)

    def stack(self, *values):
        return pt.stack(values)

    def scan(self, body, carries, sequences, length):
        # PyTensor stacks every carry, and must be told the number of other outputs beforehand.
        carried, outputs = body(self, carries, [sequence[0] for sequence in sequences])
        others = [index for index, output in enumerate(outputs) if output not in carried]

        def step(*arguments):
            slices, carries = arguments[: len(sequences)], arguments[len(sequences) :]
            carried, outputs = body(self, list(carries), list(slices))
            return [*carried, *(outputs[index] for index in others)]

        initial = [*carries, *(None for _ in others)]
        traces = pytensor.scan(step, sequences, initial, n_steps=length, return_updates=False)
        traces = traces if isinstance(traces, list) else [traces]
        trace_of = dict(zip([*carried, *(outputs[index] for index in others)], traces, strict=True))
        return [trace_of[carry][-1] for carry in carried], [trace_of[output] for output in outputs]


def gradient(job: Job) -> Gradient:
    with pytensor.config.change_flags(floatX=job.parameters[0].dtype.name):
        parameters = [pt.tensor(dtype=array.dtype.name, shape=array.shape) for array in job.parameters]
        loss = job.loss(PyTensorOps(), *parameters, *map(pt.constant, job.data))
        outputs = [loss, *pytensor.grad(loss, parameters)]
        return pytensor.function(parameters, outputs, mode="NUMBA", trust_input=True)
