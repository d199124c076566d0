"""Draws a run's speed-ups as an SVG bar chart."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.results import Run

COLOURS = {"listed": "#1f5fa8", "drawn": "#e69f00"}


def draw(run: Run, path: Path) -> None:
    """A bar for each job and set of sizes, from 1 on a logarithmic axis, so that a loss points the other way."""
    groups = {sizes: [each for each in results if each.speedup()] for sizes, results in run.by_sizes().items()}
    jobs = list(dict.fromkeys(result.job for results in groups.values() for result in results))
    figure = Figure(figsize=(8, 1.3 + 0.22 * len(jobs) * len(groups)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(groups)
    for index, (sizes, results) in enumerate(groups.items()):
        places = [jobs.index(result.job) - 0.4 + height * (index + 0.5) for result in results]
        lengths = [result.speedup() - 1 for result in results]
        bars = axes.barh(places, lengths, height, left=1, color=COLOURS[sizes], label=f"{sizes} sizes")
        axes.bar_label(bars, [f"{each.speedup():.2f} ({each.fastest_peer()})" for each in results], padding=3, size=8)
    speedups = [1, *(result.speedup() for results in groups.values() for result in results)]
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(speedups) / (2 if min(speedups) < 1 else 1.1), max(speedups) * 2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("The fastest peer's time over ours; above 1, we are faster")
    axes.set_yticks(range(len(jobs)), jobs)
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(groups), frameon=False)
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "samediff"}):
        figure.savefig(path, metadata={"Date": None})
