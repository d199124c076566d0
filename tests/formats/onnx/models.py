"""Small models in ONNX's text syntax, and ONNX Runtime as their judge."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

from samediff import SameDiff

onnxruntime.set_default_logger_severity(4)


def model_of(text, opset=18, **weights):
    """`text` is a graph without its name, and may go on with functions. Other domains have version 1."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>'
    model = onnx.parser.parse_model(f"{header} model {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
    return model


def draws(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def runtime_outputs(model, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def assert_like_runtime(model, *feeds, backend="numpy", tolerance=1e-5):
    """Imports the model once, and compares it for each feed."""
    sd = SameDiff.importOnnx(model, backend=backend)
    for feed in feeds:
        found = sd.output(feed, *sd.outputs())
        for output, expected in zip(model.graph.output, runtime_outputs(model, feed), strict=True):
            np.testing.assert_allclose(found[output.name], expected, tolerance, tolerance, strict=True)
    return sd
