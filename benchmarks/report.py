"""Writes results as Markdown, with the machine and versions that gave them."""

import os
import platform
import re
from importlib.metadata import distributions
from pathlib import Path
from statistics import geometric_mean

from benchmarks.frameworks import FRAMEWORKS, OURS, PEERS
from benchmarks.runner import Result

MISSING = "-"


def report(results: list[Result], frameworks: list[str], rounds: int) -> str:
    sections = [
        f"{machine()}; {versions(frameworks)}.",
        f"Microseconds for one call, in the best round of {rounds}:",
        call_table(results, frameworks),
        "Seconds to build, compile and make the first call, with caches empty at the start of the run:",
        first_call_table(results, frameworks),
    ]
    return "\n\n".join(sections)


def call_table(results: list[Result], frameworks: list[str]) -> str:
    header = ["Job", "Size", *frameworks]
    rows = [[result.job, result.size, *cells(result.best, frameworks, 1e6)] for result in results]
    ratios = [ratio(result) for result in results]
    if known := [value for value in ratios if value is not None]:
        header.append(f"{OURS} / fastest peer")
        for row, value in zip(rows, ratios, strict=True):
            row.append(MISSING if value is None else number(value))
        rows.append(["Geometric mean", "", *("" for _ in frameworks), number(geometric_mean(known))])
    return table(header, rows)


def first_call_table(results: list[Result], frameworks: list[str]) -> str:
    rows = [[result.job, *cells(result.first_call, frameworks, 1)] for result in results]
    return table(["Job", *frameworks], rows)


def ratio(result: Result) -> float | None:
    """Our time over the fastest peer's, where both ran. Below 1, we are faster."""
    peers = [result.best[name] for name in PEERS if name in result.best]
    return result.best[OURS] / min(peers) if peers and OURS in result.best else None


def cells(seconds: dict[str, float], frameworks: list[str], scale: float) -> list[str]:
    return [number(seconds[name] * scale) if name in seconds else MISSING for name in frameworks]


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
