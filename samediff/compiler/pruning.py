"""Removes the carries, outputs and inputs of loops and branches that nothing needs."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from samediff.compiler.builder import Builder
from samediff.compiler.control import Control, Loop
from samediff.compiler.program import Item, Node, Program


class _Use(NamedTuple):
    """The inputs and outputs that the programs of a node must keep, by position."""

    inputs: list[int]
    outputs: list[int]


def prune(program: Program) -> Program:
    """The program with its loops and branches cut down to what its outputs need."""
    return _Pruner().cut(program, _Use([*range(len(program.inputs))], [*range(len(program.outputs))]))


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
