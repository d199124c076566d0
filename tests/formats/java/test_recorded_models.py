"""The models and checkpoints that three releases of Java saved."""

import io
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

from samediff import Adam, DataType, ExponentialSchedule, SameDiff, SameDiffError, Sgd, TrainingConfig, VariableType
from samediff.__main__ import main
from tests.formats.helpers import round_trip
from tests.formats.java.recordings import FILES, MODELS, assert_matches, model, recorded, sampled
from tests.formats.onnx.exported import assert_as_reference

CHECKPOINTS = [name for name in MODELS if "checkpoint" in name]
RUNS = [(name, backend) for name in MODELS for backend in ("numpy", "cpu") if backend == "numpy" or sampled(name, 4)]


def assert_as_recorded(sd, name):
    feed, outputs, gradients = (recorded(name, part) for part in ("feed", "output", "gradient"))
    assert_matches(sd.output(feed, list(outputs)), outputs)
    if gradients:
        assert_matches(sd.calculateGradients(feed, list(gradients)), gradients, 1e-4)


def test_the_recordings_are_there():
    assert (len(MODELS), len(CHECKPOINTS)) == (37, 5)


@pytest.mark.parametrize(("name", "kind"), RUNS)
def test_outputs_and_gradients(name, kind):
    assert_as_recorded(model(name, kind), name)


@pytest.mark.parametrize("name", MODELS)
def test_it_is_an_ordinary_graph(name):
    sd = model(name)
    if sampled(name, 2):
        assert_as_recorded(round_trip(sd), name)
    assert all(each in sd.summary() for each in recorded(name, "output"))
    assert sd.toGraphviz(gradients=bool(sd.getLossVariables())).body
    numbers = [sd.getVariable(key) for key, array in recorded(name, "output").items() if array.dtype.kind != "U"]
    assert_as_reference(sd, recorded(name, "feed"), numbers, 1e-5)


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_training_goes_on_as_in_java(name, backend):
    sd = model(name, backend)
    done = sd.getTrainingConfig().iterationCount
    for step in range(3):
        batch = recorded(name, f"batch/{step}")
        sd.fitBatch((batch["input"], batch["label"]))
        sd = round_trip(sd) if backend == "numpy" else sd
    assert_matches(sd.getWeights(), recorded(name, "after"))
    assert sd.getTrainingConfig().iterationCount == done + 3


def test_without_the_updaters_state_the_config_and_counters_stay():
    sd, whole = model("beta7_checkpoint_adam", loadUpdaterState=False), model("beta7_checkpoint_adam")
    config = sd.getTrainingConfig()
    assert (config.updater, config.iterationCount) == (Adam(ExponentialSchedule("ITERATION", 0.05, 0.9)), 5)
    whole.setTrainingConfig(TrainingConfig(config.updater, l2=0.02))
    whole.getTrainingConfig().iterationCount = 5
    for each in (sd, whole):
        each.fitBatch(recorded("beta7_checkpoint_adam", "batch/0"))
    np.testing.assert_equal(sd.getWeights(), whole.getWeights())


@pytest.mark.parametrize("name", ["lstm", "while_loop", "branch_in_loop", "nested_loops", "tensor_array"])
def test_it_trains(name):
    sd, feed = model(name), recorded(name, "feed")
    sd.setTrainingConfig(TrainingConfig(Sgd(1e-4)))
    assert sd.fitBatch(feed) > sd.fitBatch(feed)


def test_names_kinds_and_losses_are_kept(tmp_path):
    (tmp_path / "model.fb").write_bytes(FILES["models/layouts.fb"])
    sd = SameDiff.fromFlatFile(tmp_path / "model.fb")
    kinds = {name: sd.getVariable(name).getVariableType().name for name in ("вход", "重み/é", "cube", "sortie ✓ 😀")}
    assert list(kinds.values()) == ["PLACEHOLDER", "VARIABLE", "CONSTANT", "ARRAY"]
    assert (sd.getLossVariables(), sd.outputs()) == (["loss", "penalty"], None)
    assert sd.getVariableOutputOp("sortie ✓ 😀").getOwnName() == "add_1"


def test_loops_are_structured_and_their_counters_dropped():
    sd = model("while_loop")
    assert not {"enter", "merge", "switch", "exit"} & {op.opName() for op in sd.ops()}
    assert {v.name() for v in sd.variables() if v.getVariableType() is VariableType.VARIABLE} == {"w", "b"}


def test_strings_can_be_read_back_and_nothing_else():
    sd, words = model("strings"), recorded("strings", "output")["words"]
    variable = sd.getVariable("words")
    assert (variable.dataType(), variable.getShape()) == (DataType.UTF8, (3,))
    for graph in (sd, round_trip(sd), sd.dup(), pickle.loads(pickle.dumps(sd))):
        np.testing.assert_array_equal(graph.getVariable("words").getArr(), words, strict=True)
        np.testing.assert_array_equal(graph.getVariable("words").eval(), words, strict=True)
    assert sd.outputAll(recorded("strings", "feed")).keys() == {"input", "out", "words"}
    assert "words" in sd.toSvg()
    for misuse in (
        lambda: variable + 1,
        variable.convertToVariable,
        lambda: sd.identity(variable),
        lambda: sd.function([], variable),
        lambda: sd.output({variable: words}, "out"),
        lambda: sd.exportOnnx(io.BytesIO(), variable),
        lambda: sd.placeHolder("text", DataType.UTF8),
        lambda: sd.getVariable("out").castTo("UTF8"),
        lambda: sd.constant("more", words),
        lambda: variable.setArray(np.ones(3)),
    ):
        with pytest.raises(SameDiffError, match=r"strings|not a supported dtype|real numbers"):
            misuse()


def test_the_command_opens_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("mlp", "strings"):
        Path("model.fb").write_bytes(FILES[f"models/{name}.fb"])
        outputs = recorded(name, "output")
        np.savez("inputs.npz", **recorded(name, "feed"))
        assert main(["summary", "model.fb"]) == main(["render", "model.fb", "-o", "model.dot"]) == 0
        assert all(each in capsys.readouterr().out for each in list(outputs)[:1])
        assert main(["convert", "model.fb", "-o", "model.samediff"]) == 0
        assert main(["convert", "model.fb", "-o", "model.onnx"]) == 0
        assert_as_recorded(SameDiff.load("model.samediff", backend="numpy"), name)
        selected = [word for each in outputs for word in ("-s", each)]
        assert main(["run", "model.fb", "-i", "inputs.npz", "-o", "out.npz", "--backend", "numpy", *selected]) == 0
        with np.load("out.npz") as found:
            assert_matches(dict(found), outputs)


def test_the_example_in_the_manual(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "java-files.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    Path("model.fb").write_bytes(FILES["models/checkpoint_adam.fb"])
    batch = recorded("checkpoint_adam", "batch/0")
    names = {"features": batch["input"], "labels": batch["label"]}
    exec("\n".join(re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)), names)
    assert names["sd"].getTrainingConfig().epochCount == 2
    assert Path("model.onnx").exists()
