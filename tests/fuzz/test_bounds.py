"""Faults that only guard pages and canaries show."""

import sys

import numpy as np
import pytest

from samediff import DataType, SameDiff
from tests.fuzz.guards import GuardedFrame

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the guards need mprotect")


@pytest.fixture
def sd(monkeypatch):
    monkeypatch.setattr("samediff.compiler.cpu.executable.Frame", GuardedFrame)
    monkeypatch.setattr(GuardedFrame, "front", True)
    return SameDiff.create("cpu")


@pytest.mark.parametrize("wide, narrow", [("float32", DataType.BFLOAT16), ("int32", "int8"), ("int64", "int32")])
def test_a_last_element_that_is_narrowed_is_stored_narrow(sd, wide, narrow):
    x, value = sd.placeHolder("x", wide, 65), np.arange(65).astype(wide)
    np.testing.assert_array_equal(x.castTo(narrow).eval({x: value}).astype(wide), value)
