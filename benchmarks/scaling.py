"""How the time to import, build, differentiate, compile and run grows with the number of ops."""

import gc
import os
import subprocess
import sys
import tempfile
import timeit
from time import perf_counter

import numpy as np

from samediff import SameDiff


def chain(sd: SameDiff, count: int):
    """Each op reads the one before, and no two constants are equal."""
    y = x = sd.var("x", np.linspace(0, 1, 8))
    for step in range(count // 4):
        y = sd.math.tanh(y * (1 + step / count) + x) - x
    return y, [x]


def layers(sd: SameDiff, count: int):
    """A deep dense network."""
    y, weights = sd.constant(np.ones((4, 8))), [sd.var(np.eye(8)) for _ in range(count // 3)]
    for w in weights:
        y = sd.nn.relu(y @ w + 0.1)
    return y, weights


def slices(sd: SameDiff, count: int):
    """Each row of one large variable is read by an op of its own."""
    x, y = sd.var("x", np.ones((count // 3, 8))), 0.0
    for row in range(count // 3):
        y = x[row] ** 2 + y
    return y, [x]


def stages(build, backend: str, count: int) -> list[float]:
    """Microseconds for each op, to build, to differentiate, for the first call and for a later one."""
    gc.collect()  # or this graph would pay for freeing the last
    sd, times = SameDiff.create(backend), [perf_counter()]
    y, variables = build(sd, count)
    times.append(perf_counter())
    function = sd.function([], sd.gradients(y, variables))
    for _ in range(2):
        times.append(perf_counter())
        function()
    times.append(perf_counter())
    return list(np.diff(times) * 1e6 / count)


def main() -> None:
    def seconds(code: str) -> float:
        return min(timeit.repeat(lambda: subprocess.run([sys.executable, "-c", code], check=True), number=1))

    with tempfile.TemporaryDirectory() as cache:
        os.environ["SAMEDIFF_CACHE_DIR"] = cache
        # An installed package has its bytecode.
        os.environ.update(PYTHONPYCACHEPREFIX=cache, PYTHONDONTWRITEBYTECODE="")
        print(f"import samediff: {seconds('import samediff') - seconds('pass'):.3f} s\n")
        print("| Graph | Backend | Ops | Build | Differentiate | First call | Later call |")
        print("|---|---|--:|--:|--:|--:|--:|")
        for build in (chain, layers, slices):
            for backend in ("numpy", "cpu"):
                for count in map(int, sys.argv[1:] or (10_000, 100_000)):
                    cells = " | ".join(f"{each:.3g}" for each in stages(build, backend, count))
                    print(f"| {build.__name__} | {backend} | {count:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
