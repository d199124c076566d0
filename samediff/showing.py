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
        from samediff.drawing.view import View

        return digraph(diagram_of(self.sd, View(gradients)))

    def toSvg(self, gradients: bool = False) -> str:
        """The picture as SVG text. `gradients` adds the reverse pass."""
        from samediff.drawing.output import draw
        from samediff.drawing.view import View

        return draw(self.sd, View(gradients), "svg").decode()

    def render(self, path: str | os.PathLike[str], gradients: bool = False) -> Path:
        """Write the picture to a `.svg`, `.png`, `.pdf`, `.dot` or `.gv` file, and return its path."""
        from samediff.drawing.output import render
        from samediff.drawing.view import View

        return render(self.sd, View(gradients), path)

    def _repr_svg_(self) -> str | None:
        # Jupyter calls this unasked, so a graph that would keep it waiting shows as its repr.
        return self.toSvg() if len(self.graph.variables) <= 200 else None
