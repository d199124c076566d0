"""`sd.findNonFinite` names the op whose value reaches the result, and passes over those that go nowhere."""

import math

import numpy as np
import pytest

from samediff import Adam, DataType, NonFiniteError, OutOfRangeError, SameDiff, Sgd, TrainingConfig


@pytest.fixture
def sd():
    return SameDiff.create("numpy", seed=0)


@pytest.fixture
def x(sd):
    return sd.placeHolder("x", DataType.FLOAT, "n")


def test_the_account(sd, x):
    shifted = x.sub("shifted", 2)
    root = sd.math.sqrt("root", shifted)
    (root * 3).sum()
    assert sd.findNonFinite({x: [2, 3]}) is None
    found = sd.findNonFinite({x: [6, 1, 0]})
    assert (found.op, found.backward, found.iterations) == (root.getCreator(), False, ())
    assert found.inputs["shifted"].tolist() == [4, -1, -2] and math.isnan(found.value)
    assert str(found).splitlines() == [
        f"nan comes from root (sqrt) at {__file__}:{test_the_account.__code__.co_firstlineno + 2}: "
        "sqrt(-1) is nan at [1], and in 1 more element",
        "  shifted: FLOAT (3,) [ 4., -1., -2.]",
    ]


def scattered(sd, a, b):
    return sd.scatterUpdate(a, [0], b[:1])


@pytest.mark.parametrize(
    "join",
    [
        lambda sd, a, b: sd.where(np.array([False, True]), a, b),
        lambda sd, a, b: sd.concat(0, a, b)[1:],
        lambda sd, a, b: sd.gather(sd.concat(0, a, b), [2, 1], 0),
        lambda sd, a, b: sd.stack(0, a, b).sum(1)[1],
        lambda sd, a, b: (sd.stack(0, a, b) @ np.ones((2, 2), np.float32))[1],
        lambda sd, a, b: sd.cumsum(sd.concat(0, b, a), 0)[1],
        scattered,
    ],
)
def test_a_nan_that_goes_nowhere_is_passed_over(sd, x, join):
    result = join(sd, sd.math.sqrt("harmless", x), sd.math.log("culprit", x))
    assert sd.findNonFinite({x: [-1, 1]}, result).name == "culprit"


def test_of_two_that_reach_the_result_the_first_is_named(sd, x):
    sd.math.sqrt("first", x) + sd.math.log("second", x)
    assert sd.findNonFinite({x: [-1]}).name == "first"


def test_a_mask_is_blamed_only_where_it_is_the_cause(sd, x):
    mask = sd.constant("mask", np.float32([0, -np.inf]))
    logits = mask + sd.math.exp("scores", x)
    sd.nn.softmax("weights", logits)
    assert sd.findNonFinite({x: [1, 2]}) is None
    found = sd.findNonFinite({x: [100, 2]})
    assert (found.name, found.value, found.detail) == ("scores", math.inf, "exp(100) is inf at [0]")
    assert found.becameNaN.name == "weights" and "It turns to nan in weights (softmax)" in str(found)
    found = sd.findNonFinite({x: [1, 2]}, logits - logits)
    assert (found.name, found.op, found.value) == ("mask", None, -math.inf)


def test_bad_data_and_narrow_floats(sd, x):
    narrow = x.castTo("narrow", DataType.HALF)
    assert str(sd.findNonFinite({x: [0, np.nan]})).startswith("nan comes from x: it is fed so at [1]")
    assert sd.findNonFinite({x: [1e6]}).name == "narrow"
    assert sd.findNonFinite({x: [300]}, narrow.mul("square", narrow)).name == "square"


def test_the_reverse_pass(sd, x):
    sd.math.sqrt("root", x).sum()
    assert sd.findNonFinite({x: [4, 0]}) is None
    found = sd.findNonFinite({x: [4, 0]}, gradients=x)
    assert (found.name, found.backward, found.value) == ("gradient of root", True, math.inf)
    assert found.op is sd.getVariableOutputOp("root") and found.inputs["incoming gradient"].tolist() == [1, 1]
    assert sd.findNonFinite({x: [-1]}, gradients=x).name == "root"


@pytest.mark.parametrize("checkpoint", [False, True])
@pytest.mark.parametrize("loop", ["scan", "reverse", "while"])
@pytest.mark.parametrize("bad", [0, 6, 10])
def test_the_iteration(sd, x, loop, checkpoint, bad):
    if loop == "while":
        body = lambda sd, v: [v[0] + 1, v[1] + sd.math.sqrt("root", x[v[0]])]  # noqa: E731
        total = sd.whileLoop([0, x[0] * 0], lambda sd, v: v[0] < 11, body, checkpoint=checkpoint)[1]
    else:
        body = lambda sd, c, s: ([c[0] + sd.math.sqrt("root", s[0])], [])  # noqa: E731
        (total,), _ = sd.scan(body, [x[0] * 0], [x], reverse=loop == "reverse", checkpoint=checkpoint)
    total.markAsLoss()
    for value, backward in ((-1, False), (0, True)):
        found = sd.findNonFinite({x: np.where(np.arange(11) == bad, value, 1)}, gradients=x)
        assert (found.op.opName(), found.backward, found.iterations) == ("sqrt", backward, (bad,))
        assert found.name.endswith("root") and f", iteration {bad}:" in str(found)


def test_nested_loops_and_branches(sd):
    def row(sd, slices):
        def step(sd, carries, each):
            return [], [sd.ifCond(each[0] < 0, lambda sd: sd.math.log(each[0]), lambda sd: each[0])]

        return sd.scan(step, [], slices)[1]

    sd.vmap(row, np.array([[1.0, 2, 3], [4, 5, -6]]))
    found = sd.findNonFinite()
    assert (found.op.opName(), found.iterations, found.detail) == ("log", (1, 2), "log(-6) is nan")


@pytest.mark.parametrize("clip", [None, 1.0])
def test_the_batch_that_stopped_a_fit(backend, clip):
    sd = SameDiff.create(backend, seed=0)
    w, mask = sd.var("w", np.float32(1)), sd.var("mask", np.float32([0, -np.inf]))
    x = sd.placeHolder("x", DataType.FLOAT, "batch")
    (sd.math.sqrt("root", x * w).sum() + sd.math.exp(mask).sum()).markAsLoss()
    sd.setTrainingConfig(TrainingConfig(Adam(1e-3), clipValue=clip))
    assert sd.findNonFinite({x: [1]}, step=True) is None
    for train in (lambda: sd.fit({x: [1, 2, 3, 0]}, batchSize=2, shuffle=False), lambda: sd.fitBatch({x: [3, 0]})):
        with pytest.raises(NonFiniteError, match="findNonFinite") as caught:
            train()
        assert caught.value.batch["x"].tolist() == [3, 0]
        assert sd.findNonFinite(caught.value.batch, step=True).name == "gradient of root"


def test_an_update_that_overflows(sd):
    (sd.var("w", np.float32(1)) * 1e20).markAsLoss()
    sd.setTrainingConfig(TrainingConfig(Sgd(1e20)))
    assert sd.findNonFinite(step=True).name == "the updater"


def test_it_draws_what_the_next_run_will(sd, x):
    y = sd.math.log(sd.nn.dropout(x, 0.5))
    feed = {x: np.ones(40)}
    (kept,) = sd.findNonFinite(feed, training=True).inputs.values()
    assert np.array_equal(kept > 0, np.isfinite(y.eval(feed, training=True)))


def test_an_op_that_refuses_a_nan_and_other_errors(sd, x):
    logits = sd.math.sqrt("root", x)
    assert sd.findNonFinite({x: [-1, 1]}, sd.random.categorical(logits[None], 1)).name == "root"
    with pytest.raises(OutOfRangeError):
        sd.findNonFinite({x: [-1, 1]}, sd.gather(logits, 5, 0))
