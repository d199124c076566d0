"""Every case of the op table survives saving, with its gradient."""

import contextlib

import numpy as np
import pytest

from samediff import NotDefinedError, SameDiff
from tests.formats.helpers import assert_same_values, round_trip
from tests.ops.cases.rows import placeholders
from tests.ops.cases.table import CASES, DRAWS


@pytest.mark.parametrize("row", [*CASES, *DRAWS], ids=repr)
def test_a_case_and_its_gradient(row):
    sd = SameDiff.create("numpy", seed=0)
    inputs = placeholders(sd, row.arrays, unknown=not getattr(row, "sized", True))
    results = row.apply(sd, *row.arguments(sd, inputs))
    floats = [each for each in results if each.dataType().is_float]
    wrt = [each for each in inputs if each.dataType().is_float]
    grads = []
    with contextlib.suppress(NotDefinedError):
        grads = sd.gradients(floats, *wrt) if floats and wrt else []
    twin = round_trip(sd)
    feed = {variable.name(): array for variable, array in zip(inputs, row.arrays, strict=True)}
    assert_same_values(twin, sd, feed, [each.name() for each in (*results, *grads)], training=True)
    op, copy = (graph.getVariableOutputOp(results[0].name()) for graph in (sd, twin))
    assert type(copy) is type(op)
    np.testing.assert_equal(copy.propertiesForFunction(), op.propertiesForFunction())
