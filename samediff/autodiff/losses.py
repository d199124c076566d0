"""Which variables are the loss."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from samediff.core.body import ops_behind
from samediff.core.errors import GraphError
from samediff.core.graph import Graph
from samediff.core.text import listed

if TYPE_CHECKING:
    from samediff.variable import SDVariable

_ADVICE = "choose with markAsLoss or setLossVariables"


def choose_losses(graph: Graph) -> list[SDVariable]:
    """The marked variables; else the only `sd.loss` result; else the only float result that nothing uses."""
    if graph.marked_losses:
        return list(graph.marked_losses)
    # Gradients that `sd.gradients` left in the graph count only where the model goes on to use them.
    ops = ops_behind(result for op in graph.ops.values() if not op.forward for result in op.results)
    used = {argument for op in ops for argument in op.arguments}
    unused = [v for op in ops if not op.forward for v in op.results if v not in used and v.dataType().is_float]
    losses = [op.results[0] for op in ops if op.is_loss]
    if len(losses) == 1 and losses[0] in used:
        raise GraphError(
            f"the loss {losses[0].label!r} feeds other ops, so the objective is unclear; "
            f"the candidates are {_listed([*losses, *unused])}: {_ADVICE}"
        )
    candidates = losses or unused
    if not candidates:
        raise GraphError(f"the graph has no float result that could be the loss; {_ADVICE}")
    if len(candidates) > 1:
        candidates += [] if used.isdisjoint(losses) else [each for each in unused if each not in losses]
        raise GraphError(f"several variables could be the loss: {_listed(candidates)}; {_ADVICE}")
    return candidates


def _listed(variables: Sequence[SDVariable]) -> str:
    return listed([each.label for each in variables], 20)
