"""Has real TensorFlow build a graph, freeze it, and compute its outputs and gradients."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tests.formats.tensorflow.recordings import Recording, weighting

v1 = tf.compat.v1
_random = np.random.default_rng(0)


def normal(*shape):
    return _random.normal(size=shape).astype(np.float32)


def positive(*shape):
    return _random.uniform(0.1, 0.9, shape).astype(np.float32)


def whole(*values):
    return np.array(values, np.int32)


def _spec(array, number, unknown):
    return tf.TensorSpec(
        [None if axis < unknown else n for axis, n in enumerate(array.shape)], array.dtype, f"x{number}"
    )


def _dense(gradients):
    return {name: tf.convert_to_tensor(each) for name, each in gradients.items() if each is not None}


def _is_float(array):
    return array.dtype.kind == "f"


def in_session(build, *arrays, unknown=1, frames=False, gradients=True, tolerance=1e-5):
    """As TensorFlow 1 did it. The first `unknown` axes of each input are left open.

    With `frames`, control flow is Enter, Merge and Switch nodes, and otherwise While and If.
    """
    arrays = [np.asarray(each) for each in arrays]
    (v1.disable_control_flow_v2 if frames else v1.enable_control_flow_v2)()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        v1.set_random_seed(0)
        specs = [_spec(each, number, unknown) for number, each in enumerate(arrays)]
        inputs = {each.name: v1.placeholder(each.dtype, each.shape, each.name) for each in specs}
        results = tf.nest.flatten(build(*inputs.values()))
        outputs = {f"y{number}": tf.identity(each, f"y{number}") for number, each in enumerate(results)}
        session.run(v1.global_variables_initializer())
        feed = dict(zip(inputs.values(), arrays, strict=True))
        values = {name: np.asarray(each) for name, each in session.run(outputs, feed).items()}
        # Many writers leave out the attributes that have their defaults.
        frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), list(outputs))
        meta = v1.train.export_meta_graph(graph_def=frozen, strip_default_attrs=True, collection_list=[])
        floats = {name: each for name, each in inputs.items() if each.dtype.is_floating}
        losses = [outputs[name] * weighting(each) for name, each in values.items() if _is_float(each)]
        found = tf.gradients(losses, list(floats.values())) if gradients and floats and losses else []
        # Differentiating changes the nodes of loops, which a session that has run them does not notice.
        with v1.Session() as fresh:
            fresh.run(v1.global_variables_initializer())
            slopes = fresh.run(_dense(dict(zip(floats, found, strict=False))), feed)
    v1.enable_control_flow_v2()
    kept = {node.name for node in frozen.node}
    given = {name: each for name, each in zip(inputs, arrays, strict=True) if name in kept}
    slopes = {name: np.asarray(each) for name, each in slopes.items()}
    return Recording(meta.graph_def.SerializeToString(), given, values, slopes, tolerance)


def of_function(function, *arrays, unknown=1, frames=True, tolerance=1e-5):
    """As TensorFlow 2 does it, for a Keras model or any function. It writes frames unless it is told not to."""
    arrays = [np.asarray(each) for each in arrays]
    specs = [_spec(each, number, unknown) for number, each in enumerate(arrays)]
    concrete = tf.function(lambda *inputs: tf.nest.flatten(function(*inputs))).get_concrete_function(*specs)
    frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=frames)
    inputs = {spec.name: tf.constant(each) for spec, each in zip(specs, arrays, strict=True)}
    floats = {name: each for name, each in inputs.items() if each.dtype.is_floating}
    with tf.GradientTape() as tape:
        tape.watch(list(floats.values()))
        results = concrete(*inputs.values())
        losses = [each * weighting(each.numpy()) for each in results if each.dtype.is_floating]
    slopes = {name: each.numpy() for name, each in _dense(tape.gradient(losses, floats) if floats else {}).items()}
    outputs = {name.op.name: np.asarray(each) for name, each in zip(frozen.outputs, results, strict=True)}
    feed = dict(zip(inputs, arrays, strict=True))
    slopes = {name: np.asarray(each) for name, each in slopes.items()}
    return Recording(frozen.graph.as_graph_def().SerializeToString(), feed, outputs, slopes, tolerance)
