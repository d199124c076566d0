"""What PyTorch's exporters leave in a file about the model that it came from."""

from __future__ import annotations

import itertools
import re

from onnx import NodeProto

from samediff.core.memory import stored_copy
from samediff.formats.importing.source import SourceGraph, Stored


def module_scope(node: NodeProto) -> str:
    """The modules around a node, as in "encoder/layers.0/attention". The newer exporter does not put them in names."""
    text = next((each.value for each in node.metadata_props if each.key == "pkg.torch.onnx.name_scopes"), "")
    # A list in Python's spelling: the full name of each module, from the root's, which is empty, and last the op's.
    modules = re.findall(r"'([^']*)'", text)[:-1] if isinstance(text, str) else []
    return "/".join(inner.removeprefix(f"{outer}.") for outer, inner in itertools.pairwise(modules) if inner)


def mark_plain_norms(graph: SourceGraph) -> None:
    """Mark the instance norms whose gain is no parameter. Group norms, and those without one, get ones and zeros."""
    for node in graph.nodes:
        if node.kind == "InstanceNormalization" and not "".join(node.inputs[1:2]).endswith("weight"):
            node.attributes["_plain"] = True


def part_equal_weights(graph: SourceGraph) -> None:
    """Give each parameter an array of its own.

    The older exporter stores equal ones once, such as all the biases that are still 0, and an `Identity` gives each
    further name. Trained like that, they would stay equal. A parameter that the model really shares has one name.
    """
    kept = []
    for node in graph.nodes:
        first = graph.stored.get(node.inputs[0]) if node.kind == "Identity" and len(node.inputs) == 1 else None
        if first and first.array.dtype.kind not in "biu" and node.outputs and re.fullmatch(r"Identity_\d+", node.name):
            graph.stored[node.outputs[0]] = Stored(stored_copy(first.array))
        else:
            kept.append(node)
    graph.nodes = kept
