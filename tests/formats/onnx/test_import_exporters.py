"""What is particular to the files of PyTorch's exporters and of skl2onnx."""

import numpy as np
import pytest
from onnx import helper

from samediff import SameDiff, UnsupportedError
from tests.formats.onnx.models import assert_like_runtime, draws, model_of, runtime_outputs


def names(variables):
    return [variable.name() for variable in variables]


def test_modules_become_scopes_by_which_weights_are_found():
    text = "(float[n, 2] x) => (y) { h = Gemm(x, val_1, val_2) y = MatMul(h, val_3) }"
    model = model_of(text, val_1=draws(2, 3), val_2=draws(3), val_3=draws(3, 2))
    for number, node in enumerate(model.graph.node):
        modules = ["", "net", f"net.layers.{number}", f"net.layers.{number}.fc", "linear"]
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(modules))
    sd = SameDiff.importOnnx(model, backend="numpy")
    assert [op.scope for op in sd.ops()] == ["net/layers.0/fc", "net/layers.0/fc", "net/layers.1/fc"]
    assert names(sd.weights(r"^net\.layers\.0\.")) == ["val_1", "val_2"]
    assert names(sd.convertConstantsToVariables("layers.1/fc")) == ["val_3"]


def test_parameters_that_were_stored_once_because_they_are_equal_train_apart():
    model = model_of(
        """(float[n, 2] x) => (y) {
            [Identity_0] mean = Identity(bias) [Identity_1] variance = Identity(gain) [Identity_2] last = Identity(bias)
            h = BatchNormalization(x, gain, bias, mean, variance) y = Add(h, last) }""",
        gain=np.ones(2, np.float32),
        bias=np.zeros(2, np.float32),
    )
    model.producer_name = "pytorch"
    sd = assert_like_runtime(model, {"x": draws(3, 2)})
    assert names(sd.convertConstantsToVariables()) == ["gain", "bias", "last"]
    assert sd.calculateGradients({"x": draws(3, 2)}, "bias")["bias"].tolist() == [3, 3]


@pytest.mark.parametrize(("gain", "trained"), [("weight", ["weight", "zeros"]), ("val_3", [])])
def test_the_ones_and_zeros_of_a_norm_without_parameters_are_not_trained(gain, trained):
    arrays = {gain: np.ones(2, np.float32), "zeros": np.zeros(2, np.float32)}
    model = model_of(f"(float[n, 2, 4] x) => (y) {{ y = InstanceNormalization(x, {gain}, zeros) }}", **arrays)
    model.producer_name = "pytorch"
    assert names(assert_like_runtime(model, {"x": draws(3, 2, 4)}).convertConstantsToVariables()) == trained


def test_the_first_bias_of_a_keras_lstm_is_no_mask():
    bias = np.float32([[0, 0, 1, 0, 0, 0, 0, 0]])
    text = "(float[t, n, 2] x) => (y) { y = LSTM<hidden_size=1>(x, w, r, b) }"
    sd = SameDiff.importOnnx(model_of(text, w=draws(1, 4, 2), r=draws(1, 4, 1), b=bias), backend="numpy")
    assert names(sd.convertConstantsToVariables()) == ["w", "r", "b"]


def classical(nodes, outputs="y"):
    model = model_of(f"(float[n, 2] x) => ({outputs}) {{ {nodes} }}", columns=np.array([1, 1, 0]))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    return model


LINEAR = "coefficients=[1.0, -2.0, 0.5, 3.0, -1.0, 0.25], intercepts=[0.5, 0.0, -1.0]"
FEED = {"x": np.concatenate([draws(5, 2), np.zeros((1, 2), np.float32)])}


@pytest.mark.parametrize(
    "node",
    [
        f"LinearRegressor<{LINEAR}, targets=3>(x)",
        "LinearRegressor<coefficients=[1.0, -2.0]>(x)",
        "Scaler<offset=[1.0, 2.0], scale=[0.5, 3.0]>(x)",
        "Scaler<offset=[1.0], scale=[0.5]>(x)",
        *(f'Normalizer<norm="{norm}">(x)' for norm in ("MAX", "L1", "L2")),
        "ArrayFeatureExtractor(x, columns)",
    ],
)
def test_an_op_of_scikit_learn(node):
    assert_like_runtime(classical(f"y = ai.onnx.ml.{node}"), FEED)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
def test_a_linear_classifier_gives_its_scores_as_a_matrix_and_trains(transform):
    settings = f'{LINEAR}, classlabels_ints=[7, 8, 9], post_transform="{transform}"'
    zipped = "p = ai.onnx.ml.ZipMap<classlabels_int64s=[7, 8, 9]>(s)"
    model = classical(f"[fit] y, s = ai.onnx.ml.LinearClassifier<{settings}>(x) {zipped}", "y, p")
    sd, (labels, dicts) = SameDiff.importOnnx(model, backend="numpy"), runtime_outputs(model, FEED)
    np.testing.assert_array_equal(sd.outputSingle(FEED, "y"), labels, strict=True)
    np.testing.assert_allclose(sd.outputSingle(FEED, "p"), [list(each.values()) for each in dicts], atol=1e-6)
    assert names(sd.convertConstantsToVariables()) == ["fit/coefficients", "fit/intercepts"]


def test_labels_that_are_strings_are_refused():
    model = classical(f'y, s = ai.onnx.ml.LinearClassifier<{LINEAR}, classlabels_strings=["a", "b", "c"]>(x)', "s")
    with pytest.raises(UnsupportedError, match="a class label that is a string"):
        SameDiff.importOnnx(model)
