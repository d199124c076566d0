"""A diagram in the DOT language: its clusters, and the hints that keep its columns straight."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

import graphviz

from samediff.drawing import style
from samediff.drawing.diagram import STORED, Box, Diagram, Edge, Frame, Link, Node, Role, Scope, children, path_of
from samediff.drawing.style import GREY, ORANGE, PURPLE
from samediff.drawing.weights import own_weights

_FONT = {"fontname": "Helvetica,Arial,sans-serif", "fontsize": "11"}
# Without `newrank`, each cluster is ranked alone, and reverse ops do not come level with their forward ops.
_GRAPH = _FONT | {"nodesep": "0.3", "ranksep": "0.2", "pad": "0.15", "newrank": "true", "outputorder": "edgesfirst"}
_GRAPH |= {"fontsize": "9", "fontcolor": GREY, "labelloc": "b", "tooltip": " "}
_NODE = _FONT | {"width": "0.5", "height": "0.3", "margin": "0.1,0.04"}
_EDGE = _FONT | {"fontsize": "9", "fontcolor": GREY, "color": "#444444", "arrowsize": "0.6"}
_SPINE = (Role.OP, Role.REVERSE, Role.FOLDED, Role.CONTROL, Role.PLACEHOLDER, Role.OUTPUT, Role.LOSS, Role.CARRY)


class Dot:
    """Writes the statements of one diagram. Nodes are numbered, so the user's text is only in labels and tooltips."""

    def __init__(self, diagram: Diagram) -> None:
        self.diagram = diagram
        self._ids = {node: f"n{number}" for number, node in enumerate(diagram.nodes)}
        self._hottest = max((node.heat or 0 for node in diagram.nodes), default=0) if diagram.spell else None
        values = [edge for edge in diagram.edges if edge.link is Link.VALUE]
        self._readers = Counter(edge.tail for edge in values)
        # An op's first weight stands to its left, and that weight's gradient to the right of the reverse op.
        weights = own_weights(diagram)
        self._level = {edges[0] for edges in weights.values()}
        self._topped = {op for op, edges in weights.items() if len(edges) > 1}
        self._labelled = _telling(values)
        self._joined = {(edge.tail, edge.head) for edge in values}

    def ends(self, edge: Edge) -> tuple[Node, Node]:
        """The upper node and the lower one. The reverse pass climbs beside the forward pass, so that ties are short."""
        climbs = edge.tail.reverse and edge.head.reverse and edge.link is Link.VALUE and edge not in self._level
        return (edge.head, edge.tail) if climbs or edge.link is Link.NEXT else (edge.tail, edge.head)

    def drop(self, edge: Edge) -> int:
        """By how many rows, at least, the lower end is below the upper one."""
        if edge in self._level or edge.link is Link.TIE or (edge.head.reverse and not edge.tail.reverse):
            return 0
        # A spare row for the lower scope's variables lets it stand below the upper scope, not beside it.
        upper, lower = self.ends(edge)
        return 2 if lower in self._topped and upper.scope[: len(lower.scope)] != lower.scope else 1

    def digraph(self, edges: Iterable[Edge] | None = None, clusters: bool = True) -> graphviz.Digraph:
        """The diagram, styled. If only some `edges` are wanted they have no labels, and shapes go in the nodes."""
        diagram, labelled = self.diagram, edges is None
        tied = any(edge.link is Link.TIE for edge in diagram.edges)
        statements = [
            *self._contents(diagram.nodes, (), labelled, clusters),
            *(self.edge(edge, labelled) for edge in (diagram.edges if edges is None else edges)),
        ]
        return graphviz.Digraph(
            "samediff",
            # The last pass against crossings forgets that reverse ops belong on the right.
            graph_attr=_GRAPH | {"label": style.legend(diagram, self._hottest), "remincross": str(not tied).lower()},
            node_attr=_NODE,
            edge_attr=_EDGE,
            body=[f"\t{statement}\n" for statement in statements],
        )

    def _contents(self, nodes: list[Node], scope: Scope, labelled: bool, clusters: bool) -> Iterator[str]:
        parts = children(nodes, len(scope))
        for part in sorted(parts, key=lambda part: isinstance(part, Node) and part.reverse):
            if isinstance(part, Node):
                yield self._node(part, labelled)
                continue
            yield f"subgraph {'cluster' if clusters else 'scope'}_{self._ids[parts[part][0]]}_{len(scope)} {{"
            yield f"graph [{_cluster(part, (*scope, part))}]"
            yield from self._contents(parts[part], (*scope, part), labelled, clusters)
            yield "}"

    def _node(self, node: Node, labelled: bool) -> str:
        if node.listed:
            about = f'label={style.sheet(node.listed)} tooltip=" " class="{node.role.name.lower()} sheet"'
            return f"{self._ids[node]} [{about} {style.node_style(node, None)}]"
        label = style.label(*(self._lines(each, labelled) for each in (node, *node.stacked)), dark=bool(node.heat))
        about = f"label={label} tooltip={style.tooltip([*node.tooltip, node.source])} class={node.role.name.lower()}"
        return f"{self._ids[node]} [{about} {style.node_style(node, self._hottest)}]"

    def _lines(self, node: Node, labelled: bool) -> list[str]:
        lines = [_within(node.scope, line) for line in node.lines]
        if node.shape and not (node.ops and (node.reverse or (labelled and self._readers[node]))):
            lines.append(node.shape)
        if node.heat is not None and self.diagram.spell:
            lines.append(self.diagram.spell(node.heat))
        return lines

    def edge(self, edge: Edge, labelled: bool) -> str:
        """One edge, written from its upper end to its lower one."""
        # The heavier an edge, the straighter: ops line up, and what they read or give stands beside them.
        # `group` would do the same, but makes Graphviz fail among clusters.
        weight = 200 if edge.tail.role in _SPINE and edge.head.role in _SPINE else 2
        upper, lower = self.ends(edge)
        if edge.link is Link.TIE:
            look = f'class=tie style=dotted dir=none color="{ORANGE}" weight=4'
        elif edge.link is Link.NEXT:
            look = f'class=next style=dashed color="{PURPLE}" weight=1'
        elif edge.tail.reverse and edge.head.reverse:
            # An edge that has no twin in the forward pass must not pull its ends away from their forward ops.
            twinned = (edge.head.origin, edge.tail.origin) in self._joined or edge in self._level
            look = f'color="{ORANGE}" weight={weight if twinned else 1}'
        elif edge.head.reverse:
            look = 'color="#B4B9C0" penwidth=0.7'
        else:
            look = f"weight={weight}"
        if upper is not edge.tail:
            look += " dir=back"
        if labelled and edge in self._labelled:
            look += f" label={style.label([f' {_within(edge.tail.scope, line)} ' for line in edge.lines])}"
        ids, about = self._ids, style.tooltip(edge.tooltip)
        return f"{ids[upper]} -> {ids[lower]} [tooltip={about} minlen={self.drop(edge)} {look}]"


def _telling(values: list[Edge]) -> set[Edge]:
    """The edges whose labels say something new: one for each value, unless its op has kept the shape that it got."""
    incoming: dict[Node, set[str]] = {}
    for edge in values:
        if edge.tail.role not in STORED and edge.lines:
            incoming.setdefault(edge.head, set()).add(edge.lines[-1])
    news = [
        edge
        for edge in reversed(values)
        if edge.lines and edge.tail.ops
        if incoming.get(edge.tail) != set(edge.lines) or edge.tail.role in (Role.CONTROL, Role.OMITTED)
    ]
    return set({(edge.tail, *edge.lines): edge for edge in news}.values())


def _cluster(box: Box, scope: Scope) -> str:
    title = f"<b>{style.markup(box.label)}</b>" if box.label else ""
    count = f'<font color="#111111">{"&#160;&#160;" * bool(title)}{style.markup(box.count)}</font>' if box.count else ""
    if box.frame is Frame.BODY:
        fill, line = "#FCF6F9" if len(scope) % 2 else "#F8EEF4", "#D9A7C4"
    else:
        fill, line = "#F6F7F9" if len(scope) % 2 else "#ECEFF3", "#3D4A66" if box.count else "#C5CBD3"
    return (
        f"label=<{title + count or ' '}> tooltip={style.tooltip([path_of(scope) or box.count])} labeljust=l labelloc=t "
        f'style="filled,rounded" fillcolor="{fill}" color="{line}" fontcolor="#4A5563" fontsize=11'
    )


def _within(scope: Scope, name: str) -> str:
    """`name` without the scopes that the boxes around it show. Exporters join those with dots."""
    rest = name.lstrip("/") if scope else name
    for box in scope:
        if rest.startswith((f"{box.title}/", f"{box.title}.")):
            name = rest = rest[len(box.title) + 1 :] or name
    return name
