"""Runs a job in PyTensor, compiled by Numba."""

from functools import partial

import pytensor
import pytensor.tensor as pt

from benchmarks.frameworks import Call, adam
from benchmarks.jobs import Job
from benchmarks.ops import Ops


class PyTensorOps(Ops):
    exp = staticmethod(pt.exp)
    softplus = staticmethod(pt.softplus)
    minimum = staticmethod(pt.minimum)
    sum = staticmethod(pt.sum)
    logsumexp = staticmethod(pt.logsumexp)
    tanh = staticmethod(pt.tanh)
    sigmoid = staticmethod(pt.sigmoid)
    mean = staticmethod(pt.mean)

    def std(self, x, axis):
        # PyTensor divides by an int64 count, which turns float32 into float64.
        return pt.std(x, axis, ddof=1).astype(x.dtype)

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

    def relu(self, x):
        return pt.switch(x > 0, x, 0)

    def gelu(self, x):
        return 0.5 * x * (1 + pt.erf(x * 0.5**0.5))

    def softmax(self, x):
        return pt.special.softmax(x, -1)

    def reshape(self, x, *shape):
        return x.reshape(shape)

    def split(self, x, pieces):
        width = x.shape[-1] // pieces
        return pt.split(x, [width] * pieces, n_splits=pieces, axis=-1)

    def zero_rows(self, like, width):
        return pt.zeros((like.shape[0], width), like.dtype)

    def second_derivative(self, function, points):
        return pytensor.grad(pytensor.grad(function(points).sum(), points).sum(), points)


def prepare(job: Job, device: str) -> Call:
    compiled = partial(pytensor.function, mode="NUMBA", trust_input=True)
    with pytensor.config.change_flags(floatX=job.parameters[0].dtype.name):
        fed = job.data if job.trains else job.parameters
        inputs = [pt.tensor(dtype=array.dtype.name, shape=array.shape) for array in fed]
        if not job.trains:
            loss = job.loss(PyTensorOps(), *inputs, *map(pt.constant, job.data))
            return partial(compiled(inputs, [loss, *pytensor.grad(loss, inputs)]), *fed)
        state = [pytensor.shared(array, shape=array.shape) for array in adam.first_state(job.parameters)]
        parameters = state[: len(job.parameters)]
        loss = job.loss(PyTensorOps(), *parameters, *inputs)
        gradients = pytensor.grad(loss, parameters, disconnected_inputs="ignore")
        updated = adam.next_state(state, gradients, pt.sqrt)
        step = compiled(inputs, loss, updates=list(zip(state, updated, strict=True)))
        return lambda: float(step(*fed))
