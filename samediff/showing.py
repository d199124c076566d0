"""The part of `SameDiff` that shows the graph. Each method imports what it needs, to keep `import samediff` fast."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from samediff.ops.namespace import Namespace

if TYPE_CHECKING:
    from pathlib import Path

    import graphviz
    import networkx


class Showing(Namespace):
    """Tables and pictures."""

    def summary(self) -> str:
        """The counts and the losses, a table of the variables, and a table of the ops."""
        from samediff.drawing.summary import summary

        with self.graph.lock:
            return summary(self.sd)

    def toNetworkx(self) -> networkx.MultiDiGraph:
        """The graph with a node `name` for each variable and a node `("op", name)` for each op.

        An edge's key is the variable's position among the op's inputs, or among its results.
        """
        from samediff.drawing.network import network

        with self.graph.lock:
            return network(self.sd)

    def toGraphviz(self, gradients: bool = False) -> graphviz.Digraph:
        """The picture before layout, for a graph of any size. `gradients` adds the reverse pass."""
        from samediff.drawing.diagram import diagram_of
        from samediff.drawing.dot import digraph

        return digraph(diagram_of(self.sd, gradients))

    def toSvg(self, gradients: bool = False) -> str:
        """The picture as SVG text. `gradients` adds the reverse pass."""
        from samediff.drawing.output import draw

        return draw(self.sd, gradients, "svg").decode()

    def render(self, path: str | os.PathLike[str], gradients: bool = False) -> Path:
        """Write the picture to a `.svg`, `.png`, `.pdf`, `.dot` or `.gv` file, and return its path."""
        from samediff.drawing.output import draw, format_of, write

        return write(path, draw(self.sd, gradients, format_of(path)))

    def _repr_svg_(self) -> str | None:
        # Jupyter calls this unasked, so a graph that would keep it waiting shows as its repr.
        return self.toSvg() if len(self.graph.variables) <= 200 else None
