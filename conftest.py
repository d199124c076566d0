"""Fixtures for the tests and for the examples in docstrings."""

import os

import numpy as np
import pytest

import samediff
from samediff import SameDiff


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["SAMEDIFF_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(params=["numpy", "cpu"])
def backend(request):
    return request.param


@pytest.fixture
def sd(backend):
    return SameDiff.create(backend, seed=0)


@pytest.fixture(autouse=True)
def _docstring_names(doctest_namespace):
    doctest_namespace.update(
        {name: value for name, value in vars(samediff).items() if name[0].isupper()}, np=np, sd=SameDiff.create(seed=0)
    )
