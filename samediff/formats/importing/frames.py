"""Recovers loops and branches from the flat form that TensorFlow and Java SameDiff write.

A reader gives those nodes TensorFlow's kinds: `Enter` (with the attribute `frame_name`), `Merge`, `Switch`,
`NextIteration`, `Exit` and, if the format has it, `LoopCond`. Its `Identity` is seen through. In their place come
`While` and `If` nodes that hold bodies, for the mappings in `functional.py`.

Each value gets *marks*: the loops that it runs in, and the sides of predicates on which it is live. A body is then
all that its results need and that bears its mark. What it reads besides are its captures.
"""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from networkx.utils import UnionFind

from samediff.core.errors import FormatError
from samediff.formats.importing.source import SourceGraph, SourceNode
from samediff.formats.importing.walk import DEEPEST

KINDS = frozenset({"Enter", "Merge", "Switch", "NextIteration", "Exit", "LoopCond"})


@dataclass(eq=False)
class _Loop:
    """The nodes of one frame, with an entry in each list for each carry."""

    name: str
    condition: str
    first: list[str] = field(default_factory=list)
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    last: list[str] = field(default_factory=list)


_Unit: TypeAlias = "SourceNode | _Loop"
_Mark: TypeAlias = "_Loop | tuple[str, int]"


def structured(graph: SourceGraph, after: Mapping[SourceNode, Sequence[SourceNode]] | None = None) -> SourceGraph:
    """The graph with its frames as `While` and `If` nodes. `after` lists the control dependencies of nodes."""
    if KINDS.isdisjoint(node.kind for node in graph.nodes):
        return graph
    return _Recovery(graph, after or {}).whole()


class _Recovery:
    def __init__(self, graph: SourceGraph, after: Mapping[SourceNode, Sequence[SourceNode]]) -> None:
        self._graph, self._after = graph, after
        self._makers: dict[str, _Unit] = {name: node for node in graph.nodes for name in node.outputs if name}
        self._aliases: dict[str, str] = {}  # values that only pass another on
        self._carries: dict[SourceNode, tuple[_Loop, str]] = {}  # each loop's merges, with their first values
        self._marks: dict[_Unit, frozenset[_Mark]] = {}
        self._value_marks: dict[str, frozenset[_Mark]] = {}
        self._sides: dict[SourceNode, tuple[str, list[str]]] = {}  # a branch's merges: predicate, value on each side
        self._position: dict[_Unit, int] = {node: number for number, node in enumerate(graph.nodes)}
        for node in graph.nodes:
            if node.kind in KINDS and not (len(node.inputs) > (node.kind == "Switch") and node.outputs):
                raise FormatError(f"the {node.describe()} lacks an input or an output")
        self._find_loops()
        try:
            self._order = list(graphlib.TopologicalSorter(dict(self._dependencies())).static_order())
        except graphlib.CycleError as error:
            raise FormatError(f"{error.args[1][0].name!r} depends on its own result, and is in no loop") from None
        for unit in self._order:
            self._mark(unit)
        self._groups = self._group_merges()

    def _kind_behind(self, name: str) -> str:
        maker = self._makers.get(name)
        return maker.kind if isinstance(maker, SourceNode) else ""

    def _input_behind(self, name: str) -> str:
        maker = self._makers[name]
        assert isinstance(maker, SourceNode)
        return maker.inputs[0]

    def _find_loops(self) -> None:
        nodes = self._graph.nodes
        exits: dict[str, list[SourceNode]] = {}
        for node in nodes:
            if node.kind == "Exit":
                exits.setdefault(node.inputs[0], []).append(node)
        switches = {
            node.inputs[0]: node
            for node in nodes
            if node.kind == "Switch" and (node.outputs[0] in exits or self._kind_behind(node.inputs[1]) == "LoopCond")
        }
        merges = [node for node in nodes if node.kind == "Merge"]
        loops: dict[tuple[str, str], _Loop] = {}
        by_frame: dict[str, _Loop] = {}
        # A carry that only the condition reads may have lost its switch, and then only its frame tells its loop.
        for merge in sorted(merges, key=lambda each: each.outputs[0] not in switches):
            behind = {self._kind_behind(name): name for name in merge.inputs}
            if behind.keys() != {"Enter", "NextIteration"} or len(merge.inputs) != 2:
                continue
            enter, old = self._makers[behind["Enter"]], merge.outputs[0]
            assert isinstance(enter, SourceNode)
            frame, switch = str(enter.attributes.get("frame_name", "while")), switches.get(old)
            if switch:
                by_frame[frame] = loops.setdefault((frame, switch.inputs[1]), _Loop(frame, switch.inputs[1]))
            elif frame not in by_frame:
                raise FormatError(f"the loop {frame!r} has no condition")
            loop, leaving = by_frame[frame], exits.get(switch.outputs[0], []) if switch else []
            last = leaving[0].outputs[0] if leaving else ""
            loop.first.append(behind["Enter"])
            loop.old.append(old)
            loop.new.append(behind["NextIteration"])
            loop.last.append(last)
            self._carries[merge] = loop, behind["Enter"]
            self._position[loop] = self._position[merge]
            self._makers |= {each.outputs[0]: loop for each in leaving}
            self._aliases |= {each.outputs[0]: last for each in leaving[1:]}
            if switch:
                self._makers |= dict.fromkeys(switch.outputs[1:2], merge)
                self._aliases |= dict.fromkeys(switch.outputs[1:2], old)

    def _reads(self, unit: _Unit) -> Sequence[str]:
        if isinstance(unit, _Loop):
            return [*unit.first, unit.condition, *unit.new]
        return [self._carries[unit][1]] if unit in self._carries else list(unit.reads())

    def _unit(self, node: SourceNode) -> _Unit:
        return self._makers.get(node.outputs[0], node) if node.kind == "Exit" else node

    def _controls(self, unit: _Unit) -> list[_Unit]:
        # A merge is live where any one input is, whatever else it waits for.
        waits = isinstance(unit, SourceNode) and unit.kind != "Merge"
        return [self._unit(each) for each in self._after.get(unit, ())] if waits else []  # type: ignore[arg-type]

    def _dependencies(self) -> Iterator[tuple[_Unit, list[_Unit]]]:
        for unit in dict.fromkeys([*map(self._unit, self._graph.nodes), *(loop for loop, _ in self._carries.values())]):
            makers = [self._makers[name] for name in self._reads(unit) if name in self._makers]
            yield unit, makers + self._controls(unit)

    def _marks_of(self, name: str) -> frozenset[_Mark]:
        if name in self._value_marks:
            return self._value_marks[name]
        return self._marks[self._makers[name]] if name in self._makers else frozenset()

    def _mark(self, unit: _Unit) -> None:
        """Work out the marks of a unit from those of its inputs."""
        marks = frozenset().union(*map(self._marks_of, self._reads(unit)), *map(self._marks.get, self._controls(unit)))  # type: ignore[arg-type]
        if isinstance(unit, _Loop):
            marks -= {unit}
        elif unit in self._carries:
            marks |= {self._carries[unit][0]}
        elif unit.kind == "Merge" and len(unit.inputs) > 1:
            marks = self._merged(unit, marks)
        elif unit.kind in KINDS - {"Exit"}:
            passed = self._aliases.get(unit.inputs[0], unit.inputs[0])
            for side, name in enumerate(unit.outputs if unit.kind == "Switch" else unit.outputs[:1]):
                if name and self._makers[name] is unit:
                    self._aliases[name] = passed
                    if unit.kind == "Switch":
                        self._value_marks[name] = marks | {(self._predicate(unit.inputs[1]), side)}
        if len(marks) > DEEPEST:
            raise FormatError(f"loops and branches are nested more than {DEEPEST} deep")
        self._marks[unit] = marks

    def _predicate(self, name: str) -> str:
        """One name for all the copies of a predicate."""
        while self._kind_behind(name) in ("Identity", "Enter") and self._makers[name].inputs:  # type: ignore[union-attr]
            name = self._input_behind(name)
        return name

    def _merged(self, merge: SourceNode, marks: frozenset[_Mark]) -> frozenset[_Mark]:
        """Find the predicate that chooses between a merge's inputs, and return the marks of the result."""
        sides = [dict(each for each in self._marks_of(name) if isinstance(each, tuple)) for name in merge.inputs]
        fitting = []
        for predicate in {name for each in sides for name in each}:
            taken = [each.get(predicate) for each in sides]
            # Java passes no switch to a side that only gives a constant of its own.
            spare = iter(side for side in range(len(taken)) if side not in taken)
            order = [next(spare) if side is None else side for side in taken]
            if sorted(order) == list(range(len(order))):
                fitting.append((None not in taken, len(self._marks_of(predicate)), predicate, order))
        if not fitting:
            raise FormatError(f"no predicate chooses between the inputs of the {merge.describe()}")
        *_, predicate, order = max(fitting)
        self._sides[merge] = predicate, [name for _, name in sorted(zip(order, merge.inputs, strict=True))]
        return marks - {(predicate, side) for side in order}

    def _group_merges(self) -> dict[_Unit, Sequence[Any]]:
        """For each merge, those that share work with it. Together they become one branch, which does that once."""
        joined, owners = UnionFind(self._sides), dict[tuple[_Unit, _Mark], SourceNode]()
        for merge, (predicate, values) in self._sides.items():
            for side, value in enumerate(values):
                stack, mark = [value], (predicate, side)
                while stack:
                    unit = self._makers.get(stack.pop())
                    if unit is None or mark not in self._marks[unit]:
                        continue
                    if (unit, mark) in owners:
                        joined.union(merge, owners[unit, mark])
                    else:
                        owners[unit, mark] = merge
                        stack += self._reads(unit)
        groups = [sorted(group, key=self._position.__getitem__) for group in joined.to_sets()]
        return {merge: group for group in groups for merge in group}

    def whole(self) -> SourceGraph:
        """The top level, with all of its nodes."""
        graph = self._graph
        top = [unit for unit in self._order if not self._marks[unit]]
        nodes = self._nodes([unit for unit in top if isinstance(unit, _Loop) or self._stays(unit)], None, frozenset())
        # An output keeps its name even if it only passes a value on.
        passing = [name for name in dict.fromkeys(graph.outputs) if name in self._aliases]
        nodes += [SourceNode("Identity", name, self._resolved([name]), [name]) for name in passing]
        for name in graph.outputs:
            if self._marks_of(name):
                raise FormatError(f"the output {name!r} exists only inside a loop or a branch")
        return SourceGraph(graph.parameters, graph.stored, nodes, graph.outputs, graph.original)

    def _stays(self, node: SourceNode) -> bool:
        return node.kind not in KINDS or node in self._sides

    def _resolved(self, names: Iterable[str]) -> list[str]:
        return [self._aliases.get(name, name) for name in names]

    def _body(self, parameters: list[str], outputs: list[str], mark: _Mark, around: frozenset[_Mark]) -> SourceGraph:
        outputs = self._resolved(outputs)
        makers = [self._makers[name] for name in outputs if name in self._makers]
        return SourceGraph(parameters, {}, self._nodes(makers, mark, around | {mark}), outputs)

    def _nodes(self, wanted: list[_Unit], mark: _Mark | None, around: frozenset[_Mark]) -> list[SourceNode]:
        """The `wanted` units and all that they need, as far as those bear `mark`."""
        built: dict[_Unit, SourceNode] = {}
        while wanted:
            unit = wanted.pop()
            members = self._groups.get(unit, [unit])
            if members[0] in built or (mark is not None and mark not in self._marks[unit]):
                continue
            if not self._marks[unit] <= around:
                raise FormatError(f"{unit.name!r} is read outside the loop or the branch in which it exists")
            if unit not in self._carries:
                node = built[members[0]] = self._node(unit, around)
                wanted += [self._makers[name] for name in node.reads() if name in self._makers]
        return [built[unit] for unit in sorted(built, key=self._position.__getitem__)]

    def _node(self, unit: _Unit, around: frozenset[_Mark]) -> SourceNode:
        if isinstance(unit, _Loop):
            bodies = {"cond": [unit.condition], "body": unit.new}
            held = {name: self._body(unit.old, outputs, unit, around) for name, outputs in bodies.items()}
            name = unit.name.removesuffix("/while_context")
            return SourceNode("While", name, self._resolved(unit.first), unit.last, {**held, "prefix": ""})
        if unit in self._sides:
            group, (predicate, values) = self._groups[unit], self._sides[unit]
            held = {
                f"branch_{side}": self._body(
                    [], [self._sides[each][1][side] for each in group], (predicate, side), around
                )
                for side in range(len(values))
            }
            outputs = [each.outputs[0] for each in group]
            return SourceNode("If", group[0].name, self._resolved([predicate]), outputs, {**held, "prefix": ""})
        if unit.kind in KINDS:
            raise FormatError(f"the {unit.describe()} belongs to no loop, or an output that it lacks is read")
        return SourceNode(**{**vars(unit), "inputs": self._resolved(unit.inputs)})
