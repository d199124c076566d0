"""Keeping the checks of ops that only gave their shapes.

A size that is worked out at import rests on the conditions of the op that it was read from, such as that two unknown
sizes are equal. If no output needs that op's value, it never runs, and nothing else would notice that they fail.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

from samediff.core.body import ops_behind
from samediff.core.graph import Graph
from samediff.ops.composite import Subgraph

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def unchecked(graph: Graph, consulted: Container[SDVariable], outputs: Sequence[SDVariable]) -> list[SDVariable]:
    """A result of each op behind the `consulted` variables that has a condition which the outputs lack."""
    checked = {each for op in ops_behind(outputs) for each in op.requirements}
    found = []
    for op in ops_behind(each for each in graph.variables if each in consulted):
        if not checked.issuperset(op.requirements):
            checked.update(op.requirements)
            found.append(op.results[0])
    return found


def after_checks(output: SDVariable, others: Sequence[SDVariable]) -> SDVariable:
    """`output`, from an op that depends on the shapes of `others`, and not on their values."""
    graph, arguments = output.graph, [output, *others]
    body = graph.trace(lambda first, *_: [graph.owner.identity(first)], arguments)
    return Subgraph(graph.owner, "check_shape", body, arguments).results[0]
