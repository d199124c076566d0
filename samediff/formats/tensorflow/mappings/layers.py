"""Biases, normalisation, fused recurrent cells and losses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from samediff.core.sizes import maximum, product
from samediff.formats.importing.common import as_type, by_own_statistics
from samediff.formats.importing.node import Node
from samediff.formats.tensorflow.mappings.table import channels_first, item, maps
from samediff.ops.cnn.configs import LocalResponseNormalizationConfig
from samediff.ops.control.bodies import Variables
from samediff.ops.integers import one_size
from samediff.ops.rnn.configs import GRUWeights, LSTMConfiguration, LSTMWeights

if TYPE_CHECKING:
    from samediff.variable import SDVariable


@maps("BiasAdd", "BiasAddV1")
def _bias(node: Node) -> SDVariable:
    return node.sd.nn.biasAdd(node.x, node.input(1), channels_first(node))


@maps("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def _batch_norm(node: Node) -> Any:
    x, gain, bias, mean, variance = node.inputs
    axis, epsilon = 1 if channels_first(node) else len(node.shape) - 1, node.get("epsilon", 1e-4)
    if not node.get("is_training", True):
        return as_type(node.sd.nn.batchNorm(x, mean, variance, gain, bias, epsilon, axis), x.dataType()), mean, variance

    def training() -> tuple[SDVariable, ...]:
        y, new_mean, new_variance = by_own_statistics(x, gain, bias, epsilon, axis)
        count, share = product(node.shape[:axis] + node.shape[axis + 1 :]), node.get("exponential_avg_factor", 1)
        new_variance = new_variance * count / maximum(count - 1, 1)
        if share == 1:  # and then the old ones may be empty
            return y, new_mean, new_variance
        return y, mean * (1 - share) + new_mean * share, variance * (1 - share) + new_variance * share

    return node.whole(training)


@maps("BatchNormWithGlobalNormalization")
def _global_batch_norm(node: Node) -> SDVariable:
    x, mean, variance, bias, gain = node.inputs
    scaled = gain if node["scale_after_normalization"] else None
    return node.sd.nn.batchNorm(x, mean, variance, scaled, bias, node["variance_epsilon"], -1)


@maps("LRN")
def _local_response(node: Node) -> Any:
    alpha, beta, bias = node.get("alpha", 1.0), node.get("beta", 0.5), node.get("bias", 1.0)
    if (depth := node.get("depth_radius", 5)) == 0:
        return node.whole(lambda: node.x * (node.x * node.x * alpha + bias) ** -beta)
    config = LocalResponseNormalizationConfig(alpha=alpha, beta=beta, bias=bias, depth=depth)
    return node.sd.cnn.localResponseNormalization(node.x, config)


def _cell(node: Node, x: SDVariable, c: SDVariable, h: SDVariable, weights: Variables) -> Variables:
    """One step, with TensorFlow's seven results."""
    newer, peeps = node.kind == "BlockLSTMV2", bool(node.get("use_peephole"))
    config = LSTMConfiguration(
        peepHole=peeps,
        forgetBias=0.0 if newer else node.get("forget_bias", 1.0),
        clippingCellValue=max(node.get("cell_clip", 0.0 if newer else 3.0), 0.0),
    )
    used = LSTMWeights(*weights) if peeps else LSTMWeights(weights[0], bias=weights[4])
    return list(node.sd.rnn.lstmCell(x, c, h, used, config))


@maps("LSTMBlockCell")
def _lstm_cell(node: Node) -> tuple[SDVariable, ...]:
    x, c, h, *weights = node.inputs
    return tuple(_cell(node, x, c, h, weights))


@maps("BlockLSTM", "BlockLSTMV2")
def _lstm(node: Node) -> tuple[SDVariable, ...]:
    sd, (_, x, c, h, *weights), steps = node.sd, node.inputs, one_size(item(node, 0))
    if node.kind == "BlockLSTMV2":  # its forget gate comes before the cell's input
        for position in (0, -1):
            gates = sd.split(weights[position], 4, -1)
            weights[position] = sd.concat(-1, [gates[each] for each in (0, 2, 1, 3)])

    def step(_: object, state: Variables, inputs: Variables) -> tuple[Variables, Variables]:
        results = _cell(node, inputs[0], state[0], state[1], weights)
        return [results[1], results[6]], results

    length = x.getShape()[0]
    stacked = sd.scan(step, [c, h], [x if steps == length else sd.slice(x, [0, 0, 0], [steps, -1, -1])])[1]
    wanted = stacked[: len(node.source.outputs)]
    return tuple(y if steps == length else sd.nn.pad(y, [(0, length - steps), (0, 0), (0, 0)]) for y in wanted)


@maps("GRUBlockCell")
def _gru_cell(node: Node) -> tuple[SDVariable, ...]:
    x, h, *weights = node.inputs
    return tuple(node.sd.rnn.gruCell(x, h, GRUWeights(*weights)))


@maps("L2Loss")
def _half_squared_norm(node: Node) -> SDVariable:
    return node.sd.squaredNorm(node.x) / 2


@maps("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits")
def _cross_entropy(node: Node) -> tuple[SDVariable, SDVariable | None]:
    sd, (logits, labels) = node.sd, node.inputs
    if node.kind.startswith("Sparse"):
        loss = sd.loss.sparseSoftmaxCrossEntropy(logits, labels)
        labels = sd.oneHot(labels, node.shape[-1], dataType=logits.dataType()) if node.wants(1) else labels
    else:
        loss = node.whole(lambda: (-(labels * sd.nn.logSoftmax(logits)).sum(-1),))
    return loss, sd.nn.softmax(logits) - labels if node.wants(1) else None
