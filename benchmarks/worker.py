"""What runs inside one framework's process: it prepares a job, then times it on request."""

import re
import resource
import statistics
import sys
import timeit
from collections.abc import Callable
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.frameworks import FRAMEWORKS
from benchmarks.jobs import make_job

WARM_UP_SECONDS = 0.04
ROUND_SECONDS = 0.12
BATCH_SECONDS = 0.005
STEPS_CHECKED = 3


class Worker:
    def __init__(self, name: str) -> None:
        self.framework = FRAMEWORKS[name]
        self.adapter = import_module(f"benchmarks.frameworks.{self.framework.adapter}")

    def prepare(self, name: str, seed: int | None, device: str) -> tuple[float, list[np.ndarray]]:
        """Gives the seconds to build, compile and first call a job, and what it computes.

        That is the loss and the gradients or, if it trains, the first few losses, which also show the updates.
        """
        job = make_job(name, seed)
        start = perf_counter()
        self.call = self.adapter.prepare(job, device, **self.framework.options)
        first = self.call()
        seconds = perf_counter() - start
        if job.trains:
            return seconds, [np.array([first, *(self.call() for _ in range(STEPS_CHECKED - 1))], np.float32)]
        del first
        # What gets checked is a repeated call, since that is what gets timed.
        return seconds, list(map(np.asarray if device == "cpu" else self.adapter.fetch, self.call()))

    def start(self, name: str, seed: int | None, device: str) -> tuple[float, int, int]:
        """For a new process: the seconds to the first result, and the peak bytes before the job and after it."""
        before = peak_bytes()
        seconds, _ = self.prepare(name, seed, device)
        return seconds, before, peak_bytes()

    def time_round(self) -> float:
        """Gives the seconds for one call: the median over batches long enough to hide the clock's cost."""
        timer = timeit.Timer(self.call)
        estimate = min(batches(timer, 1, WARM_UP_SECONDS))
        return statistics.median(batches(timer, max(1, int(BATCH_SECONDS / estimate)), ROUND_SECONDS))

    def overheads(self, name: str, seed: int | None, device: str) -> dict[str, float]:
        """The seconds that each of our methods with a feed adds to `sd.function`, which it takes turns with."""
        added = {}
        for method, calls in self.adapter.calls_by_name(make_job(name, seed), device).items():
            timers = list(map(timeit.Timer, calls))
            turns = [[timer.timeit(100) / 100 for timer in timers] for _ in range(100)]
            by_name, by_position = map(min, zip(*turns, strict=True))
            added[method] = by_name - by_position
        return added


def peak_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux `ru_maxrss` starts from that of the parent process.
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def batches(timer: timeit.Timer, calls: int, seconds: float) -> list[float]:
    """The time for one call in each of as many batches as fill the seconds given."""
    deadline = perf_counter() + seconds
    times = [timer.timeit(calls) / calls]
    while perf_counter() < deadline:
        times.append(timer.timeit(calls) / calls)
    return times


def serve(kind: Callable[[str], object], name: str, connection: Connection) -> None:
    """Has `kind(name)` answer requests of the form `(method, arguments)` until the connection closes."""
    sys.dont_write_bytecode = False  # The installed peers have theirs, and our first call imports the compiler.
    worker = None
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        # Importing on the first request keeps this process quiet during another's turn.
        worker = worker or kind(name)
        connection.send(getattr(worker, method)(*arguments))
