"""The graph as a NetworkX graph, whose attributes are all plain data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import networkx

from samediff.drawing.text import scope_of

if TYPE_CHECKING:
    from samediff.samediff import SameDiff


def network(sd: SameDiff) -> networkx.MultiDiGraph:
    """A node `name` for each variable, and a node `("op", name)` for each op, which may have its result's name."""
    result = networkx.MultiDiGraph()
    losses = set(sd.getLossVariables())
    for variable in sd.variables():
        result.add_node(
            variable.label,
            kind=variable.kind.name,
            scope=variable.creator.scope if variable.creator else scope_of(variable.label),
            dataType=str(variable.dataType()),
            shape=tuple(size if isinstance(size, int) else str(size) for size in variable.getShape()),
            loss=variable.label in losses,
        )
    for op in sd.ops():
        node = ("op", op.own_name)
        result.add_node(
            node,
            kind="OP",
            scope=op.scope,
            opName=op.opName(),
            source=op.source and str(op.source),
            forward=op.forward and ("op", op.forward.own_name),
        )
        for position, argument in enumerate(op.arguments):
            result.add_edge(argument.label, node, key=position)
        for position, output in enumerate(op.results):
            result.add_edge(node, output.label, key=position)
    return result
