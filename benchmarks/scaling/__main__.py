"""Prints each operation's CPU time and peak memory, at a usual size and at ten times that."""

import argparse
import cProfile
import gc
import importlib
import multiprocessing
import os
import pkgutil
import pstats
import resource
import subprocess
import sys
import tempfile
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import samediff
from benchmarks.scaling.graphs import USUAL
from benchmarks.scaling.operations import NAMES, Operations
from samediff.compiler.cpu.jit import support


def seconds() -> float:
    """CPU time so far, with that of all threads and of Graphviz's process."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def measure(name, family, count, folder, options) -> tuple[float, float] | None:
    """The seconds that one operation takes, and the most memory that it adds to its process."""
    os.environ["SAMEDIFF_CACHE_DIR"] = str(folder / name)
    resource.setrlimit(resource.RLIMIT_CPU, (options.limit, options.limit))
    operation = getattr(Operations(family, count, folder), name)()
    if operation is None:
        return None
    if options.profile:
        with cProfile.Profile() as profile:
            operation()
        pstats.Stats(profile).sort_stats(options.profile).print_stats(40)
        return None
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    memory, start = megabytes("VmRSS"), seconds()
    operation()
    return seconds() - start, megabytes("VmHWM") - memory


def column(family, count, options) -> dict:
    """Each operation has a process of its own, so that none gains or suffers from what another left."""
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in options.operations:
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                future = pool.submit(measure, name, family, count, Path(folder), options)
                if error := future.exception():
                    print(f"{name} of {count} {family.__name__} failed: {error!r}", file=sys.stderr)
                results[name] = None if error else future.result()
    return results


def import_time() -> float:
    def best(code: str) -> float:
        return min(timeit.repeat(lambda: subprocess.run([sys.executable, "-c", code], check=True), number=1))

    return best("import samediff") - best("pass")


def main() -> None:
    families = {family.__name__: family for family in USUAL}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=families, default=list(families))
    parser.add_argument("--operations", nargs="+", choices=NAMES, default=NAMES, help="reading needs save or export")
    parser.add_argument("--factors", nargs="+", type=int, default=[1, 10], help="multiples of the usual size")
    parser.add_argument("--limit", type=int, default=300, help="CPU seconds after which an operation has failed")
    parser.add_argument("--profile", choices=["tottime", "cumtime"], help="print Python's profile, in this order")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode. Idle threads spin, which would count as CPU time.
        os.environ.update(PYTHONPYCACHEPREFIX=cache, PYTHONDONTWRITEBYTECODE="")
        os.environ.update(SAMEDIFF_CACHE_DIR=cache, SAMEDIFF_NUM_THREADS="1")
        if len(sys.argv) == 1:
            print(f"import samediff: {import_time():.3f} s\n")
        # What a process does once would hide the growth.
        support()
        for module in pkgutil.walk_packages(samediff.__path__, "samediff."):
            if not module.name.startswith(("samediff.compiler.cuda", "samediff.training.parallel")):
                importlib.import_module(module.name)
        gc.freeze()
        columns = {
            f"{name}, {' → '.join(f'{USUAL[families[name]] * factor:,}' for factor in options.factors)}": [
                column(families[name], USUAL[families[name]] * factor, options) for factor in options.factors
            ]
            for name in options.graphs
        }
    for position, (title, form) in enumerate([("CPU seconds", ".2f"), ("Peak MB", ".0f")]):
        print(f"| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        for name in options.operations:
            cells = (
                " → ".join(format(each[name][position], form) for each in sizes if each[name]) or "n/a"
                for sizes in columns.values()
            )
            print(f"| {name.replace('_', ' ')} | {' | '.join(cells)} |")
        print()


if __name__ == "__main__":
    main()
