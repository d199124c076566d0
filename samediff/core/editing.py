"""Changing what a graph already holds: removing variables, altering ops, copying."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from samediff.core.body import ops_behind
from samediff.core.errors import GraphError, SameDiffError

if TYPE_CHECKING:
    from samediff.core.function import DifferentialFunction
    from samediff.core.graph import Graph
    from samediff.variable import SDVariable


def remove(graph: Graph, variables: Iterable[SDVariable]) -> None:
    """Delete the variables, the ops that made them, and all that depends on those."""
    with graph.lock:
        if graph.region:
            raise GraphError("variables cannot be removed from inside a body")
        doomed = set(variables)
        for op in ops_behind(graph.variables):
            if not doomed.isdisjoint(op.arguments) or not doomed.isdisjoint(op.results):
                doomed.update(op.results)
                del graph.ops[op.own_name]
                graph.names.release(op.own_name)
        for variable in doomed:
            graph.forget(variable)
        graph.marked_losses = [loss for loss in graph.marked_losses if loss not in doomed]
        graph.state_updates = {old: new for old, new in graph.state_updates.items() if new not in doomed}
        graph.edited()


@contextmanager
def altering(op: DifferentialFunction) -> Iterator[None]:
    """Let the block change `op`, then infer anew all that follows from it. On failure nothing has changed."""
    if not op.results:
        yield
        return
    graph = op.results[0].graph
    with graph.lock:
        graph.find_all(op.results)
        states = [(op, dict(vars(op)))]
        descriptors: dict[SDVariable, object] = {}
        try:
            yield
            if op in ops_behind(op.arguments):
                raise GraphError(f"{op.own_name!r} cannot read a value that depends on its own result")
            for later in ops_behind(graph.variables):
                if later.forward is op:
                    raise GraphError(
                        f"{op.own_name!r} cannot change while the graph holds its gradient from sd.gradients; "
                        f"first call sd.remove({later.results[0].label!r})"
                    )
                if later is op or any(argument in descriptors for argument in later.arguments):
                    states.append((later, dict(vars(later))))
                    _infer_again(later, descriptors)
        except BaseException:
            for changed, state in reversed(states):
                changed.__dict__ = state
            for variable, descriptor in descriptors.items():
                vars(variable)["descriptor"] = descriptor
            raise
        graph.edited()


def _infer_again(op: DifferentialFunction, former: dict[SDVariable, object]) -> None:
    """Update the results of `op`, noting in `former` the descriptors that this replaces."""
    op.reset()
    try:
        inferred = op.infer()
        if len(inferred) != len(op.results):
            raise GraphError("the number of its results would change")
    except SameDiffError as error:
        raise error.within(op.describe()) from None
    for result, descriptor in zip(op.results, inferred, strict=True):
        if descriptor != result.descriptor:
            former[result], result.descriptor = result.descriptor, descriptor


def copy_into(source: Graph, target: Graph) -> dict[SDVariable, SDVariable]:
    """Copy `source` into the empty graph `target`, sharing stored arrays. Returns each variable's twin."""
    twins: dict[SDVariable, SDVariable] = {}
    copies: dict[DifferentialFunction | None, DifferentialFunction] = {}
    for variable in source.variables:
        twin = twins[variable] = target.variable_type(target, variable.kind, variable.descriptor)
        twin.label, twin.cell = variable.label, variable.cell
    for op in source.ops.values():
        copy = copies[op] = target.ops[op.own_name] = op.detached(target, [twins[a] for a in op.arguments])
        copy.results = [twins[result] for result in op.results]
        copy.forward = copies.get(op.forward, op.forward)
        for result in copy.results:
            result.creator = copy
    target.variables = dict.fromkeys(twins.values())
    target.by_name = {twin.label: twin for twin in twins.values()}
    target.marked_losses = [twins[loss] for loss in source.marked_losses]
    target.state_updates = {twins[old]: twins[new] for old, new in source.state_updates.items()}
    target.measured_sizes = {atom: twins[v] for atom, v in source.measured_sizes.items() if v in twins}
    target.twins.update(twins.items())
    target.lock, target.randomness = source.lock, source.randomness
    target.serial, target.streams = source.serial, source.streams
    return twins
