"""Loops, branches, sizes from data and random graphs through ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

from samediff import DataType, SameDiff
from tests.control.helpers import orders
from tests.formats.onnx.exported import assert_as_reference, export, exported_values, op_types, run, session_of
from tests.formats.onnx.test_export_ops import EVERYTHING
from tests.fuzz.checks import SMOOTH, Trial, check_exported
from tests.fuzz.graphs import nested_recipe
from tests.fuzz.recipes import Recipe

DOUBLE = DataType.DOUBLE


@pytest.mark.parametrize("seed", range(400 if EVERYTHING else 30))
def test_random_graphs(seed):
    check_exported(Trial(Recipe.seeded(seed), SMOOTH))


@pytest.mark.parametrize("seed", range(100 if EVERYTHING else 12))
def test_random_nests_of_loops_and_branches(seed):
    check_exported(Trial(nested_recipe(seed), SMOOTH))


def test_a_while_loop_with_any_trip_count():
    sd = SameDiff.create("numpy")
    x = sd.placeHolder("x", DOUBLE)
    (y,) = sd.whileLoop([x], lambda _, v: v[0] < 20, lambda _, v: [v[0] * x])
    model = export(sd, *orders(sd, y, x, 2))
    assert "Loop" in op_types(model)
    assert run(model, {"x": 3.0}) == [27, 27, 18]
    assert run(model, {"x": 25.0}) == [25, 1, 0]


def test_only_the_branch_that_is_taken_runs():
    sd = SameDiff.create("numpy")
    x, index = sd.placeHolder("x", DOUBLE, "n"), sd.placeHolder("index", DataType.LONG)
    y = sd.ifCond(index < sd.sizeAt(x, 0), lambda _: x[index], lambda _: x.sum())
    model = export(sd, y, *sd.gradients(y, x))
    np.testing.assert_equal(run(model, {"x": [1.0, 2.0], "index": 1}), [2, [0, 1]])
    np.testing.assert_equal(run(model, {"x": [1.0, 2.0], "index": 9}), [3, [1, 1]])


@pytest.mark.parametrize("length", [0, 1, 4])
def test_sizes_from_data_inside_a_loop(length):
    sd = SameDiff.create("numpy")
    rows = sd.placeHolder("rows", DOUBLE, "steps", "n")
    _, (sums, copies) = sd.scan(lambda _, __, x: ([], [(x[0][x[0] > 0] ** 2).sum(), x[0]]), [], [rows], reverse=True)
    feed = {"rows": np.random.default_rng(0).normal(size=(length, 5))}
    assert_as_reference(sd, feed, [sums, copies, rows[rows > 0], *sd.gradients(sums, rows)], 1e-12)


def test_a_vmap_needs_no_loop():
    sd = SameDiff.create("numpy")
    x = sd.placeHolder("x", DataType.FLOAT, "batch", 3)
    outputs = sd.vmap(lambda _, row: [sd.nn.softmax(sd.nn.sigmoid(row[0]))], x)
    assert "Loop" not in op_types(assert_as_reference(sd, {"x": np.eye(3, dtype=np.float32)}, outputs, 1e-6))


def test_draws_differ_between_runs_ops_and_steps():
    sd = SameDiff.create("numpy", seed=0)
    _, (steps,) = sd.scan(lambda *_: ([], [sd.random.uniform(0, 1, DOUBLE, 5)]), [], length=3)
    model = export(sd, steps, sd.random.uniform(0, 1, DOUBLE, 1, 5))
    onnxruntime.set_seed(1)
    session = session_of(model)
    first, second = (np.concatenate(run(session, {})) for _ in range(2))
    assert len(np.unique([first, second])) == 40
    np.testing.assert_array_equal(np.concatenate(run(model, {})), first)


def test_dropout_and_batch_norm_are_in_inference_form_unless_training():
    sd = SameDiff.create("numpy", seed=0)
    x = sd.placeHolder("x", DataType.FLOAT, "batch", 3)
    mean, variance = sd.var("mean", np.ones(3, np.float32)), sd.var("variance", np.full(3, 4, np.float32))
    normal, *statistics = sd.nn.batchNormRunning(x, mean, variance)
    y = sd.nn.dropout(normal, 0.5)
    feed = {"x": np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)}
    assert set(op_types(assert_as_reference(sd, feed, [y], 1e-6))) == {"BatchNormalization", "Expand"}
    assert_as_reference(sd, feed, [y, *statistics, *sd.gradients(y * y, x)], 1e-5, training=True)


def test_a_tensor_array_as_a_carry():
    sd = SameDiff.create("numpy")
    x, n = sd.placeHolder("x", DOUBLE, 2), sd.placeHolder("n", DataType.LONG)
    array = sd.tensorArray(DOUBLE, n, 2)

    def body(_, v):
        return [v[0] + 1, array.write(v[1], v[0], array.read(v[1], v[0] - 1) * x)]

    _, flow = sd.whileLoop([1, array.write(None, 0, x)], lambda _, v: v[0] < n, body)
    found = exported_values(sd, {"x": [2.0, 3.0], "n": 3}, orders(sd, array.stack(flow), x, 1))
    np.testing.assert_equal(found, [[[2, 3], [4, 9], [8, 27]], [17, 34]])
