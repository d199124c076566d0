"""Makes nodes act on a whole batch at once: each value that varies gets a new first axis."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from samediff.compiler.builder import Builder
from samediff.compiler.control import Branch, Control, Loop, downstream, may_fail
from samediff.compiler.program import Item, Node, Program, Several
from samediff.core.dtypes import DataType
from samediff.core.shapes import LongShapeDescriptor
from samediff.core.sizes import Dim, Shape
from samediff.ops.primitives.base import Primitive
from samediff.ops.primitives.elementwise import SELECT, Cast, Elementwise
from samediff.ops.primitives.indexed import Check, Gather, Scatter
from samediff.ops.primitives.lapack import PerMatrix
from samediff.ops.primitives.matmul import MatMul
from samediff.ops.primitives.movement import Assume, Broadcast, Concat, Reshape, Slice, Transpose, Update
from samediff.ops.primitives.reduction import ArgReduce, Cumulative, Recurrence, Reduce, identity
from samediff.ops.primitives.sources import Iota
from samediff.ops.primitives.windows import Sliding


class Operand(NamedTuple):
    """A node, and whether it has the batch axis."""

    node: Node
    varies: bool


class Batcher:
    """Adds to `builder` the nodes that do for `size` examples what a node does for one."""

    def __init__(self, builder: Builder, size: Dim) -> None:
        self.builder, self.add, self.size = builder, builder.add, size

    def spread(self, operand: Operand) -> Node:
        """The operand with the batch axis."""
        return operand.node if operand.varies else self.add(Broadcast((self.size, *operand.node.shape)), operand.node)

    def stretched(self, batched: Node, shape: Shape) -> Node:
        """Each example broadcast to `shape`."""
        padding = (1,) * (len(shape) + 1 - len(batched.shape))
        return self.add(
            Broadcast((self.size, *shape)), self.add(Reshape((self.size, *padding, *batched.shape[1:])), batched)
        )

    def node(self, node: Node, operands: Sequence[Operand], items: Sequence[Node] = ()) -> Any:
        """The batched result; for a node with several, a dict of them by position. `items` are those read."""
        primitive = node.primitive
        if isinstance(primitive, Control) and not any(program.measured for program in primitive.programs):
            found = (
                self._loop(primitive, operands)
                if isinstance(primitive, Loop)
                else self._branch(node, primitive, operands)
            )
            if found:
                return dict(enumerate(found))
        result = self.plain(node, operands)
        return result or self._one_by_one(node, operands, items)

    def plain(self, node: Node, operands: Sequence[Operand]) -> Node | None:
        """The batched result, if the node's primitive has a rule."""
        primitive, size = node.primitive, self.size
        if isinstance(primitive, Broadcast):
            return self.stretched(self.spread(operands[0]), node.shape)
        if isinstance(primitive, MatMul):
            return self._matmul(primitive, *operands)
        if isinstance(primitive, Gather) and not operands[0].varies:
            return self.add(primitive, operands[0].node, *map(self.spread, operands[1:]))
        shifted = None if isinstance(primitive, Several) else _shifted(primitive, size)
        if not shifted:
            return None
        inputs = [self.spread(operand) for operand in operands]
        if isinstance(primitive, (Gather, Scatter)):
            example = self.stretched(self.add(Iota(size)), inputs[-1].shape[1:])
            inputs.insert(len(inputs) - len(primitive.axes), example)
        if isinstance(primitive, Check):
            value, holds, *details = inputs
            failing = [
                self.add(SELECT, holds, self.builder.full(x.shape, identity("max", x.dtype), x.dtype), x)
                for x in details
            ]
            inputs = [value, self.over_batch("min", holds), *(self.over_batch("max", each) for each in failing)]
        return self.add(shifted, *inputs)

    def over_batch(self, kind: str, scalars: Node) -> Node:
        """The `"max"` or `"min"` of one scalar for each example."""
        return self.add(Reshape(()), self.add(Reduce(kind, (0,)), scalars))

    def _matmul(self, primitive: MatMul, left: Operand, right: Operand) -> Node:
        if not right.varies and len(right.node.shape) == 2:
            # One large product in place of many small ones.
            _, rows, depth = (batched := self.spread(left)).shape
            product = self.add(primitive, self.add(Reshape((self.size * rows, depth)), batched), right.node)
            return self.add(Reshape((self.size, rows, product.shape[1])), product)
        if not left.varies and len(left.node.shape) == 2:
            swap, turned = Transpose((0, 2, 1)), primitive.turned()
            factors = Operand(self.add(swap, right.node), True), Operand(self.add(Transpose((1, 0)), left.node), False)
            return self.add(swap, self._matmul(turned, *factors))
        return self.add(primitive, self.spread(left), self.spread(right))

    def _one_by_one(self, node: Node, operands: Sequence[Operand], items: Sequence[Node]) -> Any:
        """A loop over the examples, for what cannot run on all at once."""
        inner = Builder()
        inner.origin = node.origin
        order = sorted(range(len(operands)), key=lambda k: not operands[k].varies)
        formals = {k: inner.input(node.inputs[k].descriptor) for k in order}
        result = inner.add(node.primitive, *(formals[k] for k in range(len(operands))))
        body = inner.finish([inner.add(item.primitive, result) for item in items] or [result])
        loop = Loop((body,), 0, sum(operand.varies for operand in operands), self.size)
        stacked = self.builder.control(loop, [operands[k].node for k in order])
        positions = [item.primitive.position for item in items if isinstance(item.primitive, Item)]
        return dict(zip(positions, stacked, strict=True)) if items else stacked[0]

    def include(self, program: Program, operands: Sequence[Operand]) -> list[Operand]:
        """Add the nodes of a program, batched where they vary, and return its outputs."""
        varying = downstream(
            program, (node for node, each in zip(program.inputs, operands, strict=True) if each.varies)
        )
        copies: dict[Node, Any] = {node: each.node for node, each in zip(program.inputs, operands, strict=True)}
        items = program.items()

        def rewrite(node: Node, inputs: list[Node]) -> Any:
            if node not in varying:
                return self.add(node.primitive, *inputs)
            return self.node(
                node,
                [Operand(*pair) for pair in zip(inputs, map(varying.__contains__, node.inputs), strict=True)],
                items.get(node, ()),
            )

        self.builder.copy(program.nodes, copies, rewrite)
        return [Operand(copies[node], node in varying) for node in program.outputs]

    def _inside(self, program: Program, varies: Sequence[bool], leading: int = 0) -> tuple[Batcher, list[Operand]]:
        """A batcher for a new version of `program`, and its inputs. `leading` BOOL scalars come before those."""
        inner = Builder(program.requirements)
        for _ in range(leading):
            inner.input(LongShapeDescriptor((), DataType.BOOL))
        shapes = [(self.size,) * flag + node.shape for node, flag in zip(program.inputs, varies, strict=True)]
        formals = [
            inner.input(LongShapeDescriptor(shape, node.dtype))
            for shape, node in zip(shapes, program.inputs, strict=True)
        ]
        return Batcher(inner, self.size), list(map(Operand, formals, varies))

    def _select(self, condition: Node, then: Operand, otherwise: Operand) -> Node:
        first, second = self.spread(then), self.spread(otherwise)
        return self.add(SELECT, self.stretched(condition, first.shape[1:]), first, second)

    def _branch(self, node: Node, branch: Control, operands: Sequence[Operand]) -> list[Node] | None:
        condition, *rest = operands
        if condition.varies:
            # Examples differ in their choice, so compute both, if that can do no harm.
            both = [] if may_fail(node) else [self.include(program, rest) for program in branch.programs]
            return [self._select(condition.node, *pair) for pair in zip(*both, strict=True)]

        def batched(program: Program) -> Program:
            inner, formals = self._inside(program, [operand.varies for operand in rest])
            return inner.builder.finish([inner.spread(each) for each in inner.include(program, formals)])

        return self.builder.control(Branch(tuple(map(batched, branch.programs))), [each.node for each in operands])

    def _loop(self, loop: Loop, operands: Sequence[Operand]) -> list[Node] | None:
        body, carries, varies = loop.body, loop.carries, [operand.varies for operand in operands]
        while True:
            varying = downstream(body, (node for node, flag in zip(body.inputs, varies, strict=True) if flag))
            grown = [flag or node in varying for flag, node in zip(varies[:carries], body.outputs, strict=False)]
            if grown == varies[:carries]:
                break
            varies[:carries] = grown
        # Where examples stop at different steps, all go on until the last, and those that are done keep their values.
        uneven = loop.length is None and varies[0]
        if uneven and any(map(may_fail, body.nodes)):
            return None
        varies[:carries] = [flag or uneven for flag in varies[:carries]]
        inner, formals = self._inside(body, varies, leading=uneven)
        outputs = inner.include(body, formals)
        inputs = [self.spread(each) if flag else each.node for each, flag in zip(operands, varies, strict=True)]
        if uneven:
            new = [inner._select(formals[0].node, *pair) for pair in zip(outputs, formals, strict=False)]
            program = inner.builder.finish([inner.over_batch("max", new[0]), *new])
            return self.builder.control(Loop((program,), carries + 1), [self.over_batch("max", inputs[0]), *inputs])[1:]
        flags = varies[:carries] + [output.varies for output in outputs[carries:]]
        program = inner.builder.finish(
            [inner.spread(x) if flag else x.node for x, flag in zip(outputs, flags, strict=True)]
        )
        for k in range(carries, carries + loop.sequences):
            inputs[k] = self._swap_first(inputs[k]) if varies[k] else inputs[k]
        results = self.builder.control(dataclasses.replace(loop, programs=(program,)), inputs)
        return [
            self.spread(Operand(self._swap_first(result) if flag and k >= carries else result, flag))
            for k, (result, flag) in enumerate(zip(results, flags, strict=True))
        ]

    def _swap_first(self, node: Node) -> Node:
        return self.add(Transpose((1, 0, *range(2, len(node.shape)))), node)


def _shifted(primitive: Primitive, size: Dim) -> Primitive | None:
    """The primitive for inputs that all have a batch axis in front, which it leaves alone."""
    if isinstance(primitive, (Elementwise, Cast, Check, PerMatrix)):
        return primitive
    if isinstance(primitive, (Reshape, Assume)):
        return type(primitive)((size, *primitive.shape))
    if isinstance(primitive, Transpose):
        return Transpose((0, *(axis + 1 for axis in primitive.order)))
    if isinstance(primitive, Slice):
        return Slice((0, *primitive.starts), (1, *primitive.steps), (size, *primitive.shape))
    if isinstance(primitive, Update):
        return Update((0, *primitive.starts), (1, *primitive.steps), primitive.mode)
    if isinstance(primitive, (Concat, Cumulative, Recurrence, Sliding)):
        return dataclasses.replace(primitive, axis=primitive.axis + 1)
    if isinstance(primitive, (Reduce, ArgReduce)):
        return dataclasses.replace(primitive, axes=tuple(axis + 1 for axis in primitive.axes))
    if isinstance(primitive, (Gather, Scatter)):
        return dataclasses.replace(primitive, axes=(0, *(axis + 1 for axis in primitive.axes)))
    return None
