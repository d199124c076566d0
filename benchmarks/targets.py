"""The project's targets for speed and memory, and whether a run met them."""

from collections.abc import Iterator
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.frameworks import OURS, UNKNOWN_BATCH
from benchmarks.results import WARM, Run

# By device, the least speed-up over the fastest peer: as a geometric mean, and on any one job.
SPEEDUPS = {"cpu": (2.5, 1.2), "cuda": (1.5, 1.0)}
# On the CPU, the most that a ratio may be on any job: the limit, the measure, and the two frameworks.
RATIOS = {
    "Unknown batch size / declared, at most 1.15": (1.15, "best", UNKNOWN_BATCH, OURS),
    "First call with an empty cache / JAX's, at most 1": (1, "first_call", OURS, "jax"),
    "First call with a warm cache / JAX's cold one, at most 1/3": (1 / 3, "first_call", WARM, "jax"),
    "Peak memory / PyTorch's, at most 1": (1, "peak", OURS, "torch"),
    "The `numpy` backend / autograd, at most 1": (1, "best", "numpy", "autograd"),
}
OVERHEAD_MICROSECONDS = 5


class Verdict(NamedTuple):
    target: str
    value: float
    job: str  # the worst
    met: bool
    unit: str = ""


def verdicts(run: Run) -> Iterator[Verdict]:
    """One for each target that the run has figures for."""
    least_mean, least = SPEEDUPS[run.device]
    for sizes, results in run.by_sizes().items():
        if speedups := {result.job: value for result in results if (value := result.speedup())}:
            mean, worst = geometric_mean(speedups.values()), min(speedups, key=speedups.get)
            title = f"Speed-up at the {sizes} sizes"
            yield Verdict(f"{title}, mean of {len(speedups)} jobs, at least {least_mean}", mean, "", mean >= least_mean)
            yield Verdict(f"{title}, each job, at least {least}", speedups[worst], worst, speedups[worst] >= least)
    if run.device != "cpu":
        return
    results = {f"{result.job}, {result.sizes}": result for result in run.results}
    for title, (most, *ratio) in RATIOS.items():
        if values := [(value, job) for job, result in results.items() if (value := result.ratio(*ratio))]:
            yield Verdict(title, *max(values), max(values)[0] <= most)
    for method in ("output", "calculateGradients"):
        if values := [(result.overhead[method] * 1e6, job) for job, result in results.items() if result.overhead]:
            title = f"`{method}` adds under {OVERHEAD_MICROSECONDS} µs to `sd.function`"
            yield Verdict(title, *max(values), max(values)[0] < OVERHEAD_MICROSECONDS, "µs")
