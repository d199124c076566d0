"""A diagram in the DOT language: its styles, clusters and legend, and the escaping of the user's text."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence

import graphviz

from samediff.drawing.diagram import Diagram, Edge, Node, Role
from samediff.drawing.text import shortened, visible

# The hues are Okabe and Ito's, which colour-blind readers can tell apart. The outlines differ as well.
_STYLES = {
    Role.PLACEHOLDER: 'shape=ellipse fillcolor="#CDEEE3" color="#009E73" margin="0.04,0.02"',
    Role.VARIABLE: 'shape=cylinder fillcolor="#CFE7F7" color="#0072B2" height=0.38',
    Role.CONSTANT: 'shape=note fillcolor="#EBEBEB" color="#777777"',
    Role.OP: 'style="filled,rounded"',
    Role.ARRAY: 'color="#999999" height=0.24',
    Role.LOSS: 'style="filled,rounded" peripheries=2 fillcolor="#FAF5B8"',
    Role.REVERSE: 'style="filled,rounded,dashed" fillcolor="#FFF3E8" color="#D55E00"',
    Role.GRADIENT: 'shape=cylinder style="filled,dashed" fillcolor="#FAD2AE" color="#D55E00" height=0.38',
}
_OPS = (Role.OP, Role.LOSS, Role.REVERSE)
_FONT = {"fontname": "Helvetica,Arial,sans-serif", "fontsize": "11"}
# Without `newrank`, each cluster is ranked alone, and reverse ops do not come level with their forward ops.
_GRAPH = _FONT | {"nodesep": "0.3", "ranksep": "0.22", "pad": "0.15", "newrank": "true", "outputorder": "edgesfirst"}
_NODE = _FONT | {"shape": "box", "style": "filled", "fillcolor": "white", "color": "#333333"}
_NODE |= {"width": "0.5", "height": "0.3", "margin": "0.1,0.05"}
_EDGE = _FONT | {"fontsize": "9", "fontcolor": "#555555", "color": "#444444", "arrowsize": "0.6"}
_LONGEST_LINE = 48
_LONGEST_TOOLTIP_LINE = 500


def digraph(diagram: Diagram, edge_labels: bool = True, clusters: bool = True) -> graphviz.Digraph:
    """The diagram, styled. A shape that no edge shows is written in its node."""
    ids = node_ids(diagram)
    shown_on_edges = {edge.tail for edge in diagram.edges if edge.lines and edge_labels}
    statements = [
        *_nodes(ids, shown_on_edges, clusters),
        *(edge_statement(edge, ids, edge_labels) for edge in diagram.edges),
        *_legend(diagram),
    ]
    return graphviz.Digraph(
        "samediff",
        graph_attr=_GRAPH,
        node_attr=_NODE,
        edge_attr=_EDGE,
        body=[f"\t{statement}\n" for statement in statements],
    )


def node_ids(diagram: Diagram) -> dict[Node, str]:
    """Nodes are numbered, so that the user's text appears only in labels and tooltips."""
    return {node: f"n{number}" for number, node in enumerate(diagram.nodes)}


def _nodes(ids: dict[Node, str], shown_on_edges: set[Node], clusters: bool) -> Iterator[str]:
    """The nodes, inside one cluster for each scope if `clusters`."""
    entered: list[str] = []
    for node in sorted(ids, key=lambda node: (node.scope, node.reverse)):
        while tuple(entered) != node.scope[: len(entered)]:
            entered.pop()
            yield "}"
        for part in node.scope[len(entered) :] if clusters else ():
            entered.append(part)
            fill = "#F6F7F9" if len(entered) % 2 else "#ECEFF3"
            yield f"subgraph cluster_{ids[node]}_{len(entered)} {{"
            yield (
                f"graph [label=<<b>{_markup(part)}</b>> tooltip={_tooltip(['/'.join(entered)])} labeljust=l labelloc=t "
                f'style="filled,rounded" fillcolor="{fill}" color="#C5CBD3" fontcolor="#4A5563"]'
            )
        label = _label([*node.lines, node.shape] if node.shape and node not in shown_on_edges else node.lines)
        kind = node.role.name.lower()
        heat = "" if node.heat is None else f' fillcolor="0.05 {0.75 * node.heat:.3f} 1"'
        yield f"{ids[node]} [label={label} tooltip={_tooltip(node.tooltip)} class={kind} {_STYLES[node.role]}{heat}]"
    yield from "}" * len(entered)


def edge_statement(edge: Edge, ids: dict[Node, str], labelled: bool) -> str:
    """One edge, written from its upper end to its lower one."""
    # The heavier an edge, the straighter: ops line up, and what they read or give stands beside them.
    # `group` would do the same, but makes Graphviz fail among clusters.
    weight = 200 if edge.tail.role in _OPS and edge.head.role in _OPS else 2
    if edge.tie:
        style = 'class=tie style=dotted dir=none color="#D55E00" weight=4'
    elif edge.tail.reverse and edge.head.reverse:
        style = f'dir={"back" if edge.climbs else "forward"} color="#D55E00" fontcolor="#A84A00" weight={weight}'
    elif edge.head.reverse:
        style = 'color="#B4B9C0" penwidth=0.7'
    else:
        style = f"weight={weight}"
    label = f"label={_label([f' {line} ' for line in edge.lines])} " if labelled and edge.lines else ""
    upper, lower = edge.ends
    return f"{ids[upper]} -> {ids[lower]} [{label}tooltip={_tooltip([edge.tooltip])} minlen={edge.drop} {style}]"


def _legend(diagram: Diagram) -> Iterator[str]:
    """A column beside the graph, with a sample of each role in it."""
    present = {node.role for node in diagram.nodes}
    roles = [role for role in Role if role in present]
    yield "subgraph cluster_legend {"
    yield 'graph [class=legend label=legend fontsize=9 fontcolor="#777777" style=rounded color="#DDDDDD"]'
    for role in roles:
        yield f'key_{role.name} [label="{role.value}" class=legend {_STYLES[role]} fontsize=8 height=0.22]'
    if len(roles) > 1:
        yield " -> ".join(f"key_{role.name}" for role in roles) + " [style=invis]"
    yield "}"


def _label(lines: Sequence[str]) -> str:
    title, *details = map(_markup, lines)
    return f"<{title}" + "".join(f'<br/><font point-size="9">{detail}</font>' for detail in details) + ">"


def _markup(text: str) -> str:
    r"""`text` for an HTML-like label, where Graphviz would also expand `\N` and its kin."""
    return html.escape(shortened(visible(text), _LONGEST_LINE)).replace("\\", "\\\\")


def _tooltip(lines: Sequence[str]) -> str:
    """A quoted tooltip. Graphviz decodes its entities once and its backslashes twice."""
    escaped = [html.escape(shortened(visible(line), _LONGEST_TOOLTIP_LINE)).replace("\\", "\\" * 4) for line in lines]
    return '"' + "&#10;".join(escaped) + '"'
