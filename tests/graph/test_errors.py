"""Errors come on the line at fault, say what was wrong, and leave the graph as it was."""

import pickle

import numpy as np
import pytest

import samediff
from samediff import DataType, SameDiff, SameDiffError


@pytest.fixture
def sd():
    sd = SameDiff.create("numpy")
    sd.placeHolder("images", DataType.FLOAT, "batch", 4)
    sd.var("weights", 3, 5)
    return sd


@pytest.mark.parametrize(
    ("add", "builtin", "words"),
    [
        (lambda sd, x, w: x @ w, ValueError, ["matmul", "'weights' FLOAT (3, 5)"]),
        (lambda sd, x, w: x + w, ValueError, ["add", "'weights' FLOAT (3, 5)"]),
        (lambda sd, x, w: x * np.ones(3), ValueError, ["multiply", "(3,)"]),
        (lambda sd, x, w: sd.nn.linear(x, w, np.ones(5)), ValueError, ["'weights'"]),
        (lambda sd, x, w: sd.concat(0, x, w), ValueError, ["concat", "(3, 5)"]),
        (lambda sd, x, w: sd.loss.meanSquaredError(x, w), ValueError, ["'weights'"]),
        (lambda sd, x, w: x.sum(2), IndexError, ["reduce_sum", "axis 2"]),
        (lambda sd, x, w: x.permute(0, 0), ValueError, ["permute"]),
        (lambda sd, x, w: x[:, 4], IndexError, ["4"]),
        (lambda sd, x, w: x[0, 0, 0], IndexError, []),
        (lambda sd, x, w: sd.gather(w, x, 0), TypeError, ["gather"]),
        (lambda sd, x, w: x + SameDiff.create().var("foreign", 4), ValueError, ["'foreign' belongs to another graph"]),
    ],
)
def test_a_mismatch_fails_on_its_line_with_names_and_shapes(sd, add, builtin, words):
    x, w = before = sd.variables()
    with pytest.raises(builtin) as caught:
        add(sd, x, w)
    assert isinstance(caught.value, SameDiffError)
    for word in [*words, "'images' FLOAT (batch, 4)", f"test_errors.py:{add.__code__.co_firstlineno}"]:
        assert word in str(caught.value)
    assert (sd.variables(), sd.ops()) == (before, [])
    assert [(x + x).name(), sd.constant(1).name()] == ["add", "sd_var"]


def test_an_error_in_a_run_names_the_line_that_added_the_op(sd):
    def add():
        return sd.getVariable("images")[2]

    with pytest.raises(SameDiffError, match=rf"'images'.*test_errors\.py:{add.__code__.co_firstlineno + 1}\b"):
        (add() + 1).eval({"images": np.ones((2, 4))})


@pytest.mark.parametrize(
    ("call", "builtin", "pattern"),
    [
        (lambda sd, x: bool(x), TypeError, "ifCond"),
        (lambda sd, x: np.asarray(x), TypeError, "eval"),
        (lambda sd, x: list(x), TypeError, "'images'"),
        (lambda sd, x: x.__setitem__(0, 1), TypeError, "scatterUpdate"),
        (lambda sd, x: x + "one", TypeError, "one"),
        (lambda sd, x: None - x, TypeError, "None"),
        (lambda sd, x: x.rename(3), TypeError, "name"),
        (lambda sd, x: sd.withNameScope(""), ValueError, "name"),
        (lambda sd, x: sd.setSeed(0.5), TypeError, "seed"),
        (lambda sd, x: sd.output({}, "weigths"), KeyError, "did you mean 'weights'"),
        (lambda sd, x: sd.remove("weights", "nothing"), KeyError, "'nothing'"),
        (lambda sd, x: sd.getOpById("add"), KeyError, "'add'"),
        (lambda sd, x: sd.output({}), ValueError, "at least one"),
        (lambda sd, x: sd.output("weights"), TypeError, "feed comes first"),
        (lambda sd, x: sd.output({}, 3), TypeError, "int"),
        (lambda sd, x: sd.output({}, np.ones(2)), TypeError, "ndarray"),
        (lambda sd, x: sd.output({3: 1}, "weights"), TypeError, "int"),
        (lambda sd, x: sd.outputSingle({}, ["weights", "weights"]), TypeError, "a variable or its name"),
        (lambda sd, x: x.eval(np.ones((1, 4))), TypeError, "feed"),
        (lambda sd, x: SameDiff.create().output({}, x), ValueError, "another graph"),
        (lambda sd, x: sd.function([x], x)(), TypeError, r"1 arrays? \(images\)"),
        (lambda sd, x: sd.function([], "weights")(1), TypeError, "given 1"),
        (lambda sd, x: sd.function([], x)(), KeyError, "'images'"),
        (lambda sd, x: sd.function([], [], updates=[("weights", "weights")]), TypeError, "dict"),
        (lambda sd, x: sd.calculateGradients({}), ValueError, "loss"),
        (lambda sd, x: sd.gradients([], x), TypeError, "differentiate"),
        (lambda sd, x: x.markAsLoss(), ValueError, "'images'"),
    ],
)
def test_every_error_is_ours_and_a_builtin(sd, call, builtin, pattern):
    before = sd.variableMap()
    with pytest.raises(builtin, match=pattern) as caught:
        call(sd, sd.getVariable("images"))
    assert isinstance(caught.value, SameDiffError)
    assert sd.variableMap() == before
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_every_error_class_is_public():
    assert {each.__name__ for each in SameDiffError.__subclasses__()} <= set(samediff.__all__)


def test_a_failed_alteration_changes_nothing(sd):
    w = sd.getVariable("weights")
    doubled = w * 2
    y = doubled @ np.ones(5, np.float32)
    for replacement, pattern in [("images", "matmul"), (y, "its own result")]:
        with pytest.raises(SameDiffError, match=pattern):
            doubled.getCreator().replaceArg(0, replacement)
    assert (doubled.getCreator().args(), doubled.getShape(), y.eval().tolist()) == ([w], (3, 5), [0, 0, 0])
