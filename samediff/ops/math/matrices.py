"""The matrix ops of `sd.math`. Most are shared with `sd.linalg`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from samediff.core.dtypes import DataType, DataTypeLike
from samediff.core.sizes import minimum
from samediff.ops.integers import Integers, one_size, sizes_of
from samediff.ops.linalg.determinants import Determinants
from samediff.ops.linalg.matrices import diagonal, matrix_shape, offsets, offsets_of
from samediff.ops.linalg.structure import Diagonals
from samediff.ops.namespace import op
from samediff.ops.operands import Operand, common_type, lift
from samediff.ops.primitives.elementwise import cast
from samediff.ops.primitives.movement import Concat, broadcast, full

if TYPE_CHECKING:
    from samediff.variable import SDVariable


class Matrices(Determinants, Diagonals):
    """Matrices are on the last two axes."""

    @op("eye")
    def eye(
        self,
        rows: Integers,
        cols: Integers | None = None,
        dataType: DataTypeLike = DataType.FLOAT,
        *dimensions: Integers,
    ) -> SDVariable:
        """Ones on the main diagonal and zeros elsewhere: [*dimensions, rows, cols]. `cols` defaults to `rows`.

        >>> sd.math.eye(2, 3).eval()
        array([[1., 0., 0.],
               [0., 1., 0.]], dtype=float32)
        """
        height = one_size(rows)
        identity = cast(
            offsets(self.graph, height, height if cols is None else one_size(cols)).eq(0), DataType.of(dataType)
        )
        return broadcast(identity, sizes_of(dimensions) + identity.getShape())

    @op("trace")
    def trace(self, x: SDVariable) -> SDVariable:
        """The sum of the main diagonal: [..., m, n] gives [...].

        >>> sd.math.trace([[1.0, 2.0], [3.0, 4.0]]).eval()
        array(5.)
        """
        return diagonal(x).sum(-1)

    @op("matrix_set_diag")
    def setDiag(self, x: SDVariable, diag: Operand) -> SDVariable:
        """`x` [..., m, n] with `diag` on its main diagonal. That broadcasts to [..., min(m, n)].

        >>> sd.math.setDiag([[1, 2], [3, 4]], [0, 9]).eval()
        array([[0, 2],
               [3, 9]])
        """
        (batch, rows, columns), dtype = matrix_shape(x), common_type(x, diag)
        length = minimum(rows, columns)
        values = broadcast(lift(self.graph, diag, dtype), (*batch, length))
        row = Concat(len(batch))(values, full(self.graph, (*batch, columns - length), 0, dtype))
        return self.sd.where(offsets_of(x).eq(0), row[..., None, :], x)
