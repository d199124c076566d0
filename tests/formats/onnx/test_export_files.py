"""What an exported file holds, and how it is written."""

import io
import os

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from samediff import (
    ArgumentError,
    Conv2DConfig,
    DataType,
    DeConv2DConfig,
    FormatError,
    GraphError,
    Pooling2DConfig,
    SameDiff,
    SameDiffError,
    UnknownNameError,
)
from samediff.formats.onnx.exporting import files
from tests.control.helpers import counting_square
from tests.formats.onnx.exported import assert_as_reference, export, op_types, run, session_of

FLOAT = DataType.FLOAT


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def dense(width=4):
    sd = SameDiff.create("numpy")
    x = sd.placeHolder("x", FLOAT, "batch", width)
    return sd, (x @ sd.var("w", normal(width, width)) + sd.var("b", normal(width))).rename("y")


def sizes(described):
    return [each.dim_param or each.dim_value for each in described.type.tensor_type.shape.dim]


def test_names_and_sizes_are_kept():
    sd = SameDiff.create("numpy")
    sd.placeHolder("unused", FLOAT, 2)
    b, a = sd.placeHolder('x<"y"', FLOAT, "批", 3), sd.placeHolder("a/b", FLOAT, -1)
    w = sd.var("add/Add", normal(3))
    outputs = [sd.concat(0, b + w, b).rename("twice"), (a * 2).rename("out 2"), (a * 2).rename("again"), a, w]
    model = assert_as_reference(sd, {b.name(): normal(2, 3), "a/b": normal(5)}, outputs)
    assert {each.name: sizes(each) for each in model.graph.input} == {'x<"y"': ["批", 3], "a/b": ["unknown_1"]}
    assert [each.name for each in model.graph.input] == [b.name(), "a/b"]
    assert [each.name for each in model.graph.output] == ["twice", "out 2", "again", "a/b", "add/Add"]
    assert sizes(model.graph.output[0]) == ["2*批", 3]
    (stored,) = model.graph.initializer
    assert stored.name == "add/Add"
    np.testing.assert_array_equal(numpy_helper.to_array(stored), w.getArr())
    assert [(each.domain, each.version) for each in model.opset_import] == [("", 18)]


def test_a_placeholder_that_only_gives_a_size_is_an_input():
    sd = SameDiff.create("numpy")
    (n,) = sd.placeHolder("x", FLOAT, "n").getShape()
    model = export(sd, sd.fill([(n - 4) // 3 + 2, 2], FLOAT, 1.0))
    assert [run(model, {"x": normal(size)})[0].shape for size in (0, 3, 7)] == [(0, 2), (1, 2), (3, 2)]
    model = export(sd, sd.fill([(5 - n) // 3 + 1], FLOAT, 1.0))
    assert [len(run(model, {"x": normal(size)})[0]) for size in (0, 5, 6)] == [2, 1, 0]


def test_the_outputs_by_default():
    sd, y = dense()
    y.sum().rename("total")
    assert [each.name for each in export(sd).graph.output] == ["total"]
    sd.setOutputs(y)
    assert [each.name for each in export(sd).graph.output] == ["y"]
    assert [each.name for each in export(sd, ["total", y], "y").graph.output] == ["total", "y"]


def test_the_graph_is_left_as_it_was():
    sd, y = dense()
    y = sd.nn.dropout(sd.nn.softmax(y), 0.5)
    before = sd.variables(), sd.ops(), sd.graph.randomness.calls
    assert export(sd, y, training=True) == export(sd, y, training=True)
    assert (sd.variables(), sd.ops(), sd.graph.randomness.calls) == before


def test_the_gradient_graph():
    sd, y = dense()
    (y * y).sum().markAsLoss()
    grad, feed = sd.grad("w"), {"x": normal(3, 4)}
    np.testing.assert_allclose(
        run(export(sd.getFunction("grad"), grad), feed)[0], sd.calculateGradients(feed)["w"], 1e-5
    )


def test_layers_export_as_their_twins():
    sd = SameDiff.create("numpy")
    x = sd.placeHolder("x", FLOAT, "batch", 2, 8, 8)
    w, vector = sd.var("w", normal(4, 2, 3, 3)), sd.var("vector", abs(normal(4)))
    y = sd.cnn.conv2d(x, w, vector, Conv2DConfig(pH=1, pW=1, sH=2, weightsFormat="OIYX"))
    y = sd.nn.relu(sd.nn.batchNorm(y, vector, vector, vector, vector))
    y = sd.cnn.avgPooling2d(y, Pooling2DConfig(kH=2, kW=2))
    y = sd.nn.sigmoid(sd.nn.layerNorm(y.mean(2, 3, keepDims=True).reshape(-1, 4), vector, vector))
    y = sd.nn.leakyRelu(y[:, None] @ sd.var("dense", normal(4, 5)))[sd.placeHolder("rows", DataType.LONG, 2)]
    model = assert_as_reference(sd, {"x": normal(3, 2, 8, 8), "rows": np.array([-1, 0])}, [y], 1e-5)
    assert [each for each in op_types(model) if each != "Reshape"] == [
        *("Conv", "BatchNormalization", "Relu", "AveragePool", "ReduceMean"),
        *("LayerNormalization", "Sigmoid", "MatMul", "LeakyRelu", "Gather"),
    ]


@pytest.mark.parametrize(
    ("twin", "layer"),
    [
        ("Conv", lambda sd, x: sd.cnn.depthWiseConv2d(x, normal(3, 3, 2, 2), Conv2DConfig(sH=2, paddingMode="SAME"))),
        ("ConvTranspose", lambda sd, x: sd.cnn.deconv2d(x, normal(3, 3, 5, 2), normal(5), DeConv2DConfig(sH=2))),
        ("MaxPool", lambda sd, x: sd.cnn.maxPooling2d(x, Pooling2DConfig(kH=3, kW=3, pH=1, pW=1))),
        ("Softmax", lambda sd, x: sd.nn.softmax(x, 1)),
        ("LogSoftmax", lambda sd, x: sd.nn.logSoftmax(x)),
        ("Erf", lambda sd, x: sd.nn.exactGelu(x)),
        ("Clip", lambda sd, x: sd.nn.relu6(x)),
    ],
)
def test_twins_with_unknown_sizes(twin, layer):
    sd = SameDiff.create("numpy")
    y = layer(sd, sd.placeHolder("x", FLOAT, "batch", 2, "height", "width"))
    for height in (5, 6):
        assert twin in op_types(assert_as_reference(sd, {"x": normal(2, 2, height, 7)}, [y], 1e-6))


def test_one_error_lists_all_that_onnx_lacks(tmp_path):
    sd, y = dense()
    square, _ = counting_square()
    looped = sd.scan(lambda _, c, __: ([square(c[0])], []), [square(y)], length=2)[0]
    with pytest.raises(FormatError, match=r"'counting_square'.*2 times.*'eig'"):
        sd.exportOnnx(tmp_path / "model.onnx", looped, sd.linalg.eig(sd.getVariable("w")))
    assert not os.listdir(tmp_path)
    sd.exportOnnx(tmp_path / "model.onnx", y)


def test_bad_arguments(tmp_path):
    sd, y = dense()
    with pytest.raises(UnknownNameError, match="did you mean 'y'"):
        sd.exportOnnx(tmp_path / "model.onnx", "yy")
    with pytest.raises(GraphError, match="another graph"):
        sd.exportOnnx(tmp_path / "model.onnx", dense()[1])
    with pytest.raises(ArgumentError, match="a path or a binary stream"):
        sd.exportOnnx(y)
    with pytest.raises(ArgumentError, match="at least one"):
        SameDiff.create().exportOnnx(tmp_path / "model.onnx")
    with pytest.raises(FileNotFoundError) as caught:
        sd.exportOnnx(tmp_path / "missing" / "model.onnx", y)
    assert isinstance(caught.value, SameDiffError) and not os.listdir(tmp_path)


def test_large_weights_go_into_a_second_file(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MESSAGE_LIMIT", 10_000)
    (sd, y), path, feed = dense(64), tmp_path / "model.onnx", {"x": normal(2, 64)}
    sd.exportOnnx(path, y)
    assert sorted(os.listdir(tmp_path)) == ["model.onnx", "model.onnx.data"] and path.stat().st_size < 1000
    onnx.checker.check_model(path, full_check=True)
    np.testing.assert_allclose(run(str(path), feed)[0], y.eval(feed), atol=1e-5)
    with pytest.raises(FormatError, match="give a path"):
        sd.exportOnnx(io.BytesIO(), y)


@pytest.mark.parametrize("limit", [10_000, files.MESSAGE_LIMIT])
def test_a_failed_write_leaves_the_old_files(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(files, "MESSAGE_LIMIT", limit)
    dense(64)[0].exportOnnx(tmp_path / "model.onnx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        dense(65)[0].exportOnnx(tmp_path / "model.onnx")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.skipif(not os.environ.get("SAMEDIFF_SLOW_TESTS"), reason="writes 2.4 GB; run by `make check-export`")
def test_a_model_past_2_gb(tmp_path):
    sd, size = SameDiff.create("numpy"), 150_000_000
    index = sd.placeHolder("index", DataType.LONG)
    y = sum(sd.var(f"w{k}", np.arange(size, dtype=np.float64) + k)[index] for k in range(2))
    sd.exportOnnx(tmp_path / "model.onnx", y)
    assert run(str(tmp_path / "model.onnx"), {"index": -1}) == [2 * size - 1]


def test_a_long_chain():
    sd = SameDiff.create("numpy")
    y = sd.placeHolder("x", DataType.DOUBLE)
    for _ in range(3000):
        y = y + 1
    assert op_types(export(sd, y)) == ["Add"] * 3000


def test_a_print_is_left_out():
    sd, y = dense()
    assert op_types(export(sd, sd.print(y, "y"))) == ["MatMul", "Add"]


def test_an_array_stored_for_a_placeholder_is_its_default():
    sd = SameDiff.create("numpy")
    x = sd.placeHolder("x", DataType.DOUBLE, "n")
    x.setArray([1.0, 2.0])
    session = session_of(export(sd, x.mean()))
    assert (session.run(None, {}), session.run(None, {"x": np.arange(7.0)})) == ([1.5], [3])
