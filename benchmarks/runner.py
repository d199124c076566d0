"""Takes the frameworks' processes in turns through each job, and checks that their answers agree."""

import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.frameworks import FRAMEWORKS, OURS
from benchmarks.jobs import Job, make_job
from benchmarks.processes import BenchmarkError, WorkerProcess, started
from benchmarks.results import WARM, Result
from benchmarks.worker import STEPS_CHECKED, Worker

# The error allowed, as a share of the largest element of each result.
TOLERANCES = {"float32": 1e-4, "float64": 1e-9}
# Adam's first steps are the signs of the gradients, which rounding decides where those are near 0.
STEP_TOLERANCE = 2e-3
# Only beside a short call can a microsecond be seen.
OVERHEAD_JOBS = ("rosenbrock", "logreg", "mlp-small")
STARTED_ANEW = (OURS, "jax", "torch")


@dataclass(frozen=True)
class Settings:
    jobs: list[str]
    frameworks: list[str]
    seeds: dict[str, int | None]  # by the name of the set of sizes
    device: str
    rounds: int
    starts: int
    caches: Path | None


def measure(settings: Settings) -> Iterator[Result]:
    with started(Worker, settings.frameworks, settings.caches) as workers:
        for position, sizes in enumerate(settings.seeds):
            for name in settings.jobs:
                able = [worker for worker in workers if name not in FRAMEWORKS[worker.name].skips]
                if able:
                    result = time_job(name, sizes, able, settings)
                    for _ in range(0 if position else settings.starts):
                        start_anew(result, settings)
                    yield result


def time_job(name: str, sizes: str, workers: list[WorkerProcess], settings: Settings) -> Result:
    request = (name, settings.seeds[sizes], settings.device)
    job = make_job(*request[:2])
    print(f"{name}: {job.size}", file=sys.stderr)
    result, answers = Result(name, sizes, job.size), {}
    # Most of a run goes on the peers' compilers, which use one core each. On a GPU they time kernels as they choose.
    with ThreadPoolExecutor(2 if settings.device == "cpu" else 1) as pool:
        replies = {worker.name: pool.submit(worker.request, "prepare", *request) for worker in workers[::-1]}
    for worker in workers:
        result.preparation[worker.name], answers[worker.name] = replies[worker.name].result()
    check_agreement(name, job, answers)
    times = [{worker.name: worker.request("time_round") for worker in workers} for _ in range(settings.rounds)]
    result.best = {worker.name: min(turns[worker.name] for turns in times) for worker in workers}
    if name in OVERHEAD_JOBS and workers[0].name == OURS and settings.device == "cpu":
        result.overhead = workers[0].request("overheads", *request)
    return result


def start_anew(result: Result, settings: Settings) -> None:
    """Measures the first call and the peak memory, each in a new process, and keeps the least seen so far."""
    for name in STARTED_ANEW:
        if name not in settings.frameworks:
            continue
        with tempfile.TemporaryDirectory(prefix="samediff-benchmarks-") as caches:
            for label in (name, WARM) if name == OURS else (name,):
                with started(Worker, [name], Path(caches), steady_heap=False) as (worker,):
                    request = (result.job, settings.seeds[result.sizes], settings.device)
                    seconds, before, peak = worker.request("start", *request)
                for kept, value in (result.first_call, seconds), (result.peak, peak), (result.growth, peak - before):
                    kept[label] = min(value, kept.get(label, value))


def check_agreement(name: str, job: Job, answers: dict[str, list[np.ndarray]]) -> None:
    """Raises unless each result is finite, has the right type and matches the last framework's."""
    dtype, reference = job.parameters[0].dtype, list(answers)[-1]
    shapes = {"the loss": ()} | {f"gradient {index}": x.shape for index, x in enumerate(job.parameters)}
    tolerance = TOLERANCES[dtype.name]
    if job.trains:
        shapes = {"the series of losses": (STEPS_CHECKED,)}
        tolerance = np.array([tolerance, *[STEP_TOLERANCE] * (STEPS_CHECKED - 1)])
    for framework, answer in reversed(answers.items()):
        for (label, shape), actual, expected in zip(shapes.items(), answer, answers[reference], strict=True):
            subject = f"{name}: {label} from {framework}"
            if (actual.dtype, actual.shape) != (dtype, shape):
                raise BenchmarkError(f"{subject} is {actual.dtype} {actual.shape}, not {dtype} {shape}")
            if not np.isfinite(actual).all():
                raise BenchmarkError(f"{subject} is not finite")
            errors = np.abs(actual - expected)
            if (errors > tolerance * np.abs(expected).max()).any():
                raise BenchmarkError(f"{subject} is up to {errors.max():.3g} from {reference}'s")
