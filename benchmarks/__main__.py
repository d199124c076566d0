"""Times samediff against JAX, PyTorch and PyTensor, and prints the results and the targets as Markdown."""

import argparse
import random
import subprocess
import sys
from pathlib import Path

from benchmarks.frameworks import DEVICES, FRAMEWORKS
from benchmarks.jobs import JOBS
from benchmarks.processes import BenchmarkError
from benchmarks.report import machine, report, versions
from benchmarks.results import Run
from benchmarks.runner import Settings, measure


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="job", help=f"any of {', '.join(JOBS)} (default: all)")
    add("--frameworks", nargs="+", choices=FRAMEWORKS, metavar="NAME", help=f"any of {', '.join(FRAMEWORKS)}")
    add("--sizes", choices=("listed", "drawn", "both"), default="both", help="(default: both)")
    add("--seed", type=int, default=random.randrange(10**6), help="for the drawn sizes (default: a new one)")
    add("--device", choices=DEVICES, default="cpu", help="(default: cpu)")
    add("--rounds", type=int, default=3, help="turns for each framework (default: 3)")
    add("--starts", type=int, default=1, help="new processes for each first call and peak memory (default: 1)")
    add("--caches", type=Path, metavar="FOLDER", help="keep the timed processes' compiled code here, between runs")
    add("--json", type=Path, metavar="FILE", help="save the results, for `python -m benchmarks.report`")
    arguments = parser.parse_args()
    if unknown := [job for job in arguments.jobs if job not in JOBS]:
        parser.error(f"no job is named {', '.join(unknown)}; choose from {', '.join(JOBS)}")
    able = [name for name, framework in FRAMEWORKS.items() if arguments.device in framework.devices]
    if unable := [name for name in arguments.frameworks or () if name not in able]:
        parser.error(f"{', '.join(unable)} cannot run on {arguments.device}")
    arguments.frameworks = [name for name in able if name in (arguments.frameworks or able)]
    for option, least in ("rounds", 1), ("starts", 0), ("seed", 0):
        if getattr(arguments, option) < least:
            parser.error(f"--{option} must be at least {least}")
    return arguments


def graphics_card() -> str:
    try:
        return subprocess.check_output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True).strip()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: --device cuda needs an NVIDIA GPU: {error}")


def main() -> None:
    arguments = parse_arguments()
    device, frameworks, rounds = arguments.device, arguments.frameworks, arguments.rounds
    sets = {"listed": None, "drawn": arguments.seed}
    seeds = {sizes: seed for sizes, seed in sets.items() if arguments.sizes in (sizes, "both")}
    if "drawn" in seeds:
        print(f"the drawn sizes are those of --seed {arguments.seed}", file=sys.stderr)
    hardware = machine() if device == "cpu" else f"{graphics_card()}, {machine()}"
    run = Run(hardware, versions(frameworks), device, arguments.seed, rounds)
    jobs = list(dict.fromkeys(arguments.jobs or JOBS))
    try:
        for result in measure(Settings(jobs, frameworks, seeds, device, rounds, arguments.starts, arguments.caches)):
            run.results.append(result)
            if arguments.json:
                run.save(arguments.json)  # A failure in a later job then loses nothing.
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
    print(report(run))


if __name__ == "__main__":
    main()
