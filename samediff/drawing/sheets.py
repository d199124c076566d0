"""Crowds of inputs or outputs, which never fold, listed in one outline each."""

from __future__ import annotations

from samediff.drawing.diagram import Diagram, Node, Role, Scope

_CROWD = 24  # more than this, side by side, make a picture too wide to read
_SHORTEST_SHEET = 3


def gather_sheets(diagram: Diagram) -> None:
    """If there are many inputs and outputs, let those of one kind that touch the same nodes share a sheet."""
    touched: dict[Node, set[Node]] = {node: set() for node in diagram.nodes if node.pinned}
    touched = {node: others for node, others in touched.items() if not node.ops and not node.focus}
    if len(touched) <= _CROWD:
        return
    for edge in diagram.edges:
        for end, other in (edge.tail, edge.head), (edge.head, edge.tail):
            if end in touched:
                touched[end].add(other)
    groups: dict[tuple[Role, Scope, frozenset[Node]], list[Node]] = {}
    for node, others in touched.items():
        groups.setdefault((node.role, node.scope, frozenset(others)), []).append(node)
    into: dict[Node, Node] = {}
    for (role, scope, _), members in groups.items():
        if len(members) >= _SHORTEST_SHEET:
            first = members[0]
            sheet = Node(role, scope, [role.value], [], reverse=first.reverse, origin=first.origin, listed=members)
            into.update(dict.fromkeys(members, sheet))
    diagram.merge(into)
