"""Cutting a diagram down to what lies around one variable, or in one scope."""

from __future__ import annotations

from collections import Counter

from samediff.core.text import counted
from samediff.drawing.diagram import Diagram, Edge, Link, Node, Role, Scope


def around_node(diagram: Diagram, centre: Node, radius: int) -> None:
    """Keep the ops that are up to `radius` before or after `centre`, with the variables that touch them."""
    centre.focus = centre.pinned = True
    values = [edge for edge in diagram.edges if edge.link in (Link.VALUE, Link.SAVED)]
    values = [edge for edge in values if edge.link is Link.VALUE or edge.head is centre]
    before: dict[Node, list[Node]] = {}
    after: dict[Node, list[Node]] = {}
    for edge in values:
        before.setdefault(edge.head, []).append(edge.tail)
        after.setdefault(edge.tail, []).append(edge.head)
    near = _within(centre, before, radius) | _within(centre, after, radius)
    near |= {
        other for node in near if node.ops for other in before.get(node, []) + after.get(node, []) if not other.ops
    }
    near |= {node for node in diagram.nodes if node.origin in near}
    hidden_inputs = Counter(edge.head for edge in values if edge.head in near and edge.tail not in near)
    hidden_readers = Counter(edge.tail for edge in values if edge.tail in near and edge.head not in near)
    diagram.keep(near)
    for counts, noun in (hidden_inputs, "input"), (hidden_readers, "reader"):
        for node, count in counts.items():
            about = [counted(count, f"more {noun}")]
            stub = Node(Role.OMITTED, node.scope, ["…"], about, reverse=node.reverse, origin=node)
            diagram.nodes.append(stub)
            diagram.edges.append(Edge(stub, node, [], about) if noun == "input" else Edge(node, stub, [], about))


def _within(centre: Node, neighbours: dict[Node, list[Node]], radius: int) -> set[Node]:
    """What lies behind at most `radius` ops. Nodes that are variables cost nothing to pass."""
    reached, frontier = {centre}, {centre}
    while frontier and radius:
        frontier |= {other for node in frontier for other in neighbours.get(node, []) if not other.ops}
        reached |= frontier
        frontier = {other for node in frontier for other in neighbours.get(node, [])} - reached
        reached |= frontier
        radius -= 1
    return reached


def around_scope(diagram: Diagram, scope: Scope) -> None:
    """Keep what is in `scope`, and the nodes outside that it reads or feeds."""
    inside = {node for node in diagram.nodes if node.scope[: len(scope)] == scope}
    diagram.edges = [edge for edge in diagram.edges if edge.tail in inside or edge.head in inside]
    outside = {end for edge in diagram.edges if edge.link is Link.VALUE for end in (edge.tail, edge.head)} - inside
    diagram.keep(inside | outside)
    for node in outside:
        node.scope, node.origin, node.pinned = (), None, node.pinned or bool(node.ops)
        node.role = Role.OMITTED if node.ops else node.role
