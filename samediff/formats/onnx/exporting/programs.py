"""Translates a program, with the loops and branches in it."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from samediff.compiler.control import Branch, Loop
from samediff.compiler.program import Node, Program
from samediff.core.shapes import Requirement
from samediff.core.sizes import Atom, Dim, never_falls, substitute, unknowns
from samediff.formats.onnx.exporting import arithmetic, indexing, movement, reductions, twins
from samediff.formats.onnx.exporting.context import RULES, Context, rule
from samediff.formats.onnx.exporting.elementwise import apply
from samediff.formats.onnx.exporting.shapes import Shaper, Tensor
from samediff.formats.onnx.exporting.writer import BOOL, LONG, Value

__all__ = ["arithmetic", "indexing", "movement", "reductions", "translate", "twins"]  # importing registers their rules


def translate(writer: Shaper, program: Program, inputs: Sequence[Value]) -> list[Tensor]:
    """Add the steps of a program to the open scope, and give its outputs."""
    context = Context(writer, program)
    context.values.update(zip(program.inputs, inputs, strict=True))
    for node in program.nodes:
        writer.label = node.origin.own_name or node.origin.opName() if node.origin else ""
        context.values[node] = RULES[type(node.primitive)](context, node, node.primitive, *node.inputs)
    outputs = [context[node] for node in program.outputs]
    writer.label = ""
    if conditions := _conditions(writer, program):
        # The flag is checked first, so that the output is copied only once.
        holds = writer.checked(writer.constant(True, BOOL), conditions)
        outputs[0] = Tensor(writer.checked(outputs[0].value, [(holds, "the sizes do not fit")]), outputs[0].shape)
    return outputs


def _conditions(writer: Shaper, program: Program) -> list[tuple[Value, str]]:
    """The requirements on sizes. Without them, ONNX would stretch a size of 1, or clip a slice, and go on."""
    found: dict[tuple[Dim, str, Dim], str] = {}
    least: dict[Atom, tuple[int, str]] = {}
    for each, origin in program.requirements.items():
        if all(atom in writer.atoms for atom in each.unknowns()):
            name = origin.own_name if origin else ""
            if bound := _lower_bound(each):
                # Each layer of a network on images asks for a least size, and the greatest covers them all.
                atom, size = bound
                least[atom] = max(least.get(atom, (0, "")), (size, f"{name}: the size {atom} must be at least {size}"))
            else:
                found[each.right, each.relation, each.left] = f"{name}: {each.complaint.format(each.left, each.right)}"
    found |= {(size, ">=", atom.size()): complaint for atom, (size, complaint) in least.items() if size}
    return [
        (apply(writer, "eq" if relation == "==" else "le", writer.scalar(lesser), writer.scalar(greater)), complaint)
        for (lesser, relation, greater), complaint in found.items()
    ]


def _lower_bound(requirement: Requirement) -> tuple[Atom, int] | None:
    """The one unknown of the requirement and its least value, if it holds for just the values from there on."""
    gap = requirement.left - requirement.right
    if requirement.relation != ">=" or len(unknowns(gap)) != 1:
        return None
    (atom,) = unknowns(gap)
    if not never_falls(gap, atom):
        return None
    return atom, bisect.bisect_left(range(2**62), 0, key=lambda size: int(substitute(gap, {atom: size})))


@rule(Branch)
def _branch(context: Context, node: Node, primitive: Branch, condition: Node, *inputs: Node) -> list[Value]:
    writer, scopes = context.writer, []
    for program in primitive.programs:
        with writer.nested() as scope:
            scope.outputs += translate(writer, program, [context[each].value for each in inputs])
        scopes.append(scope)
    dtypes = [each.dataType for each in primitive.results()]
    return writer.step("If", [context[condition].value], dtypes, then_branch=scopes[0], else_branch=scopes[1])


@rule(Loop)
def _loop(context: Context, node: Node, primitive: Loop, *inputs: Node) -> list[Value]:
    """Scans take `Loop` too, since ONNX Runtime's `Scan` refuses an empty sequence."""
    writer, length, results = context.writer, primitive.length, primitive.results()
    values, split = [context[each].value for each in inputs], primitive.carries + primitive.sequences
    first, sequences, shared = values[: primitive.carries], values[primitive.carries : split], values[split:]
    last = writer.scalar(length - 1) if length is not None and primitive.reverse else None
    with writer.nested() as body:
        step, going, carries = Value(LONG), Value(BOOL), [Value(each.dtype) for each in first]
        body.inputs = [(step, ()), (going, ()), *((x, each.shape) for x, each in zip(carries, inputs, strict=False))]
        row = apply(writer, "sub", last, step) if last else step
        slices = [writer.op("Gather", each, row) for each in sequences]
        outputs = translate(writer, primitive.body, [*carries, *slices, *shared])
        body.outputs = [outputs[0] if length is None else (going, ()), *outputs]
    limits = [None, first[0]] if length is None else [writer.scalar(length), writer.constant(True, BOOL)]
    found = writer.step("Loop", [*limits, *first], [each.dataType for each in results], body=body)
    stacks = []
    for value, (shape, _) in zip(found[len(first) :], results[len(first) :], strict=True):
        if not (isinstance(length, int) and length):
            # After no steps, the runtime cannot know the sizes of a row.
            value = writer.op("Reshape", value, writer.sizes(shape), allowzero=1)
        if primitive.reverse:
            starts, steps = (shape[0] - 1, *[0] * (len(shape) - 1)), (-1, *[1] * (len(shape) - 1))
            value = writer.slice(Tensor(value, shape), starts, steps, shape)
        stacks.append(value)
    return found[: len(first)] + stacks
