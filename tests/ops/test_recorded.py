"""Calls recorded from Java SameDiff, replayed. `tests/data/README.md` gives the format."""

import json
from pathlib import Path

import numpy as np
import pytest

import samediff
from tests.ops.cases.rows import method_of

FILES = sorted((Path(__file__).parents[1] / "data" / "ops").glob("*.jsonl"))
RECORDS = [json.loads(line) for file in FILES for line in file.read_text().splitlines()]
KEYWORDS = {name: f"{name}_" for name in ("math.and", "math.or", "bitwise.and", "bitwise.or")}


def array_of(entry):
    data = [float(each) if isinstance(each, str) else each for each in entry["data"]]
    return np.array(data, entry["dtype"]).reshape(entry["shape"])


def argument_of(sd, entry):
    if isinstance(entry, list):
        return [argument_of(sd, each) for each in entry]
    if not isinstance(entry, dict):
        return entry
    if "enum" in entry:
        return getattr(samediff, entry["enum"])[entry["name"]]
    if "condition" in entry:
        return getattr(samediff.Conditions, entry["condition"])(*[entry["value"]] * (entry["value"] is not None))
    if "new" in entry:
        fields = {name: argument_of(sd, value) for name, value in entry.get("fields", {}).items()}
        return getattr(samediff, entry["new"])(*argument_of(sd, entry.get("args", [])), **fields)
    array = array_of(entry)
    return (sd.var if array.dtype.kind == "f" else sd.constant)(f"in{len(sd.variables())}", array)


def projection(result, shape):
    weights = np.cos(np.arange(1, np.prod(shape, dtype=int) + 1)).reshape(shape)
    return (result * weights).sum()


def test_the_recordings_are_there():
    assert [file.stem for file in FILES] == ["base", "layers", "maths", "seeds"]


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record["id"])
def test_recorded_call(sd, record):
    results = method_of(sd, KEYWORDS.get(record["call"], record["call"]))(*argument_of(sd, record["args"]))
    results = results if isinstance(results, list) else [results]
    pairs = list(zip(results, map(array_of, record["outputs"]), strict=True))
    gradients, tolerance = record.get("gradients", {}), record["tolerance"]
    if gradients:
        sd.setLossVariables([projection(result, value.shape) for result, value in pairs if value.dtype.kind == "f"])
    found = sd.calculateGradientsAndOutputs(None, results, list(gradients) or None)

    for result, expected in pairs:
        actual = found.outputs[result.name()]
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(actual, expected)
    slack = max(10 * tolerance, 1e-5)
    for name, entry in gradients.items():
        assert found.gradients[name].shape == tuple(entry["shape"])
        np.testing.assert_allclose(found.gradients[name], array_of(entry), slack, slack, err_msg=name)
