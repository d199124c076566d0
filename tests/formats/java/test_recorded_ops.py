"""Each graph of one op that Java saved gives the recorded values and gradients."""

import numpy as np
import pytest

from samediff import SameDiff, checkGradients
from tests.formats.helpers import assert_same_values, round_trip
from tests.formats.java.recordings import FILES, OPS, assert_matches, sampled
from tests.formats.onnx.exported import assert_as_reference
from tests.ops.test_recorded import RECORDS, array_of, projection

CALLS = {record["id"]: record for record in RECORDS}
OTHER_FORMULAS = [name for name, file in OPS.items() if "outputs" in file]
RUNS = [(name, backend) for name in OPS for backend in ("numpy", "cpu") if backend == "numpy" or sampled(name, 20)]


def opened(name, backend):
    """The graph, with the recording's objective as its loss, and the outputs that it should give."""
    sd = SameDiff.fromFlatBuffers(FILES[f"ops/{name}.fb"], backend=backend)
    arrays = map(array_of, OPS[name].get("outputs", CALLS[name]["outputs"]))
    expected = dict(zip(OPS[name]["names"], arrays, strict=True))
    floats = [(sd.getVariable(key), array.shape) for key, array in expected.items() if array.dtype.kind == "f"]
    sd.setLossVariables([projection(*each) for each in floats])
    return sd, expected


def test_the_recordings_are_there():
    assert (len(OPS), len(OTHER_FORMULAS)) == (841, 27)


@pytest.mark.parametrize(("name", "kind"), RUNS)
def test_values_and_gradients(name, kind):
    (sd, expected), tolerance = opened(name, kind), CALLS[name]["tolerance"]
    gradients = {} if name in OTHER_FORMULAS else CALLS[name].get("gradients", {})
    found = sd.calculateGradientsAndOutputs(None, list(expected), list(gradients) or None)
    assert_matches(found.outputs, expected, tolerance)
    slack = max(10 * tolerance, 1e-5)
    for key, entry in gradients.items():
        assert found.gradients[key].shape == tuple(entry["shape"])
        np.testing.assert_allclose(found.gradients[key], array_of(entry), slack, slack, err_msg=key)


@pytest.mark.parametrize("name", [each for each in OTHER_FORMULAS if CALLS[each].get("gradients")])
def test_the_gradient_is_the_true_one_of_javas_formula(name):
    checkGradients(opened(name, "numpy")[0], {})


@pytest.mark.parametrize("name", [each for each in OPS if each in OTHER_FORMULAS or sampled(each, 20)])
def test_it_saves_and_exports(name):
    sd = SameDiff.fromFlatBuffers(FILES[f"ops/{name}.fb"], backend="numpy")
    assert_same_values(round_trip(sd), sd, {})
    assert_as_reference(sd, {}, [sd.getVariable(each) for each in OPS[name]["names"]], 1e-5)
