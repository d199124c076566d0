"""Tries many damaged files on each reader, prints the counts, and keeps the files that show a fault."""

import argparse
import collections
import contextlib
import os
import sys
import tempfile
from pathlib import Path

from tests.formats.mutation.changes import mutant
from tests.formats.mutation.trials import READERS, SOUND, Worker


def outcomes(worker, name, seeds):
    """Each seed with its file and what came of it. One in seven is compiled, which takes most of the time."""
    for seed in seeds:
        data = mutant(name, seed)
        yield seed, data, worker(name, data, "numpy" if seed % 7 else "cpu")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.formats.mutation.campaign", description=__doc__)
    parser.add_argument("--readers", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--count", type=int, default=5000, help="files for each reader")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    parser.add_argument("--faults", type=Path, default=Path("build/faults"), help="where to keep files")
    options, faults = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as cache, contextlib.closing(Worker()) as worker:
        os.environ["SAMEDIFF_CACHE_DIR"] = cache
        for name in options.readers:
            counts = collections.Counter(dict.fromkeys([*SOUND, "faults"], 0))
            for seed, data, outcome in outcomes(worker, name, range(options.first, options.first + options.count)):
                counts[outcome if outcome in SOUND else "faults"] += 1
                if outcome not in SOUND:
                    options.faults.mkdir(parents=True, exist_ok=True)
                    (path := options.faults / f"{name}-{seed}").write_bytes(data)
                    print(f"{path}: {outcome}", flush=True)
            print(f"{name}: {', '.join(f'{count} {outcome}' for outcome, count in counts.items())}", flush=True)
            faults += counts["faults"]
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
