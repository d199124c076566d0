"""What the training loop adds to a step, and whether memory grows with the number of steps.

Usage: python -m benchmarks.training
"""

import itertools
import resource
import sys
import time

import numpy as np

from samediff import Adam, DataType, SameDiff, TrainingConfig, XavierInitScheme

JOBS = {"mlp-small": ((64, 64, 64, 10), 32, 512), "mlp-mnist": ((784, 256, 10), 128, 32)}  # widths, batch, batches
ROUNDS = 100


def model(widths: tuple[int, ...], rows: int) -> tuple[SameDiff, dict[str, np.ndarray]]:
    sd, random = SameDiff.create("cpu", seed=0), np.random.default_rng(0)
    x = sd.placeHolder("x", DataType.FLOAT, "batch", widths[0])
    for layer, shape in enumerate(itertools.pairwise(widths)):
        x = sd.nn.relu(x) if layer else x
        x = x @ sd.var(XavierInitScheme(), DataType.FLOAT, *shape) + sd.var(DataType.FLOAT, shape[1])
    sd.loss.softmaxCrossEntropy(sd.placeHolder("y", DataType.FLOAT, "batch", widths[-1]), x)
    sd.setTrainingConfig(TrainingConfig(Adam()))
    labels = np.eye(widths[-1], dtype=np.float32)[random.integers(widths[-1], size=rows)]
    return sd, {"x": random.standard_normal((rows, widths[0]), np.float32), "y": labels}


def step_times(widths: tuple[int, ...], size: int, count: int) -> dict[str, float]:
    """The best time for a step in microseconds, by each way of making it. The ways take turns."""
    sd, data = model(widths, size * count)
    batches = [{name: array[n * size : (n + 1) * size] for name, array in data.items()} for n in range(count)]
    plan = sd._main_trainer().step(tuple(data))
    ways = {
        "plan": lambda: [plan(batch.values()) for batch in batches],
        "fitBatch": lambda: [sd.fitBatch(batch) for batch in batches],
        "fit": lambda: sd.fit(data, batchSize=size, progress=False),
    }
    best = dict.fromkeys(ways, np.inf)
    for _, (name, way) in itertools.product(range(ROUNDS), ways.items()):
        start = time.perf_counter()
        way()
        best[name] = min(best[name], (time.perf_counter() - start) / count * 1e6)
    return best


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    # First, since the peak never falls.
    sd, data = model(JOBS["mlp-small"][0], 32 * 100)
    sd.fit(data, 10, 32, progress=False)
    before = peak_megabytes()
    sd.fit(data, 1000, 32, progress=False)
    print(f"peak memory: {before:.1f} MB after 1,000 steps, {peak_megabytes():.1f} MB after 100,000 more\n")
    print("| Job | The plan alone, µs | `fitBatch`, µs | `fit`, shuffled, µs | `fit` / `fitBatch` |")
    print("|---|---|---|---|---|")
    for name, job in JOBS.items():
        plan, batch, fit = step_times(*job).values()
        print(f"| {name} | {plan:.1f} | {batch:.1f} | {fit:.1f} | {fit / batch:.2f} |")


if __name__ == "__main__":
    main()
