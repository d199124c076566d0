"""How many threads a computation may use, and threads for NumPy kernels and LLVM."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import TypeVar

from samediff.core.errors import ArgumentError
from samediff.core.quota import quota_cores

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
    return min(count, quota_cores() or MOST, MOST)


def all_in_parallel(task: Callable[[T], bool], parts: Sequence[T]) -> bool:
    """Run a task that releases the GIL on each part at once, the first in this thread. Whether it succeeded on all."""
    others = [in_background(functools.partial(task, part)) for part in parts[1:]]
    return all([task(parts[0]), *(each() for each in others)])


def in_background(task: Callable[[], T]) -> Callable[[], T]:
    """Start a task on another thread. Calling the result gives its value, and runs it if it has not yet got a core."""
    try:
        future = _helpers(os.getpid()).submit(task)
    except RuntimeError:
        return task  # Python starts no threads once the main one has ended.
    return lambda: task() if future.cancel() else future.result()


@functools.cache
def _helpers(process: int) -> futures.Executor:
    """A forked child has none of its parent's threads, so each process has its own."""
    return futures.ThreadPoolExecutor(MOST)
