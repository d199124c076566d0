"""The ops of the domain `ai.onnx.ml` that scikit-learn's linear models, networks and scalers are exported with."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.core.dtypes import DataType
from samediff.formats.importing.common import as_type
from samediff.formats.importing.node import Node
from samediff.formats.onnx.mappings.table import maps
from samediff.ops.along import extreme, total

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _rows(node: Node) -> SDVariable:
    """The input as FLOAT, where a vector is one example."""
    x = as_type(node.x, DataType.FLOAT)
    return x[None] if len(node.shape) == 1 else x


def _weights(node: Node, attribute: str, *shape: int) -> SDVariable:
    """An attribute as a constant of the graph, so that it can be trained."""
    return node.importer.attribute(node, attribute, np.array(node[attribute], np.float32).reshape(shape))


def _linear(node: Node, count: int) -> SDVariable:
    scores = node.sd.mmul(_rows(node), _weights(node, "coefficients", count, -1), False, True)
    return scores + _weights(node, "intercepts", count) if node.get("intercepts") else scores


def _transformed(node: Node, scores: SDVariable) -> Any:
    nn = node.sd.nn
    return node.choice("post_transform", {"NONE": lambda x: x, "LOGISTIC": nn.sigmoid, "SOFTMAX": nn.softmax})(scores)


@maps("ai.onnx.ml.LinearRegressor")
def _regressor(node: Node) -> SDVariable:
    node.choice("post_transform", {"NONE": None})
    return _linear(node, node["targets"])


@maps("ai.onnx.ml.LinearClassifier")
def _classifier(node: Node) -> tuple[SDVariable, SDVariable]:
    labels = node.get("classlabels_ints") or node.refuse("a class label that is a string")
    if len(node.get("intercepts", ())) != len(labels) or len(labels) < 2:
        node.refuse("a classifier without a score for each class")
    scores = _linear(node, len(labels))
    chosen = node.whole(
        lambda: node.sd.gather(node.sd.constant(np.array(labels, np.int64)), node.sd.argmax(scores, 1), 0)
    )
    return chosen, _transformed(node, scores)


@maps("ai.onnx.ml.Scaler", whole=True)
def _scaler(node: Node) -> SDVariable:
    offset, scale = (np.array(node[name], np.float32) for name in ("offset", "scale"))
    return as_type((node.x - offset) * scale, DataType.FLOAT)


@maps("ai.onnx.ml.Normalizer", whole=True)
def _normalizer(node: Node) -> SDVariable:
    x, axes = as_type(node.x, DataType.FLOAT), (len(node.shape) - 1,)
    norms = {
        "MAX": lambda: extreme("max", x, axes),
        "L1": lambda: total(abs(x), axes),
        "L2": lambda: node.sd.norm2(x, axes, keepDims=True),
    }
    norm = node.choice("norm", norms)()
    return x / node.sd.where(norm.eq(0), 1, norm)


@maps("ai.onnx.ml.ArrayFeatureExtractor")
def _features(node: Node) -> SDVariable:
    x = node.x[None] if len(node.shape) == 1 else node.x
    return node.sd.gather(x, node.input(1).reshape(-1), -1)


@maps("ai.onnx.ml.ZipMap")
def _by_label(node: Node) -> SDVariable:
    """A graph holds no dicts, so the scores stay a matrix, with a column for each label."""
    return node.x
