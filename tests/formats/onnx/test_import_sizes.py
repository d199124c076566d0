"""Broadcasting between unknown sizes gives ONNX Runtime's value or an error, and never another value."""

import numpy as np
import pytest

from samediff import SameDiff, ShapeError
from tests.formats.onnx.models import assert_like_runtime, draws, model_of, runtime_outputs


@pytest.mark.parametrize("nodes", ["y = Sub(x, first)", "s = Shape(x) y = Expand(first, s)"])
def test_the_first_column_broadcasts(backend, nodes):
    text = f"(float[n, m] x) => (y) {{ first = Slice(x, zero, one, one) {nodes} }}"
    model = model_of(text, zero=np.array([0]), one=np.array([1]))
    assert_like_runtime(model, *({"x": draws(2, m)} for m in (3, 1, 0)), backend=backend)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Add(a, b)",
        "s = Shape(b) y = Expand(a, s)",
        "s = Shape(a) y = Expand(b, s)",
        "c = Add(a, b) s = Shape(c) y = ConstantOfShape(s)",
        "s = Shape(b) c = Expand(a, s) t = Shape(c) y = ConstantOfShape(t)",
        "c = Mul(b, a) s = Size(c) t = Cast<to=1>(s) y = Add(a, t)",
    ],
)
def test_an_unknown_size_of_one_is_never_mistaken(backend, nodes, tmp_path):
    model = model_of(f"(float[n] a, float[m] b) => (y) {{ {nodes} }}")
    assert_like_runtime(model, {"a": draws(3), "b": draws(3) + 1}, backend=backend).save(tmp_path / "saved")
    for sd in SameDiff.importOnnx(model, backend=backend), SameDiff.load(tmp_path / "saved"):
        for n, m in (1, 3), (3, 1):
            feed = {"a": draws(n), "b": draws(m)}
            try:
                found = sd.outputSingle(feed, "y")
            except ShapeError:
                continue
            np.testing.assert_allclose(found, runtime_outputs(model, feed)[0], strict=True)


def test_a_checked_output_differentiates_and_converts():
    model = model_of("(float[n] a, float[m] b) => (y) { c = Add(a, b) s = Size(c) t = Cast<to=1>(s) y = Mul(a, t) }")
    sd, feed = SameDiff.importOnnx(model, backend="numpy"), {"a": draws(3), "b": draws(3)}
    assert sd.gradients(sd.getVariable("y").sum(), "a")[0].eval(feed).tolist() == [3, 3, 3]
    cut = sd.cut(outputs="y")
    cut.convertDataTypes("float64")
    np.testing.assert_array_equal(cut.outputSingle(feed, "y"), 3 * feed["a"].astype(float), strict=True)
