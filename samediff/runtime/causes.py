"""Logs each new plan with the reason why no earlier one would do."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from samediff.core.source import caller
from samediff.core.text import listed

if TYPE_CHECKING:
    from samediff.runtime.plan import Plan
    from samediff.variable import SDVariable

_log = logging.getLogger("samediff.compiler")
_KEPT = 256


def log_cause(plan: Plan) -> None:
    """Note what the plan is for, and say at level INFO how that differs from the last one with its results."""
    graph, purpose = plan.graph, _purpose(plan)
    fed = [variable.label for variable in plan.fed]
    earlier = graph.planned.pop(purpose, None)
    graph.planned[purpose] = graph.edits, fed, plan.training
    if len(graph.planned) > _KEPT:
        del graph.planned[next(iter(graph.planned))]
    if earlier is None:
        cause = "this is the first request for that"
    elif earlier[0] != graph.edits:
        cause = f"the graph was changed at {graph.last_edit}"
    elif earlier[1] != fed:
        cause = f"the last plan for that was fed {earlier[1]}, and this is fed {fed}"
    elif earlier[2] != plan.training:
        cause = f"training is now {plan.training}"
    else:
        cause = "it is wanted by a new function, config or loss, or the last plan has left the cache"
    _log.info("planning %s on %s at %s, because %s", purpose, graph.owner.backend, caller(), cause)


def _purpose(plan: Plan) -> str:
    if plan.updated:
        return f"an update of {_names([each for each in plan.updated if each in plan.graph.variables] or plan.updated)}"
    named = [each for each in plan.results if not each.region]
    unnamed = len(plan.results) - len(named)
    return " and ".join([_names(named)] * bool(named) + [f"{unnamed} gradients or scores"] * bool(unnamed))


def _names(variables: Sequence[SDVariable]) -> str:
    return listed([each.label for each in variables], 6)
