"""The short cuts of the `numpy` backend: results written over dead arrays, and the kernels for large ones."""

import tracemalloc

import mpmath
import numpy as np
import pytest

from samediff import DataType, SameDiff

LARGE = 5000


def run(formula, *arrays):
    sd = SameDiff.create("numpy")
    inputs = [sd.placeHolder(f"x{index}", array.dtype, *array.shape) for index, array in enumerate(arrays)]
    return sd.function(inputs, formula(sd, *inputs))(*arrays)


def test_a_chain_of_elementwise_ops_needs_one_array():
    sd, array = SameDiff.create("numpy"), np.ones(1_000_000)
    x = sd.placeHolder("x", array.dtype, "size")
    function = sd.function([x], sd.math.sin(sd.math.exp(x) * x + 2) / x)
    function(array)
    tracemalloc.start()
    result = function(array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * array.nbytes
    np.testing.assert_allclose(result, np.sin(np.e + 2))
    assert (array == 1).all()


VIEWS = {
    "itself": lambda y: y,
    "transposed": lambda y: y.T,
    "reversed": lambda y: y[::-1],
    "row": lambda y: y[:1],
    "reshaped": lambda y: y.reshape(1, 3, 3),
}


@pytest.mark.parametrize("second", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("first", VIEWS.values(), ids=VIEWS)
def test_an_array_is_not_written_over_while_a_view_of_it_is_wanted(first, second):
    def read_later(x):
        y = x * x
        held = first(y)
        return [(second(y) + 1) * held]

    def returned(x):
        y = x * x
        return [first(y), second(y) + 1]

    def read_together(x):
        y = x * x
        return [first(y) - second(y) * 2, first(x) + second(x)]

    array = np.arange(9.0).reshape(3, 3)
    for formula in read_later, returned, read_together:
        fed = array.copy()
        for actual, expected in zip(run(lambda _, x, f=formula: f(x), fed), formula(array), strict=True):
            np.testing.assert_array_equal(actual, expected)
        np.testing.assert_array_equal(fed, array)


@pytest.mark.parametrize("name", ["BOOL", "BYTE", "LONG", "HALF", "BFLOAT16", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize("shapes", [(LARGE, LARGE), ((), LARGE), (LARGE, ()), ((), ()), ((2, 1), LARGE)], ids=str)
@pytest.mark.parametrize("scalar", [0.0, -0.0, 3.0])
def test_a_large_where_keeps_every_bit(name, shapes, scalar):
    random, dtype = np.random.default_rng(0), DataType[name]
    values = [1.5, -2, -0.0, np.inf, np.nan] if dtype.is_float else [0, 1, -7]
    a, b = (np.asarray(random.choice(values, shape) if shape else scalar).astype(dtype.numpy) for shape in shapes)
    condition = random.random(LARGE) < 0.5
    actual, expected = run(lambda sd, *inputs: sd.where(*inputs), condition, a, b), np.where(condition, a, b)
    assert (actual.dtype, actual.shape, actual.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize(
    ("formula", "exact"),
    [
        (lambda sd, x: sd.math.erf(x), mpmath.erf),
        (lambda sd, x: sd.math.erfc(x), mpmath.erfc),
        (lambda sd, x: sd.nn.exactGelu(x), lambda x: x * mpmath.ncdf(x)),
    ],
)
def test_error_functions_of_large_arrays_are_within_four_ulp(formula, exact):
    points = np.linspace(-12, 12, LARGE, dtype=np.float32)
    expected = np.float32([float(exact(float(point))) for point in points[::25]])
    np.testing.assert_array_max_ulp(run(formula, points)[::25], expected, 4)


def test_short_rows_add_up_in_double():
    rows = np.tile(np.float32([1e8, 1, -1e8]), (LARGE, 1))
    np.testing.assert_array_equal(run(lambda sd, x: sd.sum(x, 1), rows), np.ones(LARGE, np.float32), strict=True)
