"""Turns finished scopes into ONNX's messages: drops the steps that nothing reads, and names the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import onnx
from onnx import helper, numpy_helper

from samediff.core.dtypes import DataType
from samediff.core.sizes import Dim, Shape, substitute, symbol, unknowns
from samediff.formats.onnx.exporting.writer import Scope, Step, Value
from samediff.ops.primitives.sources import Literal


def element_type(dtype: DataType) -> int:
    """ONNX's number for a dtype."""
    return helper.np_dtype_to_tensor_dtype(dtype.numpy)


def _inner(step: Step) -> Iterator[Scope]:
    return (each for each in step.attributes.values() if isinstance(each, Scope))


def prune(scope: Scope) -> set[Value]:
    """Drop the steps that the outputs do not need, and give all the values that the scope reads.

    What only a rare branch needs moves into it, so that it does not cost every run.
    """
    live = {value for value, _ in scope.outputs}
    rarely: dict[Value, set[Scope]] = {}
    kept = []
    for step in reversed(scope.steps):
        readers = set[Scope]().union(*(rarely.get(each, ()) for each in step.outputs))
        home = readers.pop() if len(readers) == 1 and live.isdisjoint(step.outputs) else None
        if not home and not readers and live.isdisjoint(step.outputs):
            continue
        (home.steps.insert(0, step) if home else kept.append(step))
        for inner, read in [(None, step.inputs), *((each, prune(each)) for each in _inner(step))]:
            target = home or (inner if inner and inner.rare else None)
            for value in read:
                (rarely.setdefault(value, set()).add(target) if target else live.add(value))
    scope.steps = kept[::-1]
    return live | rarely.keys()


class Naming:
    """Writes scopes, with a name for each value and node that is unique in the whole model."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._used = set(reserved)
        self._counts: Counter[str] = Counter()

    def _fresh(self, stem: str) -> str:
        name = stem
        while name in self._used:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._used.add(name)
        return name

    def graph(self, scope: Scope, name: str, top: bool = False) -> onnx.GraphProto:
        """The graph, without its initializers."""
        for value, _ in scope.inputs:
            value.name = value.name or self._fresh(f"{name}/input")
        if not top:
            own_outputs(scope, [""] * len(scope.outputs))
        nodes = [self._node(step) for step in scope.steps]
        inputs, outputs = ([_described(*each, top) for each in side] for side in (scope.inputs, scope.outputs))
        return helper.make_graph(nodes, name, inputs, outputs)

    def _node(self, step: Step) -> onnx.NodeProto:
        name = self._fresh(step.label)
        for number, value in enumerate(step.outputs):
            value.name = value.name or (self._fresh(f"{name}:{number}") if number else name)
        attributes = {key: self._attribute(value, f"{name}/{key}") for key, value in step.attributes.items()}
        inputs = [each.name if each else "" for each in step.inputs]
        return helper.make_node(step.op, inputs, [each.name for each in step.outputs], name, **attributes)

    def _attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, Scope):
            return self.graph(value, name)
        if isinstance(value, Literal):
            return numpy_helper.from_array(value.compute())
        return element_type(value) if isinstance(value, DataType) else value


def own_outputs(scope: Scope, names: Iterable[str]) -> None:
    """Make each output a value of its own from one of the scope's steps, as ONNX wants, with the name given."""
    free = {value for step in scope.steps for value in step.outputs if step.op != "Constant" and not value.name}
    for position, ((value, shape), name) in enumerate(zip(scope.outputs, names, strict=True)):
        if name and value.name == name:
            continue
        if value not in free:
            scope.steps.append(Step("Identity", [value], {}, "Identity", [Value(value.dtype)]))
            value = scope.steps[-1].outputs[0]
        free.discard(value)
        value.name, scope.outputs[position] = name, (value, shape)


def _described(value: Value, shape: Shape, top: bool) -> onnx.ValueInfoProto:
    # Runtimes take equal names for equal sizes, but within a body a size may change from step to step.
    sizes = [size if isinstance(size, int) else _size_name(size) if top else None for size in shape]
    return helper.make_tensor_value_info(value.name, element_type(value.dtype), sizes)


def _size_name(size: Dim) -> str:
    return str(substitute(size, {atom: symbol("unknown_", atom.serial) for atom in unknowns(size) if atom.serial}))
