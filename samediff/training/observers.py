"""The listeners and evaluations of one operation, as the loop calls them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeAlias

from samediff.core.dtypes import Array
from samediff.core.errors import ArgumentError
from samediff.core.variable import flattened
from samediff.training.config import Watched
from samediff.training.history import EvaluationRecord
from samediff.training.listeners import At, Listener, ListenerResponse, Operation

if TYPE_CHECKING:
    from samediff.samediff import SameDiff
    from samediff.training.trainer import Trainer
    from samediff.variable import SDVariable

_OP_HOOKS = ("preOpExecution", "opExecution")
_STEP_HOOKS = ("iterationStart", "preUpdate", "iterationDone", *_OP_HOOKS)
_HOOKS = (*_STEP_HOOKS, "epochStart", "epochEnd", "validationDone")
_ANSWERS = (ListenerResponse, str)


Operands: TypeAlias = tuple[list["SDVariable"], tuple[Any, ...]]  # labels, output and any mask, with the evaluations


def operands(trainer: Trainer, watched: Watched) -> Operands:
    """The variables that an entry of the config means."""
    find, (_, labels, _, masks) = trainer.find, trainer.mappings()
    if isinstance(watched.labels, str):
        return [find(watched.labels), find(watched.output)], watched.evaluations
    index = watched.labels
    if index >= len(labels):
        raise ArgumentError(f"dataSetLabelMapping has no label {index}; name the placeholder instead")
    return [labels[index], find(watched.output), *masks[index : index + 1]], watched.evaluations


# Who hears the ops of the run in hand, and where that stands. Empty for nobody; None for the graph's own listeners.
AUDIENCE: ContextVar[tuple[Observers, At] | tuple[()] | None] = ContextVar("audience", default=None)


@contextmanager
def heard_by(audience: tuple[Observers, At] | tuple[()]) -> Iterator[None]:
    """Have the per-op hooks of these observers, or of none, hear the runs in the block."""
    token = AUDIENCE.set(audience)
    try:
        yield
    finally:
        AUDIENCE.reset(token)


def steppers(sd: SameDiff, listeners: Sequence[Listener]) -> list[Listener]:
    """The listeners for which every run must go op by op."""

    def needs_steps(listener: Listener) -> bool:
        if any(Observers.overridden([listener], name) for name in _OP_HOOKS):
            return True
        required = listener.requiredVariables(sd) if listener.isActive(Operation.INFERENCE) else None
        return bool(required and list(flattened([required.requiredVariables(Operation.INFERENCE)])))

    return list(filter(needs_steps, listeners))


class Observers:
    """Knows which hooks are in use, so that the loop can leave out the work for the others."""

    def __init__(
        self, sd: SameDiff, listeners: Sequence[Listener], operation: Operation, watched: Sequence[Operands] = ()
    ) -> None:
        self.sd, self._operation, self._watched = sd, operation, watched
        self._listeners = [listener for listener in listeners if listener.isActive(operation)]
        self._required = [(listener, self._required_by(listener)) for listener in self._listeners]
        self._evaluations: list[list[Any]] = []
        self.hooks = {name: self.overridden(self._listeners, name) for name in _HOOKS}
        self.each_step = any(self.hooks[name] for name in _STEP_HOOKS) or bool(self.wanted(listeners))

    @staticmethod
    def overridden(listeners: Sequence[Listener], name: str) -> list[Callable[..., Any]]:
        """The listeners' hooks of that name that do anything."""
        hooks = (getattr(listener, name) for listener in listeners)
        return [hook for hook in hooks if getattr(hook, "__func__", None) is not getattr(Listener, name)]

    def _required_by(self, listener: Listener) -> list[SDVariable]:
        required = listener.requiredVariables(self.sd) if listener.isActive(self._operation) else None
        return self.sd.graph.find_all([required.requiredVariables(self._operation)]) if required else []

    def wanted(self, listeners: Sequence[Listener]) -> tuple[SDVariable, ...]:
        """The variables whose values those listeners and the evaluations need from each batch."""
        lists = [*map(self._required_by, listeners), *(operands for operands, _ in self._watched)]
        return tuple(dict.fromkeys(variable for variables in lists for variable in variables))

    @contextmanager
    def operation(self) -> Iterator[None]:
        """Tell each listener of the start, and of the end however that comes."""
        with ExitStack() as stack:
            if any(self.hooks[name] for name in _OP_HOOKS):
                self.sd.graph.step_through(1)
                stack.callback(self.sd.graph.step_through, -1)
            for listener in self._listeners:
                listener.operationStart(self.sd, self._operation)
                stack.callback(listener.operationEnd, self.sd, self._operation)
            yield

    def tell(self, name: str, *arguments: Any) -> bool:
        """Call every hook of that name. Returns whether any said to stop."""
        answers = [hook(self.sd, *arguments) for hook in self.hooks[name]]
        return any(ListenerResponse.of(a) is ListenerResponse.STOP for a in answers if isinstance(a, _ANSWERS))

    def begin(self) -> None:
        """Start the evaluations of an epoch."""
        self._evaluations = [[each.newInstance() for each in models] for _, models in self._watched]

    def show(self, at: At, feed: dict[Any, Any], values: dict[SDVariable, Array]) -> None:
        """Hand out the wanted values of one batch."""
        for (operands, _), evaluations in zip(self._watched, self._evaluations, strict=True):
            for evaluation in evaluations:
                evaluation.eval(*(values[operand] for operand in operands))
        for listener, variables in self._required:
            for variable in variables:
                listener.activationAvailable(self.sd, at, feed, variable.creator, variable.label, values[variable])

    def record(self) -> EvaluationRecord:
        """The evaluations since `begin`."""
        found: dict[str, list[Any]] = {}
        for (operands, _), evaluations in zip(self._watched, self._evaluations, strict=True):
            found.setdefault(operands[1].label, []).extend(evaluations)
        return EvaluationRecord(found)
