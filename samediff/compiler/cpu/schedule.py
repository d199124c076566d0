"""Schedules statements for the CPU: which are done once, how products are laid out, and the order of kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from samediff.compiler.cpu.blocks import Blocked, schedule_kernel
from samediff.compiler.cpu.packing import Packing, with_packing
from samediff.compiler.cpu.sharing import with_shared_axes
from samediff.compiler.cpu.target import Target
from samediff.compiler.expressions import Buffer
from samediff.compiler.fusion import Nest, kernels
from samediff.compiler.rows import with_more_rows, with_rows_of_products
from samediff.compiler.statements import Choose, Nested, Repeat, Sizing, Statement, Step, buffers_in
from samediff.compiler.steady import Steady
from samediff.compiler.unrolling import unrolled

Scheduled = Nest | Blocked | Step


def nests_of(step: Scheduled) -> Sequence[Nest]:
    """The nests that a step runs itself."""
    return step.nests if isinstance(step, Blocked) else [step] if isinstance(step, Nest) else []


def schedule(statements: Sequence[Statement], target: Target, watched: Sequence[Buffer] = ()) -> list[Scheduled]:
    """What to run, in order. A nest that stands alone is run whole.

    `watched` is nothing, or the stored arrays among the inputs and then their version.
    """
    steady = Steady(statements, watched)
    steps = _schedule(steady.others(list(_prepared(statements, target, steady.buffers))), set(), target, steady)
    return _schedule(steady.prologue(), set(), target) + steps


def _prepared(
    statements: Sequence[Statement], target: Target, steady: set[Buffer], invariant: set[Buffer] | None = None
) -> Iterator[Statement]:
    """The statements with tiny loop bodies unrolled and products packed, each weight once for a whole loop.

    Inside a loop, `invariant` is what all its steps share.
    """
    if invariant is not None:
        statements = unrolled(statements)
    fixed = steady | invariant if invariant else steady
    for statement in with_packing(list(with_shared_axes(statements, target, fixed)), target, fixed):
        if isinstance(statement, Choose):
            statement.bodies = [list(_prepared(body, target, set(), invariant)) for body in statement.bodies]
        if isinstance(statement, Repeat):
            shared = set(statement.inputs).difference(statement.outputs)
            statement.bodies = [list(_prepared(body, target, steady, shared)) for body in statement.bodies]
            yield from _taken_packings(statement, shared)
        yield statement


def _taken_packings(loop: Repeat, shared: set[Buffer]) -> list[Packing]:
    """Take from a loop's body the packings that read only what all its steps share, to run before it."""
    (body,) = loop.bodies
    if any(isinstance(step, Sizing) for step in body):  # Their sizes may be found only in the body.
        return []
    early = [x for x in body if isinstance(x, Packing) and shared.issuperset(each.buffer for each in x.reads)]
    loop.bodies = [[each for each in body if each not in early]]
    loop.inputs = [*loop.inputs, *(each.target.buffer for each in early)]
    return early


def _schedule(
    statements: Sequence[Statement], outer: set[Buffer], target: Target, steady: Steady | None = None
) -> list[Scheduled]:
    """Group the statements into kernels and schedule each. Code around them uses the `outer` buffers too."""
    parts = list(kernels(with_rows_of_products(statements)))
    # In how many kernels and other steps each buffer appears.
    spread = Counter(buffer for part in parts for buffer in buffers_in(part if isinstance(part, list) else [part]))
    steps: list[Scheduled] = []
    for part in parts:
        if isinstance(part, Nested):
            part.bodies = [_schedule(body, buffers_in([part]), target) for body in part.bodies]
        if isinstance(part, Step):
            steps.append(part)
        else:
            private = {each for each in buffers_in(part) - outer if each.role == "temporary" and spread[each] == 1}
            steps += schedule_kernel(with_more_rows(part), private, target, steady)
    return steps
