"""Editing a model that came from an ONNX file."""

import numpy as np
import onnx.parser
import onnxruntime
from numpy.testing import assert_allclose, assert_array_equal

from samediff import SameDiff, Sgd, TrainingConfig

MODEL = """
<ir_version: 9, opset_import: ["": 18]>
model (float[batch, 2, length] x) => (float[batch, 1] score)
<float[2, 2, 1] kernel = {1, 2, -3, 4}, float[2] gamma = {1, 1}, float[2] beta = {0, 0}, float[2] mean = {0.5, 1},
 float[2] variance = {2, 3}, float[3] scales = {1, 1, 2}, float[1] two = {2}, float[1] epsilon = {1e-5},
 float[1] slope = {0.25}, int64[1] last = {2}, float[2, 1] matrix = {2, -1}, float[1] bias = {0.5}>
{
    convolved = Conv(x, kernel)
    normal = BatchNormalization(convolved, gamma, beta, mean, variance)
    active = PRelu(normal, slope)
    doubled = Resize(active, , scales)
    squares = Pow(doubled, two)
    pooled = ReduceMean<keepdims = 0>(squares, last)
    padded = Add(pooled, epsilon)
    features = Sqrt(padded)
    score = Gemm(features, matrix, bias)
}
"""
X = np.random.default_rng(0).normal(size=(4, 2, 5)).astype(np.float32)


def test_only_the_learned_arrays_become_variables():
    sd = SameDiff.importOnnx(onnx.parser.parse_model(MODEL))
    found = {variable.name() for variable in sd.convertConstantsToVariables()}
    assert found == {"kernel", "gamma", "beta", "slope", "matrix", "bias"}


def test_a_new_head_is_trained_and_exported(tmp_path):
    whole = SameDiff.importOnnx(onnx.parser.parse_model(MODEL), backend="numpy")
    features = whole.outputSingle({"x": X}, "features")
    sd = whole.cut(outputs="features")
    score = sd.mmul("score", sd.getVariable("features"), sd.var("head", np.ones((2, 1), np.float32)))
    sd.setTrainingConfig(TrainingConfig(Sgd(0.1)))
    sd.fitBatch({"x": X})
    assert_array_equal(sd.getArrForVarName("kernel"), whole.getArrForVarName("kernel"))
    sd.exportOnnx(tmp_path / "tuned.onnx", score)
    (found,) = onnxruntime.InferenceSession(tmp_path / "tuned.onnx").run(None, {"x": X})
    assert_allclose(found[:, 0], features @ (1 - 0.1 * features.sum(0)), rtol=1e-4)
