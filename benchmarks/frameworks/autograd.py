"""Runs a job in HIPS autograd, the yardstick for the `numpy` backend."""

import autograd.numpy as anp
import numpy as np
from autograd import elementwise_grad, value_and_grad
from autograd.scipy import special
from autograd.tracer import getval

from benchmarks.frameworks import Call, adam
from benchmarks.jobs import Job
from benchmarks.ops import Ops


class AutogradOps(Ops):
    exp = staticmethod(anp.exp)
    tanh = staticmethod(anp.tanh)
    minimum = staticmethod(anp.minimum)
    sum = staticmethod(anp.sum)
    mean = staticmethod(anp.mean)

    def softplus(self, x):
        return anp.logaddexp(0.0, x)

    def logsumexp(self, x, axis):
        # SciPy's spends 50 microseconds on its arguments.
        peak = np.max(getval(x), axis, keepdims=True)
        return anp.log(anp.sum(anp.exp(x - peak), axis)) + peak.squeeze(axis)

    def softmax(self, x):
        powers = anp.exp(x - np.max(getval(x), -1, keepdims=True))
        return powers / anp.sum(powers, -1, keepdims=True)

    def std(self, x, axis):
        return anp.std(x, axis, ddof=1)

    def stack(self, *values):
        return anp.array(values)

    def unstack(self, x):
        return list(x)

    def sigmoid(self, x):
        return 0.5 * anp.tanh(0.5 * x) + 0.5

    def relu(self, x):
        return x * (x > 0)

    def gelu(self, x):
        return 0.5 * x * (1 + special.erf(x * 0.5**0.5))

    def permute(self, x, *axes):
        return anp.transpose(x, axes)

    def split(self, x, pieces):
        return anp.split(x, pieces, -1)

    def zero_rows(self, like, width):
        return np.zeros((len(like), width), like.dtype)

    def linear(self, x, weights, bias):
        if x.ndim > 2:  # One large product, in place of one for each example.
            return self.linear(x.reshape(-1, x.shape[-1]), weights, bias).reshape(*x.shape[:-1], -1)
        return x @ weights + bias

    def convolution(self, images, weights, bias):
        # Its own `convolve` does without BLAS.
        rows, columns = (images.shape[axis + 1] - weights.shape[axis] + 1 for axis in (0, 1))
        shifted = [images[:, i : i + rows, j : j + columns] for i, j in np.ndindex(weights.shape[:2])]
        return self.linear(anp.concatenate(shifted, -1), weights.reshape(-1, weights.shape[-1]), bias)

    def max_pool(self, images):
        return anp.max(self.pool_windows(images), (2, 4))

    def second_derivative(self, function, points):
        return elementwise_grad(elementwise_grad(function))(points)


def prepare(job: Job, device: str) -> Call:
    both_passes = value_and_grad(lambda parameters: job.loss(AutogradOps(), *parameters, *job.data))
    state = adam.first_state(job.parameters)

    def gradient() -> list[np.ndarray]:
        loss, gradients = both_passes(job.parameters)
        return [loss, *gradients]

    def step() -> float:
        loss, gradients = both_passes(state[: len(job.parameters)])
        # Some of its rules give float64, which would spread to every later step.
        state[:] = adam.next_state(state, [each.astype(np.float32, copy=False) for each in gradients], np.sqrt)
        return float(loss)

    return step if job.trains else gradient
