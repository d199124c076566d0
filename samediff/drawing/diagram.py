"""What a picture holds: nodes, edges and the boxes around them, in plain text, before any style or layout."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import TypeAlias


class Role(Enum):
    """What a node stands for. The value is its name in the legend."""

    PLACEHOLDER = "placeholder"
    VARIABLE = "variable"
    CONSTANT = "constant"
    OP = "op"
    FOLDED = "folded"
    CONTROL = "loop or branch"
    CARRY = "loop variable"
    ARRAY = "result"
    OUTPUT = "output"
    LOSS = "loss"
    REVERSE = "reverse op"
    GRADIENT = "gradient"
    OMITTED = "not shown"


STORED = (Role.VARIABLE, Role.CONSTANT)


class Frame(Enum):
    """What a box stands for."""

    SCOPE = "scope"
    BODY = "body"  # a loop or a branch
    STRETCH = "stretch"  # ops that follow one another, which the picture groups for itself


class Link(Enum):
    """What an edge stands for."""

    VALUE = "value"
    SAVED = "saved"  # an input or result of a forward op, read by its own reverse op
    NEXT = "next"  # the value that a loop variable takes in the next step
    TIE = "tie"  # from a forward op to its reverse op


@dataclass(eq=False)
class Box:
    """A group of nodes, which is drawn around them or, folded, in their place."""

    title: str
    frame: Frame = Frame.SCOPE
    count: str = ""  # how often it repeats, as text
    copies: int = 1  # how many boxes of the graph it stands for
    last: str = ""  # where it stands for a run of boxes or ops, the title of the last

    @property
    def label(self) -> str:
        """What it is called in the picture."""
        return f"{self.title} … {self.last}" if self.last and self.last != self.title else self.title


Scope: TypeAlias = tuple[Box, ...]


@dataclass(eq=False)
class Node:
    """A variable, an op with the results that need no node of their own, or a folded box."""

    role: Role
    scope: Scope
    lines: list[str]  # a title, then details
    tooltip: list[str]
    shape: str = ""
    name: str = ""  # of its op
    value: str = ""  # of a constant that is a scalar
    source: str = ""
    reverse: bool = False  # whether it is part of the reverse pass
    origin: Node | None = None  # for a node of the reverse pass, the node that it stems from and stays beside
    pinned: bool = False  # whether it never folds
    focus: bool = False
    ops: int = 0  # how many it stands for, in all copies of its boxes
    weights: int = 0  # and how many stored floats
    heat: float | None = None
    stacked: list[Node] = field(default_factory=list)  # other variables that are written in the same outline
    listed: list[Node] = field(default_factory=list)  # the inputs or outputs that it is a sheet of

    @property
    def leads(self) -> bool:
        """Whether it has a place of its own. Stored arrays and the reverse pass go where their ops go."""
        return not self.origin and self.role not in STORED and not self.pinned


@dataclass(eq=False)
class Edge:
    """A link from `tail` to `head`."""

    tail: Node
    head: Node
    lines: list[str]
    tooltip: list[str]
    link: Link = Link.VALUE


@dataclass
class Diagram:
    """All that a picture shows. Nodes are in the order of their ops."""

    nodes: list[Node] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    spell: Callable[[float], str] | None = None  # writes a heat, if the nodes have any

    def merge(self, into: Mapping[Node, Node]) -> None:
        """Replace some nodes by others, which take over their counts, heat and edges."""
        for node, target in into.items():
            target.ops, target.weights = target.ops + node.ops, target.weights + node.weights
            if node.heat is not None:
                target.heat = (target.heat or 0) + node.heat
        self.nodes = list(dict.fromkeys(into.get(node, node) for node in self.nodes))
        for node in self.nodes:
            node.origin = node.origin and into.get(node.origin, node.origin)
        changed, kept = set(into.values()), []
        joined: dict[tuple[Node, Node, Link], Edge] = {}
        for edge in self.edges:
            tail, head = into.get(edge.tail, edge.tail), into.get(edge.head, edge.head)
            if tail not in changed and head not in changed:
                kept.append(edge)
            elif twin := joined.get((tail, head, edge.link)):
                twin.lines = [line for line in twin.lines if line in edge.lines]
                twin.tooltip += edge.tooltip
            elif tail is not head:
                joined[tail, head, edge.link] = twin = replace(edge, tail=tail, head=head, tooltip=list(edge.tooltip))
                kept.append(twin)
        self.edges = kept

    def keep(self, nodes: Iterable[Node]) -> None:
        """Drop all other nodes, with their edges."""
        kept = set(nodes)
        self.nodes = [node for node in self.nodes if node in kept]
        self.edges = [edge for edge in self.edges if edge.tail in kept and edge.head in kept]


def children(nodes: Iterable[Node], level: int) -> dict[Box | Node, list[Node]]:
    """What stands directly in a box at that depth: its own nodes, and its boxes with all that they hold."""
    found: dict[Box | Node, list[Node]] = {}
    for node in nodes:
        found.setdefault(node.scope[level] if len(node.scope) > level else node, []).append(node)
    return found


def boxes(nodes: list[Node]) -> Iterator[tuple[int, list[Node]]]:
    """The whole picture and then each box, outer ones first: its depth, and all that it holds.

    The caller may put new boxes directly into the one that it has been handed.
    """
    waiting = [(0, nodes)]
    while waiting:
        level, members = waiting.pop()
        yield level, members
        waiting += [(level + 1, inner) for child, inner in children(members, level).items() if isinstance(child, Box)]


def enclose(nodes: Iterable[Node], level: int, box: Box) -> None:
    """Put a new box around nodes that share their first `level` boxes."""
    for node in nodes:
        node.scope = (*node.scope[:level], box, *node.scope[level:])


def path_of(scope: Scope) -> str:
    """The name of a scope."""
    return "/".join(box.title for box in scope if box.frame is not Frame.STRETCH)
