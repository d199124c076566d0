"""What `sd.function` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from samediff.core.errors import DataTypeError, GraphError, ShapeError
from samediff.core.graph import Graph
from samediff.runtime.plan import Plan

if TYPE_CHECKING:
    from samediff.variable import SDVariable


class Function:
    """A positional callable over part of a graph. It follows later changes to the graph and its values."""

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[SDVariable],
        outputs: Sequence[SDVariable],
        updates: Mapping[SDVariable, SDVariable],
        training: bool,
        single: bool,
    ) -> None:
        self._graph, self._inputs, self._outputs, self._updates = graph, inputs, outputs, updates
        self._training, self._single = training, single
        self._plan: Plan | None = None
        self._check()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_plan": None}

    def _check(self) -> None:
        self._graph.find_all([self._inputs, self._outputs, self._updates, self._updates.values()])
        for target, value in self._updates.items():
            if not target.cell or target.isPlaceHolder():
                raise GraphError(f"{target.label!r} cannot be updated: it is not a stored value")
            target.require_unpinned()
            if value.descriptor != target.descriptor:
                error = ShapeError if value.getShape() != target.getShape() else DataTypeError
                raise error(f"the update {value.describe()} does not fit {target.describe()}")

    def plan(self) -> Plan:
        """The current plan."""
        with self._graph.lock:
            if self._plan is None or self._plan.edits != self._graph.edits:
                self._check()
                self._plan = Plan(self._graph, self._inputs, self._outputs, self._updates, self._training)
            return self._plan

    def __call__(self, *arrays: Any) -> Any:
        plan = self._plan
        if plan is None or plan.edits != self._graph.edits:
            plan = self.plan()
        # By name, the call takes half as long.
        return plan.__call__(arrays)[0] if self._single else plan.__call__(arrays)

    def explain(self, stage: str = "program") -> str:
        """One stage of the compiler as text: `"program"`, and on `cpu` also `"loops"`, `"llvm"` or `"assembly"`."""
        return self.plan().explain(stage)
