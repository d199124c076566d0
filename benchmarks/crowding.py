"""What a second process on the same cores costs, and what an idle one does."""

import multiprocessing
import time
from multiprocessing.synchronize import Barrier

from benchmarks.frameworks.samediff import build
from benchmarks.jobs import make_job
from benchmarks.report import number, table

JOBS = ("logreg", "pinn", "mlp-mnist", "lstm", "transformer")
SECONDS = 1.0


def work(job: str, start: Barrier, results: multiprocessing.Queue) -> None:
    """Reports the mean seconds of a call, then the processor time that it uses while it sleeps."""
    _, call = build(make_job(job))
    call()
    start.wait()
    began, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < SECONDS:
        call()
        calls += 1
    before = time.process_time()
    time.sleep(SECONDS / 2)
    results.put((elapsed / calls, time.process_time() - before))


def together(job: str, count: int) -> tuple[float, float]:
    """The worst of each of those figures over several processes at once."""
    context = multiprocessing.get_context("spawn")
    start, results = context.Barrier(count), context.Queue()
    processes = [context.Process(target=work, args=(job, start, results)) for _ in range(count)]
    for process in processes:
        process.start()
    seconds, idle = map(max, zip(*(results.get(timeout=120) for _ in processes), strict=True))
    for process in processes:
        process.join()
    return seconds, idle


def main() -> None:
    rows = []
    for job in JOBS:
        (alone, idle), (crowded, _) = together(job, 1), together(job, 2)
        rows.append([job, *map(number, (1e6 * alone, 1e6 * crowded, crowded / alone, 1e3 * idle))])
    print(table(["Job", "Alone, µs", "Beside another, µs", "Ratio", "Used in half a second asleep, ms"], rows))


if __name__ == "__main__":
    main()
