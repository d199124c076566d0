"""Writes the graphs and results that the tests read, with real TensorFlow: `make tensorflow-recordings`."""

import tensorflow as tf

from tests.formats.tensorflow import recordings
from tests.formats.tensorflow.peer import control, layers, ops


def _small(graph):
    """Without the Python stack traces, which hold local paths."""
    parsed = tf.compat.v1.GraphDef.FromString(graph)
    parsed.ClearField("debug_info")
    for node in (*parsed.node, *(node for function in parsed.library.function for node in function.node_def)):
        node.ClearField("experimental_debug_info")
    return parsed


made = {name: make() for name, make in (ops.CASES | control.CASES | layers.CASES).items()}
recordings.save({name: each._replace(graph=_small(each.graph).SerializeToString()) for name, each in made.items()})
tf.io.write_graph(_small(made["dense"].graph), str(recordings.FILE.parent), "dense.pbtxt")
