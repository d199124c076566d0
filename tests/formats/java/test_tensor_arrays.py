"""Java's tensor arrays, alone and in loops, against the same steps in NumPy."""

import numpy as np
import pytest

from samediff import SameDiffError, checkGradients
from tests.formats.helpers import assert_same_values, round_trip
from tests.formats.java.writer import CONSTANT, LOGIC, File

ROWS = np.random.default_rng(0).normal(size=(4, 3))
ALL = np.array([-1], np.int32)
NEW = {
    "create": "create_list",
    **{each: f"{each}_list" for each in ("scatter", "gather", "read")},
    "concat": "stack_list",
}
OLD = {"create": "tensorarrayv3", **{each: f"tensorarray{each}v3" for each in ("scatter", "gather", "read", "concat")}}


def at(*indices):
    return np.array(indices, np.int32)


def assert_gives(file, expected, feed=None, backend="numpy"):
    sd = file.load(backend)
    for name, array in expected.items():
        np.testing.assert_allclose(sd.outputSingle(feed, name), array, strict=True)
    assert_same_values(round_trip(sd), sd, feed, list(expected))
    sd.setLossVariables([sd.math.sin(sd.getVariable(name)) for name in expected])
    checkGradients(sd, feed or {})
    return sd


@pytest.mark.parametrize("kinds", [NEW, OLD], ids=["new", "old"])
def test_reads_see_the_writes_before_them(kinds):
    file = File()
    rows, (array, _) = file.stored(ROWS), file.node(kinds["create"], out=2)
    unstacked = file.node(kinds["scatter"], array, ALL, rows, rows)
    expected = {file.node(kinds["read"], array, at(1)): ROWS[1]}
    changed = file.node(kinds["scatter"], array, at(1, 4), ROWS[:2] * 9, unstacked)
    after = np.stack([ROWS[0], ROWS[0] * 9, ROWS[2], ROWS[3], ROWS[1] * 9])
    expected[file.node(kinds["read"], array, at(1))] = after[1]
    expected[file.node(kinds["gather"], array, at(4, 0), changed)] = after[[4, 0]]
    expected[file.node(kinds["gather"], array, ALL, unstacked)] = ROWS
    expected[file.node(kinds["concat"], array)] = after.ravel()
    assert_gives(file, expected)


def test_elements_of_different_lengths_join():
    file = File()
    array, flow = file.node("create_list", out=2)
    for index, part in enumerate([ROWS[:1], ROWS[1:]]):
        flow = file.node("tensorarraywritev3", array, at(index), part, flow)
    assert_gives(file, {file.node("stack_list", array): ROWS})


@pytest.mark.parametrize("counted", [True, False], ids=["counted", "until"])
def test_a_loop_reads_one_array_and_fills_another(counted, backend):
    file = File()
    limit, rows = file.placeholder("limit", []), file.stored(ROWS)
    (source, _), (target, _) = file.node("create_list", out=2), file.node("create_list", out=2)
    file.node("scatter_list", source, ALL, rows, rows)

    def condition(index, total, _):
        if counted:
            return file.node("lessthan_scalar", index, family=11, scalar=np.int32(3))
        return file.node("less", file.node("reduce_sum", total, family=6), limit)

    def body(index, total, flow):
        inner = [file.node("enter", each, family=LOGIC, frameName="while") for each in (source, target)]
        total = file.node("add", total, file.node("square", file.node("read_list", inner[0], index), family=1))
        flow = file.node("tensorarraywritev3", inner[1], index, total, flow)
        return file.node("add_scalar", index, family=10, scalar=np.int32(1)), total, flow

    first = [np.int32(0), np.zeros(3), file.stored(0.0, kind=CONSTANT)]
    flow = file.loop("while", first, condition, body)[2]
    totals = np.cumsum(ROWS**2, 0)[:3]
    expected = {file.node("gather_list", target, ALL, flow): totals, file.node("read_list", target, at(2)): totals[2]}
    assert_gives(file, expected, {"limit": totals[2].sum() - 0.01}, backend)


def test_an_op_without_its_array_is_refused():
    file = File()
    file.node("read_list", ROWS, at(0))
    with pytest.raises(SameDiffError, match="lacks its tensor array"):
        file.load()
