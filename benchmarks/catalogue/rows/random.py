"""`sd.random`."""

import torch

from benchmarks.catalogue.table import N, Row, Sized, normal
from samediff import DataType

SHAPE = [DataType.FLOAT, N, N]


def filled(fill):
    return lambda *arguments: fill(torch.empty(arguments[-2:]), *arguments[:-3])


def binomial(empty, trials, chance):
    return torch.binomial(empty.fill_(trials), torch.tensor(chance))


def categorical(logits, count=None):
    draws = torch.multinomial(logits.softmax(-1), count or 1, replacement=True)
    return draws if count else draws[:, 0]


def truncated(empty, mean, spread):
    return torch.nn.init.trunc_normal_(empty, mean, spread, mean - 2 * spread, mean + 2 * spread)


ROWS = [
    Row("random.uniform", [-1.0, 3.0, *SHAPE], filled(torch.Tensor.uniform_), random=True),
    Row("random.normal", [1.0, 2.0, *SHAPE], filled(torch.Tensor.normal_), random=True),
    Row("random.logNormal", [0.5, 0.25, *SHAPE], filled(torch.Tensor.log_normal_), random=True),
    Row("random.normalTruncated", [1.0, 2.0, *SHAPE], filled(truncated), random=True),
    Row("random.exponential", [2.0, *SHAPE], filled(torch.Tensor.exponential_), random=True),
    Row("random.bernoulli", [0.3, *SHAPE], filled(torch.Tensor.bernoulli_), random=True),
    Row("random.binomial", [20, 0.3, DataType.FLOAT, 16, 4 * N], filled(binomial), random=True),
    Row("random.categorical", [normal(Sized(64, 256), N)], categorical, random=True),
    Row("random.categorical", [normal(Sized(4, 64), N), N], categorical, "many", random=True),
]
