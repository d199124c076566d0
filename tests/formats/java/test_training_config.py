"""Each updater, regulariser and schedule as Java's JSON has it, against the steps that were recorded from Java."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest

from samediff import ROC, Evaluation, SameDiffError
from tests.formats.java.writer import File

RECORDED = json.loads((Path(__file__).parents[2] / "data" / "training.json").read_text())
X, Y, W, B = (np.array(RECORDED["model"][name]) for name in "xywb")
ADAM = {"learningRate": 0.1, "beta1": 0.5, "beta2": 0.75, "epsilon": 1e-3}
# The fields of each updater, and its state after one step with the gradient g.
UPDATERS = {
    "NoOp": ({}, lambda g: {}),
    "Sgd": ({"learningRate": 0.1}, lambda g: {}),
    "Nesterovs": ({"learningRate": 0.1, "momentum": 0.5}, lambda g: {"V": -0.1 * g}),
    "AdaGrad": ({"learningRate": 0.1, "epsilon": 1e-3}, lambda g: {"grad": 1e-6 + g**2}),
    "RmsProp": ({"learningRate": 0.1, "rmsDecay": 0.5, "epsilon": 1e-3}, lambda g: {"G": (1e-3 + g**2) / 2}),
    "AdaDelta": (
        {"rho": 0.5, "epsilon": 1e-3},
        lambda g: {"msdx": g**2 * 1e-3 / (g**2 / 2 + 1e-3) / 2, "msg": g**2 / 2},
    ),
    "Adam": (ADAM, lambda g: {"M": g / 2, "V": g**2 / 4}),
    "Nadam": (ADAM, lambda g: {"M": g / 2, "V": g**2 / 4}),
    "AMSGrad": (ADAM, lambda g: {"M": g / 2, "V": g**2 / 4, "V_HAT": g**2 / 4}),
    "AdaMax": (ADAM, lambda g: {"M": g / 2, "V": abs(g)}),
    "AdaBelief": (ADAM, lambda g: {"M": g / 2, "S": g**2 / 16 + 1e-3}),
}
SCHEDULES = {
    "FixedSchedule": "value",
    "ExponentialSchedule": "scheduleType initialValue gamma",
    "InverseSchedule": "scheduleType initialValue gamma power",
    "StepSchedule": "scheduleType initialValue decayRate step",
    "SigmoidSchedule": "scheduleType initialValue gamma stepSize",
    "PolySchedule": "scheduleType initialValue power maxIter",
    "MapSchedule": "scheduleType values",
    "CycleSchedule": "scheduleType initialLearningRate maxLearningRate cycleLength annealingLength annealingDecay",
    "RampSchedule": "baseSchedule numIter",
}


def java(package, name, **fields):
    return {"@class": f"org.nd4j.{package}.{name}", **fields}


def updater(name, **fields):
    return java("linalg.learning.config", name, **fields)


def schedule(entry):
    if not isinstance(entry, dict) or "new" not in entry:
        return entry.get("name") or dict(entry["map"]) if isinstance(entry, dict) else entry
    fields = zip(SCHEDULES[entry["new"]].split(), map(schedule, entry["args"]), strict=True)
    return java("linalg.schedule", entry["new"], **dict(fields))


def checkpoint(config, weights=None, states=None):
    file, weights = File(), weights or {"w": W, "b": B}
    x, y = file.placeholder("x", [-1, 3]), file.placeholder("y", [-1, 2])
    affine = file.node("xw_plus_b", x, *(file.stored(np.array(weights[name]), name) for name in "wb"))
    loss = file.node("mean_sqerr_loss", file.node("tanh", affine, family=3, out="out"), np.int32(1), y, i=[3])
    mappings = {"dataSetFeatureMapping": ["x"], "dataSetLabelMapping": ["y"], "dataSetLabelMaskMapping": None}
    common = {"updater": updater("Sgd", learningRate=0.1), "minimize": True, "iterationCount": 0, "epochCount": 0}
    file.train(loss, config if isinstance(config, str) else common | mappings | config, states)
    return file


def steps_of(**config):
    return next(run["steps"] for run in RECORDED["runs"] if run["config"] == config)


def warns_if_corrected(name):
    """Any other warning is an error in these tests."""
    corrected = name in ("Nadam", "PolySchedule")
    return (
        pytest.warns(UserWarning, match=f"not go on as in Java: here {name}") if corrected else contextlib.nullcontext()
    )


def assert_follows(sd, steps):
    for step in steps:
        sd.fitBatch((X, Y))
        for name, array in sd.getWeights().items():
            np.testing.assert_allclose(array, step[name], 0, 1e-9)


@pytest.mark.parametrize("name", UPDATERS)
def test_each_updater_resumes_from_its_state(name):
    fields, state = UPDATERS[name]
    first, *steps = steps_of(updater={"new": name, "args": list(fields.values())})
    out = np.tanh(X @ W + B)
    slopes = 2 * (out - Y) * (1 - out**2) / out.size
    states = {"w": state(X.T @ slopes), "b": state(slopes.sum(0)), "renamed": state(W)}
    with warns_if_corrected(name):
        sd = checkpoint({"updater": updater(name, **fields), "iterationCount": 1}, first, states).load()
    assert_follows(sd, steps)


def test_regularisers_and_the_direction():
    def term(name, field, value, **others):
        coefficient = java("linalg.schedule", "FixedSchedule", value=value)
        return java("linalg.learning.regularization", name, **{field: coefficient}, **others)

    sgd = {"new": "Sgd", "args": [0.1]}
    both = [term("L1Regularization", "l1", 0.05), term("L2Regularization", "l2", 0.1)]
    assert_follows(checkpoint({"regularization": both}).load(), steps_of(updater=sgd, l1=0.05, l2=0.1))
    decay = [term("WeightDecay", "coeff", 0.1, applyLR=False)]
    assert_follows(checkpoint({"regularization": decay}).load(), steps_of(updater=sgd, weightDecay=[0.1, False]))
    assert_follows(checkpoint({"minimize": False}).load(), steps_of(updater=sgd, minimize=False))


@pytest.mark.parametrize(
    "record",
    [each for each in RECORDED["schedules"] if len(each["schedule"]["args"]) > 3 or each["schedule"]["new"][0] != "C"],
    ids=lambda record: record["schedule"]["new"],
)
def test_schedules_replace_the_numbers(record):
    rates = dict.fromkeys(["learningRateSchedule", "momentumISchedule"], schedule(record["schedule"]))
    config = {"updater": updater("Nesterovs", learningRate="NaN", momentum=0.9, **rates), "epochCount": 7}
    with warns_if_corrected(record["schedule"]["new"]):
        loaded = checkpoint(config).load().getTrainingConfig()
    assert (loaded.epochCount, loaded.updater.momentum) == (7, loaded.updater.learningRate)
    np.testing.assert_allclose([loaded.updater.getLearningRate(*at) for at in record["at"]], record["values"], 0, 1e-9)


def test_evaluations_are_kept():
    scores = [java("evaluation.classification", "Evaluation", topN=2, axis=1), java("evaluation.classification", "ROC")]
    config = {"trainEvaluations": {"out": scores}, "trainEvaluationLabels": {"out": 0}}
    history = checkpoint(config).load().fit({"x": X, "y": np.eye(2)[Y.argmax(1)]})
    assert [type(each) for each in history.finalTrainingEvaluations().evaluations("out")] == [Evaluation, ROC]


def test_a_class_of_the_users_own_is_named_and_can_be_left_out():
    file = checkpoint({"updater": {"@class": "com.example.Adam"}})
    with pytest.raises(NotImplementedError, match=r"com\.example\.Adam.*loadUpdaterState=False"):
        file.load()
    sd = file.load(loadUpdaterState=False)
    assert sd.getTrainingConfig() is None
    np.testing.assert_allclose(sd.outputSingle({"x": X}, "out"), np.tanh(X @ W + B))


@pytest.mark.parametrize(
    ("config", "states"),
    [
        ("{", None),
        ("[" * 100_000, None),
        ({"iterationCount": -1}, None),
        ({"iterationCount": 10**30}, None),
        ({"updater": 3}, None),
        ({"updater": updater("Adam", beta1=7)}, None),
        ({"updater": updater("Adam")}, {"w": {"M": np.ones(5)}}),
        ({"updater": updater("Adam")}, {"w": {"Q": W}}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_damaged_config_or_state_is_refused(config, states):
    with pytest.raises(SameDiffError, match="training config or its updater's state is damaged"):
        checkpoint(config, states=states).load()
