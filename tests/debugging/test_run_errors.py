"""An error at run time names the user's op and line, however the op was fused, moved or copied."""

import inspect
import itertools
import re

import numpy as np
import pytest

from samediff import (
    Adam,
    DataType,
    DifferentialFunction,
    InvokeParams,
    Listener,
    SameDiff,
    SameDiffError,
    TrainingConfig,
)


class Fussy(DifferentialFunction):
    def opName(self):
        return "fussy"

    def calculateOutputDataTypes(self, dataTypes):
        return dataTypes[:1]

    def calculateOutputShape(self):
        return [self.arg().getShapeDescriptor()]

    def compute(self, x):
        raise ZeroDivisionError("no")

    def doDiff(self, grads):
        return [grads[0] * self.outputVariable()]


def index(sd, x, k):
    harmless = sd.gather(x, k * 0, 0)
    return harmless + sd.gather("culprit", x, k, 0)


def scatter(sd, x, k):
    return sd.scatterAdd("culprit", x, k, x[0]) * x


def labels(sd, x, k):
    return sd.loss.sparseSoftmaxCrossEntropy("culprit", x[None], k[None])


def sizes(sd, x, k):
    return x.reshape("culprit", 2, -1) ** 2


def measured(sd, x, k):
    return x[x > 1].add("culprit", x)


def negative(sd, x, k):
    return sd.fill("culprit", -k[None], DataType.DOUBLE, 1).sum() * x


def matrix(sd, x, k):
    return sd.linalg.cholesky("culprit", -x[0] * np.eye(2))


def own(sd, x, k):
    return Fussy(sd, x).outputVariable().rename("culprit")


def invoked(sd, inner, x, k):
    sd.defineFunction("f", lambda sub, _, v: [inner(sub, *v)], [x, k])
    return sd.invoke(InvokeParams("f", [x, k]))[0]


PLACES = {
    "top": lambda sd, inner, x, k: inner(sd, x, k),
    "scan": lambda sd, inner, x, k: sd.scan(lambda sd, c, _: ([c[0] * inner(sd, x, k)], []), [x[0]], length=3)[0][0],
    "while": lambda sd, inner, x, k: sd.whileLoop(
        [0, x], lambda sd, v: v[0] < 2, lambda sd, v: [v[0] + 1, v[1] * inner(sd, v[1], k)]
    )[1],
    "vmap": lambda sd, inner, x, k: sd.vmap(lambda sd, s: [inner(sd, *s)], x[None], k[None])[0],
    "branch": lambda sd, inner, x, k: sd.ifCond(k > 0, lambda sd: inner(sd, x, k), lambda sd: x[0]),
    "function": invoked,
}


class Quiet(Listener):
    def preOpExecution(self, sd, at, op, context):
        pass


def message_of(run):
    with pytest.raises((SameDiffError, ZeroDivisionError)) as caught:
        run()
    return "\n".join([str(caught.value), *getattr(caught.value, "__notes__", ())])


PAIRS = list(itertools.product([index, scatter, labels, sizes, measured, negative, matrix, own], PLACES))


# The backends share the program, which is what knows the ops, so a sample is enough in native code.
@pytest.mark.parametrize(
    ("backend", "fault", "place"), [("numpy", *x) for x in PAIRS] + [("cpu", *x) for x in PAIRS[::5]]
)
def test_op_and_line(sd, fault, place):
    x, k = sd.placeHolder("x", DataType.DOUBLE, "n"), sd.placeHolder("k", DataType.LONG)
    y = PLACES[place](sd, lambda *given: fault(*given).sum(), x * sd.var("w", 1.0), k)
    sd.math.tanh(y).sum().markAsLoss()
    sd.setTrainingConfig(TrainingConfig(Adam()))
    lines, first = inspect.getsourcelines(fault)
    feed, expected = {"x": [1, 2, 3], "k": 7}, rf"culprit.* at {re.escape(__file__)}:{first + len(lines) - 1}\b"
    assert re.search(expected, message_of(lambda: y.eval(feed)))
    assert re.search(expected, message_of(lambda: sd.fitBatch(feed)))
    if sd.backend == "numpy":
        assert re.search(expected, message_of(lambda: sd.calculateGradients(feed)))
        sd.setListeners(Quiet())
        assert re.search(expected, message_of(lambda: y.eval(feed)))


def test_a_loaded_graph_names_the_op(sd, tmp_path):
    index(sd, sd.placeHolder("x", DataType.DOUBLE, "n"), sd.placeHolder("k", DataType.LONG)).rename("y")
    sd.save(tmp_path / "model.samediff")
    loaded = SameDiff.load(tmp_path / "model.samediff", backend=sd.backend)
    assert "culprit" in message_of(lambda: loaded.output({"x": [1], "k": 1}, "y"))
