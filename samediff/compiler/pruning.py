"""Removes the carries, outputs and inputs of loops and branches that nothing needs, and rows that nothing reads."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from samediff.compiler.builder import Builder
from samediff.compiler.control import Control, Loop, programs_in, sizes_needed
from samediff.compiler.program import Item, Node, Program, Several
from samediff.ops.primitives.indexed import Gather


class _Use(NamedTuple):
    """The inputs and outputs that the programs of a node must keep, by position."""

    inputs: list[int]
    outputs: list[int]


def prune(program: Program) -> Program:
    """The program with its loops and branches cut down to what its outputs need."""
    whole = _Use([*range(len(program.inputs))], [*range(len(program.outputs))])
    pruned = _Pruner().cut(program, whole)
    return _Pruner().cut(_narrowed(pruned), whole) if any(map(_handovers, programs_in(pruned))) else pruned


class _Pruner:
    def __init__(self) -> None:
        self._uses: dict[tuple[Control, frozenset[int]], _Use] = {}

    def live(self, program: Program, outputs: Collection[int]) -> tuple[set[Node], dict[Node, _Use]]:
        live = {program.outputs[position] for position in outputs}
        items: dict[Node, set[int]] = {}
        uses: dict[Node, _Use] = {}
        for node in reversed(program.nodes):
            if node not in live and not node.primitive.measures:
                continue
            live.add(node)
            if isinstance(node.primitive, Item):
                items.setdefault(node.inputs[0], set()).add(node.primitive.position)
            if isinstance(node.primitive, Control):
                uses[node] = self.use(node.primitive, frozenset(items[node]))
                live.update(_operands(node, node.inputs, uses[node]))
            else:
                live.update(node.inputs)
        return live, uses

    def use(self, control: Control, items: frozenset[int]) -> _Use:
        if (control, items) not in self._uses:
            carries = control.carries if isinstance(control, Loop) else 0
            wanted, outputs = {*items, *([0] if isinstance(control, Loop) and control.length is None else ())}, None
            # A carry that the body reads must be computed by it, which may need further carries.
            while outputs != wanted:
                outputs, inputs = wanted, {position for position in wanted if position < carries}
                for program in control.programs:
                    live, _ = self.live(program, outputs)
                    inputs.update(position for position, node in enumerate(program.inputs) if node in live)
                wanted = outputs | {position for position in inputs if position < carries}
            self._uses[control, items] = _Use(sorted(inputs), sorted(wanted))
        return self._uses[control, items]

    def cut(self, program: Program, use: _Use) -> Program:
        live, uses = self.live(program, use.outputs)
        builder = Builder(program.requirements)
        copies: dict[Node, Any] = {program.inputs[k]: builder.input(program.inputs[k].descriptor) for k in use.inputs}

        def rewrite(node: Node, inputs: list[Any]) -> Any:
            control = node.primitive
            if not isinstance(control, Control):
                return builder.add(control, *inputs)
            kept = uses[node]
            control = control.changed(lambda inner: self.cut(inner, kept))
            if isinstance(control, Loop):
                carries, scanned = (
                    sum(k < end for k in kept.inputs) for end in (control.carries, control.carries + control.sequences)
                )
                control = dataclasses.replace(control, carries=carries, sequences=scanned - carries)
            return dict(zip(kept.outputs, builder.control(control, _operands(node, inputs, kept)), strict=True))

        builder.copy([node for node in program.nodes if node in live], copies, rewrite)
        return builder.finish([copies[program.outputs[position]] for position in use.outputs])


def _operands(node: Node, inputs: Sequence[Node], use: _Use) -> list[Node]:
    """Those of a node's inputs that `use` keeps. A branch's condition is no input of its programs."""
    skipped = 0 if isinstance(node.primitive, Loop) else 1
    return [*inputs[:skipped], *(inputs[position + skipped] for position in use.inputs)]


class _Handover(NamedTuple):
    """Gathers in the body of the loop `reader` that the loop `writer` can do instead, before it stacks their source.

    The gradient of a loop that reads a row of its carry then keeps that row for each step, not the whole carry.
    """

    writer: Node
    reader: Node
    twins: dict[Node, Node]  # inputs of the reader's body, and what has their value in the writer's
    nodes: list[Node]  # those of the reader's body that follow from `twins`
    gathers: list[Node]


def _handovers(program: Program) -> list[_Handover]:
    scans = {
        node: loop
        for node in program.nodes
        if isinstance(loop := node.primitive, Loop) and loop.length is not None and not loop.body.measured
    }
    found = []
    for reader, loop in scans.items():
        sequences = reader.inputs[loop.carries : loop.carries + loop.sequences]
        for writer in dict.fromkeys(each.inputs[0] for each in sequences if isinstance(each.primitive, Item)):
            if writer in scans and (handover := _handover(writer, scans[writer], reader, loop)).gathers:
                found.append(handover)
    return found


def _handover(writer: Node, writing: Loop, reader: Node, reading: Loop) -> _Handover:
    def passed(node: Node, loop: Loop) -> dict[Node, tuple[Node, bool]]:
        """For the body's inputs besides the carries: the operand, and whether it is sliced."""
        pairs = list(zip(loop.body.inputs, node.inputs, strict=True))[loop.carries :]
        return {formal: (operand, k < loop.sequences) for k, (formal, operand) in enumerate(pairs)}

    given = {operand: formal for formal, operand in passed(writer, writing).items()}
    twins, stacked, body = {}, [], reading.body
    for formal, (operand, sliced) in passed(reader, reading).items():
        item = operand.primitive
        if (operand, sliced) in given:
            twins[formal] = given[operand, sliced]
        elif sliced and isinstance(item, Item) and operand.inputs[0] is writer and item.position >= writing.carries:
            twins[formal] = writing.body.outputs[item.position]
            stacked.append(formal)
    known, sizes = set(twins), sizes_needed(writer)
    for node in body.nodes:
        if known.issuperset(node.inputs) and not isinstance(node.primitive, Several) and sizes_needed(node) <= sizes:
            known.add(node)
    gathers = []
    for formal in stacked:
        readers = [node for node in body.nodes if formal in node.inputs]
        # Scalar indices, so that what is gathered is smaller than its source.
        if formal not in body.outputs and all(
            node in known and isinstance(node.primitive, Gather) and not node.inputs[-1].shape for node in readers
        ):
            gathers += [node for node in readers if node.inputs[0] is formal]
    return _Handover(writer, reader, twins, [node for node in body.nodes if node in known], gathers)


def _narrowed(program: Program) -> Program:
    """The program with its handovers done. Writers gain outputs and readers sequences; pruning drops the old ones."""
    builder, handovers = Builder(program.requirements), _handovers(program)
    copies: dict[Node, Any] = {node: builder.input(node.descriptor) for node in program.inputs}
    handed: dict[Node, dict[Node, Node]] = {}  # for each reader, the stacked values of its gathers

    def rewrite(node: Node, inputs: list[Node]) -> Any:
        control = node.primitive
        if not isinstance(control, Control):
            return builder.add(control, *inputs)
        own = [each for each in handovers if each.writer is node]
        if isinstance(control, Loop):
            received, split = handed.get(node, {}), control.carries + control.sequences
            body = _exchanged(control.body, split, list(received), own)
            control = dataclasses.replace(control, programs=(body,), sequences=control.sequences + len(received))
            inputs[split:split] = received.values()
        results = builder.control(control.changed(_narrowed), inputs)
        gathers = [(each.reader, gather) for each in own for gather in each.gathers]
        for (reader, gather), stacked in zip(gathers, results[len(results) - len(gathers) :], strict=True):
            handed.setdefault(reader, {})[gather] = stacked
        return dict(enumerate(results))

    builder.copy(program.nodes, copies, rewrite)
    return builder.finish([copies[node] for node in program.outputs])


def _exchanged(body: Program, split: int, received: list[Node], giving: list[_Handover]) -> Program:
    """A body that takes `received` as inputs at `split`, and gives the gathers of `giving` as further outputs."""
    inner = Builder(body.requirements)
    copies = {node: inner.input(node.descriptor) for node in (*body.inputs[:split], *received, *body.inputs[split:])}
    inner.copy([node for node in body.nodes if node not in copies], copies)
    outputs = [copies[node] for node in body.outputs]
    for handover in giving:
        theirs = {formal: copies[twin] for formal, twin in handover.twins.items()}
        inner.copy(handover.nodes, theirs)
        outputs += [theirs[gather] for gather in handover.gathers]
    return inner.finish(outputs)
