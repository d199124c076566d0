"""Which flow of a tensor array is the latest, as the bodies of loops and branches open and close.

A body runs once to add its ops, but many times or never when the graph runs. So the flow that Python saw last is
the latest only where the graph is sure to agree. Everywhere else, asking for it is an error.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from samediff.core.body import Region
from samediff.core.errors import GraphError
from samediff.core.graph import Graph
from samediff.core.source import caller

if TYPE_CHECKING:
    from samediff.variable import SDVariable


class NoFlow(enum.Enum):
    """Why no variable stands for the latest contents."""

    EMPTY = enum.auto()
    LEFT_IN_BODY = enum.auto()


Latest: TypeAlias = "SDVariable | NoFlow"
_TRACING: dict[Region, Passage] = {}


class History:
    """The flows of one tensor array, and the latest of them in each body that is being traced."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.stacked: set[SDVariable] = set()  # the flows whose value is the contents
        self._latest: dict[Region | None, Latest] = {None: NoFlow.EMPTY, graph.region: NoFlow.EMPTY}
        self._written_in: list[Region] = []  # the bodies around the last write, innermost first

    def latest(self, relied_on: bool = True) -> Latest:
        """The latest flow. In a loop that carries it, that is the carry."""
        self._settle()
        entered: list[Region] = []
        region = self.graph.region
        while region and region not in self._latest:
            entered.append(region)
            region = region.parent
        flow = self._latest[region]
        for region in reversed(entered):
            if region in _TRACING:
                flow = _TRACING[region].inside(self, flow, relied_on)
        return flow

    def advance(self, flow: Latest) -> None:
        """Make `flow` the latest."""
        self._settle()
        self._latest[self.graph.region], self._written_in = flow, self.graph.open_regions()
        for region in self._written_in:
            if region in _TRACING:
                _TRACING[region].written.setdefault(self, {})

    def leave(self) -> Latest:
        """The latest flow at the end of the innermost body, whose `Passage` now answers for its writes."""
        flow = self.latest(relied_on=False)
        self._latest.pop(self.graph.region, None)
        self._written_in = []
        return flow

    def _settle(self) -> None:
        """Notice a write in a body that has closed with no `Passage` to bring it out."""
        if self._written_in and not self._written_in[0].open:
            self._written_in = [region for region in self._written_in if region.open]
            self._latest[next(iter(self._written_in), None)] = NoFlow.LEFT_IN_BODY


class Passage:
    """Takes the flows of tensor arrays into the bodies of one loop, map or branch, and out as its results."""

    def __init__(self, graph: Graph, first: Sequence[SDVariable] = (), repeats: bool = False) -> None:
        self._graph, self._first, self._repeats = graph, first, repeats
        self._carries: Sequence[SDVariable] = ()
        self._carried_at: dict[History, int | None] = {}  # for the arrays used without a flow
        self._given: list[Sequence[Any]] = []  # the results of each body
        self._astray: set[History] = set()  # the arrays written where there are no results, as in a condition
        self.written: dict[History, dict[int, Latest]] = {}  # each array's last flow, by the number of the body

    @contextmanager
    def body(self, carries: Sequence[SDVariable] = ()) -> Iterator[list[Any]]:
        """Surrounds the user's function. The block adds the values that become the op's results to the list."""
        region, self._carries = self._graph.region, carries
        assert region
        given: list[Any] = []
        _TRACING[region] = self
        try:
            yield given
            for history, last in self.written.items():
                last[len(self._given)] = history.leave()
            self._given.append(given)
            self._astray.update(() if given else self.written)
        finally:
            del _TRACING[region]

    def inside(self, history: History, outer: Latest, relied_on: bool) -> Latest:
        """What stands, as a body begins, for the flow that is the latest outside."""
        positions = [k for k, start in enumerate(self._first) if start is outer]
        position = positions[0] if len(positions) == 1 else None
        if relied_on and self._repeats:
            self._carried_at[history] = position
        if position is None:
            return outer
        if outer in history.stacked:
            history.stacked.add(self._carries[position])
        return self._carries[position]

    def finish(self, results: Sequence[SDVariable]) -> None:
        """Make the result that holds an array's last flow, whichever way the op runs, its latest."""
        for history, last in self.written.items():
            before = history.latest(relied_on=False)
            ends = [(given, last.get(number, before)) for number, given in enumerate(self._given) if given]
            positions = range(0 if history in self._astray else len(results))
            holding = [k for k in positions if all(given[k] is flow for given, flow in ends)]
            if history in self._carried_at and self._carried_at[history] not in holding:
                raise GraphError(
                    f"the loop at {caller()} writes a tensor array and uses it without a flow; give tensorArray its "
                    "size and elementShape, make getVar() one of the carries, and return the last write in its place"
                )
            position = self._carried_at.get(history, holding[0] if len(holding) == 1 else None)
            if position is None or not all(flow in history.stacked for _, flow in ends):
                history.advance(NoFlow.LEFT_IN_BODY)
            else:
                history.stacked.add(results[position])
                history.advance(results[position])
