"""Solves many small systems in ops, with a group of them in the lanes of the vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from samediff.core.sizes import product
from samediff.ops.primitives.indexed import Gather
from samediff.ops.primitives.movement import Concat, narrow, positions, reshape, transpose

if TYPE_CHECKING:
    from samediff.samediff import SameDiff
    from samediff.variable import SDVariable

_GROUP = 64  # systems that stay in cache together
_MOST_COLUMNS = 20  # of A and B together; beyond this LAPACK is faster


def is_many_small(b: SDVariable) -> bool:
    """Whether `eliminated` is the faster way for systems with this right-hand side."""
    *batch, size, width = b.getShape()
    count, columns = product(batch), size + width
    small = isinstance(columns, int) and columns <= _MOST_COLUMNS and 0 not in (size, width)
    return small and (not isinstance(count, int) or count >= _GROUP)


def eliminated(a: SDVariable, b: SDVariable) -> SDVariable:
    """X with `A @ X = B`, by elimination with partial pivoting. It is not finite where A is singular or not finite."""
    sd, (*batch, size, width) = a.graph.owner, b.getShape()
    count = product(batch)
    groups = (count + _GROUP - 1) // _GROUP
    joined = reshape(Concat(len(batch) + 1)(a, b), (count, size, size + width))

    def solve(sd: SameDiff, _: object, members: Sequence[SDVariable]) -> Any:
        return [], [transpose(_solve_group(transpose(Gather((0,))(joined, members[0]), (1, 2, 0))), (2, 0, 1))]

    # The last system fills up the last group.
    _, (found,) = sd.scan(solve, [], [sd.math.min(positions(a.graph, (groups, _GROUP), [0, 1]), count - 1)])
    return reshape(narrow(reshape(found, (groups * _GROUP, size, width)), 0, 0, count), b.getShape())


def _solve_group(joined: SDVariable) -> SDVariable:
    """The solutions for `[A B]`, with the systems along the last axis."""
    sd, size, row = joined.graph.owner, joined.getShape()[0], Gather((0,))
    rows = positions(joined.graph, (size, 1, 1), [0])

    def eliminate(sd: SameDiff, carries: Sequence[SDVariable], steps: Sequence[SDVariable]) -> Any:
        (system,), (k,) = carries, steps
        column = Gather((1,))(system, k)[:, None]
        chosen = rows.eq(sd.argmax(sd.where(rows >= k, abs(column), -1), 0, keepDims=True))
        pivot, pivot_row = (sd.where(chosen, each, 0).sum(0) for each in (column, system))
        factors = sd.where(chosen, row(column, k), column) / pivot
        return [sd.where(chosen, row(system, k), system) - factors * pivot_row], [pivot_row]

    def substitute(sd: SameDiff, carries: Sequence[SDVariable], steps: Sequence[SDVariable]) -> Any:
        (x,), (k, upper) = carries, steps
        pivot, rest = row(upper, k), upper[size:] - sd.where(rows > k, upper[:size, None] * x, 0).sum(0)
        # The second term makes an infinite pivot give NaN.
        return [sd.where(rows.eq(k), rest / pivot + pivot * 0, x)], []

    numbers = reshape(rows, (size,))
    _, (uppers,) = sd.scan(eliminate, [joined], [numbers])
    return sd.scan(substitute, [joined[:, size:]], [numbers, uppers], reverse=True)[0][0]
