"""Importing: files, names, sizes, own ops, and errors."""

import io
import logging

import numpy as np
import onnx
import pytest
from onnx import helper

from samediff import (
    ArgumentError,
    DifferentialFunction,
    FormatError,
    SameDiff,
    SameDiffError,
    ShapeError,
    UnknownNameError,
    UnknownValueError,
    UnsupportedError,
)
from tests.formats.onnx.models import assert_like_runtime, draws, model_of

W, B, X = draws(80, 90), draws(90), draws(2, 80)


def dense(shape="[batch, 80]"):
    nodes = '["/fc/MatMul"] p = MatMul(x, w)  ["/fc/Add"] q = Add(p, b)  y = Relu(q)'
    return model_of(f"(float{shape} x) => (y) {{ {nodes} }}", w=W, b=B)


def assert_is_dense(sd):
    np.testing.assert_allclose(sd.outputSingle({"x": X}, "y"), np.maximum(X @ W + B, 0), 1e-4, 1e-5)


def test_a_path_bytes_and_a_stream(tmp_path):
    path, data = tmp_path / "model.onnx", dense().SerializeToString()
    path.write_bytes(data)
    for source in (path, str(path), data, io.BytesIO(data)):
        assert_is_dense(SameDiff.importOnnx(source, backend="numpy"))
    with pytest.raises(ArgumentError, match="not int"):
        SameDiff.importOnnx(3)
    with pytest.raises(FileNotFoundError):
        SameDiff.importOnnx(tmp_path / "none.onnx")


def test_names_and_kinds_are_kept():
    sd = SameDiff.importOnnx(dense())
    assert [op.getOwnName() for op in sd.ops()] == ["/fc/MatMul", "/fc/Add", "y"]
    assert {each.name() for each in sd.variables()} == {"x", "w", "b", "p", "q", "y"}
    assert (sd.inputs(), sd.outputs(), [each.name() for each in sd.constants()]) == (["x"], ["y"], ["w", "b"])
    assert str(sd.getVariable("y").getShape()) == "(batch, 90)"


def test_the_name_of_a_node_leads_to_that_of_its_result():
    sd = SameDiff.importOnnx(model_of('(float[n] x) => (y) { ["/act/Relu"] y = Relu(x) }'), backend="numpy")
    with pytest.raises(KeyError, match="'/act/Relu' names an op, not a variable; its result is 'y'"):
        sd.cut(outputs="/act/Relu")


def test_names_that_look_automatic_repeat_or_come_out_of_order():
    text = """(float[2, 2] x) => (add, x, sd_var) { [same] add = Neg(matmul)  sd_var = Identity(x)
        [same] matmul = Gemm<alpha=2.0>(x, x, x) }"""
    sd, x = SameDiff.importOnnx(model_of(text), backend="numpy"), draws(2, 2)
    np.testing.assert_allclose(sd.outputSingle({"x": x}, "add"), -(2 * x @ x + x), 1e-6)
    assert sd.outputs() == ["add", "x", "sd_var"]
    assert {"same", "same_1"} < {op.getOwnName() for op in sd.ops()}


def test_shape_arithmetic_becomes_sizes_and_a_new_size_compiles_nothing(caplog):
    model = model_of(
        """(float[batch, length, 6] x) => (y) { s = Shape(x)  b = Gather(s, zero)  t = Gather(s, one)  rows = Mul(b, t)
            u = Unsqueeze(rows, first)  shape = Concat<axis=0>(u, rest)  r = Reshape(x, shape)  y = Tanh(r) }""",
        zero=0,
        one=1,
        first=[0],
        rest=[-1, 2],
    )
    sd = assert_like_runtime(model, {"x": draws(2, 5, 6)}, backend="cpu")
    assert [op.opName() for op in sd.ops()] == ["reshape", "tanh"]
    assert [each.name() for each in sd.variables()] == ["x", "r", "y"]
    with caplog.at_level(logging.INFO, "samediff.compiler"):
        assert sd.outputSingle({"x": draws(3, 7, 6)}, "y").shape == (21, 3, 2)
    assert not caplog.records


def test_a_shape_from_data_keeps_the_sizes_that_are_known():
    text = "(float[n, 6] x, int64[1] k) => (y) { shape = Concat<axis=0>(keep, k, two)  y = Reshape(x, shape) }"
    feeds = [{"x": draws(4, 6), "k": np.array([k])} for k in (3, -1)]
    first, _, last = assert_like_runtime(model_of(text, keep=[0], two=[2]), *feeds).getVariable("y").getShape()
    assert (str(first), last) == ("n", 2)


def test_axes_that_are_an_input_must_be_fixed():
    model = model_of("(float[2, 3] x, int64[1] axes) => (y) { [total] y = ReduceSum(x, axes) }")
    with pytest.raises(UnknownValueError, match=r"ReduceSum node 'total'.*give 'axes' with constants="):
        SameDiff.importOnnx(model)
    assert SameDiff.importOnnx(model, constants={"axes": [1]}).getVariable("y").getShape() == (2, 1)
    with pytest.raises(UnknownNameError, match="did you mean 'axes'"):
        SameDiff.importOnnx(model, constants={"axis": [1]})
    with pytest.raises(ShapeError, match=r"'axes' has the shape \(1,\)"):
        SameDiff.importOnnx(model, constants={"axes": [0, 1]})


def test_an_initializer_that_is_also_an_input_is_a_constant_that_can_be_replaced():
    model = dense()
    model.graph.input.append(helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [90]))
    assert SameDiff.importOnnx(model).inputs() == ["x"]
    np.testing.assert_array_equal(SameDiff.importOnnx(model, {"b": np.ones(90)}).getVariable("b").getArr(), 1)


def test_inputs_without_a_shape():
    assert_is_dense(SameDiff.importOnnx(dense("[]"), backend="numpy"))
    convolution = model_of("(float[] x) => (y) { a = Relu(x)  y = Conv(a, k) }", k=draws(2, 3, 2))
    assert_like_runtime(convolution, {"x": draws(2, 3, 5)})
    anything = model_of("(float[] x) => (y) { y = Relu(x) }")
    with pytest.raises(ShapeError, match=r"shapes=\{'x'"):
        SameDiff.importOnnx(anything)
    assert str(SameDiff.importOnnx(anything, shapes={"x": ["n", 2]}).getVariable("y").getShape()) == "(n, 2)"


def test_sizes_called_by_a_question_mark_need_not_be_equal():
    model = model_of("(float[a, b] x) => (y) { y = Neg(x) }")
    for size in model.graph.input[0].type.tensor_type.shape.dim:
        size.dim_param = "?"
    assert_like_runtime(model, {"x": draws(2, 3)})


def test_sparse_weights():
    model = model_of("(float[2, 2] x) => (y) { y = Add(x, s) }")
    values, places = onnx.numpy_helper.from_array(np.float32([5, 7]), "s"), np.array([[0, 1], [1, 0]])
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(places), [2, 2])
    )
    assert SameDiff.importOnnx(model).getVariable("s").getArr().tolist() == [[0, 5], [7, 0]]
    model.graph.sparse_initializer[0].dims[:] = [2**30, 2**30]
    with pytest.raises(FormatError, match="would take more than"):
        SameDiff.importOnnx(model)


@pytest.fixture
def external(tmp_path):
    (tmp_path / "folder").mkdir()
    path = tmp_path / "folder" / "model.onnx"
    onnx.save(dense(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def _relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    path.write_bytes(model.SerializeToString())


def test_external_data(external):
    assert_is_dense(SameDiff.importOnnx(external, backend="numpy"))
    with pytest.raises(FormatError, match="pass the model's path"):
        SameDiff.importOnnx(external.read_bytes())
    weights = external.with_name("weights.bin")
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(FormatError, match=r"'weights\.bin' does not hold"):
        SameDiff.importOnnx(external)


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_outside_the_folder_is_refused(external, tmp_path, way):
    moved = external.with_name("weights.bin").rename(tmp_path / "weights.bin")
    if way == "link":
        external.with_name("weights.bin").symlink_to(moved)
    else:
        _relocate(external, "../weights.bin" if way == "parent" else str(moved))
    with pytest.raises(FormatError, match="outside the model's folder"):
        SameDiff.importOnnx(external)


def test_external_data_that_is_nowhere(external):
    external.with_name("loop").symlink_to("loop")
    for location, message in ("loop", "symbolic links"), ("", "does not say where"):
        _relocate(external, location)
        with pytest.raises(SameDiffError, match=message):
            SameDiff.importOnnx(external)


def test_a_download_cache_links_the_model_and_its_data_into_one_store(external, tmp_path):
    (tmp_path / "store").mkdir()
    for number, each in enumerate([external, external.with_name("weights.bin")]):
        each.symlink_to(each.rename(tmp_path / "store" / str(number)))
    assert_is_dense(SameDiff.importOnnx(external, backend="numpy"))


def test_a_truncated_file_is_refused(tmp_path):
    path, data = tmp_path / "model.onnx", dense().SerializeToString()
    for length in (0, 1, 50, len(data) // 2, len(data) - 20):
        path.write_bytes(data[:length])
        with pytest.raises(FormatError, match=r"cannot import .*model\.onnx"):
            SameDiff.importOnnx(path)


def test_a_tensor_that_declares_more_than_it_holds():
    model = dense()
    model.graph.initializer[0].dims[:] = [2**40, 2**20]
    with pytest.raises(FormatError, match="the tensor 'w' does not hold"):
        SameDiff.importOnnx(model)


def test_one_error_lists_every_unsupported_op_with_its_count():
    model = model_of(
        """(float[3] x, bool c, string[1] s) => (y) { a = own.Magic(x)  b = own.Magic(a)  n = StringNormalizer(s)
            r = Relu<strange=1>(x)  t = Constant<value=string[1] {"a"}>()  g = Gelu(x)
            y = If(c) <then_branch = t () => (u) { u = own.Magic(b) },
                       else_branch = e () => (u) { u = Unheard(b) }> }"""
    )
    with pytest.raises(UnsupportedError) as caught:
        SameDiff.importOnnx(model)
    for each in (
        "own.Magic (3)",
        "StringNormalizer (1)",
        "Unheard (1)",
        "attribute strange (1)",
        "Gelu of opset 18",
        "STRING",
    ):
        assert each in str(caught.value)


@pytest.mark.parametrize(
    ("opset", "nodes", "error", "message"),
    [
        (6, "y = Add(x, x)", UnsupportedError, "Add of opset 6"),
        (999, "y = Add(x, x)", UnsupportedError, "opset 999"),
        (18, "y = Add(x, z)", FormatError, "Add node 'y': nothing defines the value 'z'"),
        (18, "y = Neg(z)  z = Neg(y)", FormatError, "depends on its own result"),
        (18, "y = Neg(x)  y = Abs(x)", FormatError, "'y' is defined twice"),
        (18, "[product] y = MatMul(x, x)", ShapeError, "MatMul node 'product'.*3 and 2"),
        (18, "y = Concat(x, x)", FormatError, "lacks the attribute 'axis'"),
        (18, "y = Gather(x)", FormatError, "input 1 must be a tensor"),
        (18, "y = Cast<to=17>(x)", UnsupportedError, "FLOAT8E4M3FN"),
        (18, "y = SequenceConstruct(x)", UnsupportedError, "'y' must be a tensor"),
    ],
)
def test_errors_name_their_cause(opset, nodes, error, message):
    with pytest.raises(error, match=message):
        SameDiff.importOnnx(model_of(f"(float[2, 3] x) => (y) {{ {nodes} }}", opset))


class ScaledCube(DifferentialFunction):
    def opName(self):
        return "scaled_cube"

    def onnxName(self):
        return "ScaledCube"

    def initFromOnnx(self, node, initWith, attributesForNode, graph):
        assert (node.op_type, graph.name, initWith) == ("ScaledCube", "model", self.sameDiff)
        self.scale = attributesForNode["scale"]

    def calculateOutputDataTypes(self, dataTypes):
        return [dataTypes[0]]

    def calculateOutputShape(self):
        return [self.arg().getShapeDescriptor()]

    def compute(self, x):
        return [self.scale * x**3]

    def doDiff(self, grads):
        return [grads[0] * 3 * self.scale * self.arg() ** 2]


def test_an_own_op_is_used_for_its_type(backend):
    model = model_of("(float[n] x) => (y) { [cube] y = own.ScaledCube<scale=2.0>(x) }")
    sd = SameDiff.importOnnx(model, backend=backend)
    assert isinstance(sd.getOpById("cube"), ScaledCube)
    assert sd.outputSingle({"x": [1, 2]}, "y").tolist() == [2, 16]
    assert sd.calculateGradients({"x": [1, 2]}, "x")["x"].tolist() == [6, 24]


def test_a_long_chain_in_reverse_order_needs_no_recursion():
    model = model_of("(int64[1] x) => (y) { v0 = Shape(x)  y = Expand(x, v3000) }")
    model.graph.node.extend(helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(3000)))
    assert [op.opName() for op in SameDiff.importOnnx(model).ops()] == ["broadcast_to"]
