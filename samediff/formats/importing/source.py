"""A foreign graph as a reader hands it over, and the order in which its nodes can be added."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from samediff.core.dtypes import Array, DataType
from samediff.core.enums import VariableType
from samediff.core.errors import FormatError


class SourceInput(NamedTuple):
    """An input of a model. A size is a number, a name or None; the shape is None if even its rank is unknown."""

    name: str
    dtype: DataType
    shape: Sequence[int | str | None] | None


@dataclass(eq=False)
class Stored:
    """An array of the file. The graph takes it as its own, so it must be one that `stored_copy` could have made."""

    array: Array
    kind: VariableType = VariableType.CONSTANT


@dataclass(eq=False)
class SourceNode:
    """One op of the file. An empty name among its inputs or outputs stands for one that is left out."""

    kind: str
    name: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: dict[str, Any] = field(default_factory=dict)  # plain values, `Stored` arrays and `SourceGraph`s
    version: int = 0  # of the op's definition
    original: Any = None  # the file's own record, for a user's op
    refusal: str = ""  # why the reader knows that no mapping of the library fits
    function: SourceGraph | None = None  # what the node calls, if the file defines its op
    scope: str = ""  # the name scope of its ops, where its name does not tell

    def describe(self) -> str:
        """The node as errors name it."""
        return f"{self.kind} node {self.name or next(filter(None, self.outputs), '')!r}"

    def subgraphs(self) -> list[SourceGraph]:
        """The graphs among the attributes."""
        return [each for each in self.attributes.values() if isinstance(each, SourceGraph)]

    def reads(self) -> Iterator[str]:
        """The values that must exist before the node: its inputs, and what its subgraphs capture."""
        yield from filter(None, self.inputs)
        for graph in self.subgraphs():
            yield from graph.captures


@dataclass(eq=False)
class SourceGraph:
    """A model, a function or a body. A name that a body does not define is one of an enclosing graph."""

    parameters: Sequence[str]
    stored: dict[str, Stored]
    nodes: Sequence[SourceNode]
    outputs: Sequence[str]
    original: Any = None

    @cached_property
    def captures(self) -> list[str]:
        """The names that it reads and does not define."""
        own = {*self.parameters, *self.stored, *(name for node in self.nodes for name in node.outputs)}
        read = (*(name for node in self.nodes for name in node.reads()), *self.outputs)
        return [name for name in dict.fromkeys(read) if name and name not in own]

    @cached_property
    def ordered(self) -> list[SourceNode]:
        """The nodes, each after those that it reads, and otherwise in the file's order."""
        makers: dict[str, SourceNode] = {}
        given = {*self.parameters, *self.stored}
        for node in self.nodes:
            for name in filter(None, node.outputs):
                if name in makers or name in given:
                    raise FormatError(f"the value {name!r} is defined twice")
                makers[name] = node
        order: dict[SourceNode, None] = {}
        entered: set[SourceNode] = set()
        stack = list(self.nodes)[::-1]
        while stack:
            node = stack[-1]
            if node in entered:
                order[stack.pop()] = None
                continue
            entered.add(node)
            for maker in [makers[name] for name in node.reads() if name in makers][::-1]:
                if maker not in entered:
                    stack.append(maker)
                elif maker not in order:
                    raise FormatError(f"the {maker.describe()} depends on its own result")
        return list(order)

    def all_nodes(self) -> Iterator[SourceNode]:
        """Its nodes, and those of the bodies and functions inside."""
        graphs = [self]
        while graphs:
            for node in graphs.pop().nodes:
                yield node
                graphs += [*node.subgraphs(), *filter(None, [node.function])]
