"""Products and factorisations of matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from samediff.core.dtypes import DataType
from samediff.formats.flatbuffers.mappings.table import argument, call, direct, maps, unrepeatable
from samediff.formats.importing.common import as_type
from samediff.formats.importing.node import Node
from samediff.ops.precision import working

if TYPE_CHECKING:
    from samediff.variable import SDVariable

direct("math", "cross diag diag_part=diagPart matrix_set_diag=setDiag trace")
direct(
    "linalg",
    """cholesky eig logdet matrix_band_part=matrixBandPart:ii matrix_determinant=matrixDeterminant
    matrix_inverse=matrixInverse solve:b triangular_solve=triangularSolve:bb triu:i""",
)


@maps("matmul", "mmul")
def _product(node: Node) -> SDVariable:
    flags = [bool(argument(node, "integers", position, 0)) for position in range(3)]
    product, scale = node.sd.mmul(node.x, node.input(1), *flags), argument(node, "floats", 0, 1)
    return product if scale == 1 else product * scale


@maps("tensordot", "tensormmul")
def _contraction(node: Node) -> SDVariable:
    """Each list of axes follows its length. Java ignores the flags that transpose."""
    count, *rest = node["integers"]
    return node.sd.tensorMmul(node.x, node.input(1), rest[:count], rest[count + 1 : 2 * count + 1])


@maps("batched_gemm", whole=True)
def _products(node: Node) -> Any:
    """Two hidden vectors come first, and one scales the products. Java multiplies square matrices as B @ A."""
    scales, _, *matrices = node.inputs
    half, (first, second) = len(matrices) // 2, map(bool, node["integers"][:2])
    lists = matrices[:half], matrices[half:]
    if len({size for each in matrices for size in each.getShape()}) == 1:
        lists, first, second = lists[::-1], second, first
    products = (node.sd.mmul(a, b, first, second) for a, b in zip(*lists, strict=True))
    return tuple(each * as_type(scales[index], each.dataType()) for index, each in enumerate(products))


@maps("lstsq")
def _least_squares(node: Node) -> SDVariable:
    """Without `fast`, Java solves only square systems, and ignores the regulariser."""
    ignored = not argument(node, "flags", 0, True) and node.shape[-1] == node.shape[-2]
    return node.sd.linalg.lstsq(node.x, node.input(1), 0.0 if ignored else argument(node, "floats", 0, 0.0))


@maps("lu", whole=True)
def _lu(node: Node) -> Any:
    """The second result says which row of the input each row of the factors stands for."""
    linalg = node.sd.linalg
    return linalg.lu(node.x), as_type(linalg._lu(working(node.x))[1], DataType.INT)


@maps("svd")
def _svd(node: Node) -> Any:
    full, vectors = map(bool, node["integers"][:2])
    return call(node, "linalg.svdFactors" if vectors else "linalg.svd", node.x, full)


@maps("qr", whole=True)
def _qr(node: Node) -> Any:
    """Java reflects each column so that R's diagonal is positive just where the input's is."""
    sd, x, (rows, columns) = node.sd, node.x, node.shape[-2:]
    full = argument(node, "flags", 0, False)
    if not isinstance(rows, int) or not isinstance(columns, int):
        node.refuse("a matrix of unknown size")
    if rows < columns or (full and rows > columns):
        unrepeatable(node, "Java pads the factors of a wide matrix, and completes those of a tall one its own way")
        return call(node, "linalg.qr", x, full)
    q, r = sd.linalg.qr(x)

    def positive(matrix: SDVariable) -> SDVariable:
        return (matrix * sd.math.eye(matrix.getShape()[-2], columns, x.dataType())).sum(-2) > 0

    signs = 1 - 2 * (positive(x) ^ positive(r)).castTo(x.dataType())
    if rows == columns:
        # The last column has no reflection of its own, so Q is a product of one fewer.
        determinant = sd.math.sign(sd.math.matrixDeterminant(sd.stopGradient(q * signs[..., None, :])))
        signs = sd.concat(-1, signs[..., :-1], signs[..., -1:] * determinant[..., None] * (-1) ** (rows - 1))
    return q * signs[..., None, :], r * signs[..., None]
