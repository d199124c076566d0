"""Turns the ops behind some variables into a program, by replacing each with its primitives."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

from samediff.compiler.builder import Builder
from samediff.compiler.control import Branch, Control, Loop, measured_within
from samediff.compiler.program import Call, Node, Program
from samediff.core.body import Body, ops_behind
from samediff.core.dtypes import DataType
from samediff.core.function import DifferentialFunction
from samediff.core.shapes import LongShapeDescriptor
from samediff.ops.composite import Expanded
from samediff.ops.control.conditional import Cond, While
from samediff.ops.control.scans import Scan
from samediff.ops.primitives.base import Apply
from samediff.ops.primitives.sources import Literal, RandomKey, Training

if TYPE_CHECKING:
    from samediff.variable import SDVariable

RANDOM_KEY = LongShapeDescriptor((), DataType.UINT64)


def expand(
    state: Sequence[SDVariable], fed: Sequence[SDVariable], outputs: Sequence[SDVariable], training: bool
) -> tuple[Program, list[SDVariable | None]]:
    """The program for `outputs`, and what each of its inputs is.

    The inputs are `state`, `fed`, then the other stored variables and placeholders that it reads. None is the
    random key.
    """
    expansion = _Expansion([*state, *fed], training, {})
    values = dict(zip([*state, *fed], expansion.builder.inputs, strict=True))
    expansion.run(ops_behind(outputs, values), values, top=True)
    program = expansion.builder.finish([expansion.value_of(output, values) for output in outputs])
    return program, [*state, *fed, *expansion.sources]


class _Expansion:
    def __init__(
        self, fed: Sequence[SDVariable], training: bool, controls: dict[Hashable, tuple[Control, bool]]
    ) -> None:
        self.builder = Builder()
        self.controls = controls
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
        builder, outer = self.builder, self.builder.origin
        for op in ops:
            builder.origin = op if op.source else outer
            for requirement in op.requirements if top else ():
                builder.requirements.setdefault(requirement, builder.origin)
            inputs = [values.get(each) or self.value_of(each, values) for each in op.arguments]
            for result, node in zip(op.results, self.apply(op, inputs), strict=True):
                values.setdefault(result, node)
        builder.origin = outer

    def call(self, body: Body, inputs: Sequence[Node], top: bool = False) -> list[Node]:
        values = dict(zip(body.inputs, inputs, strict=True))
        self.run(body.ops, values, top)
        return [self.value_of(result, values) for result in body.results]

    def apply(self, op: DifferentialFunction, inputs: list[Node]) -> list[Node]:
        builder = self.builder
        if isinstance(op, Apply):
            if isinstance(op.primitive, Training):
                return [builder.full((), self.training, DataType.BOOL)]
            return [self.source(None) if isinstance(op.primitive, RandomKey) else builder.add(op.primitive, *inputs)]
        if isinstance(op, Expanded):
            return self.call(op.body(), inputs)
        if isinstance(op, (Scan, While, Cond)):
            control, draws = self.control(op)
            return builder.control(control, [*inputs, self.source(None)] if draws else inputs)
        descriptors = [result.descriptor for result in op.results]
        sizes = tuple(size for each in descriptors for size in each.shape)
        ranks, dtypes = (
            tuple(len(each.shape) for each in descriptors),
            tuple(each.dataType for each in descriptors),
        )
        return builder.items(builder.add(Call(op.kernel_owner(), sizes, ranks, dtypes), *inputs), descriptors)

    def control(self, op: Scan | While | Cond) -> tuple[Control, bool]:
        """The primitive for an op, and whether it takes the random key as a last input.

        Copies of an op get the same primitive, so that the loop which a gradient repeats is merged with the first.
        """
        bodies = (op.then, op.otherwise) if isinstance(op, Cond) else (op.body,)
        settings = (op.carries, op.sequences, op.length, op.reverse, op.mapped) if isinstance(op, Scan) else ()
        if (bodies, settings) not in self.controls:
            inner = [_Expansion(body.inputs, self.training, self.controls) for body in bodies]
            outputs = []
            for expansion, body in zip(inner, bodies, strict=True):
                expansion.builder.origin = self.builder.origin
                outputs.append(expansion.call(body, expansion.builder.inputs, top=True))
                # A branch's conditions on sizes hold only if it is taken. Most of a loop's are checked outside.
                for requirement in body.requirements:
                    expansion.builder.requirements.setdefault(requirement, self.builder.origin)
            draws = any(expansion.sources for expansion in inner)
            for expansion in inner if draws else ():
                expansion.source(None)
            programs = tuple(expansion.builder.finish(each) for expansion, each in zip(inner, outputs, strict=True))
            if isinstance(op, Cond):
                self.controls[bodies, settings] = Branch(programs), draws
            else:
                local = measured_within(programs[0])
                kept = programs[0].requirements.items()
                programs[0].requirements = {r: at for r, at in kept if local & r.unknowns()}
                self.controls[bodies, settings] = Loop(programs, *settings or (len(op.results),)), draws
        return self.controls[bodies, settings]
