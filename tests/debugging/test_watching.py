"""Per-op listeners, the print op, eager mode, and the log of compilations."""

import logging
import pickle

import numpy as np
import pytest

from samediff import (
    Adam,
    DataType,
    GraphError,
    Listener,
    ListenerVariables,
    Operation,
    OutOfRangeError,
    RegressionEvaluation,
    SameDiff,
    TrainingConfig,
)
from tests.ops.cases.rows import placeholders
from tests.ops.cases.table import CASES, DRAWS


class Recorder(Listener):
    def __init__(self):
        self.events, self.operations = [], set()

    def preOpExecution(self, sd, at, op, context):
        self.events.append(("before", op.opName(), [each.tolist() for each in context.inputs], context.iterations))

    def opExecution(self, sd, at, batch, op, context, outputs):
        self.events.append(("after", op.opName(), [each.tolist() for each in outputs], context.iterations))
        self.operations.add((at.operation(), at.iteration()))


def test_hooks_see_inputs_and_outputs_in_order(sd):
    x = sd.placeHolder("x", DataType.FLOAT, 2)
    function = sd.function([x], (x * x).sum())
    function([0, 0])
    sd.setListeners(recorder := Recorder())
    assert function([1, 2]) == 5 and recorder.operations == {(Operation.INFERENCE, 0)}
    assert [event[::2] for event in recorder.events] == [
        ("before", [[1, 2], [1, 2]]),
        ("after", [[1, 4]]),
        ("before", [[1, 4]]),
        ("after", [5]),
    ]
    assert sd.calculateGradients({x: [1, 2]}, x)["x"].tolist() == [2, 4]
    assert ("after", "reduce_sum_bp", [[1, 1]], ()) in recorder.events
    count = len(recorder.events)
    assert pickle.loads(pickle.dumps(function))([1, 2]) == 5
    if sd.backend != "cuda":
        sd.profile({x: [1, 2]}, runs=1)
    sd.setListeners()
    assert function([1, 2]) == 5 and len(recorder.events) == count and not sd.graph.stepping


def test_hooks_see_each_iteration_and_may_run_the_graph(sd):
    (y,) = sd.whileLoop([sd.constant(3.0)], lambda sd, v: v[0] < 20, lambda sd, v: [v[0] * 3])

    class Meddler(Listener):
        def opExecution(self, sd, at, batch, op, context, outputs):
            outputs[0][...] = 0
            assert y.eval() == 27

    sd.setListeners(recorder := Recorder(), Meddler())
    assert y.eval() == 27
    assert [e[2:] for e in recorder.events if e[:2] == ("after", "mul_scalar")] == [([9], (0,)), ([27], (1,))]
    assert [e[0] for e in recorder.events if e[1] == "while"] == ["before", "after"]


def test_training_is_the_same_when_heard(sd):
    x, y = (sd.placeHolder(name, DataType.DOUBLE, "batch", 2) for name in "xy")
    sd.loss.meanSquaredError(y, (sd.nn.dropout(x, 0.5) @ sd.var("w", np.eye(2))).rename("out"))
    sd.setTrainingConfig(TrainingConfig(Adam(0.1)))
    data, twin, recorder = {"x": np.arange(8.0).reshape(4, 2), "y": np.ones((4, 2))}, sd.dup(), Recorder()
    sd.fit(data, 2, 2, validation=dict(data), listeners=[recorder])
    twin.fit(data, 2, 2, validation=dict(data))
    assert np.allclose(sd.getWeights()["w"], twin.getWeights()["w"], 1e-12, 0) and not sd.graph.stepping
    sd.evaluate(data, "out", RegressionEvaluation(), labels="y", listeners=[recorder])
    assert recorder.operations == {
        *((Operation.TRAINING, step) for step in range(4)),
        *((Operation.TRAINING_VALIDATION, step) for step in (2, 4)),
        (Operation.EVALUATION, 0),
    }


def test_a_weight_that_a_hook_keeps_stays_as_it_was(sd):
    w, kept = sd.var("w", 1.0), []

    class Keeper(Listener):
        def preOpExecution(self, sd, at, op, context):
            kept.append(w.getArr())

    sd.setListeners(Keeper())
    sd.function([], [], {w: w * 2})()
    assert kept == [1] and w.getArr() == 2


def test_inference_variables(sd):
    x, heard = sd.placeHolder("x", DataType.FLOAT), []
    x.mul("aside", sd.var("w", np.float32(3)))

    class Watcher(Listener):
        def requiredVariables(self, sd):
            return ListenerVariables(inferenceVariables=["aside"])

        def operationStart(self, sd, op):
            heard.append(op)

        def activationAvailable(self, sd, at, batch, op, varName, activation):
            heard.append((batch["x"], varName, activation))

    sd.setListeners(Watcher())
    assert (x + 1).eval({x: 2}) == 3 and heard == [Operation.INFERENCE, (2, "aside", 6)]


@pytest.mark.parametrize("row", {row.op: row for row in [*CASES, *DRAWS]}.values(), ids=repr)
def test_every_op_gives_the_same_op_by_op(row):
    sd = SameDiff.create("numpy", seed=0)
    inputs = placeholders(sd, row.arrays, not getattr(row, "sized", True))
    results = list(row.apply(sd, *row.arguments(sd, inputs)))
    floats = [[each for each in group if each.dataType().is_float] for group in (results, inputs)]
    function = sd.function(inputs, results + (sd.gradients(*floats) if all(floats) and row.op != "linalg.eig" else []))
    expected = function(*row.arrays)
    sd.setSeed(0)
    sd.setListeners(Recorder())
    for actual, value in zip(function(*row.arrays), expected, strict=True):
        np.testing.assert_allclose(actual, value, 1e-6, 1e-9, strict=True)


@pytest.fixture(params=[False, True], ids=["compiled", "heard"])
def heard(request, sd):
    sd.setListeners([Recorder()] * request.param)


def test_print_runs_once_for_each_run(sd, heard, capsys, tmp_path):
    x = sd.placeHolder("x", DataType.FLOAT, 2)
    loss = sd.print((sd.print(x) * sd.print(sd.constant(np.float32(3)) + 0, "{factor}")).sum(), "loss")
    assert capsys.readouterr().out == ""
    sd.save(tmp_path / "model.samediff")
    for graph in (sd, sd, SameDiff.load(tmp_path / "model.samediff")):
        assert graph.calculateGradients({"x": [1, 2]}, "x")["x"].tolist() == [3, 3]
        assert sorted(capsys.readouterr().out.splitlines()) == ["loss: 9.", "x: [1. 2.]", "{factor}: 3."]
    assert sd.jvp(loss, x, np.float32([1, 0])).eval({x: [1, 2]}) == 3


@pytest.mark.parametrize("loop", ["while", "scan"])
def test_print_in_a_loop_with_gradients(sd, heard, capsys, loop):
    x = sd.var("x", 3.0)
    if loop == "while":
        (y,) = sd.whileLoop([x], lambda sd, v: v[0] < 20, lambda sd, v: [sd.print(v[0], "y") * x])
    else:
        (y,), _ = sd.scan(lambda sd, c, _: ([sd.print(c[0], "y") * x], []), [x], length=2)
    sd.setTrainingConfig(TrainingConfig(Adam()))
    for run, expected in ((y.eval, 27), (lambda: sd.calculateGradients({})["x"], 27), (sd.fitBatch, 27)):
        assert run() == expected and capsys.readouterr().out == "y: 3.\ny: 9.\n"


def test_print_follows_branches_and_maps(sd, heard, capsys):
    def body(sd, rows):
        return [sd.ifCond(rows[0] > 1, lambda sd: sd.print(rows[0], "large"), lambda sd: rows[0])]

    assert sd.vmap(body, np.array([2, 1, 3]))[0].eval().tolist() == [2, 1, 3]
    assert capsys.readouterr().out == "large: 2\nlarge: 3\n"


def test_eager_values_are_there_at_once_and_stay_current(sd):
    w = sd.var("w", np.float32([1, 2]))
    early = w + 1
    assert early.getArr() is None and not sd.isEagerMode() and sd.enableEagerMode().isEagerMode()
    loss = (early * w).sum().markAsLoss()
    assert loss.getArr() == 8 and repr(early).endswith(")\n[2. 3.]") and not early.getArr().flags.writeable
    assert sd.gradients(loss, w)[0].getArr().tolist() == [3, 5]
    w.setArray([0, 1])
    assert loss.getArr() == 2
    sd.setTrainingConfig(TrainingConfig(Adam(0.1)))
    for _ in range(2):
        sd.fitBatch()
        assert loss.getArr() == pytest.approx(loss.eval()) and loss.getArr() < 2
    noise = sd.random.uniform(0, 1, DataType.FLOAT, 3)
    assert np.array_equal(noise.getArr(), noise.eval()) and np.array_equal(noise.getArr(), noise.eval())
    assert sd.dup().getVariable(loss.name()).eval() == loss.eval()
    assert sd.disableEagerMode() is sd and loss.getArr() is None


def test_eager_mode_with_placeholders_loops_and_errors(sd):
    x = sd.enableEagerMode().placeHolder("x", DataType.FLOAT, "n")
    positive, count = x[x > 0], sd.constant(1) * x.getShape()[0]
    assert positive.getArr() is None and count.getArr() is None
    x.setArray([1, -2, 3])
    (total,), _ = sd.scan(lambda sd, c, s: ([c[0] + s[0]], []), [x[0]], [positive])
    assert (positive.getArr().tolist(), count.getArr(), total.getArr()) == ([1, 3], 3, 5)
    before = sd.variables()
    with pytest.raises(OutOfRangeError, match="index 3 is out of range"):
        x[count]
    assert sd.variables() == before


def test_eager_mode_runs_each_op_once(sd, capsys):
    y = sd.enableEagerMode().print(sd.constant(1), "start")
    assert capsys.readouterr().out == "start: 1\n"
    for _ in range(1500):
        y = y + sd.constant(1)
    assert y.getArr() == 1501 and capsys.readouterr().out == ""


def test_each_plan_is_logged_with_its_cause(sd, caplog):
    x = sd.placeHolder("x", DataType.FLOAT, -1)
    y = x.mul("y", sd.var("w", np.float32(2)))
    steps = [
        (lambda: y.eval({x: [1]}), "the first request"),
        (lambda: y.eval({x: [1, 2]}), None),
        (lambda: y.eval({x: [1]}, training=True), "training is now True"),
        (lambda: y.eval({x: [1], "w": 1}), "was fed ['x'], and this is fed ['x', 'w']"),
        (lambda: setattr(sd, "backend", sd.backend) or y.eval({x: [1]}), f"the graph was changed at {__file__}:"),
        (lambda: sd.function([x], y)([1]), "a new function"),
    ]
    for run, cause in steps:
        caplog.clear()
        with caplog.at_level(logging.INFO, "samediff.compiler"):
            run()
        plans = [each for each in caplog.messages if each.startswith(f"planning 'y' on {sd.backend} at {__file__}:")]
        assert [cause in each for each in plans] == [True] * bool(cause)


def test_explain():
    sd = SameDiff.create("cpu")
    sd.math.exp(sd.placeHolder("x", DataType.FLOAT, 64) * sd.var("w", np.float32(2))).sum()
    feed = {"x": None}
    assert "add over i1 of exp(" in sd.explain(feed) and "@main" in sd.explain(feed, gradients=True, stage="llvm")
    sd.backend = "numpy"
    assert "Reduce(" in sd.explain(feed)
    with pytest.raises(GraphError, match="stages"):
        sd.explain(feed, stage="llvm")
