"""`sd.linalg`."""

import numpy as np
import torch

from benchmarks.catalogue.table import N, Row, Sized, X, maker, normal

ORDER, HALF = Sized(8, 512), Sized(8, 256)
RIGHT = normal(ORDER, Sized(2, 64))


def orthogonal(generator, shape):
    return np.linalg.qr(generator.standard_normal(shape))[0]


def spectrum(count):
    """Well apart, so that the vectors are well conditioned, and with a product that float32 can hold."""
    return np.geomspace(0.4, 3, count)


def draw_general(generator, shape):
    return orthogonal(generator, shape) * spectrum(shape[-1]) @ orthogonal(generator, (*shape[:-2], *shape[-1:] * 2))


def draw_definite(generator, shape):
    vectors = orthogonal(generator, shape)
    matrix = vectors * spectrum(shape[-1]) @ vectors.mT
    return (matrix + matrix.mT) / 2


def draw_pivoted(generator, shape):
    """One large element in each column, so that rounding cannot change the choice of pivots."""
    return generator.standard_normal(shape) / shape[-1] + generator.permutation(np.eye(shape[-1]))


general, definite = maker(draw_general), maker(draw_definite)
GENERAL, DEFINITE = general(ORDER, ORDER), definite(ORDER, ORDER)
TRIANGULAR = maker(lambda generator, shape: generator.standard_normal(shape) / shape[0] + np.eye(*shape))(ORDER, ORDER)
BATCH = Sized(2, 1024)


def svd(x):
    left, values, right = torch.linalg.svd(x, full_matrices=False)
    return values, left, right.mT


def without_signs(results):
    """The signs of the vectors are each library's own."""
    values, *vectors = results
    return [values, *(each * each for each in vectors)]


def eig(x):
    return [torch.view_as_real(each) for each in torch.linalg.eig(x)]


def sizes_of_eigenvalues(results):
    """Their order, and the phases of the vectors, are each library's own."""
    return (results[0] * results[0]).sum(0)


ROWS = [
    Row("linalg.cholesky", [DEFINITE], torch.linalg.cholesky),
    Row("linalg.cholesky", [definite(BATCH, 16, 16)], torch.linalg.cholesky, "batched"),
    Row("linalg.logdet", [DEFINITE], lambda x: 2 * torch.linalg.cholesky(x).diagonal().log().sum()),
    Row("linalg.lu", [maker(draw_pivoted)(ORDER, ORDER)], lambda x: torch.linalg.lu_factor(x).LU),
    Row("linalg.qr", [general(2 * HALF, HALF)], torch.linalg.qr),
    Row("linalg.svd", [general(HALF, HALF), False, False], lambda x, *_: torch.linalg.svdvals(x)),
    Row("linalg.svdFactors", [general(HALF, HALF)], svd, then=without_signs, tolerance=2e-3),
    Row("linalg.eigh", [definite(HALF, HALF)], torch.linalg.eigh, then=without_signs, tolerance=2e-3),
    Row("linalg.eig", [general(Sized(8, 128), Sized(8, 128))], eig, then=sizes_of_eigenvalues, backward=False),
    Row("linalg.solve", [GENERAL, RIGHT], torch.linalg.solve),
    Row("linalg.solve", [general(BATCH, 16, 16), normal(BATCH, 16, 1)], torch.linalg.solve, "batched"),
    Row(
        "linalg.triangularSolve",
        [TRIANGULAR, normal(ORDER, ORDER), True, False],
        lambda a, b, *_: torch.linalg.solve_triangular(a, b, upper=False),
    ),
    Row(
        "linalg.lstsq", [general(2 * HALF, HALF), normal(2 * HALF, 8), 0.0], lambda a, b, _: torch.linalg.lstsq(a, b)[0]
    ),
    Row("linalg.matrixInverse", [GENERAL], torch.linalg.inv),
    Row("linalg.matrixDeterminant", [general(HALF, HALF)], torch.linalg.det),
    Row("linalg.matrixBandPart", [X, 2, 3], lambda x, lower, upper: x.triu(-lower).tril(upper)),
    Row("linalg.triu", [X], torch.triu),
    Row("linalg.tri", [N, N], lambda *shape: torch.ones(shape).tril_()),
]
