"""Times samediff against JAX, PyTorch and PyTensor and prints the results as Markdown."""

import argparse
import sys

from benchmarks.frameworks import FRAMEWORKS, OURS, PEERS
from benchmarks.jobs import GRADIENT_JOBS as JOBS
from benchmarks.report import report
from benchmarks.runner import BenchmarkError, run


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="job", help=f"any of {', '.join(JOBS)} (default: all)")
    parser.add_argument(
        "--frameworks",
        nargs="+",
        choices=FRAMEWORKS,
        default=[OURS, *PEERS],
        metavar="NAME",
        help=f"any of {', '.join(FRAMEWORKS)} (default: all but numpy, our reference backend)",
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns for each framework (default: 5)")
    parser.add_argument("--sizes", type=int, metavar="SEED", help="draw other, odd sizes from this seed")
    arguments = parser.parse_args()
    if unknown := [job for job in arguments.jobs if job not in JOBS]:
        parser.error(f"no job is named {', '.join(unknown)}; choose from {', '.join(JOBS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.sizes is not None and arguments.sizes < 0:
        parser.error("--sizes takes a seed of 0 or more")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    frameworks = [name for name in FRAMEWORKS if name in arguments.frameworks]
    try:
        results = run(arguments.jobs or list(JOBS), frameworks, arguments.rounds, arguments.sizes)
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
    print(report(results, frameworks, arguments.rounds))


if __name__ == "__main__":
    main()
