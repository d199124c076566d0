"""Matrix products."""

from __future__ import annotations

from typing import TYPE_CHECKING

from samediff.core.errors import ShapeError
from samediff.core.shapes import broadcast_shapes, common_size
from samediff.core.sizes import product
from samediff.ops.along import total
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand, common_type, lift, number_type
from samediff.ops.primitives.movement import assume, broadcast, reshape
from samediff.ops.primitives.reduction import MatMul, swap_last

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _transposed(x: SDVariable, flag: bool) -> SDVariable:
    return swap_last(x) if flag and len(x.getShape()) > 1 else x


class Products(Namespace):
    """Products of matrices."""

    @op("matmul")
    def mmul(
        self,
        x: Operand,
        y: Operand,
        transposeX: bool = False,
        transposeY: bool = False,
        transposeZ: bool = False,
    ) -> SDVariable:
        """`x @ y` as in NumPy. Each flag swaps the last two axes of an input or of the result.

        >>> sd.mmul(np.array([[1.0, 2.0]]), np.array([3.0, 4.0])).eval()
        array([11.])
        """
        dtype = number_type(common_type(x, y))
        left, right = (
            _transposed(lift(self.graph, x, dtype), transposeX),
            _transposed(lift(self.graph, y, dtype), transposeY),
        )
        first, second = left.getShape(), right.getShape()
        if not first or not second:
            raise ShapeError("a matrix product takes no scalars; use *")
        rows, columns = first[-2:-1], second[-1:] if len(second) > 1 else ()
        inner = first[-1], second[-len(second[-2:])]
        if inner[0] != inner[1] and isinstance(inner[0] - inner[1], int):
            raise ShapeError("the inner sizes {} and {} must be equal".format(*inner))
        depth = common_size(inner)
        left, right = assume(left, (*first[:-1], depth)), assume(right, (*second[:-2], depth, *columns))
        batch = broadcast_shapes(first[:-2], second[:-2])
        if not rows and not columns:
            result = total(left * right, (0,))
        elif len(second) <= 2:
            # One large product serves a whole batch against one matrix.
            result = MatMul()(reshape(left, (product(first[:-1]), depth)), reshape(right, (depth, product(columns))))
        else:
            left = left if rows else reshape(left, (1, depth))
            result = MatMul()(*(broadcast(each, batch + each.getShape()[-2:]) for each in (left, right)))
        return _transposed(reshape(result, batch + rows + columns), transposeZ)
