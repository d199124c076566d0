"""Three full-size Keras models with random weights: they match TensorFlow, and then train."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from samediff import Adam, DataType, SameDiff, TrainingConfig
from tests.formats.tensorflow.peer.layers import TransformerBlock, randomised
from tests.formats.tensorflow.peer.recording import normal

CLASSES, BATCH = 10, 4


def mobile_net():
    model = keras.applications.MobileNetV2(weights=None, classes=CLASSES, classifier_activation=None)
    # With its first statistics, the signal would die out long before the last layer.
    for layer in model.layers:
        layer.momentum = 0.0
    model(normal(8, 224, 224, 3), training=True)
    return model, (224, 224, 3)


def lstm():
    stack = [layers.LSTM(128, return_sequences=True), layers.LSTM(128), layers.Dense(CLASSES)]
    return keras.Sequential([keras.Input((None, 32)), *stack]), (50, 32)


def transformer():
    stack = [TransformerBlock(128, 4), layers.GlobalAveragePooling1D(), layers.Dense(CLASSES)]
    return keras.Sequential([keras.Input((None, 128)), *stack]), (64, 128)


def error(actual, expected):
    actual, expected = (np.concatenate([np.ravel(part) for part in each]) for each in (actual, expected))
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.fixture
def dtype(request):
    keras.config.set_floatx(request.param)
    keras.config.set_dtype_policy(request.param)
    yield request.param
    keras.config.set_floatx("float32")
    keras.config.set_dtype_policy("float32")


# In FLOAT, rounding puts a few of MobileNetV2's millions of activations on the other side of a ReLU's kink.
MODELS = (
    (mobile_net, "float32", 2e-2),
    (mobile_net, "float64", 1e-9),
    (lstm, "float32", 1e-5),
    (transformer, "float32", 1e-5),
)


@pytest.mark.parametrize(("make", "dtype", "tolerance"), MODELS, indirect=["dtype"])
def test_matches_and_trains(make, dtype, tolerance, tmp_path):
    keras.utils.set_random_seed(0)
    model, shape = make()
    x, labels = tf.constant(normal(BATCH, *shape), dtype), np.arange(BATCH)
    model(x)
    function = tf.function(randomised(model)).get_concrete_function(tf.TensorSpec(model.input_shape, dtype, "x"))
    frozen = convert_variables_to_constants_v2(function)
    tf.io.write_graph(frozen.graph, str(tmp_path), "model.pb", as_text=False)
    with tf.GradientTape() as tape:
        tape.watch(x)
        logits = model(x)
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    of_input, *of_weights = tape.gradient(loss, [x, *model.trainable_weights])

    sd = SameDiff.importFrozenTF(tmp_path / "model.pb", backend="cpu")
    (output,) = sd.outputs()
    by_value = {each.getArr().tobytes(): each for each in sd.weights()}
    weights = sd.convertToVariables(*(by_value[each.numpy().tobytes()] for each in model.trainable_weights))
    targets = sd.placeHolder("labels", DataType.LONG, None)
    sd.loss.sparseSoftmaxCrossEntropy(sd.getVariable(output), targets).mean().markAsLoss()
    feed = {"x": x.numpy(), "labels": labels}
    values, slopes = sd.calculateGradientsAndOutputs(feed, [output], ["x", *weights])
    errors = {
        "outputs": error([values[output]], [logits]),
        "input's gradient": error([slopes["x"]], [of_input]),
        "weights' gradients": error([slopes[each.name()] for each in weights], of_weights),
    }
    sd.setTrainingConfig(TrainingConfig(updater=Adam(1e-5 if make is mobile_net else 1e-3)))
    losses = [sd.fitBatch(feed) for _ in range(10)]
    report = ", ".join(f"{name} {each:.0e}" for name, each in errors.items())
    print(f"\n{make.__name__} in {dtype}: {report}; loss {losses[0]:.2f} to {losses[-1]:.2f}")
    assert errors["outputs"] < 1e-4
    assert max(errors.values()) < tolerance
    assert losses[0] == pytest.approx(float(loss), rel=1e-4)
    assert losses[-1] < losses[0] / 2
