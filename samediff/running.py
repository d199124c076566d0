"""The part of `SameDiff` that runs the graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

from samediff.core.dtypes import Array
from samediff.core.errors import ArgumentError
from samediff.core.variable import Variable
from samediff.ops.namespace import Namespace
from samediff.runtime.function import Function
from samediff.runtime.plan import Plan
from samediff.variable import SDVariable

Feed: TypeAlias = Mapping[Any, Any] | None
_PLANS_KEPT = 128


class Running(Namespace):
    """A feed maps placeholders, or their names, to anything that `np.asarray` takes."""

    def output(self, feed: Feed, *outputs: Any, training: bool = False) -> dict[str, Array]:
        """The values of the variables, by name. Only what they need is run."""
        names, results = self._run(feed, "output", outputs, training, self._outputs)
        return dict(zip(names, results, strict=True))

    def outputSingle(self, feed: Feed, output: SDVariable | str, training: bool = False) -> Array:
        """The value of one variable."""
        return self._run(feed, "output", (output,), training, self._outputs)[1][0]

    def outputAll(self, feed: Feed = None, training: bool = False) -> dict[str, Array]:
        """The value of every variable, inputs included."""
        return self.output(feed, *self.graph.variables, training=training)

    def function(
        self, inputs: Any, outputs: Any, updates: Mapping[Any, Any] | None = None, training: bool = False
    ) -> Function:
        """A callable from arrays for `inputs`, by position, to the values of `outputs`: the fastest way to run.

        A list of outputs gives a list. `updates={variable: value}` assigns stored variables after each call,
        all from the values before it.
        """
        graph = self.graph
        assigned = {graph.find(target): graph.find(value) for target, value in (updates or {}).items()}
        single = isinstance(outputs, (str, Variable))
        return Function(graph, graph.find_all([inputs]), graph.find_all([outputs]), assigned, training, single)

    def _outputs(self, request: Sequence[Any]) -> tuple[Any, Sequence[SDVariable]]:
        variables = self.graph.find_all(request)
        if not variables:
            raise ArgumentError("name at least one variable to compute")
        return [variable.label for variable in variables], variables

    def _run(
        self,
        feed: Feed,
        purpose: str,
        request: tuple[Any, ...],
        training: bool,
        resolve: Callable[[Any], tuple[Any, Sequence[SDVariable]]],
    ) -> tuple[Any, list[Array]]:
        """Run the variables that `resolve(request)` gives, and pass on the labels that it gives with them."""
        graph = self.graph
        if type(feed) is not dict:
            if feed is not None and not hasattr(feed, "keys"):
                raise ArgumentError(f"the feed comes first, as a dict of arrays or None; not {type(feed).__name__}")
            feed = {} if feed is None else dict(feed)
        key: Hashable = (purpose, training, request, *feed)
        try:
            changes, labels, plan = graph.plans[key]
        except (KeyError, TypeError):
            key = (purpose, training, _tuples(request), *feed)
            changes, labels, plan = graph.plans.get(key, (None, None, None))
        if changes != graph.changes:
            with graph.lock:
                # Names and the choice of loss may have changed, though most likely the plan has not.
                labels, outputs = resolve(request)
                plan = self._plan(tuple(map(graph.find, feed)), tuple(outputs), training)
                self._keep(key, (graph.changes, labels, plan))
        return labels, plan(feed.values())

    def _plan(self, fed: tuple[SDVariable, ...], outputs: tuple[SDVariable, ...], training: bool) -> Plan:
        key = (fed, outputs, training)
        plan = self.graph.plans.get(key) or Plan(self.graph, fed, outputs, {}, training)
        return self._keep(key, plan)  # type: ignore[no-any-return]

    def _keep(self, key: Hashable, value: Any) -> Any:
        plans = self.graph.plans
        plans.pop(key, None)
        plans[key] = value
        if len(plans) > _PLANS_KEPT:
            del plans[next(iter(plans))]
        return value

    def _in_double(
        self, inputs: Sequence[SDVariable], outputs: Sequence[SDVariable], training: bool
    ) -> Callable[..., list[Array]]:
        plan = Plan(self.graph, inputs, outputs, {}, training, in_double=True)
        return lambda *arrays: plan(arrays)


def _tuples(request: Any) -> Hashable:
    """A request with its lists made hashable."""
    if request is None or isinstance(request, (str, Variable)):
        return request
    if not isinstance(request, (Sequence, set, frozenset, Mapping, type({}.keys()), type({}.values()))):
        raise ArgumentError(f"expected variables, their names, or lists of them; not {type(request).__name__}")
    return tuple(map(_tuples, request))
