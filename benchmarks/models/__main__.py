"""Times imported models beside ONNX Runtime. Each side has its own process, and the two take turns."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.models.files import distance, label, path_of
from benchmarks.models.sides import LOADERS, Side
from benchmarks.processes import WorkerProcess, started
from benchmarks.report import machine, number, table
from samediff.core.threads import thread_count

TIMED = {"minilm": [(1, 16), (1, 128), (16, 128)], "resnet18": [(1, 224, 224)]}
# These only have to compile nothing.
UNTIMED = {"minilm": [(1, 1), (3, 21), (40, 7), (2, 512)], "resnet18": [(4, 224, 224), (2, 65, 97)]}
TOLERANCE = 1e-4


def first_answer(side: WorkerProcess, file: str) -> tuple[float, int]:
    return side.request("first_answer", file, path_of(file), TIMED[file][0], thread_count())


def speeds(file: str, rounds: int) -> tuple[list[list[str]], list[str]]:
    """A row for each timed size, and one for the compilations."""
    rows, compiled, sizes = [], 0, TIMED[file] + UNTIMED[file]
    with started(Side, list(LOADERS)) as sides:
        (_, first), _ = (first_answer(side, file) for side in sides)
        for size in sizes:
            (ours, count), (theirs, _) = (side.request("resize", size) for side in sides)
            if not distance(ours, theirs) <= TOLERANCE:
                sys.exit(f"error: {file} at {label(size)} is {distance(ours, theirs):.3g} from ONNX Runtime's answer")
            compiled += count
            if size in TIMED[file]:
                turns = [[side.request("time_round") for side in sides] for _ in range(rounds)]
                ours, theirs = map(min, zip(*turns, strict=True))
                rows.append([file, label(size), number(1e3 * ours), number(1e3 * theirs), number(theirs / ours)])
    return rows, [file, str(first), str(len(sizes) - 1), str(compiled)]


def first_answers(file: str, starts: int) -> list[str]:
    """Ours with a cold cache, ours with the cache that this left, and ONNX Runtime's: the least of each."""

    def anew(name: str, caches: str) -> float:
        with started(Side, [name], Path(caches), steady_heap=False) as (side,):
            return first_answer(side, file)[0]

    turns = []
    for _ in range(starts):
        with tempfile.TemporaryDirectory(prefix="samediff-benchmarks-") as caches:
            turns.append([anew(name, caches) for name in ("samediff", "samediff", "onnxruntime")])
    return [file, *(number(min(seconds)) for seconds in zip(*turns, strict=True))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=TIMED, default=list(TIMED))
    parser.add_argument("--rounds", type=int, default=10, help="turns that each side takes at each size")
    parser.add_argument("--starts", type=int, default=3, help="new processes for the first answer; 0 for none")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    timed, compiled = zip(*(speeds(file, arguments.rounds) for file in arguments.models), strict=True)
    print(f"{machine()}.\n\nMilliseconds for one call, in the best round of {arguments.rounds}:\n")
    print(
        table(["Model", "Size", "samediff", "ONNX Runtime", "Times as fast"], [row for rows in timed for row in rows])
    )
    print("\nCompilations, with a cold cache:\n")
    print(table(["Model", "For the first size", "Further sizes", "For those"], list(compiled)))
    if arguments.starts > 0:
        print(f"\nSeconds from before importing the library to the first answer, the best of {arguments.starts}:\n")
        rows = [first_answers(file, arguments.starts) for file in arguments.models]
        print(table(["Model", "samediff, cold cache", "samediff, warm cache", "ONNX Runtime"], rows))


if __name__ == "__main__":
    main()
