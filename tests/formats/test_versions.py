"""What was saved with any release opens in this one."""

import typing
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from samediff import SameDiff
from samediff.formats.saved import names, schema
from samediff.formats.saved.container import VERSION
from samediff.ops import namespace
from tests.formats import everything
from tests.formats.helpers import op_records, unpacked
from tests.formats.vocabulary import vocabulary

SAMPLES = Path(__file__).parent.parent / "data" / "saved"
versions = pytest.mark.parametrize("version", range(1, VERSION + 1))


@versions
def test_the_sample_computes_draws_and_trains_as_it_did(version, backend):
    sd = SameDiff.load(SAMPLES / f"version{version}.samediff", backend=backend)
    expected = safetensors.numpy.load_file(SAMPLES / f"version{version}.expected.safetensors")
    actual = everything.observe(sd)
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(
            actual[name], value, 1e-5 if value.dtype == np.float32 else 1e-9, 1e-12, err_msg=name
        )


def test_the_sample_has_every_kind_of_op():
    document, _ = unpacked((SAMPLES / f"version{VERSION}.samediff").read_bytes())
    assert {op["kind"] for op in op_records(document)} == set(typing.get_args(schema.Kind))


@versions
def test_no_name_that_a_file_can_hold_has_gone(version):
    """Parameters may be added at the end, and fields or members anywhere, if they have defaults."""
    current = vocabulary()
    for line in (SAMPLES / f"version{version}.names.txt").read_text("utf-8").splitlines():
        kind, name, *parts = line.split()
        assert f"{kind} {name}" in current, f"saved files use the {kind} {name}"
        now = current[f"{kind} {name}"]
        assert now[: len(parts)] == parts if kind == "method" else set(now) >= set(parts), f"saved files use: {line}"


def test_every_op_has_a_name_of_its_own():
    named = {definition for _, definition in names.Methods().table.values()}
    own = [each for each in namespace._DEFINITIONS.values() if each.formula.__module__.startswith("samediff.ops.")]
    assert [each.formula.__qualname__ for each in own if each not in named] == []
