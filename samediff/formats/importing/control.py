"""Branches and loops as foreign formats have them, built from the library's structured ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from samediff.core.body import Body
from samediff.core.dtypes import DataType
from samediff.core.errors import FormatError
from samediff.core.graph import Graph
from samediff.core.sizes import Shape
from samediff.formats.importing.known import unknown_value
from samediff.ops.control.bodies import Variables, packaged
from samediff.ops.control.tracing import refuse_measured
from samediff.ops.operands import lift
from samediff.ops.primitives.movement import assume
from samediff.ops.primitives.sources import measure

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def scalar(x: SDVariable) -> SDVariable:
    """A tensor of one element, without its axes."""
    return x.graph.owner.reshape(x, ()) if x.getShape() else x


def branch(condition: SDVariable, then: Callable[[], Variables], otherwise: Callable[[], Variables]) -> Variables:
    """`ifCond`, but the two sides may give different sizes. Those become sizes that come from data."""
    graph, sd = condition.graph, condition.graph.owner

    def build() -> Variables:
        serial, test = graph.serial, scalar(condition)
        first, second = (graph.trace(side, [], private=False) for side in (then, otherwise))
        refuse_measured(graph, first.results + second.results, serial)
        if len(first.results) != len(second.results):
            raise FormatError(f"its branches give {len(first.results)} and {len(second.results)} results")
        shapes = [_chosen_shape(test, *pair) for pair in zip(first.results, second.results, strict=True)]
        return list(
            sd.ifCond(test, lambda _: _in_shapes(graph, first, shapes), lambda _: _in_shapes(graph, second, shapes))
        )

    return packaged(graph, "if", build)


def _chosen_shape(test: SDVariable, first: SDVariable, second: SDVariable) -> Shape:
    graph = test.graph
    if len(first.getShape()) != len(second.getShape()):
        raise unknown_value(test, f"its branches give {first.descriptor} and {second.descriptor}, so its condition")
    return tuple(
        a if a == b else measure(graph.owner.where(test, lift(graph, a, DataType.LONG), lift(graph, b, DataType.LONG)))
        for a, b in zip(first.getShape(), second.getShape(), strict=True)
    )


def _in_shapes(graph: Graph, body: Body, shapes: Sequence[Shape]) -> Variables:
    for requirement in body.requirements:
        graph.require(requirement)
    return [assume(each, shape) for each, shape in zip(body.inline(graph, body.captures), shapes, strict=True)]
