"""Reads a file and runs its graph, in another process that has caps on its memory and its time."""

import io
import multiprocessing
import resource
import signal
import traceback
import warnings
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from samediff import SameDiff, SameDiffError
from samediff.core.sizes import substitute, unknowns
from tests.formats import everything
from tests.formats.helpers import loaded, saved

READERS = {
    "saved": SameDiff.load,
    "onnx": SameDiff.importOnnx,
    "flatbuffers": SameDiff.load,
    "tensorflow": SameDiff.importFrozenTF,
}
# A valid graph may ask for more memory than there is, or loop for ever. It must then raise, or let itself be stopped.
SOUND = ("refused", "ran", "raised", "too large", "stopped")
_READ_SECONDS, _RUN_SECONDS, _DEAF_SECONDS = 5, {"numpy": 0.5, "cpu": 3}, 15  # of CPU time
_MEMORY = 500 * 10**6


class _OutOfTime(BaseException):
    pass


def _stop(*_):
    raise _OutOfTime


@contextmanager
def _capped(seconds):
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + _MEMORY, before[1]))
    signal.signal(signal.SIGPROF, _stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_VIRTUAL, _DEAF_SECONDS)  # has no handler, so it ends the process
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        resource.setrlimit(resource.RLIMIT_AS, before)


def _feed(sd):
    feed = {}
    for each in sd.placeHolders():
        shape = [max(substitute(size, dict.fromkeys(unknowns(size), 4)), 0) for size in each.getShape()]
        if np.prod([size or 1 for size in shape], dtype=float) > _MEMORY / 100:
            raise MemoryError
        feed[each] = np.full(shape, 0.5 if each.dataType().is_float else 1, each.dataType().numpy)
    return feed


def _run(sd):
    sd.summary()
    feed = _feed(sd)
    sd.output(feed, [each for each in sd.variables() if each.getCreator()])
    if sd.getTrainingConfig():
        sd.fitBatch(feed)


def _save_and_load(sd):
    """Loading checks all that native code takes on trust, so it must accept whatever an import has built."""
    with _capped(_READ_SECONDS), suppress(MemoryError):
        loaded(saved(sd))


def _trial(name, data, backend):
    warnings.simplefilter("ignore")
    try:
        try:
            with _capped(_READ_SECONDS):
                sd = READERS[name](io.BytesIO(data), backend=backend)
        except SameDiffError as error:
            if isinstance(error, MemoryError):
                raise
            return "refused"
        if name != "saved":
            _save_and_load(sd)
        try:
            with _capped(_RUN_SECONDS[backend]):
                _run(sd)
        except MemoryError:
            return "too large"
        except SameDiffError:
            return "raised"
        except _OutOfTime:
            return "stopped"
    except (Exception, _OutOfTime) as error:
        if traceback.extract_tb(error.__traceback__)[-1].filename == everything.__file__:
            return "raised"  # by a user's op, whose errors stay its own
        return traceback.format_exc(limit=-6, chain=False)
    return "ran"


class Worker:
    """Calling it gives one of `SOUND`, or else a description of the fault."""

    def __init__(self):
        self._pool = None

    def __call__(self, name, data, backend):
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(_trial, name, data, backend).result()
        except BrokenExecutor:
            self.close()
            return "the process crashed, or could not be interrupted"

    def close(self):
        if self._pool:
            self._pool.shutdown()
        self._pool = None
