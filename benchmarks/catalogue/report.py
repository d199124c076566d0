"""Writes the timings as Markdown."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.catalogue.sides import BACKWARD, FORWARD, PASSES, PEER
from benchmarks.catalogue.table import LARGE, SIZES, SMALL
from benchmarks.frameworks import OURS
from benchmarks.report import MISSING, machine, number, table, versions

LIMIT = 1.5
WORST = 10
TITLES = {FORWARD: "forward", BACKWARD: "with gradients"}


@dataclass(frozen=True)
class Timing:
    """The seconds for one call of a row, at one size, in one pass."""

    row: str
    size: str
    which: str
    ours: float
    peer: float
    disturbed: bool

    @property
    def ratio(self) -> float:
        return self.ours / self.peer


def report(timings: list[Timing], rounds: int, everything: bool) -> str:
    sizes = [size for size in (LARGE, SMALL) if any(timing.size == size for timing in timings)]
    rows: dict[str, dict[tuple[str, str], Timing]] = defaultdict(dict)
    for timing in timings:
        rows[timing.row][timing.size, timing.which] = timing
    worst = {name: max((t.ratio for t in row.values() if t.size == sizes[0]), default=0) for name, row in rows.items()}
    slow = sum(ratio > LIMIT for ratio in worst.values())
    shown = sorted(rows, key=worst.__getitem__, reverse=True)[: None if everything else max(WORST, slow)]
    columns = [(size, which) for size in sizes for which in PASSES]
    header = ["Op", *(f"{size.capitalize()}, {TITLES[which]}" for size, which in columns)]
    doubtful = len({timing.row for timing in timings if timing.disturbed})
    warning = f"Other programs took the cores in every round of {doubtful} rows, whose times (marked ?) mean little."
    return "\n\n".join(
        [
            f"{machine()}; {versions([OURS, PEER])}.",
            *([warning] if doubtful else []),
            f"Our time over PyTorch's, as a geometric mean of {len(rows)} rows:",
            mean_table(timings),
            f"Rows more than {LIMIT} times slower at the {sizes[0]} size, in either pass: {slow}.",
            f"Microseconds for one call, ours / PyTorch's, in the best round of {rounds}; the worst rows first:",
            table(header, [[name, *(cell(rows[name].get(column)) for column in columns)] for name in shown]),
        ]
    )


def mean_table(timings: list[Timing]) -> str:
    def mean(size: str, which: str) -> str:
        ratios = [timing.ratio for timing in timings if (timing.size, timing.which) == (size, which)]
        return number(geometric_mean(ratios)) if ratios else MISSING

    rows = [[size.capitalize(), *(mean(size, which) for which in PASSES)] for size in SIZES]
    return table(["Size", *(TITLES[which].capitalize() for which in PASSES)], rows)


def cell(timing: Timing | None) -> str:
    if timing is None:
        return MISSING
    return f"{number(timing.ours * 1e6)} / {number(timing.peer * 1e6)} = {timing.ratio:.2f}{'?' * timing.disturbed}"
