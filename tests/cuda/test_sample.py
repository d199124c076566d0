"""A sample of the backend-wide tests, on the simulator where there is no GPU. `make test-cuda` runs them all."""

import pytest

from samediff import SameDiff
from tests.compiler.random_graphs import compare_backends
from tests.control.random_loops import compare_with_unrolled
from tests.ops import test_table as table

pytestmark = pytest.mark.usefixtures("gpu")


def pytest_generate_tests(metafunc):
    whole = metafunc.config.getoption("--simulate-cuda")
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(150) if whole else range(28, 32))


def test_random_graphs(seed):
    compare_backends(seed, "cuda")


def test_random_loops_and_branches(seed):
    compare_with_unrolled(seed, "cuda")


@pytest.mark.parametrize(("number", "row"), list(enumerate(table.CASES[::80])), ids=repr)
def test_rows_of_the_op_table(number, row):
    variant = (table.np.float32, True) if number % 2 else (table.np.float64, False)
    table.test_values_shapes_dtypes_and_gradients(SameDiff.create("cuda"), row, *variant)
