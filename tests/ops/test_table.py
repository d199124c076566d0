"""The checks that every row of the table drives."""

import functools
import inspect
import pickle
import zlib
from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from samediff import DataType, DifferentialFunction, GraphError, SameDiff, SameDiffError, ops
from samediff.ops.base import SDBaseOps
from samediff.ops.namespace import Namespace
from tests.ops import differences
from tests.ops.cases.rows import Fixed, placeholders
from tests.ops.cases.table import CASES, DRAWS, REFUSALS

NAMESPACES = ("bitwise", "cnn", "image", "linalg", "loss", "math", "nn", "random", "rnn")
# For values, first gradients and second gradients, relative to the largest expected element.
TOLERANCES = {np.float64: (1e-12, 1e-6, 1e-4), np.float32: (2e-6, 2e-5, 2e-4)}
# The first row of each op, for the checks that do not depend on its arguments.
SAMPLES = list({row.op: row for row in reversed([*CASES, *DRAWS])}.values())[::-1]


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=repr)


def assert_close(actual, expected, tolerance, what):
    assert actual.shape == expected.shape, what
    if actual.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, what)
    else:
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(actual, expected, 0, tolerance * float(scale), err_msg=what)


class Truth(NamedTuple):
    """A row's results, and the derivatives of `sum((result + offset) ** 2) / 2` over its float results.

    The random offsets project the Jacobian. The square makes the incoming gradient depend on the inputs, so
    that the second derivative also tests the gradient rules of a linear op.
    """

    values: list
    offsets: dict  # by the position of the result
    directions: dict  # by the position of the input
    first: list
    second: list


@functools.cache
def truth_of(row):
    generator, values = np.random.default_rng(0), row.expected(row.arrays)

    def noise(arrays):
        doubles = {i: array for i, array in enumerate(arrays) if array.dtype == np.float64}
        return {i: np.asarray(generator.normal(size=array.shape), np.float32) for i, array in doubles.items()}

    def objective(moved):
        results = row.expected((dict(enumerate(row.arrays)) | dict(zip(directions, moved, strict=True))).values())
        return 0 if row.stops else sum(((results[i] + offset) ** 2).sum() / 2 for i, offset in offsets.items())

    offsets = noise(values)
    directions = noise(row.arrays) if offsets else {}
    start = [row.arrays[i] for i in directions]
    second = differences.curvatures(objective, start, [np.float64(v) for v in directions.values()])
    return Truth(values, offsets, directions, differences.gradients(objective, start), second)


def derivatives(sd, inputs, results, truth):
    """The graph's counterparts of `truth.first` and `truth.second`."""
    wrt = [inputs[i] for i in truth.directions]
    if not wrt:
        return [], []
    first = sd.gradients(sum(((results[i] + offset) ** 2).sum() for i, offset in truth.offsets.items()) / 2, *wrt)
    return first, sd.gradients(sum((g * v).sum() for g, v in zip(first, truth.directions.values(), strict=True)), *wrt)


def size_fits(inferred, actual, unknown):
    return inferred == actual if isinstance(inferred, int) else unknown


# One plan gives the values and both gradients. The second variant changes sizes and dtype at once, to save plans.
@pytest.mark.parametrize(("precision", "unknown"), [(np.float64, False), (np.float32, True)], ids=["known", "unknown"])
@each(CASES)
def test_values_shapes_dtypes_and_gradients(sd, row, precision, unknown):
    truth = truth_of(row)
    arrays = [array.astype(precision) if array.dtype == np.float64 else array for array in row.arrays]
    inputs = placeholders(sd, arrays, unknown and not row.sized)
    results = row.apply(sd, *row.arguments(sd, inputs))
    first, second = derivatives(sd, inputs, results, truth)
    outputs = iter(sd.function(inputs, [*results, *first, *second])(*arrays))

    follows_inputs = any(array.dtype == np.float64 for array in row.arrays)
    from_data = row.op in ("sd.where", "sd.range") or any(array.dtype.kind == "i" for array in arrays)
    for result, expected in zip(results, truth.values, strict=True):
        actual = next(outputs)
        dtype = precision if follows_inputs and expected.dtype == np.float64 else expected.dtype
        assert actual.dtype == result.dataType().numpy == (row.dtype.numpy if row.dtype else dtype)
        assert all(size_fits(*pair, unknown or from_data) for pair in zip(result.getShape(), actual.shape, strict=True))
        precision = np.float32 if actual.dtype == np.float32 else precision
        assert_close(actual, expected, TOLERANCES[precision][0], "value")
    for order, expectations in enumerate([truth.first, truth.second], 1):
        for position, expected in zip(truth.directions, expectations, strict=True):
            actual = next(outputs)
            assert actual.dtype == arrays[position].dtype
            assert_close(actual, expected, TOLERANCES[precision][order], f"gradient {order} of input {position}")


def follows_floats(row):
    """Whether the row has DOUBLE inputs, and float results that take their dtype from those alone."""
    constants = [np.asarray(each.value) for each in row.args if isinstance(each, Fixed)]
    if row.dtype or any(constant.dtype.kind == "f" for constant in constants):
        return False
    return any(array.dtype == np.float64 for array in row.arrays)


@each([row for row in CASES if follows_floats(row)])
def test_16_bit_floats_agree_with_float(row):
    """Values and gradients, from inputs that both types hold exactly. Each row takes one backend and one type."""
    choice = zlib.crc32(repr(row).encode())
    narrow, roundoff = [(DataType.HALF, 2**-11), (DataType.BFLOAT16, 2**-8)][choice % 2]
    sd, found = SameDiff.create("numpy" if choice // 2 % 4 else "cpu"), []
    floats = [position for position, array in enumerate(row.arrays) if array.dtype == np.float64]
    with np.errstate(over="ignore"):
        arrays = [array.astype(narrow.numpy) if i in floats else array for i, array in enumerate(row.arrays)]
    inputs = placeholders(sd, arrays)
    for operands in (inputs, [x.castTo(DataType.FLOAT) if i in floats else x for i, x in enumerate(inputs)]):
        results = row.apply(sd, *row.arguments(sd, operands))
        smooth = [result for result in results if result.dataType().is_float]
        found.append(results + [g for y in smooth[:1] for g in sd.gradients(y, *(operands[i] for i in floats))])
    values = sd.function(inputs, found[0] + found[1])(*arrays)
    for number, (actual, expected) in enumerate(zip(values, values[len(found[0]) :], strict=False)):
        assert actual.dtype == (narrow.numpy if expected.dtype == np.float32 else expected.dtype)
        with np.errstate(over="ignore"):
            rounded = expected.astype(actual.dtype).astype(expected.dtype)
        assert_close(actual.astype(expected.dtype), rounded, 16 * roundoff, f"result {number}")


@each([row for row in CASES if row.is_class])
def test_op_classes_run_eagerly(row):
    (expected,) = truth_of(row).values
    args = [each.copy() if isinstance(each, np.ndarray) else each for each in row.args]
    op = getattr(ops, row.op)(*args, **row.keywords)
    (descriptor,) = op.calculateOutputShape()
    actual = op.exec()
    assert actual.dtype == descriptor.dataType.numpy == (row.dtype.numpy if row.dtype else expected.dtype)
    assert op.calculateOutputDataTypes([array.dtype for array in row.arrays]) == [descriptor.dataType]
    assert actual.shape == descriptor.shape
    assert_close(actual, expected, 1e-6 if actual.dtype == np.float32 else 1e-12, "value")
    for used, original in zip(args, row.arrays, strict=False):
        np.testing.assert_array_equal(used, original)


@each(DRAWS)
def test_draws_follow_their_distribution(sd, row):
    inputs = placeholders(sd, row.arrays)
    (result,) = row.apply(sd, *row.arguments(sd, inputs))
    draws = sd.function(inputs, result)(*row.arrays)
    assert draws.shape == result.getShape() == row.shape
    assert draws.dtype == result.dataType().numpy == row.dtype.numpy
    # The Kolmogorov-Smirnov statistic, in a form that holds for discrete distributions too.
    points, counts = np.unique(draws, return_counts=True)
    gap = np.abs(counts.cumsum() / draws.size - row.distribution.cdf(points)).max()
    assert stats.kstwo.sf(gap, draws.size) > 1e-3
    assert stats.pearsonr(draws.flat[1:], draws.flat[:-1]).pvalue > 1e-3


def reference_graph(row):
    sd = SameDiff.create("numpy", seed=0)
    inputs = placeholders(sd, row.arrays)
    return sd, inputs, row.arguments(sd, inputs)


@each([*CASES, *DRAWS])
def test_pickling(row):
    sd, inputs, args = reference_graph(row)
    names = [result.name() for result in row.apply(sd, *args)]
    twin = pickle.loads(pickle.dumps(sd))
    feed = {variable.name(): array for variable, array in zip(inputs, row.arrays, strict=True)}
    np.testing.assert_equal(twin.output(feed, names), sd.output(feed, names))


@each([row for row in SAMPLES if not row.is_class])
def test_names(row):
    sd, _, args = reference_graph(row)
    plain = row.apply(sd, *args)
    suffixes = ["", *(f":{number}" for number in range(1, len(plain)))]
    with sd.withNameScope("scope"):
        named = {"scope/key": row.apply(sd, *args, name="key")}
        if row.op != "sd.einsum":  # its first argument is a string already
            named["scope/leading"] = row.apply(sd, "leading", *args)
    for name, results in named.items():
        assert [result.name() for result in results] == [name + suffix for suffix in suffixes]
        assert [result.getCreator().opName() for result in results] == [r.getCreator().opName() for r in plain]
        assert sd.getVariable(name) is results[0]
    before = sd.variables(), sd.ops()
    with pytest.raises(GraphError, match="in use"):
        row.apply(sd, *args, name="scope/key")
    assert (sd.variables(), sd.ops()) == before


@each([row for row in SAMPLES if row.arrays])
def test_inputs_that_are_not_the_graphs_are_refused(row):
    sd, inputs, _ = reference_graph(row)
    foreign = placeholders(SameDiff.create("numpy"), row.arrays)
    for wrong in (foreign[-1], np.full(row.arrays[-1].shape, "a"), object()):
        args = row.arguments(sd, [*inputs[:-1], wrong])
        before = sd.variables(), sd.ops()
        with pytest.raises(SameDiffError):
            row.apply(sd, *args)
        assert (sd.variables(), sd.ops()) == before


@each([row for row in REFUSALS if not row.late])
def test_bad_input_is_refused_as_the_op_is_added(row):
    sd, _, args = reference_graph(row)
    before = sd.variables(), sd.ops()
    with pytest.raises(row.error, match=row.match):
        row.apply(sd, *args)
    assert (sd.variables(), sd.ops()) == before


@each([row for row in REFUSALS if row.late])
def test_bad_data_is_refused_when_run(sd, row):
    inputs = placeholders(sd, row.arrays)
    function = sd.function(inputs, row.apply(sd, *row.arguments(sd, inputs)))
    with pytest.raises(row.error, match=row.match):
        function(*row.arrays)


@each([row for row in REFUSALS if row.error.__name__ == "ShapeError" and row.arrays and not row.late])
def test_bad_sizes_are_refused_when_they_were_unknown(sd, row):
    inputs = placeholders(sd, row.arrays, unknown=True)
    with pytest.raises(row.error):
        sd.function(inputs, row.apply(sd, *row.arguments(sd, inputs)))(*row.arrays)


def test_every_op_has_a_row():
    sd = SameDiff.create("numpy")
    namespaces = {"sd": SDBaseOps} | {name: type(getattr(sd, name)) for name in NAMESPACES}
    assert set(NAMESPACES) == {name for name in dir(sd) if isinstance(getattr(sd, name), Namespace)} - {"sd"}
    methods = {
        f"{prefix}.{name}"
        for prefix, namespace in namespaces.items()
        for name, _ in inspect.getmembers(namespace, inspect.isfunction)
        if not name.startswith("_")
    }
    classes = {
        name
        for name, kind in inspect.getmembers(ops, inspect.isclass)
        if issubclass(kind, DifferentialFunction) and kind not in (DifferentialFunction, ops.Composite)
        if not name.startswith("Base")
    }
    assert {row.op for row in SAMPLES} == methods | classes
