"""A subgraph with a gradient that the user wrote."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from samediff.core.body import Body
from samediff.ops.composite import Subgraph
from samediff.ops.control.bodies import Grads, Variables, share_captures
from samediff.ops.primitives.movement import full_like

if TYPE_CHECKING:
    from samediff.samediff import SameDiff
    from samediff.variable import SDVariable


class CustomGradient(Subgraph):
    """A subgraph whose gradient for its first inputs is a second body of (inputs, results, gradients)."""

    def __init__(self, sameDiff: SameDiff, inputs: Variables, body: Body, rule: Body) -> None:
        super().__init__(sameDiff, "custom_gradient", body, inputs + share_captures(body, rule))
        self._rule, self._count = rule, len(inputs)

    def pull_back(
        self, grads: Grads, results: Sequence[SDVariable], inputs: Sequence[SDVariable], wanted: Sequence[bool]
    ) -> Grads:
        count = self._count
        filled = [full_like(result, 0) if grad is None else grad for grad, result in zip(grads, results, strict=True)]
        own = self._rule.inline(self.sameDiff.graph, [*inputs[:count], *results, *filled, *inputs[count:]])
        # Outer variables that the subgraph happens to read keep their true gradients.
        outer = super().pull_back(grads, results, inputs, [False] * count + list(wanted[count:]))
        return [*own, *outer[count:]]
