"""Finds a GPU for the tests, or puts the simulator in its place."""

import functools
import importlib.util
import platform

import pytest

from samediff import DeviceError
from samediff.compiler.cuda import device

ARCHITECTURES = (75, 90)  # the oldest that CUDA 13 supports, and the H100


@functools.cache
def why_no_gpu():
    """What the backend lacks on this machine; nothing if it can run."""
    try:
        device.current()
    except DeviceError as error:
        return str(error)
    return ""


def simulate(monkeypatch):
    """A new simulated device, which the backend uses until the test ends."""
    from tests.cuda import emulation, simulator

    if platform.system() != "Linux" or not emulation.COMPILER or not importlib.util.find_spec("cuda"):
        pytest.skip("the simulated GPU needs Linux, g++ and NVRTC")
    why_no_gpu()
    stand_in = simulator.SimulatedDevice(ARCHITECTURES)
    monkeypatch.setattr(device, "current", lambda: stand_in)
    return stand_in
