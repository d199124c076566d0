"""What runs inside one framework's process: it prepares a job, then times it on request."""

import statistics
import timeit
from collections.abc import Callable
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from time import perf_counter

import numpy as np

from benchmarks.frameworks import FRAMEWORKS
from benchmarks.jobs import make_job

WARM_UP_SECONDS = 0.1
ROUND_SECONDS = 0.3
BATCH_SECONDS = 0.005


class Worker:
    def __init__(self, name: str) -> None:
        self.framework = FRAMEWORKS[name]
        self.adapter = import_module(f"benchmarks.frameworks.{self.framework.adapter}")

    def prepare(self, name: str, seed: int | None) -> tuple[float, list[np.ndarray]]:
        """Gives the seconds to build, compile and first call a job, and its loss and gradients."""
        job = make_job(name, seed)
        start = perf_counter()
        self.call = partial(self.adapter.gradient(job, **self.framework.options), *job.parameters)
        self.call()
        seconds = perf_counter() - start
        # What gets checked is a repeated call, since that is what gets timed.
        return seconds, [np.array(result) for result in self.call()]

    def time_round(self) -> float:
        """Gives the seconds for one call: the median over batches long enough to hide the clock's cost."""
        timer = timeit.Timer(self.call)
        estimate = min(batches(timer, 1, WARM_UP_SECONDS))
        return statistics.median(batches(timer, max(1, int(BATCH_SECONDS / estimate)), ROUND_SECONDS))


def batches(timer: timeit.Timer, calls: int, seconds: float) -> list[float]:
    """The time for one call in each of as many batches as fill the seconds given."""
    deadline = perf_counter() + seconds
    times = [timer.timeit(calls) / calls]
    while perf_counter() < deadline:
        times.append(timer.timeit(calls) / calls)
    return times


def serve(kind: Callable[[str], object], name: str, connection: Connection) -> None:
    """Has `kind(name)` answer requests of the form `(method, arguments)` until the connection closes."""
    worker = None
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        # Importing on the first request keeps this process quiet during another's turn.
        worker = worker or kind(name)
        connection.send(getattr(worker, method)(*arguments))
