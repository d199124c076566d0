"""Runs a plan op by op, for the listeners that want to hear of each."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from samediff.core.body import ops_behind
from samediff.core.dtypes import Array
from samediff.core.errors import UnknownNameError
from samediff.core.memory import stored_copy
from samediff.core.randomness import KEY_STEP
from samediff.core.sizes import Atom
from samediff.debugging.stepping import Stepper, Value, Visit
from samediff.runtime.executor import Executor
from samediff.runtime.plan import Plan
from samediff.training.listeners import At, OpContext, Operation
from samediff.training.observers import AUDIENCE, Observers, heard_by


class ListenedExecutable(Executor):
    """Takes the place of the backend while any listener has a per-op hook."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._state, self._unheard = plan, plan.state, Executor(plan.program)
        self._has_ops = any(op.source for op in ops_behind(plan.results))

    def stages(self) -> Mapping[str, Callable[[], str]]:
        """Those of the backend."""
        return self._plan.compiled().stages()

    def run(self, arrays: Sequence[Array], sizes: Mapping[Atom, int]) -> list[Array]:
        """A hook may have kept hold of a weight, so updates go into new arrays."""
        keys = self._state - len(self._plan.updated)
        fresh = list(map(stored_copy, arrays[keys : self._state]))
        results = super().run([*arrays[:keys], *fresh, *arrays[self._state :]], sizes)
        for variable, array in zip(self._plan.updated, fresh, strict=True):
            assert variable.cell
            variable.cell.array = array
        return results

    def evaluate(self, arrays: Sequence[Any], sizes: dict[Atom, int]) -> list[Any]:
        """As the executor's, with the hooks called around each op."""
        plan, sd = self._plan, self._plan.graph.owner
        given, key = plan.by_variable(arrays)
        audience, alone = AUDIENCE.get(), False
        if audience is None and self._has_ops:
            operation = Operation.TRAINING if plan.training else Operation.INFERENCE
            counters = sd._trainer.counters if sd._trainer else None
            at = At(*(int(counters.epoch), int(counters.iteration)) if counters else (0, 0), operation)
            audience, alone = (Observers(sd, sd._steppers, operation), at), True
        if not audience or audience[0].sd is not sd:
            return self._unheard.evaluate(arrays, sizes)
        observers, at = audience
        batch = {variable.label: np.array(given[variable]) for variable in plan.fed}
        wanted = observers.wanted(sd._steppers) if alone and at.operation() is Operation.INFERENCE else ()
        for variable in (*wanted, *(x for op in ops_behind(wanted, given) for x in op.arguments)):
            if variable.isPlaceHolder() and not variable.cell and variable not in given:
                raise UnknownNameError(f"a listener's variables need a value for {variable.label!r}; feed it")
        # A hook may run the graph itself.
        with heard_by(()), observers.operation() if alone else nullcontext():
            values = _Announcer(key, plan.training, observers, at, batch).evaluate(
                [*plan.results, *wanted], given, sizes
            )
            if wanted:
                shown = (np.array(each.array) for each in values[len(plan.results) :])
                observers.show(at, batch, dict(zip(wanted, shown, strict=True)))
        following = [key + np.uint64(KEY_STEP)] * (plan.state - len(plan.updated))
        return following + [each.array for each in values[: len(plan.results)]]


class _Announcer(Stepper):
    def __init__(self, key: Array, training: bool, observers: Observers, at: At, batch: dict[str, Array]) -> None:
        super().__init__(key, training)
        self._observers, self._at, self._batch = observers, at, batch
        self._contexts: list[OpContext] = []

    def before(self, visit: Visit) -> None:
        self._contexts.append(OpContext([_copy(each) for each in visit.inputs], visit.iterations))
        self._observers.tell("preOpExecution", self._at, visit.op, self._contexts[-1])

    def after(self, visit: Visit, results: Sequence[Value]) -> None:
        outputs = [_copy(each) for each in results]
        self._observers.tell("opExecution", self._at, self._batch, visit.op, self._contexts.pop(), outputs)


def _copy(value: Value) -> Array:
    # A listener may keep it, and it may be a weight that this very run is to write over.
    return np.array(value.array)
