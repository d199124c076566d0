"""The part of `SameDiff` that shows the graph. Each method imports what it needs, to keep `import samediff` fast."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from samediff.ops.namespace import Namespace

if TYPE_CHECKING:
    from pathlib import Path

    import graphviz
    import networkx

    from samediff.variable import SDVariable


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

    def toGraphviz(
        self,
        gradients: bool = False,
        *,
        depth: int | None = None,
        around: SDVariable | str | None = None,
        radius: int = 2,
        fold: bool = True,
    ) -> graphviz.Digraph:
        """The picture before layout. The options are those of `render`."""
        from samediff.drawing.dot import Dot
        from samediff.drawing.picture import diagram_of
        from samediff.drawing.view import View

        return Dot(diagram_of(self.sd, View(gradients, depth, around, radius, fold))).digraph()

    def toSvg(
        self,
        gradients: bool = False,
        *,
        depth: int | None = None,
        around: SDVariable | str | None = None,
        radius: int = 2,
        fold: bool = True,
    ) -> str:
        """The picture as SVG text. The options are those of `render`."""
        from samediff.drawing.output import draw
        from samediff.drawing.view import View

        return draw(self.sd, View(gradients, depth, around, radius, fold), "svg").decode()

    def render(
        self,
        path: str | os.PathLike[str],
        gradients: bool = False,
        *,
        depth: int | None = None,
        around: SDVariable | str | None = None,
        radius: int = 2,
        fold: bool = True,
    ) -> Path:
        """Write the picture to a `.svg`, `.png`, `.pdf`, `.dot` or `.gv` file, and return its path.

        `gradients` adds the reverse pass. `depth=1` draws each outermost scope as one node, `depth=2` each scope
        inside those, and so on. `around` is a variable, to draw only the ops up to `radius` before and after it,
        or the name of a scope, to draw only that. Blocks that repeat are drawn once, and a large graph folds until
        it can be read, unless `fold` is False.
        """
        from samediff.drawing.output import render
        from samediff.drawing.view import View

        return render(self.sd, View(gradients, depth, around, radius, fold), path)

    def _repr_svg_(self, around: SDVariable | None = None) -> str | None:
        from samediff.drawing.output import for_notebook
        from samediff.drawing.view import View

        return for_notebook(self.sd, View(around=around))
