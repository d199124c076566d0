"""Runs a job in PyTorch, eagerly or under `torch.compile`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from benchmarks.frameworks import Call, adam
from benchmarks.jobs import Job
from benchmarks.ops import EPSILON, Ops


class TorchOps(Ops):
    exp = staticmethod(torch.exp)
    softplus = staticmethod(functional.softplus)
    minimum = staticmethod(torch.clamp_max)
    logsumexp = staticmethod(torch.logsumexp)
    std = staticmethod(torch.std)
    tanh = staticmethod(torch.tanh)
    relu = staticmethod(torch.relu)
    gelu = staticmethod(functional.gelu)
    linear = staticmethod(functional.linear)
    cross_entropy = staticmethod(functional.cross_entropy)
    # Indexing a sequence at each step would build a full-size gradient for every slice.
    unstack = staticmethod(torch.unbind)

    def __init__(self) -> None:
        self.module: torch.nn.LSTM | None = None

    def sum(self, x, axis=None):
        return x.sum(axis)

    def squared_norm(self, x, axis):
        return x.square().sum(axis)

    def dot(self, x, y, axis):
        return torch.linalg.vecdot(x, y, dim=axis)

    def stack(self, *values):
        return torch.stack(values)

    def mean(self, x, axis=None):
        return x.mean(axis)

    def permute(self, x, *axes):
        return x.permute(axes)

    def split(self, x, pieces):
        return x.chunk(pieces, -1)

    def convolution(self, images, weights, bias):
        # The permuted view is what PyTorch calls channels-last; nothing is copied.
        return functional.conv2d(images.permute(0, 3, 1, 2), weights, bias).permute(0, 2, 3, 1)

    def max_pool(self, images):
        return functional.max_pool2d(images.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)

    def layer_norm(self, x, gain, bias):
        return functional.layer_norm(x, gain.shape, gain, bias, EPSILON)

    def attention(self, queries, keys, values, features):
        return functional.scaled_dot_product_attention(queries, keys, values)

    def second_derivative(self, function, points):
        if torch.compiler.is_compiling():
            return torch.func.grad(lambda x: torch.func.grad(lambda x: function(x).sum())(x).sum())(points)
        points = points.detach().requires_grad_()
        (slopes,) = torch.autograd.grad(function(points).sum(), points, create_graph=True)
        return torch.autograd.grad(slopes.sum(), points, create_graph=True)[0]

    def lstm(self, x, inward, recurrent, bias, steps, width):
        if self.module is None:
            self.module = module = torch.nn.LSTM(x.shape[-1], width, batch_first=True, device=x.device)
            module.weight_ih_l0, module.weight_hh_l0, module.bias_ih_l0 = inward, recurrent, bias
            module.bias_hh_l0.requires_grad_(False).zero_()  # The job has one bias.
            module.flatten_parameters()
        _, (hidden, _) = self.module(x)
        return hidden[0]


def fetch(tensor: torch.Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


def prepare(job: Job, device: str, compiled: bool) -> Call:
    if device == "cuda":
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
    data = [torch.from_numpy(array).to(device) for array in job.data]
    forward = partial(job.loss, TorchOps())
    if job.trains:
        step = (compiled_step if compiled else eager_step)(job, forward, data, device)
        run = captured(step) if device == "cuda" else step
        return lambda: run().item()
    function = compile_whole(both_passes(job, forward)) if compiled else partial(eager_gradient, job, forward)
    if device == "cuda":
        replay = captured(partial(function, *(torch.from_numpy(array).cuda() for array in job.parameters), *data))

    def on_cpu() -> list[np.ndarray]:
        gradients, loss = function(*map(torch.from_numpy, job.parameters), *data)
        return [result.numpy() for result in (loss, *gradients)]

    def on_cuda() -> list[torch.Tensor]:
        gradients, loss = replay()
        torch.cuda.synchronize()
        return [loss, *gradients]

    return on_cuda if device == "cuda" else on_cpu


def both_passes(job: Job, forward: Callable) -> Callable:
    """One graph for both passes lets Inductor fuse them and spares each call the autograd engine."""
    return torch.func.grad_and_value(forward, tuple(range(len(job.parameters))))


def compile_whole(function: Callable) -> Callable:
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, dynamic=False)


def eager_gradient(job: Job, forward: Callable, *tensors: torch.Tensor) -> tuple[tuple, torch.Tensor]:
    parameters = [tensor.requires_grad_() for tensor in tensors[: len(job.parameters)]]
    loss = forward(*tensors)
    return torch.autograd.grad(loss, parameters), loss.detach()


def own_layout(array: np.ndarray, device: str) -> torch.Tensor:
    """A copy of a matrix as [out, in], or of filters as [out, in, height, width] with the channels last in memory."""
    tensor = torch.from_numpy(array).to(device)
    if tensor.ndim == 4:
        return tensor.permute(3, 2, 0, 1).clone(memory_format=torch.channels_last)
    return tensor.t().clone(memory_format=torch.contiguous_format)


def eager_step(job: Job, forward: Callable, data: list[torch.Tensor], device: str) -> Call:
    parameters = [torch.nn.Parameter(own_layout(array, device)) for array in job.parameters]
    optimizer = torch.optim.Adam(parameters, adam.RATE, fused=True, capturable=device == "cuda")

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = forward(*parameters, *data)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def compiled_step(job: Job, forward: Callable, data: list[torch.Tensor], device: str) -> Call:
    """Adam is in the same graph as the two passes, where Inductor fuses it."""
    differentiate = both_passes(job, forward)

    def step(state: list[torch.Tensor], *data: torch.Tensor) -> torch.Tensor:
        gradients, loss = differentiate(*state[: len(job.parameters)], *data)
        torch._foreach_copy_(state, adam.next_state(state, gradients, torch.sqrt))
        return loss

    return partial(compile_whole(step), [own_layout(each, device) for each in adam.first_state(job.parameters)], *data)


def captured(function: Call) -> Call:
    """Runs `function` once as it is, which compiles and tunes it, and from then on replays it as a CUDA graph."""

    def calls():
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            result = function()
        torch.cuda.synchronize()
        yield result
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            result = function()
        while True:
            graph.replay()
            yield result

    return calls().__next__
