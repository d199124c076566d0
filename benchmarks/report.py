"""Writes results as Markdown.

`python -m benchmarks.report results.json [--chart chart.svg]` does so for a run that `make bench` saved.
"""

import argparse
import os
import platform
import re
from collections.abc import Callable, Iterable
from importlib.metadata import distributions
from pathlib import Path
from statistics import geometric_mean

from benchmarks.frameworks import FRAMEWORKS, OURS, PEERS, UNKNOWN_BATCH
from benchmarks.results import WARM, Result, Run
from benchmarks.targets import verdicts

MISSING = "-"
Columns = dict[str, Callable[[Result], float | None]]


def report(run: Run) -> str:
    sections = [f"{run.machine}; {run.versions}."]
    for sizes, results in run.by_sizes().items():
        sections += [f"## At the {sizes} sizes" + (f" (seed {run.seed})" if sizes == "drawn" else "")]
        sections += [f"Microseconds for one call, in the best round of {run.rounds}:", speed_table(results)]
        for caption, columns in DETAILS.items():
            if rows := figures(results, columns):
                sections += [caption, table(rows[0], rows[1:])]
    rows = [
        [each.target, f"{number(each.value)} {each.unit}".strip(), each.job, "met" if each.met else "**missed**"]
        for each in verdicts(run)
    ]
    if rows:
        sections += ["## Targets", table(["Target", "Measured", "Worst job", "Result"], rows)]
    return "\n\n".join(sections)


def columns_of(field: str, names: Iterable[str], scale: float = 1) -> Columns:
    """A column for each name in one of a result's dicts."""

    def column(name: str) -> Callable[[Result], float | None]:
        return lambda result: getattr(result, field)[name] * scale if name in getattr(result, field) else None

    return {name: column(name) for name in names}


DETAILS: dict[str, Columns] = {
    "Microseconds with the batch size unknown, and on the `numpy` backend:": {
        **columns_of("best", [UNKNOWN_BATCH], 1e6),
        "unknown / declared": lambda result: result.ratio("best", UNKNOWN_BATCH, OURS),
        **columns_of("best", ["numpy", "autograd"], 1e6),
        "numpy / autograd": lambda result: result.ratio("best", "numpy", "autograd"),
    },
    "Seconds to build, compile and make the first call, in a new process with empty caches unless warm:": {
        **columns_of("first_call", [OURS, WARM, "jax", "torch"]),
        "cold / jax": lambda result: result.ratio("first_call", OURS, "jax"),
        "warm / jax": lambda result: result.ratio("first_call", WARM, "jax"),
    },
    "The same in the processes that are timed, which have run the earlier jobs and prepare two at a time:": columns_of(
        "preparation", [OURS, UNKNOWN_BATCH, *PEERS]
    ),
    "Peak resident megabytes of a new process, and their growth after the imports:": {
        **columns_of("peak", [OURS, "jax", "torch"], 1e-6),
        **{f"{name}, growth": each for name, each in columns_of("growth", [OURS, "jax", "torch"], 1e-6).items()},
    },
    "Microseconds that a method adds to `sd.function`:": columns_of("overhead", ["output", "calculateGradients"], 1e6),
}


def figures(results: list[Result], columns: Columns) -> list[list[str]]:
    """A header and a row for each job, less the rows and columns that would be empty."""
    columns = {title: each for title, each in columns.items() if any(each(result) is not None for result in results)}
    values = {result.job: [each(result) for each in columns.values()] for result in results}
    rows = [
        [job, *(MISSING if value is None else number(value) for value in row)]
        for job, row in values.items()
        if any(value is not None for value in row)
    ]
    return rows and [["Job", *columns], *rows]


def speed_table(results: list[Result]) -> str:
    # Where only the `numpy` backend or autograd ran, their times take the place of the others'.
    timed = figures(results, columns_of("best", [OURS, *PEERS], 1e6) | {"Speed-up": Result.speedup})
    header, *rows = timed or figures(results, columns_of("best", FRAMEWORKS, 1e6))
    sizes = {result.job: result.size for result in results}
    rows = [[job, sizes[job], *cells] for job, *cells in rows]
    if speedups := [value for result in results if (value := result.speedup())]:
        rows.append(["Geometric mean", *[""] * (len(header) - 1), number(geometric_mean(speedups))])
    return table([header[0], "Size", *header[1:]], rows)


def number(value: float) -> str:
    """Three significant figures, without an exponent."""
    return f"{float(f'{value:.3g}'):,.12g}"


def table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(row: list[str]) -> str:
        return "| " + " | ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) + " |"

    return "\n".join(map(line, [header, rule, *rows]))


def machine() -> str:
    path = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", path.read_text()) if path.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{model[1] if model else platform.machine()}, {cores} cores"


def versions(frameworks: list[str]) -> str:
    packages = {"numpy", *(FRAMEWORKS[name].adapter for name in frameworks)}
    if "pytensor" in packages:
        packages.add("numba")
    found = {f"{package.name} {package.version}" for package in distributions() if package.name in packages}
    return ", ".join([f"Python {platform.python_version()}", *sorted(found)])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file of a run")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="also draw the speed-ups")
    arguments = parser.parse_args()
    run = Run.load(arguments.results)
    print(report(run))
    if arguments.chart:
        from benchmarks.chart import draw

        draw(run, arguments.chart)


if __name__ == "__main__":
    main()
