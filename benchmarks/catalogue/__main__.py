"""Checks every op against PyTorch, forward and backward, at a small and a large size, and times both."""

import argparse
import sys
from fnmatch import fnmatchcase

from benchmarks.catalogue.compare import disagreements
from benchmarks.catalogue.report import Timing, report
from benchmarks.catalogue.rows import ROWS, uncovered
from benchmarks.catalogue.sides import PEER, Side, our_calls
from benchmarks.catalogue.table import LARGE, SIZES, Case, Row
from benchmarks.frameworks import OURS
from benchmarks.processes import BenchmarkError, WorkerProcess, started


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.catalogue", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="pattern", help="rows such as exp, cnn.conv2d or 'linalg.*'")
    parser.add_argument("--check", action="store_true", help="compare values and gradients, and time nothing")
    parser.add_argument("--all", action="store_true", help="print every row, not only the worst")
    parser.add_argument("--explain", action="store_true", help="print our loops for each row, and run nothing else")
    parser.add_argument("--size", choices=SIZES, help="this size alone (default: both; large with --explain)")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side (default: 3)")
    arguments = parser.parse_args()
    if unknown := [each for each in arguments.patterns if not any(matches(row, each) for row in ROWS.values())]:
        parser.error(f"no row matches {', '.join(unknown)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def matches(row: Row, pattern: str) -> bool:
    """The namespace and the variant may each be left out."""
    return any(fnmatchcase(name, form) for name in (row.name, row.op) for form in (pattern, f"*.{pattern}"))


def explain(rows: list[Row], size: str) -> None:
    for row in rows:
        for which, call in our_calls(Case(row, size)).items():
            print(f"# {row.name}, {size}, {which}\n{call.func.explain('loops')}\n")


def faults_of(row: Row, size: str, workers: list[WorkerProcess]) -> list[str]:
    """Prepares a case on both sides, and says how they fail or disagree."""
    answers = {worker.name: worker.request("prepare", row.name, size) for worker in workers}
    errors = [f"{name} raised {answer}" for name, answer in answers.items() if isinstance(answer, str)]
    return errors or list(disagreements(row, answers[OURS], answers[PEER]))


def time_case(row: Row, size: str, workers: list[WorkerProcess], rounds: int) -> list[Timing]:
    turns = [[worker.request("time_round") for worker in workers] for _ in range(rounds)]
    sides = list(zip(*turns, strict=True))
    disturbed = any(all(each.disturbed for each in side) for side in sides)
    return [
        Timing(row.name, size, which, *(min(each.seconds[which] for each in side) for side in sides), disturbed)
        for which in turns[0][0].seconds
    ]


def main() -> None:
    arguments = parse_arguments()
    rows = [row for row in ROWS.values() if any(matches(row, each) for each in arguments.patterns or ["*"])]
    if arguments.explain:
        return explain(rows, arguments.size or LARGE)
    missing = [] if arguments.patterns else uncovered()
    for name in missing:
        print(f"{name}: it has no row", file=sys.stderr)
    timings, failed = [], set(missing)
    with started(Side, [OURS, PEER]) as workers:
        for row in rows:
            for size in [arguments.size] if arguments.size else SIZES:
                try:
                    faults = faults_of(row, size, workers)
                    if not faults and not arguments.check:
                        timings += time_case(row, size, workers, arguments.rounds)
                except BenchmarkError as error:
                    sys.exit(f"error: {row.name}, {size}: {error}")
                for fault in faults:
                    failed.add(row.name)
                    print(f"{row.name}, {size}: {fault}", file=sys.stderr)
    if timings:
        print(report(timings, arguments.rounds, arguments.all))
    if failed:
        sys.exit(f"error: {len(failed)} failed: {' '.join(sorted(failed))}")
    if arguments.check:
        print(f"All {len(rows)} rows agree with PyTorch.")


if __name__ == "__main__":
    main()
