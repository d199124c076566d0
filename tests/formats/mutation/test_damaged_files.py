"""A short run of `make fuzz-files`, and checks that it would see a fault."""

import collections
import contextlib
import io
import sys

import numpy as np
import pytest

from samediff import SameDiff
from tests.formats.helpers import saved
from tests.formats.mutation import trials
from tests.formats.mutation.campaign import outcomes
from tests.formats.mutation.formats import FORMATS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


@pytest.fixture(scope="module")
def worker():
    with contextlib.closing(trials.Worker()) as worker:
        yield worker


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_file_gives_a_clear_error_or_a_valid_graph(worker, name):
    found = {seed: outcome for seed, _, outcome in outcomes(worker, name, range(70))}
    assert {seed: outcome for seed, outcome in found.items() if outcome not in trials.SOUND} == {}
    counts = collections.Counter(found.values())
    assert min(counts["refused"], counts["ran"]) > 10


@pytest.mark.parametrize("name", FORMATS)
def test_a_tree_holds_all_of_its_file(name):
    kind = FORMATS[name]
    data = kind.samples()[0][0]()
    first, second = (trials.READERS[name](io.BytesIO(x)) for x in (data, kind.from_tree(kind.to_tree(data))))
    assert first.summary() == second.summary()
    np.testing.assert_equal(first.getWeights(), second.getWeights())


def test_the_caps_hold(worker):
    endless, huge = SameDiff.create(), SameDiff.create()
    endless.whileLoop([1.0], lambda _, now: now[0] > 0, lambda _, now: [now[0] + 1])
    huge.range(0, 10**8, 1, "int64")
    assert [worker("saved", saved(sd), "numpy") for sd in (endless, huge)] == ["stopped", "too large"]
    assert "KeyError" in worker("a reader that is not there", b"", "numpy")
