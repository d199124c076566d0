"""Puts each `Assert` in the way of the data. TensorFlow orders it by control dependencies, which a graph here lacks."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from samediff.core.dtypes import DataType
from samediff.formats.importing.frames import KINDS
from samediff.formats.importing.source import SourceNode
from samediff.formats.tensorflow.results import declared_type

CHECKED = "Asserted"  # the kind of a node that passes its first input on if its second one holds


def _gives_floats(node: SourceNode) -> bool:
    return isinstance(dtype := declared_type(node.original), DataType) and dtype.is_float


class Assertions:
    """Those of one graph or function. `after` lists control dependencies, and `live` the nodes that give the results.

    An assertion is left out if its condition needs further nodes that are not `plain`.
    """

    def __init__(
        self,
        nodes: Sequence[SourceNode],
        after: Mapping[SourceNode, Sequence[SourceNode]],
        live: Sequence[SourceNode],
        plain: Callable[[SourceNode], bool],
    ) -> None:
        self._makers = {name: node for node in nodes for name in node.outputs if name}
        self._after, self._live, self._plain = after, dict.fromkeys(live), plain
        self._met: dict[str, None] = {}  # the assertions that anything waits for
        self._behind = functools.cache(self._conditions_behind)

    def checks(self) -> list[SourceNode]:
        """New nodes, through which each node that waits for an assertion now reads its inputs."""
        added: list[SourceNode] = []
        for node, conditions in self._waiting().items():
            inputs = list(node.inputs)
            for (assertion, condition), position in itertools.product(conditions, range(len(inputs))):
                name = f"{node.name}:check{len(added)}"  # TensorFlow's own names have only digits after a colon
                added.append(SourceNode(CHECKED, name, [inputs[position], condition], [name], {"assertion": assertion}))
                inputs[position] = name
            node.inputs = inputs
        done = {node.attributes["assertion"] for node in added}
        if lost := [name for name in self._met if name not in done]:
            warnings.warn(f"these assertions cannot be imported, and are left out: {', '.join(lost)}", stacklevel=1)
        return added

    def _waiting(self) -> dict[SourceNode, list[tuple[str, str]]]:
        """The nodes that are to check assertions. A constant or a size leaves that to its readers."""
        # The wiring of the other kinds is what tells a loop or a branch.
        free = [node for node in self._live if node.kind not in KINDS - {"Enter"}]
        readers = defaultdict(list)
        for node in free:
            for name in node.inputs:
                readers[self._makers.get(name)].append(node)
        stack = [
            (node, each) for node in free for one in self._after.get(node, ()) for each in self._behind(one).items()
        ]
        waiting, seen = defaultdict(list), set()
        while stack:
            node, assertion = pair = stack.pop()
            if pair not in seen:
                seen.add(pair)
                if readers[node] and not self._reads_data(node):
                    stack += [(reader, assertion) for reader in readers[node]]
                else:
                    waiting[node].append(assertion)
        return waiting

    def _reads_data(self, node: SourceNode) -> bool:
        """Whether it makes floats from an input of the graph, or from floats that are no constant."""
        makers = [self._makers.get(name) for name in node.inputs]
        return _gives_floats(node) and any(not each or (each.inputs and _gives_floats(each)) for each in makers)

    def _conditions_behind(self, awaited: SourceNode) -> dict[str, str]:
        """The conditions of the assertions that a node stands for, by the assertions' names."""
        found, stack, seen = {}, [(awaited, 0)], set()
        while stack:
            node, merges = stack.pop()
            if node in seen or node in self._live:
                continue
            seen.add(node)
            # So as to gather its message only on failure, TensorFlow puts an assertion in a branch on its condition.
            if node.inputs and (node.kind == "Assert" or (node.kind == "If" and "AssertGuard" in node.name)):
                self._met[node.name] = None
                # Behind any other merge, the condition exists only in a branch.
                condition = self._guarded(node.inputs[0]) if merges == 1 else "" if merges else node.inputs[0]
                if self._is_computable(condition):
                    found[node.name] = condition
            elif node.kind in ("Identity", "Merge", "NoOp"):
                makers = [self._makers[name] for name in node.inputs if name in self._makers]
                stack += [(each, merges + (node.kind == "Merge")) for each in (*makers, *self._after.get(node, ()))]
        return found

    def _source(self, name: str) -> str:
        """The value that `name` is a copy of."""
        for _ in self._makers:  # a damaged file may go round in a circle
            if (maker := self._makers.get(name)) is None or maker.kind != "Identity" or not maker.inputs:
                break
            name = maker.inputs[0]
        return name

    def _guarded(self, name: str) -> str:
        """If `name` is a condition that has been switched on itself, the condition from outside that branch."""
        switch = self._makers.get(self._source(name))
        if switch and switch.kind == "Switch" and len(switch.inputs) == 2:
            value, predicate = map(self._source, switch.inputs)
            return switch.inputs[0] if value == predicate else ""
        return ""

    def _is_computable(self, condition: str) -> bool:
        stack, seen = [condition], set()
        while stack:
            node = self._makers.get(stack.pop())  # None for a parameter
            if node and node not in self._live and node not in seen:
                if not self._plain(node):
                    return False
                seen.add(node)
                stack += node.inputs
        return bool(condition)
