"""What the matrix ops and their gradients share: checks of shape, masks and diagonals."""

from __future__ import annotations

from typing import TYPE_CHECKING

from samediff.core.errors import ShapeError
from samediff.core.graph import Graph
from samediff.core.shapes import Requirement, common_size, shape_text
from samediff.core.sizes import Dim, Shape, minimum
from samediff.ops.precision import working
from samediff.ops.primitives.indexed import Check, Gather
from samediff.ops.primitives.lapack import MatrixError, complaint
from samediff.ops.primitives.matmul import swap_last
from samediff.ops.primitives.movement import assume, narrow, positions, reshape, transpose
from samediff.ops.primitives.reduction import reduce

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def matrix_shape(x: SDVariable) -> tuple[Shape, Dim, Dim]:
    """The batch shape, the rows and the columns."""
    shape = x.getShape()
    if len(shape) < 2:
        raise ShapeError(f"it takes matrices, of rank 2 or more, not the shape {shape_text(shape)}")
    return shape[:-2], shape[-2], shape[-1]


def square(x: SDVariable) -> SDVariable:
    """`x`, whose matrices must be square."""
    batch, rows, columns = matrix_shape(x)
    x.graph.require(Requirement(rows, "==", columns, "the matrix must be square, not {} by {}"))
    return assume(x, batch + (common_size([rows, columns]),) * 2)


def over_matrix(kind: str, x: SDVariable) -> SDVariable:
    """Each matrix reduced to 1 by 1."""
    return reduce(kind, x, range(len(x.getShape()))[-2:])


def symmetric(x: SDVariable, check: bool) -> SDVariable:
    """`(x + x.T) / 2` in the working dtype. A matrix that is far from that is an error, or else NaN.

    The slack lets rounding errors and the steps of finite differences through.
    """
    a, slack = working(square(x)), 2e-2 if x.dataType().is_narrow else 1e-3
    half_gap = (swap_last(a) - a) * 0.5
    lopsided = over_matrix("max", abs(half_gap)) > over_matrix("max", abs(a)) * slack
    if not check:
        return a + half_gap + x.graph.owner.where(lopsided, float("nan"), 0.0)
    holds = reshape(~reduce("max", lopsided, range(len(a.getShape()))), ())
    return Check(complaint("the matrix is not symmetric"), MatrixError)(a + half_gap, holds)


def offsets(graph: Graph, rows: Dim, columns: Dim) -> SDVariable:
    """For each element of a matrix, its column less its row: the number of its diagonal."""
    return positions(graph, (rows, columns), [1]) - positions(graph, (rows, columns), [0])


def offsets_of(x: SDVariable) -> SDVariable:
    """`offsets` for the matrices of `x`."""
    return offsets(x.graph, *matrix_shape(x)[1:])


def triangle(x: SDVariable, lower: bool) -> SDVariable:
    """The lower or the upper triangle, with the diagonal, and zeros elsewhere."""
    return x.graph.owner.where(offsets_of(x) <= 0 if lower else offsets_of(x) >= 0, x, 0)


def diagonal(x: SDVariable) -> SDVariable:
    """The main diagonal of each matrix."""
    batch, rows, columns = matrix_shape(x)
    steps = positions(x.graph, (minimum(rows, columns),), [0])
    return transpose(Gather((len(batch), len(batch) + 1))(x, steps, steps), [*range(1, len(batch) + 1), 0])


def split(x: SDVariable, axis: int, first: Dim) -> tuple[SDVariable, SDVariable]:
    """The `first` rows (axis -2) or columns (axis -1), and the rest."""
    shape = x.getShape()
    return narrow(x, len(shape) + axis, 0, first), narrow(x, len(shape) + axis, first, shape[axis] - first)


def guarded(slopes: SDVariable, *grads: SDVariable) -> SDVariable:
    """`slopes`, with 0 for the NaNs of each matrix whose incoming gradients are all 0.

    So a matrix that has failed, and that the loss masks out, does not spoil the gradients of what it came from.
    """
    spoilt = slopes.neq(slopes)
    for grad in grads:
        spoilt &= over_matrix("min", grad.eq(0))
    return slopes.graph.owner.where(spoilt, 0, slopes)
