"""What the tests of strain share."""

import multiprocessing
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from samediff import DifferentialFunction, SameDiff

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's own files")
slow = pytest.mark.skipif(os.environ.get("SAMEDIFF_SLOW_TESTS") != "1", reason="set SAMEDIFF_SLOW_TESTS=1")


class Hook(DifferentialFunction):
    """The identity, which calls `action` in mid-run."""

    def __init__(self, sd, x, action):
        super().__init__(sd, x)
        self._action = action

    def opName(self):
        return "hook"

    def calculateOutputDataTypes(self, dataTypes):
        return list(dataTypes)

    def calculateOutputShape(self):
        return [self.arg().getShapeDescriptor()]

    def compute(self, x):
        self._action()
        return [x]


def layer(sd):
    """`x`, `w` and `x @ w.T` for a weight of zeros that `cpu` packs once. For ones, that gives 200 times the weight."""
    x, w = sd.placeHolder("x", "float64", "batch", 200), sd.var("w", np.zeros((150, 200)))
    return x, w, (x @ w.T).rename("y")


def level(result):
    """The one value that all of the weight of a `layer` had."""
    (value,) = np.unique(result)
    return value / 200


def multiplies(factor, size=3):
    """Whether a new graph compiles and gives the right product."""
    sd = SameDiff.create("cpu")
    x = sd.placeHolder("x", "float64", size)
    return ((x * factor).eval({x: np.ones(size)}) == factor).all()


def succeeds_in_a_forked_child(check):
    def run():
        signal.alarm(60)
        sys.exit(not check())

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join()
    return child.exitcode == 0


def start_python(code, **environment):
    """A process that can import this module."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", code], env=environment, text=True, **pipes)


def output_of(process):
    try:
        output, errors = process.communicate(timeout=200)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, "")
    return output.strip()
