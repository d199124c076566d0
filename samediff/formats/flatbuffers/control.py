"""Java's frames and tensor arrays, put in the form from which the importers recover loops, branches and lists."""

from __future__ import annotations

from collections import defaultdict

from samediff.core.errors import FormatError
from samediff.formats.flatbuffers.reading import Model
from samediff.formats.importing.frames import KINDS, structured
from samediff.formats.importing.source import SourceGraph, SourceNode

_COMMON_NAMES = {
    "enter": "Enter",
    "merge": "Merge",
    "switch": "Switch",
    "next_iteration": "NextIteration",
    "exit": "Exit",
    "loop_cond": "LoopCond",
    "identity": "Identity",
    # Those of the oldest release.
    "tensorarrayv3": "create_list",
    "tensorarrayscatterv3": "scatter_list",
    "tensorarraygatherv3": "gather_list",
    "tensorarrayreadv3": "read_list",
    "tensorarrayconcatv3": "stack_list",
    "tensorarraysizev3": "size_list",
    "tensorarraywritev3": "write_list",
}
_PASSING = KINDS | {"Identity"}
_WRITES = {"write_list": 3, "scatter_list": 3}  # with the position of the flow
_LIST_OPS = {**_WRITES, "gather_list": 2, "read_list": 2, "stack_list": 1, "size_list": 1}


def graph_of(model: Model) -> SourceGraph:
    """The model with `While` and `If` nodes. Every tensor outside those is among its outputs, so that it is kept."""
    for node in model.nodes:
        if node.kind in ("If", "While"):  # kinds that only the recovery may give
            node.refusal = "without its bodies"
        node.kind = _COMMON_NAMES.get(node.kind, node.kind)
        if node.kind == "Enter":
            node.attributes["frame_name"] = node.attributes.get("frameName", "while")
        if node.kind in _PASSING | _LIST_OPS.keys() | {"create_list"} and not any(node.outputs[:1]):
            raise FormatError(f"the {node.describe()} has no result")
    _drop_counters(model)
    lists = _Lists(model).threaded()
    parameters = [each.name for each in model.inputs]
    nodes = structured(SourceGraph(parameters, model.stored, model.nodes, [])).nodes
    kept = [name for node in nodes for name in node.outputs if name and name not in lists]
    return SourceGraph(parameters, model.stored, nodes, [*model.stored, *kept])


def _drop_counters(model: Model) -> None:
    """The latest release gives each loop a variable, a merge that is its own input and a sum, which nothing uses."""
    merges = [node for node in model.nodes if node.kind == "Merge" and node.outputs[0] in node.inputs]
    counts = {node.outputs[0] for node in merges}
    model.nodes = [node for node in model.nodes if counts.isdisjoint(node.inputs)]
    read = {name for node in model.nodes for name in node.inputs}
    for name in {name for node in merges for name in node.inputs} - read:
        model.stored.pop(name, None)


class _Lists:
    """Java's ops change an array through its handle, and their flows only order them.

    Here a flow is the contents after a write, and each op takes the contents in place of the handle: those of its
    flow if that comes from the same array, and else the latest in the order in which the ops were added.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._passers: defaultdict[str, list[SourceNode]] = defaultdict(list)
        for node in model.nodes:
            if node.kind in _PASSING:
                for name in node.inputs[: 2 if node.kind == "Merge" else 1]:
                    self._passers[name].append(node)
        arrays = [node for node in model.nodes if node.kind == "create_list"]
        self._handles = self._spread({node.outputs[0]: node for node in arrays})
        flows = {name: node for node in arrays for name in node.outputs[1:]}
        self._flows = self._spread(flows | {n.outputs[0]: self._array(n) for n in model.nodes if n.kind in _WRITES})

    def _spread(self, arrays: dict[str, SourceNode]) -> dict[str, SourceNode]:
        """Some values with the array that each belongs to, and all the values that they are passed on as."""
        waiting = list(arrays)
        while waiting:
            name = waiting.pop()
            for passed in [each for node in self._passers[name] for each in node.outputs if each not in arrays]:
                arrays[passed] = arrays[name]
                waiting.append(passed)
        return arrays

    def _array(self, node: SourceNode) -> SourceNode:
        if len(node.inputs) < _LIST_OPS[node.kind] or node.inputs[0] not in self._handles:
            raise FormatError(f"the {node.describe()} lacks its tensor array or another input")
        return self._handles[node.inputs[0]]

    def _carried(self, node: SourceNode) -> SourceNode | None:
        """The array whose flow a node passes on, or brings into a loop."""
        after = [each.outputs[0] for each in self._passers[node.outputs[0]] if each.kind == "Merge"]
        names = [node.outputs[0], *(after if node.kind == "Enter" else ())]
        return next((self._flows[name] for name in names if name in self._flows), None)

    def threaded(self) -> set[str]:
        """Rewrite the nodes, and return the names of the values that are lists."""
        latest = {array: array.outputs[0] for array in self._handles.values()}
        exits: defaultdict[SourceNode, list[str]] = defaultdict(list)  # of the open loops that carry an array
        for node in self._model.nodes:
            if node.kind in _LIST_OPS:
                array, place = self._array(node), _LIST_OPS[node.kind]
                own = [name for name in node.inputs[place:] if self._flows.get(name) is array]
                node.inputs = [own[0] if own else latest[array], *node.inputs[1:place]]
                if node.kind in _WRITES:
                    array.attributes.setdefault("element", self._model.dtypes[node.inputs[2]])
                    latest[array] = node.outputs[0]
            elif node.kind in _PASSING and (carried := self._carried(node)):
                leaving = [each for each in self._passers[node.outputs[0]] if each.kind == "Exit"]
                if node.kind == "Enter" and node.inputs and node.inputs[0] not in self._flows:
                    node.inputs = [latest[carried]]
                elif node.kind == "Switch" and leaving:
                    latest[carried] = node.outputs[-1]
                    exits[carried].append(leaving[0].outputs[0])
                elif node.kind == "NextIteration" and exits[carried]:
                    latest[carried] = exits[carried].pop()
                elif node.kind == "Merge":
                    latest[carried] = node.outputs[0]
        return {*self._handles, *self._flows}
