"""Every row of the op table through ONNX Runtime.

By default each row takes one of the four variants. `SAMEDIFF_SLOW_TESTS=1` runs them all, with second gradients.
"""

import os
import zlib

import numpy as np
import pytest

from samediff import SameDiff
from tests.formats.onnx.exported import assert_as_reference, export, exported_values, run
from tests.ops.cases.rows import placeholders
from tests.ops.cases.table import CASES, DRAWS, REFUSALS
from tests.ops.test_table import TOLERANCES, assert_close, derivatives, truth_of

EVERYTHING = bool(os.environ.get("SAMEDIFF_SLOW_TESTS"))
# `eig` is refused, and the signs of the others' vectors are free: test_export_edges.py has them.
SPECTRA = ("linalg.eig", "linalg.eigh", "linalg.svdFactors")
VARIANTS = [(precision, unknown) for precision in (np.float32, np.float64) for unknown in (False, True)]
RUNS = [
    pytest.param(row, *variant, id=f"{row}-{variant[0].__name__}-{'unknown' if variant[1] else 'known'}")
    for row in CASES
    if row.op not in SPECTRA
    for number, variant in enumerate(VARIANTS)
    if EVERYTHING or zlib.crc32(repr(row).encode()) % len(VARIANTS) == number
]


def graph_of(row, precision, unknown):
    """The graph, its feed, and its results with their first and second gradients."""
    sd, truth = SameDiff.create("numpy"), truth_of(row)
    arrays = [array.astype(precision) if array.dtype == np.float64 else array for array in row.arrays]
    inputs = placeholders(sd, arrays, unknown and not row.sized)
    feed = {x.name(): array for x, array in zip(inputs, arrays, strict=True)}
    results = row.apply(sd, *row.arguments(sd, inputs))

    def fed(stem, arrays, likes):
        # As constants, they would settle the unknown sizes, and the file would have no arithmetic on those.
        feed.update({f"{stem}{k}": array for k, array in arrays.items()})
        sizes = {k: [size if isinstance(size, int) else -1 for size in likes[k].getShape()] for k in arrays}
        return {k: sd.placeHolder(f"{stem}{k}", np.float32, *sizes[k]) for k in arrays}

    offsets, directions = fed("offset", truth.offsets, results), fed("direction", truth.directions, inputs)
    return (
        sd,
        feed,
        [results, *derivatives(sd, inputs, results, truth._replace(offsets=offsets, directions=directions))],
    )


@pytest.mark.parametrize(("row", "precision", "unknown"), RUNS)
def test_values_and_gradients(row, precision, unknown):
    (sd, feed, groups), truth = graph_of(row, precision, unknown), truth_of(row)
    results, groups = groups[0], groups[: 2 + EVERYTHING]
    # The results go alone, because the runtime fuses only nodes that no gradient reads.
    grads = [each for group in groups[1:] for each in group]
    found = iter(exported_values(sd, feed, results) + (exported_values(sd, feed, grads) if grads else []))
    precision = np.float32 if any(each.dataType().numpy == np.float32 for each in results) else precision
    for order, (group, expectations) in enumerate(zip(groups, [truth.values, truth.first, truth.second], strict=False)):
        for variable, expected in zip(group, expectations, strict=True):
            actual = next(found)
            assert actual.dtype == variable.dataType().numpy
            assert_close(actual, expected, TOLERANCES[precision][order], f"derivative {order}")


@pytest.mark.parametrize("row", DRAWS, ids=repr)
def test_draws_from_one_key_are_the_graphs_own(row):
    sd = SameDiff.create("numpy", seed=3)
    inputs = placeholders(sd, row.arrays)
    feed = {x.name(): array for x, array in zip(inputs, row.arrays, strict=True)}
    assert_as_reference(sd, feed, row.apply(sd, *row.arguments(sd, inputs)), 1e-5, training=True)


@pytest.mark.parametrize("row", [row for row in REFUSALS if row.late and row.op != "linalg.eig"], ids=repr)
def test_bad_data_fails_the_run(row):
    sd = SameDiff.create("numpy")
    inputs = placeholders(sd, row.arrays)
    model = export(sd, *row.apply(sd, *row.arguments(sd, inputs)))
    with pytest.raises(Exception, match="Non-zero status code"):
        run(model, {x.name(): array for x, array in zip(inputs, row.arrays, strict=True)})
