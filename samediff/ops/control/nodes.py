"""The three ops behind all control flow, and their gradients: a loop's is a loop, and a branch's a branch."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from samediff.core.body import Body
from samediff.core.dtypes import DataType
from samediff.core.errors import GraphError
from samediff.core.function import DifferentialFunction
from samediff.core.graph import Graph
from samediff.core.shapes import LongShapeDescriptor
from samediff.core.sizes import Dim, maximum
from samediff.ops.composite import Subgraph
from samediff.ops.primitives.elementwise import CEIL, SQRT, cast
from samediff.ops.primitives.movement import Concat, full, full_like, narrow, reshape
from samediff.ops.primitives.sources import measure

if TYPE_CHECKING:
    from samediff.samediff import SameDiff
    from samediff.variable import SDVariable

Variables: TypeAlias = "list[SDVariable]"
Grads: TypeAlias = "Sequence[SDVariable | None]"
# (carries, slices, shared) -> (new carries, outputs)
Step: TypeAlias = "Callable[[Variables, Variables, Variables], tuple[Sequence[SDVariable], Sequence[SDVariable]]]"


def descriptors(variables: Sequence[SDVariable]) -> list[LongShapeDescriptor]:
    """The shapes and dtypes alone. A parameter traced from one stands for no value in particular."""
    return [variable.descriptor for variable in variables]


def share_captures(*bodies: Body) -> Variables:
    """Give the bodies one list of captures, which holds those of each."""
    captures = list(dict.fromkeys(variable for body in bodies for variable in body.captures))
    for body in bodies:
        body.captures, body.inputs = captures, body.parameters + captures
    return captures


class Scan(DifferentialFunction):
    """Runs `body` on each slice of some sequences, passing carries from step to step.

    The inputs are the first carries, the sequences, and values that every step shares. The results are the last
    carries, the stacked outputs, and the stacked carries that the steps began with. Those last are what the
    gradient needs, and cost nothing unless it is taken. `mapped` says that the steps may all run at once.
    """

    def __init__(
        self,
        sameDiff: SameDiff,
        arguments: Variables,
        body: Body,
        counts: tuple[int, int],
        length: Dim,
        reverse: bool,
        mapped: bool,
    ) -> None:
        super().__init__(sameDiff, arguments)
        self.body, self.length, self.reverse, self.mapped = body, length, reverse, mapped
        self.carries, self.sequences = counts

    def opName(self) -> str:
        return "scan"

    def infer(self) -> list[LongShapeDescriptor]:
        self.requirements = self.body.requirements
        each = descriptors(self.body.results)
        return each[: self.carries] + [LongShapeDescriptor((self.length, *s), t) for s, t in each[self.carries :]]

    def backward(self, grads: Grads, wanted: Sequence[bool]) -> Grads:
        graph, body, split = self.sameDiff.graph, self.body, self.carries + self.sequences
        flowing = list(itertools.compress(itertools.count(), self._flowing(grads, wanted)))
        carried = [k for k in flowing if k < self.carries]
        sliced = [k for k in flowing if self.carries <= k < split]
        summed = [k for k in flowing if k >= split]
        seeds = {j: grad for j, grad in enumerate(grads) if grad is not None and j >= self.carries}

        def step(carries: Variables, slices: Variables, shared: Variables) -> tuple[Variables, Variables]:
            inputs = slices[:split] + shared
            results = body.inline(graph, inputs)
            incoming = carries[: len(carried)] + slices[split:]
            found = self.sameDiff._pull_back(
                [results[j] for j in (*carried, *seeds)], incoming, [inputs[k] for k in flowing]
            )
            local = {k: found[inputs[k]] if inputs[k] in found else full_like(inputs[k], 0) for k in flowing}
            totals = [total + local[k] for total, k in zip(carries[len(carried) :], summed, strict=True)]
            return [local[k] for k in carried] + totals, [local[k] for k in sliced]

        if not flowing:
            return [None] * len(wanted)
        given = {k: grad for k, grad in enumerate(grads[: self.carries]) if grad is not None}
        finals, stacked = scan(
            graph,
            step,
            [given[k] if k in given else full_like(self.arguments[k], 0) for k in carried + summed],
            [*self.results[len(self.results) - self.carries :], *self.arguments[self.carries : split], *seeds.values()],
            list(self.arguments[split:]),
            self.length,
            reverse=not self.reverse,
            mapped=self.mapped,
        )
        found = dict(zip(carried + summed + sliced, finals + stacked, strict=True))
        return [found.get(k) for k in range(len(wanted))]

    def _flowing(self, grads: Grads, wanted: Sequence[bool]) -> list[bool]:
        """For each input of the body, whether it lies on a path from a wanted input to a result with a gradient."""
        body = self.body
        # A path runs through ops, and from a new carry back to the next step's parameter.
        links = [(op.arguments, op.results) for op in body.ops]
        links += [([new], [old]) for old, new in zip(body.inputs[: self.carries], body.results, strict=False)]
        forwards = _closure(set(itertools.compress(body.inputs, wanted)), links)
        seeded = {result for result, grad in zip(body.results, grads, strict=True) if grad is not None}
        # With no steps at all, a carry's gradient passes straight through.
        seeded.update(old for old, grad in zip(body.inputs[: self.carries], grads, strict=False) if grad is not None)
        backwards = _closure(seeded, [(targets, sources) for sources, targets in reversed(links)])
        return [variable in forwards and variable in backwards for variable in body.inputs]


def _closure(
    start: set[SDVariable], links: Sequence[tuple[Sequence[SDVariable], Sequence[SDVariable]]]
) -> set[SDVariable]:
    """`start`, and the floats that links lead to from there."""
    size = -1
    while size != len(start):
        size = len(start)
        for sources, targets in links:
            if not start.isdisjoint(sources):
                start.update(target for target in targets if target.dataType().is_float)
    return start


def scan(
    graph: Graph,
    step: Step,
    carries: Variables,
    sequences: Variables,
    shared: Variables,
    length: Dim,
    reverse: bool = False,
    mapped: bool = False,
) -> tuple[Variables, Variables]:
    """Add a `Scan` of `step`. Returns the last carries and the stacked outputs."""
    body = _trace_step(graph, step, carries, sequences, shared, mapped)
    body.results += body.parameters[: len(carries)]
    arguments = carries + sequences + shared + body.captures
    results = list(Scan(graph.owner, arguments, body, (len(carries), len(sequences)), length, reverse, mapped).results)
    return results[: len(carries)], results[len(carries) : len(results) - len(carries)]


def checkpointed_scan(
    graph: Graph,
    step: Step,
    carries: Variables,
    sequences: Variables,
    shared: Variables,
    length: Dim,
    reverse: bool = False,
) -> tuple[Variables, Variables]:
    """`scan` as about sqrt(length) stretches of as many steps.

    A gradient then keeps the carries between stretches, and those inside one stretch at a time.
    """
    if isinstance(length, int):
        size: Dim = math.isqrt(length) + 1
    else:
        size = maximum(measure(cast(CEIL(SQRT(full(graph, (), length, DataType.DOUBLE))), DataType.LONG)), 1)
    count = length // size
    whole = count * size
    # The user's function runs once, so that both parts share its random streams and the variables that it adds.
    body = _trace_step(graph, step, carries, sequences, shared)
    step, shared = replay(graph, body, len(carries)), shared + body.captures

    def stretch(inner: Variables, slices: Variables, common: Variables) -> tuple[Variables, Variables]:
        return scan(graph, step, inner, slices, common, size, reverse)

    def stretches(first: Variables) -> tuple[Variables, Variables]:
        folded = [reshape(narrow(x, 0, 0, whole), (count, size, *x.getShape()[1:])) for x in sequences]
        last, stacked = scan(graph, stretch, first, folded, shared, count, reverse)
        return last, [reshape(x, (whole, *x.getShape()[2:])) for x in stacked]

    def rest(first: Variables) -> tuple[Variables, Variables]:
        tails = [narrow(x, 0, whole, length - whole) for x in sequences]
        return scan(graph, step, first, tails, shared, length - whole, reverse)

    outputs = {}
    for part in (rest, stretches) if reverse else (stretches, rest):
        carries, outputs[part] = part(carries)
    return carries, list(map(Concat(0), outputs[stretches], outputs[rest]))


def _trace_step(
    graph: Graph, step: Step, carries: Variables, sequences: Variables, shared: Variables, mapped: bool = False
) -> Body:
    split = len(carries) + len(sequences)

    def traced(*inputs: SDVariable) -> Variables:
        assert graph.region
        graph.region.mapped = mapped
        new, outputs = step(list(inputs[: len(carries)]), list(inputs[len(carries) : split]), list(inputs[split:]))
        return [*new, *outputs]

    slices = [LongShapeDescriptor(each.getShape()[1:], each.dataType()) for each in sequences]
    return graph.trace(traced, descriptors(carries) + slices + descriptors(shared), private=False)


def replay(graph: Graph, body: Body, carries: int) -> Step:
    """The step that runs `body`, whose first `carries` results are the new carries."""

    def step(*groups: Variables) -> tuple[Variables, Variables]:
        results = body.inline(graph, [variable for group in groups for variable in group])
        return results[:carries], results[carries:]

    return step


class While(DifferentialFunction):
    """Runs `body` on the carries for as long as the first, a BOOL, holds. The second counts the steps from 0."""

    def __init__(self, sameDiff: SameDiff, arguments: Variables, body: Body, checkpoint: bool) -> None:
        super().__init__(sameDiff, arguments)
        self.body, self.checkpoint = body, checkpoint

    def opName(self) -> str:
        return "while"

    def infer(self) -> list[LongShapeDescriptor]:
        self.requirements = self.body.requirements
        return descriptors(self.body.results)

    def backward(self, grads: Grads, wanted: Sequence[bool]) -> Grads:
        # Once the number of steps is known the loop is a scan, and has the gradient of one.
        graph, count = self.sameDiff.graph, len(self.results)
        # Under vmap all examples take as many steps as the slowest, so a step must do nothing once the loop is over.
        padded = any(region.mapped for region in graph.open_regions())
        length, build = measure(self.results[1], at_least=padded), checkpointed_scan if self.checkpoint else scan

        def unless_over(carries: Variables, _: Variables, shared: Variables) -> tuple[Variables, Variables]:
            idle = graph.trace(lambda *inputs: inputs[:count], descriptors(carries + shared))
            return list(Cond(self.sameDiff, [carries[0], *carries, *shared], self.body, idle).results), []

        def again(*inputs: SDVariable) -> Variables:
            step = unless_over if padded else replay(graph, self.body, count)
            return build(graph, step, list(inputs[:count]), [], list(inputs[count:]), length)[0]

        body = graph.trace(again, descriptors(self.arguments))
        return Subgraph(self.sameDiff, "while", body, self.arguments).backward(grads, wanted)


class Cond(DifferentialFunction):
    """Runs one of two bodies. The inputs are a BOOL scalar, then those of either body."""

    def __init__(self, sameDiff: SameDiff, arguments: Variables, then: Body, otherwise: Body) -> None:
        super().__init__(sameDiff, arguments)
        self.then, self.otherwise = then, otherwise

    def opName(self) -> str:
        return "if"

    def infer(self) -> list[LongShapeDescriptor]:
        if descriptors(self.then.results) != descriptors(self.otherwise.results):
            raise GraphError("its branches do not agree in shapes and dtypes")
        return descriptors(self.then.results)

    def backward(self, grads: Grads, wanted: Sequence[bool]) -> Grads:
        graph, count = self.sameDiff.graph, len(self.arguments) - 1
        seeds = {j: grad for j, grad in enumerate(grads) if grad is not None}
        operands = [*self.arguments[1:], *seeds.values()]

        def gradient_of(body: Body) -> Body:
            def traced(*parameters: SDVariable) -> Variables:
                results, wrt = body.inline(graph, parameters[:count]), list(itertools.compress(parameters, wanted[1:]))
                found = self.sameDiff._pull_back([results[j] for j in seeds], parameters[count:], wrt)
                return [found[each] if each in found else full_like(each, 0) for each in wrt]

            return graph.trace(traced, descriptors(operands))

        bodies = gradient_of(self.then), gradient_of(self.otherwise)
        found = iter(Cond(self.sameDiff, [self.arguments[0], *operands, *share_captures(*bodies)], *bodies).results)
        return [next(found) if want else None for want in wanted]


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
