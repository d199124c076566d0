"""The insides of loops and branches.

The op keeps its node, through which its results leave. Its body becomes a box around that node.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from samediff.autodiff.derivatives import DERIVATIVES
from samediff.core.body import Body
from samediff.core.function import DifferentialFunction
from samediff.drawing.diagram import Box, Frame, Link, Node, Role, Scope
from samediff.drawing.reading import Reader, described, shape_of
from samediff.drawing.scopes import DEEPEST, scope_in_body
from samediff.ops.composite import Subgraph
from samediff.ops.control.conditional import Cond, While
from samediff.ops.control.scans import Scan

if TYPE_CHECKING:
    from samediff.variable import SDVariable

Givers: TypeAlias = "dict[SDVariable, Node]"  # the node that each value of one body comes from
Values: TypeAlias = "Sequence[SDVariable]"
Control: TypeAlias = Scan | While | Cond


def open_bodies(reader: Reader, ops: Sequence[DifferentialFunction]) -> None:
    """Add the bodies of those `ops` that have one, each before its op."""
    diagram, nodes = reader.diagram, reader.nodes
    holders = {nodes[op]: (op, found) for op in ops if op in nodes and (found := _control_of(op, nodes[op].scope))}
    diagram.edges = [edge for edge in diagram.edges if edge.head not in holders]
    top, diagram.nodes = diagram.nodes, []
    for node in top:
        if node in holders:
            op, control = holders[node]
            _Opener(reader).open(op, control, node, {argument: nodes[argument] for argument in op.arguments})
        diagram.nodes.append(node)


def _control_of(op: DifferentialFunction, scope: Scope) -> Control | None:
    """The loop or branch to draw for `op`. The library wraps each in a subgraph, with the checks of its inputs."""
    # A derivative's loops are the library's, and say nothing to the user.
    if op.forward or op.opName() in DERIVATIVES or len(scope) >= DEEPEST:
        return None
    for each in op.body().ops if isinstance(op, Subgraph) else [op]:
        # A checkpointed scan is a scan of scans, and a plain one for the steps that are left. That has the user's body.
        nests = isinstance(each, Scan) and any(isinstance(inner, Scan) for inner in each.body.ops)
        if isinstance(each, (Scan, While, Cond)) and each.source and not nests:
            return each
    return None


def _unwrapped(value: SDVariable, givers: Givers) -> SDVariable:
    """The user's value behind an input of a loop, from before the library checked or split it."""
    while value not in givers and value.creator and value.creator.arguments:
        maker = value.creator
        value = maker.arguments[maker.results.index(value) if isinstance(maker, Scan) else 0]
    return value


def _needed(ops: Sequence[DifferentialFunction], results: Iterable[SDVariable]) -> set[SDVariable]:
    """The values that `results` come from."""
    needed = set(results)
    for op in reversed(ops):
        if not needed.isdisjoint(op.results):
            needed.update(op.arguments)
    return needed


class _Opener:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._outside: dict[SDVariable, SDVariable] = {}  # what the inputs of bodies stand for, whose names edges show

    def _passed(self, body: Body, arguments: Values, outer: Mapping[SDVariable, Node]) -> Givers:
        pairs = {inner: value for inner, value in zip(body.inputs, arguments, strict=True) if value in outer}
        self._outside |= {inner: self._outside.get(value, value) for inner, value in pairs.items()}
        return {inner: outer[value] for inner, value in pairs.items()}

    def open(self, op: DifferentialFunction, control: Control, node: Node, outer: Givers) -> None:
        """Put a box around the node of `op`, with the body that leads to it."""
        node.role, node.scope = Role.CONTROL, (*node.scope, Box(op.own_name.rpartition("/")[2], Frame.BODY))
        if isinstance(op, Subgraph):
            outer = self._passed(op.body(), op.arguments, outer)
        if isinstance(control, Cond):
            self._ops(op.body().ops if isinstance(op, Subgraph) else [], control.arguments, outer, node.scope)
            self._branch(control, node, outer)
        elif isinstance(control, Scan):
            self._scan(control, node, outer)
        else:
            self._while(control, node, outer)

    def _branch(self, op: Cond, node: Node, outer: Givers) -> None:
        self._feed(node, op.arguments[:1], outer)
        for title, body in ("true", op.then), ("false", op.otherwise):
            givers = self._passed(body, op.arguments[1:], outer)
            self._ops(body.ops, body.results, givers, (*node.scope, Box(title, Frame.BODY)))
            self._feed(node, dict.fromkeys(body.results), givers, title)

    def _scan(self, op: Scan, node: Node, outer: Givers) -> None:
        body, split = op.body, op.carries + op.sequences
        length = _unwrapped(op.arguments[split - 1], outer).getShape()[0] if op.sequences else op.length
        node.scope[-1].count = f"over {length}" if op.mapped else f"{length} steps" + ", in reverse" * op.reverse
        slices = [each for each in body.inputs[op.carries : split] if each in body.needed]
        self._loop(op, node, outer, body.inputs[: op.carries], slices, body.results[: len(body.results) - op.carries])

    def _while(self, op: While, node: Node, outer: Givers) -> None:
        test, counter, *results = op.body.results
        carries = op.body.inputs[2 : len(op.results)]
        givers = self._loop(op, node, outer, carries, [], results)
        # The body ends by testing the new values. A reader expects to see the loop's variables tested.
        givers |= {new: givers[old] for old, new in zip(carries, results, strict=True) if new.creator}
        rest = [each for each in op.body.ops if each.results[0] not in givers and each is not counter.creator]
        self._ops(rest, [test], givers, (*node.scope, Box("cond", Frame.BODY)))
        self._feed(node, [test], givers)

    def _loop(
        self, op: Scan | While, node: Node, outer: Givers, carries: Values, slices: Values, results: Values
    ) -> Givers:
        """Add a node for each carry and slice, and the ops from those to the `results`."""
        reader, starts = self._reader, [_unwrapped(argument, outer) for argument in op.arguments]
        givers, start_of = self._passed(op.body, starts, outer), dict(zip(op.body.inputs, starts, strict=True))
        for each in *carries, *slices:
            inner = reader.add(Node(Role.CARRY, node.scope, [each.label], [described(each)], shape_of(each)))
            self._feed(inner, [start_of[each]], outer)
            givers[each], self._outside[each] = inner, each
        self._ops(op.body.ops, results, givers, node.scope)
        for old, new in zip(carries, results, strict=False):
            if new in givers and new is not old:
                reader.connect(givers[new], givers[old], new, Link.NEXT)
        self._feed(node, dict.fromkeys(results), givers)
        return givers

    def _ops(
        self, ops: Sequence[DifferentialFunction], results: Iterable[SDVariable], givers: Givers, scope: Scope
    ) -> None:
        """Add those `ops` that `results` come from."""
        reader, needed = self._reader, _needed(ops, results)
        for op in ops:
            if needed.isdisjoint(op.results):
                continue
            if op.opName() == "check_shape" and op.arguments[0] in givers:
                givers[op.results[0]] = givers[op.arguments[0]]
                continue
            node = reader.op_node(op, reader.scopes.enter(scope, scope_in_body(op)))
            node.lines[1:] = [line.removeprefix(f"{op.scope}/") for line in node.lines[1:]]
            if control := _control_of(op, node.scope):
                self.open(op, control, node, givers)
            else:
                self._feed(node, op.arguments, givers)
            givers.update(dict.fromkeys(op.results, node))

    def _feed(self, node: Node, values: Iterable[SDVariable], givers: Givers, label: str = "") -> None:
        for value in values:
            if value in givers:
                edge = self._reader.connect(givers[value], node, self._outside.get(value, value))
                edge.lines[:0] = [label] if label else []
