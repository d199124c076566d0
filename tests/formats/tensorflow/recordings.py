"""A graph with what TensorFlow computed for it, and the check that the import computes the same."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from samediff import SameDiff

FILE = Path(__file__).parents[2] / "data" / "tensorflow" / "recordings.npz"


class Recording(NamedTuple):
    """The gradients are those of the sum of each float output times its `weighting`."""

    graph: bytes
    feed: dict
    outputs: dict
    gradients: dict
    tolerance: float = 1e-5  # relative to an array's largest element


def weighting(output):
    return np.cos(np.arange(output.size) + 1.0).reshape(output.shape).astype(output.dtype)


def save(recordings):
    arrays = {}
    for name, each in recordings.items():
        arrays |= {f"{name} graph": np.frombuffer(each.graph, np.uint8), f"{name} tolerance": each.tolerance}
        for part in ("feed", "outputs", "gradients"):
            arrays |= {f"{name} {part} {key}": value for key, value in getattr(each, part).items()}
    np.savez_compressed(FILE, **arrays)


def load():
    parts = {}
    with np.load(FILE) as arrays:
        for key in arrays:
            name, part, *inner = key.split()
            fields = parts.setdefault(name, {"feed": {}, "outputs": {}, "gradients": {}})
            if inner:
                fields[part][inner[0]] = arrays[key]
            else:
                fields[part] = arrays[key].tobytes() if part == "graph" else arrays[key].item()
    return {name: Recording(**fields) for name, fields in parts.items()}


def assert_close(actual, expected, tolerance):
    for name, wanted in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape), name
        scale = np.abs(wanted[np.isfinite(wanted)], dtype=float).max(initial=0) if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual[name], wanted, rtol=0, atol=tolerance * scale, err_msg=name)


def add_loss(sd, recording):
    floats = {name: each for name, each in recording.outputs.items() if each.dtype.kind == "f"}
    sd.setLossVariables(*((sd.getVariable(name) * weighting(each)).sum() for name, each in floats.items()))


def check(recording, backend):
    """The imported graph, once it is seen to give the recorded outputs and gradients."""
    sd = SameDiff.importFrozenTF(recording.graph, backend=backend)
    assert sorted(sd.outputs()) == sorted(recording.outputs)
    assert_close(sd.output(recording.feed, list(recording.outputs)), recording.outputs, recording.tolerance)
    if recording.gradients:
        add_loss(sd, recording)
        found = sd.calculateGradients(recording.feed, *recording.gradients)
        assert_close(found, recording.gradients, recording.tolerance * 10)
    return sd
