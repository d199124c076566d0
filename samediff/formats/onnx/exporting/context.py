"""What the rule of each primitive is given: a writer, and the values of the nodes before it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from samediff.compiler.program import Node, Program
from samediff.formats.onnx.exporting.shapes import Shaper, Tensor
from samediff.formats.onnx.exporting.writer import Value
from samediff.ops.primitives.base import Primitive
from samediff.ops.primitives.movement import Assume, Broadcast, Reshape, Transpose

Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[type[Primitive], Callable[..., Any]] = {}


def rule(kind: type[Primitive]) -> Callable[[Rule], Rule]:
    """Register `function(context, node, primitive, *inputs)`, which adds the steps for a node and gives its value.

    A rule may look past its inputs at the nodes behind them. What it thereby makes needless is dropped later.
    """

    def register(function: Rule) -> Rule:
        RULES[kind] = function
        return function

    return register


def unmoved(node: Node) -> Node:
    """The node whose elements this one only rearranges or repeats."""
    while isinstance(node.primitive, (Assume, Broadcast, Reshape, Transpose)):
        node = node.inputs[0]
    return node


class Context:
    """The translation of one program."""

    def __init__(self, writer: Shaper, program: Program) -> None:
        self.writer, self.program = writer, program
        self.values: dict[Node, Any] = {}  # a list, for a node with several results

    def __getitem__(self, node: Node) -> Tensor:
        return Tensor(self.values[node], node.shape)

    def unstretched(self, node: Node) -> Tensor:
        """A node's value before any broadcast, for an op that broadcasts by itself."""
        return self[node.inputs[0] if isinstance(node.primitive, Broadcast) else node]

    def number(self, node: Node) -> Value | None:
        """The scalar in every element of the node, if it is only that."""
        source = self.unstretched(node)
        return None if source.shape else source.value
