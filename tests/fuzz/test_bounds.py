"""Faults that only guard pages and canaries show."""

import sys

import numpy as np
import pytest

from samediff import DataType, SameDiff
from samediff.compiler.cpu import target
from tests.fuzz.guards import GuardedFrame

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the guards need mprotect")


@pytest.fixture
def sd(monkeypatch):
    monkeypatch.setattr("samediff.compiler.cpu.executable.Frame", GuardedFrame)
    monkeypatch.setattr(GuardedFrame, "front", True)
    return SameDiff.create("cpu")


@pytest.fixture
def avx2(sd, monkeypatch):
    """Code for AVX2, with the pages behind the buffers."""
    if not target.host().has("avx2"):
        pytest.skip("the host has no AVX2")
    narrow = target.Target(target.host().triple, "haswell", "+avx2,+fma")
    monkeypatch.setattr(target, "host", lambda: narrow)
    monkeypatch.setattr(GuardedFrame, "front", False)


@pytest.mark.parametrize("wide, narrow", [("float32", DataType.BFLOAT16), ("int32", "int8"), ("int64", "int32")])
def test_a_last_element_that_is_narrowed_is_stored_narrow(sd, wide, narrow):
    x, value = sd.placeHolder("x", wide, 65), np.arange(65).astype(wide)
    np.testing.assert_array_equal(x.castTo(narrow).eval({x: value}).astype(wide), value)


@pytest.mark.parametrize("dtype, rows", [("float64", 130), ("float32", 1820)])
def test_the_last_short_rows_are_read_no_further_than_they_go(sd, avx2, dtype, rows):
    x = sd.placeHolder("x", dtype, rows, 2)
    np.testing.assert_array_equal(x.sum(1).eval({x: np.ones((rows, 2))}), 2)


def test_the_last_indices_are_read_no_further_than_they_go(sd, avx2):
    x, places = sd.placeHolder("x", "float32", 49), sd.placeHolder("places", "int32", 49)
    result = sd.takeAlongAxis(x, places.castTo("int64") * 7 % 49, 0).eval({x: np.arange(49), places: np.arange(49)})
    np.testing.assert_array_equal(result, np.arange(49) * 7 % 49)
