"""A sample of the backend-wide tests, on the simulator where there is no GPU. `make test-cuda` runs them all."""

import numpy as np
import pytest

from samediff import SameDiff
from samediff.compiler.cuda import control, grouping, products, splitting, tasks
from tests.fuzz.checks import Trial, check_backend
from tests.fuzz.graphs import Allowed, nested_recipe
from tests.fuzz.recipes import Recipe
from tests.ops import test_table as table

pytestmark = pytest.mark.usefixtures("gpu")


def pytest_generate_tests(metafunc):
    whole = metafunc.config.getoption("--simulate-cuda")
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(120) if whole else range(29, 32))
    if "row" in metafunc.fixturenames:
        metafunc.parametrize("row", table.CASES[:: 4 if whole else 160], ids=repr)


@pytest.fixture
def as_if_large(monkeypatch):
    """Gives small arrays the schedules of large ones: many blocks, tiles, split sums and loops that the host runs."""
    for module, limits in (
        (grouping, {"_ELEMENTS": 8, "_TERMS": 40, "_MANY_ROWS": 6}),
        (products, {"_SMALL": 0, "LARGE": 4000}),
        (splitting, {"_LONG": 64, "_CHUNK": 2, "_SHORT": 4}),
        (control, {"_ALONE": 20}),
    ):
        for name, value in limits.items():
            monkeypatch.setattr(module, name, value)
    share = tasks._Scheduler._share
    monkeypatch.setattr(tasks._Scheduler, "_share", lambda *arguments: share(*arguments) // 16 + 1)


def test_random_graphs(seed, request):
    if seed % 4:
        request.getfixturevalue("as_if_large")
    check_backend(Trial(Recipe.seeded(seed), Allowed()), "cuda")


def test_random_loops_and_branches(seed, request):
    if seed % 3:
        request.getfixturevalue("as_if_large")
    check_backend(Trial(nested_recipe(seed), Allowed()), "cuda")


def test_rows_of_the_op_table(row, as_if_large):
    table.test_values_shapes_dtypes_and_gradients(SameDiff.create("cuda"), row, np.float64, False)


def test_rows_in_16_bit_floats(row, monkeypatch):
    if not table.follows_floats(row):
        pytest.skip("the row's results do not take their type from its inputs")
    monkeypatch.setattr(SameDiff, "create", lambda backend: SameDiff("cuda"))
    table.test_16_bit_floats_agree_with_float(row)
