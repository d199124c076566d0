"""How many threads a computation may use, and threads for NumPy kernels."""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Sequence
from concurrent import futures
from pathlib import Path
from typing import TypeVar

from samediff.core.errors import ArgumentError

MOST = 1024
T = TypeVar("T")


def thread_count() -> int:
    """`SAMEDIFF_NUM_THREADS`, or else the cores that this process's affinity and container quota allow."""
    setting = os.environ.get("SAMEDIFF_NUM_THREADS")
    if setting:
        if not setting.strip().isdecimal() or not 1 <= int(setting) <= MOST:
            raise ArgumentError(f"SAMEDIFF_NUM_THREADS must be a number from 1 to {MOST}, not {setting!r}")
        return int(setting)
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        count = min(count, math.ceil(int(quota) / int(period)))
    return min(count, MOST)


def all_in_parallel(task: Callable[[T], bool], parts: Sequence[T]) -> bool:
    """Run a NumPy task on each part at once, the first in this thread. Whether it succeeded on all."""
    others = [_helpers(os.getpid()).submit(task, part) for part in parts[1:]]
    # A part whose thread has not yet got a core is done here too.
    return all(
        [
            task(parts[0]),
            *(task(x) if each.cancel() else each.result() for each, x in zip(others, parts[1:], strict=True)),
        ]
    )


@functools.cache
def _helpers(process: int) -> futures.Executor:
    """A forked child has none of its parent's threads, so each process has its own."""
    return futures.ThreadPoolExecutor(MOST)
