"""ONNX's own node cases: all of them on the numpy backend, and a sample in the other ways."""

import collections

import pytest

from tests.formats.onnx.backend import eligible_cases
from tests.formats.onnx.node_cases import DRAWS, gradients, outcome, saved, unsized, values

# The cases of 1.19 expect values that ONNX has since corrected.
pytest.importorskip("onnx", "1.24")

# What each refusal must name.
REFUSED = {
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "count_include_pad",
    "bernoulli_seed": "seed",
    "bitcast": "BitCast",
    "dequantizepacked": "DequantizePacked",
    "image_decoder": "ImageDecoder",
    "tfidfvectorizer": "TfIdfVectorizer",
    "training_dropout": "seed",
}


def test_every_case_passes_or_is_refused_by_name():
    outcomes = {name: outcome(values, name, "numpy") for name in eligible_cases()}
    assert {name: each for name, each in outcomes.items() if each[0] in ("wrong", "failed")} == {}
    for name, (result, reason) in outcomes.items():
        if result == "refused":
            assert any(name.startswith(f"test_{case}") and word in reason for case, word in REFUSED.items()), name
    counts = collections.Counter(result for result, _ in outcomes.values())
    assert counts["passed"] >= 0.97 * len(outcomes)
    assert counts["random"] <= len(DRAWS)


@pytest.mark.parametrize(
    ("check", "backend", "stride"),
    [(values, "cpu", 5), (saved, "numpy", 1), (unsized, "numpy", 1), (gradients, "numpy", 1)],
)
def test_a_case_of_each_op(check, backend, stride):
    last = {case.model.graph.node[0].op_type: name for name, case in eligible_cases().items() if "expanded" not in name}
    outcomes = {name: outcome(check, name, backend) for name in list(last.values())[::stride]}
    assert {name: each for name, each in outcomes.items() if each[0] in ("wrong", "failed")} == {}
    assert sum(result == "passed" for result, _ in outcomes.values()) > len(outcomes) / 3
