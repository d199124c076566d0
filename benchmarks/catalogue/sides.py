"""The two sides of a case, each as a call that returns fresh NumPy arrays: the results, then any gradients."""

import timeit
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.catalogue.rows import ROWS
from benchmarks.catalogue.table import SMALL, Case, drawn, normal
from benchmarks.frameworks import OURS
from benchmarks.worker import batches
from samediff import SameDiff

Call = Callable[[], Sequence[np.ndarray]]

PEER = "torch"
PASSES = FORWARD, BACKWARD = "forward", "backward"
ROUND_SECONDS = 0.008
SMALL_ROUND_SECONDS = 0.002
# OpenMP's barriers take whole time slices when a thread has to wait for a core, which would flatter us.
DISTURBING_WAIT = 0.25


class Round(NamedTuple):
    """The least seconds for one call of each pass, and whether other programs took the cores meanwhile."""

    seconds: dict[str, float]
    disturbed: bool


def seconds_waited() -> float:
    """How long this process's threads have stood waiting for a core, where Linux tells."""
    nanoseconds = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        # A thread may end after it is listed.
        with suppress(OSError):
            nanoseconds += int(path.read_text().split()[1])
    return nanoseconds / 1e9


def cotangents(case: Case, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    """The incoming gradients of the float results."""
    return [drawn(normal(*shape), case.size, 100 + position) for position, shape in enumerate(shapes)]


def our_calls(case: Case) -> dict[str, partial]:
    sd = SameDiff.create("cpu", seed=0)
    inputs = [sd.placeHolder(f"input_{i}", array.dtype, *array.shape) for i, array in enumerate(case.arrays)]
    results = case.results(case.bind(attrgetter(case.row.op.removeprefix("sd."))(sd), inputs)())
    calls = {FORWARD: partial(sd.function(inputs, results, training=case.row.training), *case.arrays)}
    floats = [position for position, result in enumerate(results) if result.dataType().is_float]
    if floats and case.differentiated:
        values = calls[FORWARD]()
        arrays = cotangents(case, [values[position].shape for position in floats])
        seeds = [sd.placeHolder(f"cotangent_{i}", array.dtype, *array.shape) for i, array in enumerate(arrays)]
        first, *others = [(results[position] * seed).sum() for position, seed in zip(floats, seeds, strict=True)]
        gradients = sd.gradients(sum(others, first), *(inputs[position] for position in case.differentiated))
        function = sd.function([*inputs, *seeds], [*results, *gradients], training=case.row.training)
        calls[BACKWARD] = partial(function, *case.arrays, *arrays)
    return calls


def peer_calls(case: Case) -> dict[str, Call]:
    """The inputs are tensors already, so PyTorch pays for the conversion of its results alone."""
    torch.manual_seed(0)
    inputs = [torch.from_numpy(each.for_peer(array)) for each, array in zip(case.inputs, case.arrays, strict=True)]
    plain = case.bind(case.row.peer, inputs)
    calls = {FORWARD: with_fresh_results(lambda: case.results(plain()), inputs)}
    values = calls[FORWARD]()
    floats = [position for position, value in enumerate(values) if value.dtype.kind == "f"]
    if floats and case.differentiated:
        seeds = [torch.from_numpy(array) for array in cotangents(case, [values[position].shape for position in floats])]
        tracked = [tensor.detach().requires_grad_(i in case.differentiated) for i, tensor in enumerate(inputs)]
        leaves = [tensor for tensor in tracked if tensor.requires_grad]
        recorded = case.bind(case.row.peer, tracked)

        def both_passes() -> list[torch.Tensor]:
            results = case.results(recorded())
            pairs = [(results[i], seed) for i, seed in zip(floats, seeds, strict=True) if results[i].requires_grad]
            if not pairs:
                return [*results, *map(torch.zeros_like, leaves)]
            outputs, incoming = zip(*pairs, strict=True)
            return [*results, *torch.autograd.grad(outputs, leaves, incoming, materialize_grads=True)]

        calls[BACKWARD] = with_fresh_results(both_passes, [*inputs, *seeds])
    return calls


def with_fresh_results(function: Callable[[], list[torch.Tensor]], given: list[torch.Tensor]) -> Call:
    """Copies each result that is a view of an input, or is another result, or is not contiguous; ours never are."""
    storages = {tensor.untyped_storage().data_ptr() for tensor in given}
    results = function()
    addresses = [result.data_ptr() for result in results]
    copied = [
        not result.is_contiguous() or result.untyped_storage().data_ptr() in storages or addresses[i] in addresses[:i]
        for i, result in enumerate(results)
    ]
    return lambda: [
        (result.detach().clone(memory_format=torch.contiguous_format) if copy else result).numpy(force=True)
        for result, copy in zip(function(), copied, strict=True)
    ]


class Side:
    """What runs in one side's process: it prepares a case, then times it on request."""

    def __init__(self, name: str) -> None:
        self.is_ours = name == OURS

    def prepare(self, name: str, size: str) -> dict[str, list[np.ndarray]] | str:
        """Gives the arrays of each pass, in PyTorch's layouts; or the error, so that the other rows still run."""
        try:
            self.case = case = Case(ROWS[name], size)
            self.calls = our_calls(case) if self.is_ours else peer_calls(case)
            answers = {which: list(call()) for which, call in self.calls.items()}
        except Exception as error:
            return "".join(traceback.format_exception_only(error)).strip()
        if self.is_ours and BACKWARD in answers:
            arrays = answers[BACKWARD]
            for place, position in enumerate(case.differentiated, len(answers[FORWARD])):
                arrays[place] = case.inputs[position].for_peer(arrays[place])
        return answers

    def time_round(self) -> Round:
        calls, seconds = (10, SMALL_ROUND_SECONDS) if self.case.size == SMALL else (1, ROUND_SECONDS)
        times, waited, start = {}, seconds_waited(), perf_counter()
        for which, call in self.calls.items():
            timer = timeit.Timer(call)
            # The first call wakes the threads and refills the caches.
            times[which] = min(timer.timeit(1), *batches(timer, calls, seconds))
        return Round(times, seconds_waited() - waited > DISTURBING_WAIT * (perf_counter() - start))
