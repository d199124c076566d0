"""The files that Java wrote. `tests/data/README.md` describes the archive."""

import io
import json
import os
import tarfile
import zlib
from pathlib import Path

import numpy as np

from samediff import SameDiff

EVERYTHING = bool(os.environ.get("SAMEDIFF_SLOW_TESTS"))

with tarfile.open(Path(__file__).parents[2] / "data" / "java" / "recorded.tar.xz") as archive:
    FILES = {member.name: archive.extractfile(member).read() for member in archive}
MODELS = [Path(name).stem for name in FILES if name.startswith("models/") and name.endswith(".fb")]
OPS = json.loads(FILES["ops.json"])


def sampled(name, share):
    """Whether a costly check runs on this file: on one in `share`, or on all under `make test-java`."""
    return EVERYTHING or zlib.crc32(name.encode()) % share == 0


def model(name, backend="numpy", **options):
    return SameDiff.load(io.BytesIO(FILES[f"models/{name}.fb"]), backend=backend, **options)


def recorded(name, part):
    """The arrays under `part`/ for a model, by the name of the variable."""
    with np.load(io.BytesIO(FILES[f"models/{name}.npz"])) as arrays:
        return {key.removeprefix(f"{part}/"): arrays[key] for key in arrays if key.startswith(f"{part}/")}


def assert_matches(actual, expected, tolerance=2e-5):
    """Two dicts of arrays agree: exactly in shape and dtype, and within the tolerance if they are floats."""
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], wanted, tolerance, tolerance, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], wanted, name, strict=True)
