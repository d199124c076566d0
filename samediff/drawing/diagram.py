"""What a picture holds: nodes and edges in plain text, before any style or layout."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from samediff.core.function import DifferentialFunction
from samediff.core.shapes import shape_text
from samediff.drawing.gradients import gradient_owners, with_gradients
from samediff.drawing.text import scope_of
from samediff.drawing.view import Heat, View

if TYPE_CHECKING:
    from samediff.samediff import SameDiff
    from samediff.variable import SDVariable

# Deeper scopes stay in the names: Graphviz recurses over clusters.
_DEEPEST_SCOPE = 12


class Role(Enum):
    """What a node stands for. The value is its name in the legend."""

    PLACEHOLDER = "placeholder"
    VARIABLE = "variable"
    CONSTANT = "constant"
    OP = "op"
    ARRAY = "result"
    LOSS = "loss"
    REVERSE = "reverse op"
    GRADIENT = "gradient"


@dataclass(eq=False)
class Node:
    """A variable, an op, or an op with its only result."""

    role: Role
    scope: tuple[str, ...]
    lines: list[str]  # a title, then details
    tooltip: list[str]
    shape: str = ""
    reverse: bool = False  # whether it is part of the reverse pass
    heat: float | None = None  # as a share of the greatest


@dataclass(eq=False)
class Edge:
    """A value on its way from `tail` to `head`, or the tie of a forward op to one of its reverse ops."""

    tail: Node
    head: Node
    lines: list[str]
    tooltip: str
    tie: bool = False

    @property
    def climbs(self) -> bool:
        """Whether it points up. The reverse pass climbs beside the forward pass, so edges between them are short."""
        return self.tail.reverse and self.head.reverse and not self.tie and self.head.role is not Role.GRADIENT

    @property
    def ends(self) -> tuple[Node, Node]:
        """The upper node and the lower one."""
        return (self.head, self.tail) if self.climbs else (self.tail, self.head)

    @property
    def drop(self) -> int:
        """By how many rows, at least, the lower end is below the upper one."""
        if self.head.reverse and not self.climbs:
            return 0
        # A spare row for the lower scope's variables lets it stand below the upper scope, not beside it.
        return 2 if any(a != b for a, b in zip(self.tail.scope, self.head.scope, strict=False)) else 1


class Diagram(NamedTuple):
    """All that a picture shows."""

    nodes: list[Node]
    edges: list[Edge]


def diagram_of(sd: SameDiff, view: View) -> Diagram:
    """The diagram of the graph."""
    with sd.graph.lock:
        shown = with_gradients(sd) if view.gradients else sd
        nodes = _nodes(shown)
        if view.heat:
            _warm({op: nodes[shown.graph.ops[op.own_name]] for op in sd.ops()}, view.heat)
        return Diagram(list(dict.fromkeys(nodes.values())), list(_edges(shown, nodes)))


def _warm(nodes: dict[DifferentialFunction, Node], heat: Heat) -> None:
    greatest = max(heat.values.values(), default=0) or 1
    for op, node in nodes.items():
        node.tooltip += heat.notes.get(op, "").splitlines()
        if op in heat.values:
            node.heat = heat.values[op] / greatest
            node.lines.append(heat.spell(heat.values[op]))


def _nodes(sd: SameDiff) -> dict[SDVariable | DifferentialFunction, Node]:
    """The node of each op and variable. A result shares its op's node unless it has to stand out."""
    losses, owners = set(sd.getLossVariables()), gradient_owners(sd)
    read = {argument for op in sd.ops() for argument in op.arguments}
    nodes: dict[SDVariable | DifferentialFunction, Node] = {}
    for op in sd.ops():
        role = Role.REVERSE if op.forward else Role.OP
        nodes[op] = Node(role, _path(op.scope), [op.opName()], _about(op), reverse=role is Role.REVERSE)
    for variable in sd.variables():
        creator, role, tooltip = variable.creator, Role[variable.kind.name], [_described(variable)]
        if variable in owners:
            tooltip.append(f"gradient of {owners[variable].label}")
            role = role if owners[variable].creator else Role.GRADIENT
        if variable.label in losses:
            role = Role.LOSS
        if creator and len(creator.results) == 1 and role is not Role.GRADIENT:
            node = nodes[creator]
            node.role = node.role if role is Role.ARRAY else role
            node.lines += [_within(node.scope, variable.label)] if variable.label != creator.own_name else []
            node.tooltip[:0], node.shape = tooltip, _shape(variable)
        elif creator and role is Role.ARRAY and variable in read:
            node = nodes[creator]  # its edges name it
            node.tooltip += tooltip
        else:
            scope = _path(creator.scope if creator else scope_of(variable.label))
            node = Node(role, scope, [_within(scope, variable.label)], tooltip, _shape(variable))
            node.reverse = bool(creator and creator.forward)
            if variable.isConstant() and variable.cell and not variable.getShape():
                node.lines.append(f"= {variable.cell.array[()]!s}")
        nodes[variable] = node
    return nodes


def _edges(sd: SameDiff, nodes: dict[SDVariable | DifferentialFunction, Node]) -> Iterator[Edge]:
    for op in sd.ops():
        node = nodes[op]
        for argument in op.arguments:
            tail, creator, lines = nodes[argument], argument.creator, [_shape(argument)]
            if creator and len(creator.results) > 1 and tail is nodes[creator]:
                lines.insert(0, _within(node.scope, argument.label))
            elif node.reverse and not tail.reverse:
                lines = []  # the forward pass shows this shape already
            yield Edge(tail, node, [line for line in lines if line], _described(argument))
        for result in op.results:
            if nodes[result] is not node:
                yield Edge(node, nodes[result], [], _described(result))
        if op.forward in nodes and not _passes_on(op):
            yield Edge(nodes[op.forward], node, [], _about(op)[0], tie=True)


def _passes_on(op: DifferentialFunction) -> bool:
    """Whether a reverse op only sums or names what another has begun, whose tie then serves for both."""
    stems = [argument.creator and argument.creator.forward for argument in op.arguments]
    return all(stems) and op.forward in stems


def _shape(variable: SDVariable) -> str:
    return shape_text(variable.getShape()) if variable.getShape() else ""


def _path(scope: str) -> tuple[str, ...]:
    return tuple([part for part in scope.split("/") if part][:_DEEPEST_SCOPE])


def _within(scope: Sequence[str], name: str) -> str:
    """`name` without the scopes that the clusters around it show."""
    return name.removeprefix("".join(f"{part}/" for part in scope)) or name


def _described(variable: SDVariable) -> str:
    return f"{variable.label}: {variable.descriptor}"


def _about(op: DifferentialFunction) -> list[str]:
    lines = [f"op {op.own_name}" + (f", in the reverse pass of {op.forward.own_name}" if op.forward else "")]
    if op.source:
        # Pictures get published, so they do not tell where on its author's machine a program lies.
        lines.append(f"{os.path.basename(op.source.file)}:{op.source.line}")
    return lines
