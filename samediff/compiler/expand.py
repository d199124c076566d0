"""Turns the ops behind some variables into a program, by replacing each with its primitives."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from samediff.compiler.builder import Builder
from samediff.compiler.program import Call, Node, Program
from samediff.core.body import Body, ops_behind
from samediff.core.dtypes import DataType
from samediff.core.function import DifferentialFunction
from samediff.core.shapes import LongShapeDescriptor
from samediff.ops.composite import Expanded
from samediff.ops.primitives.base import Apply
from samediff.ops.primitives.sources import Literal, RandomKey, Training

if TYPE_CHECKING:
    from samediff.variable import SDVariable

RANDOM_KEY = LongShapeDescriptor((), DataType.UINT64)


def expand(
    fed: Sequence[SDVariable], outputs: Sequence[SDVariable], training: bool
) -> tuple[Program, list[SDVariable | None]]:
    """The program for `outputs`, and what each of its inputs is.

    The inputs are `fed`, then the stored variables and placeholders that it reads; None is the random key.
    """
    expansion = _Expansion(fed, training)
    values = dict(zip(fed, expansion.builder.inputs, strict=True))
    expansion.run(ops_behind(outputs, values), values, top=True)
    program = expansion.builder.finish([expansion.value_of(output, values) for output in outputs])
    return program, [*fed, *expansion.sources]


class _Expansion:
    def __init__(self, fed: Sequence[SDVariable], training: bool) -> None:
        self.builder = Builder()
        self.training = training
        self.sources: dict[SDVariable | None, Node] = {}
        for variable in fed:
            self.builder.input(variable.descriptor)

    def source(self, variable: SDVariable | None) -> Node:
        if variable not in self.sources:
            self.sources[variable] = self.builder.input(RANDOM_KEY if variable is None else variable.descriptor)
        return self.sources[variable]

    def value_of(self, variable: SDVariable, values: dict[SDVariable, Node]) -> Node:
        node = values.get(variable)
        if node:
            return node
        if variable.hidden and variable.cell:
            return self.builder.add(Literal.of(variable.cell.array, variable.dataType()))
        return self.source(variable)

    def run(self, ops: Iterable[DifferentialFunction], values: dict[SDVariable, Node], top: bool = False) -> None:
        builder = self.builder
        for op in ops:
            if op.source:
                builder.origin = op
            for requirement in op.requirements if top else ():
                builder.requirements.setdefault(requirement, builder.origin)
            inputs = [values.get(each) or self.value_of(each, values) for each in op.arguments]
            for result, node in zip(op.results, self.apply(op, inputs), strict=True):
                values.setdefault(result, node)

    def call(self, body: Body, inputs: Sequence[Node]) -> list[Node]:
        values = dict(zip(body.inputs, inputs, strict=True))
        self.run(body.ops, values)
        return [self.value_of(result, values) for result in body.results]

    def apply(self, op: DifferentialFunction, inputs: list[Node]) -> list[Node]:
        builder = self.builder
        if isinstance(op, Apply):
            if isinstance(op.primitive, Training):
                return [builder.full((), self.training, DataType.BOOL)]
            return [self.source(None) if isinstance(op.primitive, RandomKey) else builder.add(op.primitive, *inputs)]
        if isinstance(op, Expanded):
            return self.call(op.body(), inputs)
        descriptors = [result.descriptor for result in op.results]
        sizes = tuple(size for each in descriptors for size in each.shape)
        ranks, dtypes = (
            tuple(len(each.shape) for each in descriptors),
            tuple(each.dataType for each in descriptors),
        )
        return builder.items(builder.add(Call(op.kernel_owner(), sizes, ranks, dtypes), *inputs), descriptors)
