"""`sd.linalg`."""

from samediff.ops.base.products import Products
from samediff.ops.linalg.determinants import Determinants
from samediff.ops.linalg.factorisations import Factorisations
from samediff.ops.linalg.solvers import Solvers
from samediff.ops.linalg.spectra import Spectra
from samediff.ops.linalg.structure import Bands, Diagonals
from samediff.ops.primitives.lapack import MatrixError

__all__ = ["MatrixError"]


class SDLinalg(Bands, Determinants, Diagonals, Factorisations, Solvers, Spectra):
    """Linear algebra on the last two axes; the axes before them are a batch.

    In the factorisations and solvers integers give FLOAT, and a matrix that holds a NaN or an infinity gives NaN.
    """

    mmul = matmul = vars(Products)["mmul"]
    diag_part = vars(Diagonals)["diagPart"]
