"""Runs exported graphs in ONNX Runtime."""

import io

import numpy as np
import onnx
import onnxruntime

onnxruntime.set_default_logger_severity(4)


def export(sd, *outputs, **options):
    """The model, which has passed ONNX's full check."""
    stream = io.BytesIO()
    sd.exportOnnx(stream, *outputs, **options)
    onnx.checker.check_model(stream.getvalue(), full_check=True)
    return onnx.load_from_string(stream.getvalue())


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run(model, feed, names=None):
    session = model if isinstance(model, onnxruntime.InferenceSession) else session_of(model)
    return session.run(names, {each.name: np.asarray(feed[each.name]) for each in session.get_inputs()})


def exported_values(sd, feed, outputs, **options):
    """What ONNX Runtime gives for the variables."""
    return run(export(sd, *outputs, **options), feed, [each.name() for each in outputs])


def op_types(model):
    """The ops of the main graph, but for its constants."""
    return [node.op_type for node in model.graph.node if node.op_type != "Constant"]


def with_random_key(model, key):
    """The model with a fixed key in place of the one that it draws."""
    for node in model.graph.node:
        if node.name == "random_key/Squeeze":
            node.CopyFrom(onnx.helper.make_node("Constant", [], node.output, value=onnx.numpy_helper.from_array(key)))
    return model


def assert_as_reference(sd, feed, outputs, tolerance=0, **options):
    """ONNX Runtime agrees with the graph itself, within `tolerance` of the largest finite element of each output."""
    names = [each.name() for each in outputs]
    model = with_random_key(export(sd, *outputs, **options), sd.graph.randomness.key)
    expected = sd.output(feed, names, **options)
    for name, actual in zip(names, run(model, feed, names), strict=True):
        wanted = expected[name]
        if wanted.dtype.kind == "f":
            scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=1))
            np.testing.assert_allclose(actual, wanted, 0, tolerance * scale, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(actual, wanted, name, strict=True)
    return model
