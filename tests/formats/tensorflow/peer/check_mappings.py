"""Every small graph against the installed TensorFlow. `make check-tensorflow` runs this."""

import functools

import pytest

from tests.formats.tensorflow.peer import control, layers, ops
from tests.formats.tensorflow.recordings import check

CASES = ops.CASES | control.CASES | layers.CASES
recorded = functools.cache(lambda name: CASES[name]())


@pytest.mark.parametrize("backend_name", ["numpy", "cpu"])
@pytest.mark.parametrize("name", CASES)
def test_outputs_and_gradients(name, backend_name):
    check(recorded(name), backend_name)
