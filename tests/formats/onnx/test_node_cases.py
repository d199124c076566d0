"""ONNX's own node cases."""

import pytest

from tests.formats.onnx.node_cases import outcome, values


@pytest.mark.parametrize("name", ["add_bcast", "conv_with_strides_padding", "layer_normalization_4d_axis1_expanded"])
def test_a_case_passes(name, backend):
    assert outcome(values, f"test_{name}", backend) == ("passed", "")
