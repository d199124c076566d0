"""Imported branches, loops and functions: values against ONNX Runtime, gradients against finite differences."""

import io

import numpy as np
import pytest

from samediff import FormatError, SameDiff, UnknownValueError, UnsupportedError, checkGradients
from tests.formats.onnx.models import assert_like_runtime, draws, model_of

WEIGHTS = {"w": draws(3, 3), "one": 1, "first": [0], "half": np.float32(0.5), "bound": np.float32(40), "three": 3}
X = draws(4, 3)
# Each has the inputs x and count, and uses the outer weights w inside its bodies.
GRAPHS = {
    "a counted loop that slices by its step": """
        h0 = ReduceSum(x, first)
        y, z = Loop(count, "", h0) <body = b (int64 i, bool c, float[1, 3] h) => (bool d, g, o) {
            j = Add(i, one)  start = Unsqueeze(i, first)  end = Unsqueeze(j, first)  row = Slice(x, start, end, first)
            p = MatMul(h, w)  q = Add(p, row)  g = Tanh(q)  o = Neg(g)  d = Identity(c) }>""",
    "a loop that ends on a condition and stacks": """
        go = Greater(count, one)
        y, z = Loop("", go, x) <body = b (int64 i, bool c, float[n, 3] h) => (bool d, float[n, 3] g, float s) {
            p = MatMul(h, w)  q = Abs(p)  r = Abs(h)  g = Add(q, r)  s = ReduceSum<keepdims=0>(g)
            d = Less(s, bound) }>""",
    "a loop with both a count and a condition": """
        go = Equal(one, one)
        y = Loop(count, go, x) <body = b (int64 i, bool c, float[n, 3] h) => (bool d, float[n, 3] g) {
            g = MatMul(h, w)  d = Less(i, one) }>
        z = Identity(y)""",
    "a loop whose carry grows": """
        y = Loop(three, "", x) <body = b (int64 i, bool c, float[?, 3] h) => (bool d, float[?, 3] g) {
            p = MatMul(h, w)  g = Concat<axis=0>(h, p)  d = Identity(c) }>
        z = Neg(y)""",
    "a loop that appends to a sequence": """
        none = SequenceEmpty()  steps = Add(count, one)
        all, y = Loop(steps, "", none, x) <body = b (int64 i, bool c, seq(float) s, float[n, 3] h)
            => (bool d, seq(float) t, float[n, 3] g) { g = MatMul(h, w)  t = SequenceInsert(s, g)  d = Identity(c) }>
        z = ConcatFromSequence<axis=1, new_axis=1>(all)""",
    "branches of different sizes": """
        go = Greater(count, one)
        y = If(go) <then_branch = t () => (float[?, 3] a) { a = Concat<axis=0>(x, w) },
                    else_branch = e () => (float[?, 3] a) { a = MatMul(x, w) }>
        z = Sin(y)""",
    "a branch inside a backwards scan": """
        h0 = ReduceSum<keepdims=0>(x, first)
        y, z = Scan(h0, x) <num_scan_inputs=1, scan_input_directions=[1], scan_output_axes=[1],
            body = b (float[3] h, float[3] row) => (float[3] g, float[3] o) {
                s = ReduceSum<keepdims=0>(row)  go = Greater(s, half)
                g = If(go) <then_branch = t () => (float[3] a) { a = MatMul(h, w) },
                            else_branch = e () => (float[3] a) <float[3] inner = {1, 2, 3}> { a = Mul(row, inner) }>
                o = Sin(g) }>""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_values_gradients_and_saving(name, backend):
    model = model_of(f"(float[n, 3] x, int64 count) => (y, z) {{ {GRAPHS[name]} }}", **WEIGHTS)
    feeds = [{"x": X, "count": np.array(3)}, {"x": draws(6, 3), "count": np.array(2 if "stacks" in name else 1)}]
    sd = assert_like_runtime(model, *feeds, backend=backend, tolerance=1e-4)
    sd.save(stream := io.BytesIO())
    loaded = SameDiff.load(io.BytesIO(stream.getvalue()), backend="numpy")
    np.testing.assert_allclose(loaded.outputSingle(feeds[0], "z"), sd.outputSingle(feeds[0], "z"), 1e-4, 1e-5)
    (sd.math.sin(sd.getVariable("y")).sum() + sd.math.cos(sd.getVariable("z")).sum()).markAsLoss()
    assert checkGradients(sd, feeds[0], "x", "w", maxPerVariable=4, tolerance=1e-4)


@pytest.mark.parametrize("count", [0, -2])
def test_a_loop_of_no_steps_gives_its_first_carries_and_empty_stacks(count):
    text = GRAPHS["a counted loop that slices by its step"]
    sd = SameDiff.importOnnx(
        model_of(f"(float[n, 3] x, int64 count) => (y, z) {{ {text} }}", **WEIGHTS), backend="numpy"
    )
    y, z = sd.output({"x": X, "count": count}, "y", "z").values()
    np.testing.assert_allclose(y, X.sum(0, keepdims=True), 1e-6)
    assert z.shape == (0, 1, 3)


def test_a_growing_carry_needs_a_known_count():
    text = GRAPHS["a loop whose carry grows"].replace("three", "count")
    model = model_of(f"(float[n, 3] x, int64 count) => (y, z) {{ {text} }}", **WEIGHTS)
    with pytest.raises(UnsupportedError, match=r"Loop node 'y'.*known at import"):
        SameDiff.importOnnx(model)
    assert SameDiff.importOnnx(model, {"count": 2}, shapes={"x": [5, 3]}).getVariable("y").getShape() == (20, 3)


def test_a_branch_that_shapes_decide_leaves_no_branch():
    model = model_of(
        """(float[n, m] x) => (y) { s = Shape(x)  m = Gather(s, one)  single = Equal(m, one)
            y = If(single) <then_branch = t () => (a) { a = Squeeze(x, last) },
                            else_branch = e () => (a) { a = Neg(x) }> }""",
        one=1,
        last=[1],
    )
    with pytest.raises(UnknownValueError, match="shapes="):
        SameDiff.importOnnx(model)
    assert [op.opName() for op in SameDiff.importOnnx(model, shapes={"x": ["n", 1]}).ops()] == ["squeeze"]


FUNCTIONS = """
    <domain: "own", opset_import: ["": 18]>
    Layer <slope: float = 0.3> (a, m, extra) => (out) {
        p = MatMul(a, m)  q = Clip(p, extra)  out = LeakyRelu<alpha: float = @slope>(q) }
    <domain: "own", opset_import: ["": 18, "own": 1]>
    Block <leak> (a, m, low) => (out) { h = own.Layer<slope: float = @leak>(a, m, low)  out = own.Layer(h, m) }"""


def test_local_functions_take_attributes_defaults_and_omitted_inputs():
    text = f"(float[n, 3] x) => (y) {{ [block] y = own.Block<leak=0.7>(x, w, low) }} {FUNCTIONS}"
    sd = SameDiff.importOnnx(model_of(text, w=WEIGHTS["w"], low=np.float32(-1)), backend="numpy")
    h = np.maximum(X @ WEIGHTS["w"], -1)
    y = np.maximum(h, 0.7 * h) @ WEIGHTS["w"]
    np.testing.assert_allclose(sd.outputSingle({"x": X}, "y"), np.maximum(y, 0.3 * y), 1e-5)
    assert all(op.getOwnName().startswith("block/") for op in sd.ops())


def _calling(callees):
    header = '<domain: "own", opset_import: ["": 18, "own": 1]>'
    functions = (f"{header} F{i} (a) => (c) {{ b = {callee}(a)  c = {callee}(b) }}" for i, callee in enumerate(callees))
    return model_of(f"(float[3] x) => (y) {{ y = own.F0(x) }} {' '.join(functions)}")


def test_functions_that_call_themselves_or_multiply_are_refused():
    with pytest.raises(FormatError, match="calls itself"):
        SameDiff.importOnnx(_calling(["own.F1", "own.F0"]))
    with pytest.raises(FormatError, match="more than 1000000 nodes"):
        SameDiff.importOnnx(_calling([*(f"own.F{i}" for i in range(1, 30)), "Neg"]))
