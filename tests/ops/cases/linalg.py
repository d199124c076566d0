"""The rows for `sd.linalg`, and for the matrix ops of `sd.math`."""

import numpy as np
from scipy import linalg

from samediff import ArgumentError, MatrixError, ShapeError
from tests.ops.cases.rows import CUBE, DOUBLE, FLOAT, INT, MASK, MATRIX, ROW, WHOLE, Case, Fixed, Refusal, floats, ints


def _single(x):
    return x.astype(np.float32).astype(np.float64)


def _regular(*shape):
    """Well conditioned matrices whose pivots are off the diagonal."""
    return _single(floats(*shape) / 2 + 3 * np.roll(np.eye(*shape[-2:]), 1, 0))


def _definite(*shape):
    x = floats(*shape) / 2
    return _single(x @ x.mT + np.diag(np.arange(1.0, 2 * shape[-1], 2)))


def _symmetric(x):
    return (x + x.mT) / 2


def _ridge(a, b, l2):
    return np.linalg.solve(a.mT @ a + l2 * np.eye(a.shape[-1]), a.mT @ b)


def _svd(a):
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    return [s, u, vt.mT]


def _eig(a):
    return [np.stack([each.real, each.imag], -1).astype(np.float32) for each in np.linalg.eig(a)]


def _set_diagonal(x, values):
    x, steps = x.copy(), np.arange(min(x.shape[-2:]))
    x[..., steps, steps] = values
    return x


SQUARE, SQUARES, TALL, WIDE = _regular(3, 3), _regular(2, 3, 3), _regular(4, 2), _regular(2, 4)
DEFINITE, DEFINITES, RHS = _definite(3, 3), _definite(2, 2, 2), floats(3, 2)
SINGULAR = np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]])
TRIANGLES = _single(floats(2, 3, 3) / 2 + 2 * np.eye(3))

SHARED = [
    row
    for space in ("math", "linalg")
    for row in [
        Case(f"{space}.diag", (ROW,), np.diag),
        Case(f"{space}.diagPart", (SQUARE,), np.diag),
        Case(f"{space}.cross", (floats(2, 3), floats(3)), np.cross),
        Case(f"{space}.matrixInverse", (SQUARE if space == "math" else SQUARES,), np.linalg.inv),
        Case(f"{space}.matrixDeterminant", (SQUARE if space == "math" else SQUARES,), np.linalg.det),
    ]
]

STRUCTURE = [
    Case("linalg.diag", (MASK,), lambda x: np.diag(x.ravel()).reshape(3, 4, 3, 4)),
    Case("linalg.diag_part", (floats(2, 3, 2, 3),), lambda x: np.einsum("ijij->ij", x)),
    Case("linalg.cross", (ints(1, -2, 3), ints(4, 5, -6)), np.cross),
    Case("linalg.mmul", (MATRIX, MATRIX, True), lambda a, b: a.T @ b),
    Case("linalg.matmul", (CUBE, ROW), np.matmul),
    Case("linalg.triu", (CUBE, -1), lambda x: np.triu(x, -1)),
    Case("linalg.triu", (MASK, ints(2)), lambda x, k: np.triu(x, k[0])),
    Case("linalg.matrixBandPart", (CUBE, 1, 2), lambda x: np.tril(np.triu(x, -1), 2)),
    Case("linalg.matrixBandPart", (WHOLE, -1, 0), np.tril),
    Case("linalg.tri", (DOUBLE, 4, 3, -1), lambda: np.tri(4, 3, -1)),
    Case("linalg.tri", (3,), lambda: np.tri(3), dtype=FLOAT),
    Case("math.eye", (2, 3, INT, 4, 1), lambda: np.tile(np.eye(2, 3, dtype=np.int32), (4, 1, 1, 1))),
    Case("math.eye", (ints(3), Fixed(2)), lambda n: np.eye(n[0], 2), dtype=FLOAT),
    Case("math.trace", (CUBE,), lambda x: np.trace(x, 0, 1, 2)),
    Case("math.setDiag", (CUBE, floats(2, 3)), _set_diagonal),
    Case("math.setDiag", (WHOLE.T, 0), lambda x: _set_diagonal(x, 0)),
    Refusal("linalg.diagPart", (CUBE,), ShapeError, "two equal halves"),
    Refusal("linalg.diagPart", (MATRIX,), ShapeError, "must be equal"),
    Refusal("linalg.cross", (ROW, ROW), ShapeError, "must have size 3"),
    Refusal("linalg.triu", (ROW,), ShapeError, "rank 2 or more"),
    Refusal("linalg.triu", (MATRIX, 0.5), ArgumentError, "integer"),
    Refusal("math.setDiag", (MATRIX, ROW), ShapeError, "does not broadcast"),
    Refusal("math.eye", (-1,), ShapeError, "negative"),
]

SOLVERS = [
    Case("linalg.matrixDeterminant", (SINGULAR,), np.linalg.det),
    Case("linalg.matrixDeterminant", (np.stack([np.ones((3, 3)), np.zeros((3, 3)), SQUARE]),), np.linalg.det),
    Case("linalg.matrixDeterminant", (np.zeros((2, 0, 0)),), np.linalg.det),
    Case("linalg.matrixInverse", (ints([2, 1], [1, 1]),), np.linalg.inv, dtype=FLOAT),
    Case("linalg.solve", (SQUARE, RHS, True), lambda a, b: np.linalg.solve(a.T, b)),
    Case("linalg.solve", (SQUARE, floats(2, 3, 2)), np.linalg.solve),
    Case("linalg.solve", (SQUARES, floats(2, 3), True), lambda a, b: np.linalg.solve(a.mT, b[..., None])[..., 0]),
    Case("linalg.solve", (SQUARES, floats(3)), np.linalg.solve),
    Case("linalg.triangularSolve", (TRIANGLES[0], RHS, False, True), lambda a, b: np.linalg.solve(np.triu(a).T, b)),
    Case("linalg.triangularSolve", (TRIANGLES, RHS[None]), lambda a, b: np.linalg.solve(np.tril(a), b)),
    Case("linalg.lstsq", (TALL, ROW), lambda a, b: np.linalg.lstsq(a, b)[0]),
    Case("linalg.lstsq", (_regular(2, 2, 3), floats(2, 2, 2)), lambda a, b: np.linalg.pinv(a) @ b),
    Case("linalg.lstsq", (SINGULAR, RHS, 2.0, False), lambda a, b: _ridge(a, b, 2)),
    Refusal("linalg.solve", (MATRIX, RHS), ShapeError, "must be square, not 3 by 4"),
    Refusal("linalg.solve", (SQUARE, ROW), ShapeError, "3 rows, but the right-hand side has 4"),
    Refusal("linalg.lstsq", (SQUARE, RHS, -1.0), ArgumentError, "not negative"),
    Refusal("linalg.matrixInverse", (ROW,), ShapeError, "rank 2 or more"),
    Refusal("linalg.solve", (SINGULAR, RHS), MatrixError, "is singular; with check=False", late=True),
    Refusal("linalg.matrixInverse", (np.stack([SQUARE, SINGULAR]),), MatrixError, r"at \[1\] is singular", late=True),
    Refusal("linalg.triangularSolve", (SQUARE * (1 - np.eye(3)), RHS), MatrixError, "0 on its diagonal", late=True),
]

FACTORISATIONS = [
    *(Case("linalg.cholesky", (x,), lambda a: np.linalg.cholesky(_symmetric(a))) for x in (DEFINITE, DEFINITES)),
    Case("linalg.logdet", (DEFINITES,), lambda a: np.linalg.slogdet(_symmetric(a))[1]),
    Case("linalg.lu", (SQUARES,), lambda a: np.stack([linalg.lu_factor(each)[0] for each in a])),
    *(Case("linalg.qr", (x,), lambda a: [*np.linalg.qr(a)]) for x in (TALL, _regular(2, 2, 3))),
    *(Case("linalg.qr", (x, True), lambda a: [*np.linalg.qr(a, "complete")]) for x in (TALL, WIDE)),
    Case("linalg.svd", (CUBE,), lambda a: _svd(a)[0]),
    Case("linalg.svd", (floats(4, 2), True, True), lambda a: _svd(a)[0]),
    *(Case("linalg.svdFactors", (x,), _svd) for x in (floats(3, 2), floats(2, 2, 3))),
    *(Case("linalg.eigh", (x,), lambda a: [*np.linalg.eigh(_symmetric(a))]) for x in (DEFINITE, DEFINITES)),
    *(Case("linalg.eig", (x.astype(np.float32),), _eig) for x in (SQUARE, SQUARES)),
    Refusal("linalg.cholesky", (-DEFINITE,), MatrixError, "not positive definite", late=True),
    Refusal("linalg.logdet", (-DEFINITES,), MatrixError, r"at \[0\] is not positive definite", late=True),
    Refusal("linalg.cholesky", (np.tril(DEFINITE),), MatrixError, "not symmetric", late=True),
    Refusal("linalg.eigh", (SQUARE,), MatrixError, "not symmetric", late=True),
    Refusal("linalg.lu", (MATRIX,), ShapeError, "square"),
    Refusal("linalg.qr", (ROW,), ShapeError, "rank 2 or more"),
    Refusal("linalg.svd", (ROW,), ShapeError, "rank 2 or more"),
]

ROWS = [*SHARED, *STRUCTURE, *SOLVERS, *FACTORISATIONS]
