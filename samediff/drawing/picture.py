"""The steps from a graph to the diagram that a view asks for."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from samediff.core.errors import GraphError, UnknownNameError
from samediff.core.memory import paused_collector
from samediff.drawing.bodies import open_bodies
from samediff.drawing.diagram import Diagram, Link
from samediff.drawing.folding import fold
from samediff.drawing.gradients import with_gradients
from samediff.drawing.letters import abbreviate
from samediff.drawing.neighbourhood import around_node, around_scope
from samediff.drawing.reading import Reader
from samediff.drawing.scopes import parts_of, settle
from samediff.drawing.sheets import gather_sheets
from samediff.drawing.view import Heat, View
from samediff.drawing.weights import spread_numbers, stack_weights

if TYPE_CHECKING:
    from samediff.samediff import SameDiff


@paused_collector()
def diagram_of(sd: SameDiff, view: View) -> Diagram:
    """The diagram of the graph, cut and folded."""
    with sd.graph.lock:
        shown = with_gradients(sd) if view.gradients else sd
        reader = Reader(shown)
        reader.read()
        diagram, around, depth = reader.diagram, view.around, view.depth
        if around is not None and not isinstance(around, str):
            if sd.graph.find(around).region:
                raise GraphError(f"{around.label!r} is inside a body that is still being built")
            around = around.label
        centre = shown.getVariable(around) if around is not None else None
        if centre is None:
            open_bodies(reader, shown.ops())
        if view.heat:
            reader.warm(_for_copy(view.heat, sd, shown))
        sizes = [str(size) for each in shown.placeHolders() for size in each.getShape()]
        settle(diagram)
        if centre is not None:
            around_node(diagram, reader.nodes[centre], view.radius)
        elif around is not None:
            scope = reader.scopes.nearest(parts_of(around))
            if not scope or len(scope) < len(parts_of(around)):
                raise UnknownNameError.among(
                    "variable or scope", around, [*shown.graph.by_name, *reader.scopes.names()]
                )
            around_scope(diagram, scope)
            depth = depth and depth + len(scope)
    if view.fold:
        diagram.edges = [edge for edge in diagram.edges if edge.link is not Link.SAVED]
        spread_numbers(diagram)
        abbreviate(diagram, sizes)
    fold(diagram, depth, view.fold)
    if view.fold:
        stack_weights(diagram)
        gather_sheets(diagram)
    return diagram


def _for_copy(heat: Heat, sd: SameDiff, copy: SameDiff) -> Heat:
    """`heat`, for the ops of a copy of its graph. The two share the ops in their bodies."""
    twins = {op: copy.graph.ops[name] for name, op in sd.graph.ops.items()}
    return replace(
        heat,
        values={twins.get(op, op): value for op, value in heat.values.items()},
        notes={twins.get(op, op): note for op, note in heat.notes.items()},
    )
