"""Takes the frameworks' processes in turns through each job, and checks that their answers agree."""

import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.frameworks import FRAMEWORKS
from benchmarks.jobs import Job, make_job
from benchmarks.worker import Worker, serve

# The error allowed, as a share of the largest element of each result.
TOLERANCES = {"float32": 1e-4, "float64": 1e-9}


class BenchmarkError(Exception):
    """A framework failed or gave a wrong answer, so its times would mean nothing."""


@dataclass(frozen=True)
class Result:
    """One job's seconds, by framework."""

    job: str
    size: str
    best: dict[str, float]
    first_call: dict[str, float]


class WorkerProcess:
    """A framework's process. It is suspended between requests, since idle thread pools spin."""

    def __init__(self, kind: Callable[[str], object], name: str) -> None:
        self.name = name
        context = multiprocessing.get_context("spawn")
        self.connection, remote = context.Pipe()
        self.process = context.Process(target=serve, args=(kind, name, remote), name=name)
        self.process.start()
        remote.close()
        os.kill(self.process.pid, signal.SIGSTOP)

    def request(self, method: str, *arguments: object) -> Any:
        os.kill(self.process.pid, signal.SIGCONT)
        try:
            self.connection.send((method, arguments))
            reply = self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            raise BenchmarkError(f"the {self.name} worker ended with code {self.process.exitcode}") from None
        os.kill(self.process.pid, signal.SIGSTOP)
        return reply

    def close(self) -> None:
        self.connection.close()
        if self.process.is_alive():
            os.kill(self.process.pid, signal.SIGCONT)
        self.process.join(timeout=10)
        self.process.kill()


@contextmanager
def started(kind: Callable[[str], object], names: list[str]) -> Iterator[list[WorkerProcess]]:
    """A process for each name, in which `kind(name)` answers the requests."""
    with ExitStack() as stack:
        set_environment(stack.enter_context(tempfile.TemporaryDirectory(prefix="samediff-benchmarks-")))
        yield [stack.enter_context(closing(WorkerProcess(kind, name))) for name in names]


def run(jobs: list[str], frameworks: list[str], rounds: int, seed: int | None) -> list[Result]:
    with started(Worker, frameworks) as workers:
        return [run_job(job, workers, rounds, seed) for job in jobs]


def set_environment(directory: str) -> None:
    """Gives the workers empty compiler caches and a steady heap, and lets OpenBLAS pick its kernels."""
    # Whether glibc keeps freed arrays or faults them in anew otherwise depends on which jobs ran before.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = os.environ["MALLOC_TRIM_THRESHOLD_"] = str(1 << 30)
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    for variable in ("SAMEDIFF_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "NUMBA_CACHE_DIR"):
        os.environ[variable] = tempfile.mkdtemp(dir=directory)
    flags = [os.environ.get("PYTENSOR_FLAGS"), f"base_compiledir={tempfile.mkdtemp(dir=directory)}"]
    os.environ["PYTENSOR_FLAGS"] = ",".join(filter(None, flags))


def run_job(name: str, workers: list[WorkerProcess], rounds: int, seed: int | None) -> Result:
    job = make_job(name, seed)
    workers = [worker for worker in workers if name not in FRAMEWORKS[worker.name].skips]
    first_call, answers = {}, {}
    for worker in workers:
        print(f"{name}: preparing {worker.name}", file=sys.stderr)
        first_call[worker.name], answers[worker.name] = worker.request("prepare", name, seed)
    check_agreement(name, job, answers)
    times = [{worker.name: worker.request("time_round") for worker in workers} for _ in range(rounds)]
    best = {worker.name: min(turns[worker.name] for turns in times) for worker in workers}
    return Result(name, job.size, best, first_call)


def check_agreement(name: str, job: Job, answers: dict[str, list[np.ndarray]]) -> None:
    """Raises unless each loss and gradient is finite, has the right type and matches the last framework's."""
    dtype = job.parameters[0].dtype
    shapes = {"the loss": ()} | {f"gradient {index}": x.shape for index, x in enumerate(job.parameters)}
    for framework, answer in reversed(answers.items()):
        reference = list(answers)[-1]
        for (label, shape), actual, expected in zip(shapes.items(), answer, answers[reference], strict=True):
            subject = f"{name}: {label} from {framework}"
            if (actual.dtype, actual.shape) != (dtype, shape):
                raise BenchmarkError(f"{subject} is {actual.dtype} {actual.shape}, not {dtype} {shape}")
            if not np.isfinite(actual).all():
                raise BenchmarkError(f"{subject} is not finite")
            error, allowed = np.abs(actual - expected).max(), TOLERANCES[dtype.name] * np.abs(expected).max()
            if error > allowed:
                raise BenchmarkError(f"{subject} is {error:.3g} from {reference}'s; {allowed:.3g} is allowed")
