"""Runs a job in PyTorch, eagerly or under `torch.compile`."""

from functools import partial

import numpy as np
import torch

from benchmarks.frameworks import Gradient
from benchmarks.jobs import Job
from benchmarks.ops import Ops


class TorchOps(Ops):
    exp = staticmethod(torch.exp)
    softplus = staticmethod(torch.nn.functional.softplus)
    minimum = staticmethod(torch.clamp_max)
    logsumexp = staticmethod(torch.logsumexp)
    std = staticmethod(torch.std)

    def sum(self, x, axis=None):
        return x.sum(axis)

    def squared_norm(self, x, axis):
        return x.square().sum(axis)

    def dot(self, x, y, axis):
        return torch.linalg.vecdot(x, y, dim=axis)

    def stack(self, *values):
        return torch.stack(values)

    def scan(self, body, carries, sequences, length):
        # Indexing a sequence at each step would build a full-size gradient for every slice.
        unbound = [sequence.unbind() for sequence in sequences]
        history = []
        for step in range(length):
            carries, outputs = body(self, carries, [slices[step] for slices in unbound])
            history.append(outputs)
        return carries, [torch.stack(output) for output in zip(*history, strict=True)]


def gradient(job: Job, compiled: bool) -> Gradient:
    data = [torch.from_numpy(array) for array in job.data]
    forward = partial(job.loss, TorchOps())

    def eager(*tensors: torch.Tensor) -> tuple[tuple[torch.Tensor, ...], torch.Tensor]:
        parameters = [tensor.requires_grad_() for tensor in tensors[: len(job.parameters)]]
        loss = forward(*tensors)
        return torch.autograd.grad(loss, parameters), loss.detach()

    function = eager
    if compiled:
        # One graph for both passes lets Inductor fuse them and spares each call the autograd engine.
        both_passes = torch.func.grad_and_value(forward, tuple(range(len(job.parameters))))
        torch.compiler.reset()
        function = torch.compile(both_passes, fullgraph=True, dynamic=False)

    def call(*parameters: np.ndarray) -> list[np.ndarray]:
        gradients, loss = function(*map(torch.from_numpy, parameters), *data)
        return [result.numpy() for result in (loss, *gradients)]

    return call
