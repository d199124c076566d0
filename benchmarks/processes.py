"""A process for each framework, and the environment that those start in."""

import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.worker import serve


class BenchmarkError(Exception):
    """A framework failed or gave a wrong answer, so its times would mean nothing."""


class WorkerProcess:
    """A framework's process. It is suspended between requests, since idle thread pools spin."""

    def __init__(self, kind: Callable[[str], object], name: str) -> None:
        self.name = name
        context = multiprocessing.get_context("spawn")
        self.connection, remote = context.Pipe()
        self.process = context.Process(target=serve, args=(kind, name, remote), name=name)
        self.process.start()
        remote.close()
        os.kill(self.process.pid, signal.SIGSTOP)

    def request(self, method: str, *arguments: object) -> Any:
        os.kill(self.process.pid, signal.SIGCONT)
        try:
            self.connection.send((method, arguments))
            reply = self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            raise BenchmarkError(f"the {self.name} worker ended with code {self.process.exitcode}") from None
        os.kill(self.process.pid, signal.SIGSTOP)
        return reply

    def close(self) -> None:
        self.connection.close()
        if self.process.is_alive():
            os.kill(self.process.pid, signal.SIGCONT)
        self.process.join(timeout=10)
        self.process.kill()


@contextmanager
def started(
    kind: Callable[[str], object], names: list[str], caches: Path | None = None, steady_heap: bool = True
) -> Iterator[list[WorkerProcess]]:
    """A process for each name, in which `kind(name)` answers the requests. With no `caches`, compilers start empty."""
    with ExitStack() as stack:
        caches = caches or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="samediff-benchmarks-")))
        with mock.patch.dict(os.environ, environment(caches.resolve(), steady_heap), clear=True):
            workers = [stack.enter_context(closing(WorkerProcess(kind, name))) for name in names]
        yield workers


def environment(caches: Path, steady_heap: bool) -> dict[str, str]:
    # OpenBLAS is to pick its own kernels.
    dropped = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    variables = {name: value for name, value in os.environ.items() if name not in dropped}
    if steady_heap:
        # Whether glibc keeps freed arrays or faults them in anew otherwise depends on which jobs ran before.
        variables["MALLOC_MMAP_THRESHOLD_"] = variables["MALLOC_TRIM_THRESHOLD_"] = str(1 << 30)
    for compiler in ("SAMEDIFF", "TORCHINDUCTOR", "TRITON", "NUMBA", "CUPY"):
        variables[f"{compiler}_CACHE_DIR"] = str(caches / compiler.lower())
    flags = [os.environ.get("PYTENSOR_FLAGS"), f"base_compiledir={caches / 'pytensor'}"]
    return variables | {"PYTENSOR_FLAGS": ",".join(filter(None, flags))}
