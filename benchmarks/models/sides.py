"""What runs inside the process of each side: it loads a model, then times it on request."""

import logging
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.models.files import feed_for
from benchmarks.worker import Worker

Feed = dict[str, np.ndarray]


def load_samediff(path: Path, threads: int) -> Callable[[Feed], np.ndarray]:
    sd = import_module("samediff").SameDiff.importOnnx(path)
    (output,) = sd.outputs()
    return lambda feed: sd.outputSingle(feed, output)


def load_onnxruntime(path: Path, threads: int) -> Callable[[Feed], np.ndarray]:
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    # Its default is a thread for each physical core of the machine, whichever ones this process may use.
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return lambda feed: session.run(None, feed)[0]


LOADERS = {"samediff": load_samediff, "onnxruntime": load_onnxruntime}


class Side(Worker):
    def __init__(self, name: str) -> None:
        self.load, self.compilations = LOADERS[name], []
        handler, log = logging.Handler(), logging.getLogger("samediff.compiler")
        handler.emit = self.compilations.append
        handler.addFilter(lambda record: record.getMessage().startswith("compiled a plan"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)

    def first_answer(self, file: str, path: Path, size: tuple[int, ...], threads: int) -> tuple[float, int]:
        """For a new process: the seconds to import the library, load the model and run it, and the compilations."""
        self.file, feed, start = file, feed_for(file, size), perf_counter()
        self.run = self.load(path, threads)
        self.run(feed)
        return perf_counter() - start, len(self.compilations)

    def resize(self, size: tuple[int, ...]) -> tuple[np.ndarray, int]:
        """Makes a run at this size the call to time. Gives its answer, and the compilations that it took."""
        feed, before = feed_for(self.file, size), len(self.compilations)
        self.call = lambda: self.run(feed)
        self.call()
        return self.call(), len(self.compilations) - before
