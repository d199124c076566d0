"""Laying a diagram out in bounded time.

Graphviz puts nodes in rows, and adds a hidden node to each row that an edge crosses. Its time grows steeply with
their number, so a hundred steps that share a weight cost more than a chain of thousands.
"""

from __future__ import annotations

from contextlib import suppress
from itertools import accumulate

import graphviz
import networkx

from samediff.core.errors import GraphError
from samediff.drawing.diagram import Diagram, Edge
from samediff.drawing.dot import Dot
from samediff.drawing.engine import run_graphviz

MOST_NODES = 6_000
MOST_EDGES = 15_000
_FINE_LIMIT = 1_500  # nodes, hidden ones included, up to which edges are curved and labelled
_HIDDEN_LIMIT = 2_000  # hidden nodes in a coarse layout
_COARSE = {"splines": "line", "ranksep": "0.35", "nslimit": "0.2", "nslimit1": "1", "mclimit": "0.1"}
_BITMAP = {"dpi": "144", "size": "60,60"}  # a picture of over 60 inches shrinks, which bounds the memory


def _check_size(nodes: int, edges: int) -> None:
    """Refuse a picture whose layout would take minutes."""
    for count, limit, what in (nodes, MOST_NODES, "nodes"), (edges, MOST_EDGES, "edges"):
        if count > limit:
            raise GraphError(
                f"the picture would have {count:,} {what}, and layout is limited to {limit:,}; "
                "draw less of it with depth= or around=, or render it to a .dot file, which may have any size"
            )


def lay_out(diagram: Diagram, file_format: str) -> bytes:
    """The diagram as SVG, PNG or PDF, in the best layout that Graphviz manages."""
    _check_size(len(diagram.nodes), len(diagram.edges))
    dot = Dot(diagram)
    crossed = _rows_crossed(dot)
    if len(diagram.nodes) + sum(crossed.values()) <= _FINE_LIMIT:
        with suppress(GraphError):
            return run_graphviz("dot", _source(dot.digraph(), file_format), file_format)
    by_length = sorted(crossed, key=crossed.__getitem__)
    totals = accumulate(crossed[edge] for edge in by_length)
    short = {edge for edge, hidden in zip(by_length, totals, strict=True) if hidden <= _HIDDEN_LIMIT}
    with suppress(GraphError):
        return _coarse(dot, short, file_format)
    return _coarse(dot, short, file_format, clusters=False)  # clusters are what Graphviz trips over


def _coarse(dot: Dot, placing: set[Edge], file_format: str, clusters: bool = True) -> bytes:
    """Let only some edges place the nodes. The others are then drawn straight, which costs next to nothing."""
    skeleton = dot.digraph([edge for edge in dot.diagram.edges if edge in placing], clusters)
    skeleton.graph_attr.update(_COARSE)
    placed = run_graphviz("dot", _source(skeleton, file_format), "dot").decode()
    rest = [dot.edge(edge, labelled=False) for edge in dot.diagram.edges if edge not in placing]
    return run_graphviz("nop2", "\n".join([placed.rstrip().removesuffix("}"), *rest, "}"]), file_format)


def _source(dot: graphviz.Digraph, file_format: str) -> str:
    dot.graph_attr.update(_BITMAP if file_format == "png" else {})
    return str(dot.source)


def _rows_crossed(dot: Dot) -> dict[Edge, int]:
    """An estimate of how many rows lie between the ends of each edge."""
    graph = networkx.DiGraph()
    for edge in sorted(dot.diagram.edges, key=dot.drop):
        graph.add_edge(*dot.ends(edge), drop=dot.drop(edge))
    # Not a topological sort, which would fail on the cycles of a model that reads its own gradients.
    upwards = list(networkx.dfs_postorder_nodes(graph))
    rows = dict.fromkeys(upwards, 0)
    for node in reversed(upwards):
        rows[node] = max((rows[upper] + edge["drop"] for upper, edge in graph.pred[node].items()), default=0)
    for node in upwards:
        if graph.out_degree(node) > graph.in_degree(node):  # moving it down shortens more edges than it stretches
            rows[node] = min(rows[lower] - edge["drop"] for lower, edge in graph.succ[node].items())
    return {edge: max(abs(rows[edge.head] - rows[edge.tail]) - 1, 0) for edge in dot.diagram.edges}
