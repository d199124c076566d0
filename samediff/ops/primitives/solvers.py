"""Primitives that solve linear systems, and the determinant with its first two derivatives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from samediff.core.dtypes import Array
from samediff.core.sizes import Shape
from samediff.ops.primitives.lapack import PerMatrix, routine


@dataclass(frozen=True)
class Solve(PerMatrix):
    """X with `A @ X = B`, or with `A.T @ X = B` if `adjoint`.

    The inputs are A and B, then optionally the factors and the swaps (as one row) from `Lu` of A.
    """

    fault: ClassVar[str] = "is singular"
    adjoint: bool = False

    def shapes(self, *inputs: Shape) -> list[Shape]:
        return [inputs[1]]

    def one(self, *matrices: Any) -> Sequence[Any] | None:
        a, b, *known = matrices
        factors, swaps = (known[0].T, known[1][0].astype(np.int32)) if known else routine("getrf", a.dtype)(a.T)[:2]
        if not factors.diagonal().all():
            return None
        return [routine("getrs", a.dtype)(factors, swaps, b, trans=not self.adjoint)[0]]

    def many(self, *stacks: Any) -> Sequence[Any]:
        return [np.linalg.solve(stacks[0].mT if self.adjoint else stacks[0], stacks[1])]


@dataclass(frozen=True)
class TriangularSolve(PerMatrix):
    """As `Solve`, reading one triangle of A."""

    fault: ClassVar[str] = "is singular: it has a 0 on its diagonal"
    screens: ClassVar[bool] = False
    adjoint: bool = False
    lower: bool = True

    def one(self, *matrices: Any) -> Sequence[Any] | None:
        a, b = matrices
        if not a.diagonal().all():
            return None
        solve = routine("trsm", a.dtype, "blas")
        return [solve(1.0, a.T, b.T, side=1, lower=not self.lower, trans_a=self.adjoint).T]

    def many(self, *stacks: Any) -> Sequence[Any] | None:
        if not np.diagonal(stacks[0], 0, 1, 2).all():
            return None
        # With the batch last, each step of the substitution is one long vector operation.
        a, x = (np.moveaxis(each, 0, -1).copy() for each in (stacks[0].mT if self.adjoint else stacks[0], stacks[1]))
        a, rows = (a, x) if self.lower != self.adjoint else (a[::-1, ::-1], x[::-1])
        for i, row in enumerate(rows):
            row -= np.einsum("jb,jkb->kb", a[i, :i], rows[:i])
            row /= a[i, i]
        return [np.moveaxis(x, -1, 0)]


@dataclass(frozen=True)
class Inverse(PerMatrix):
    """The inverse."""

    fault: ClassVar[str] = "is singular"

    def one(self, *matrices: Any) -> Sequence[Any] | None:
        (a,) = matrices
        *_, inverse, failure = routine("gesv", a.dtype)(a.T, np.eye(len(a), dtype=a.dtype).T, overwrite_b=True)
        return None if failure else [inverse.T]

    def many(self, *stacks: Any) -> Sequence[Any]:
        return [np.linalg.inv(stacks[0])]


@dataclass(frozen=True)
class LeastSquares(PerMatrix):
    """`pinv(A) @ B`. Directions in which A is as small as its rounding errors do not count."""

    def shapes(self, *inputs: Shape) -> list[Shape]:
        return [(inputs[0][1], inputs[1][1])]

    def one(self, *matrices: Any) -> Sequence[Any]:
        from scipy.linalg import lstsq, qr

        a, b = matrices
        rank, wide = min(a.shape), a.shape[0] < a.shape[1]
        if a.dtype == np.float32 and not wide and (found := _by_normal_equations(a, b)) is not None:
            return [found]
        reflections, r = qr(a.T if wide else a, mode="raw", check_finite=False)
        # Pivoting is slow, and is needed only if the rank may not be full.
        if not routine("trcon", a.dtype)(r)[0] > _noise(a):
            return [lstsq(a, b, _noise(a), check_finite=False, lapack_driver="gelsy")[0]]
        solve, reflect, room = routine("trsm", a.dtype, "blas"), routine("ormqr", a.dtype), 64 * (b.shape[1] + 65)
        if wide:
            padded = np.pad(solve(1.0, r, b, trans_a=True), [(0, a.shape[1] - rank), (0, 0)])
            return [reflect("L", "N", *reflections, padded, room)[0]]
        return [solve(1.0, r, reflect("L", "T", *reflections, b, room)[0][:rank])]

    def many(self, *stacks: Any) -> Sequence[Any]:
        a, b = stacks
        wide = a.shape[1] < a.shape[2]
        q, r = np.linalg.qr(a.mT if wide else a)
        inverses = TriangularSolve(check=False, lower=False).compute(r, q.mT).reshape(q.mT.shape)
        inverses = inverses.mT if wide else inverses
        doubtful = ~(np.linalg.matrix_norm(a) * np.linalg.matrix_norm(inverses) * _noise(a) < 1)
        inverses[doubtful] = np.linalg.pinv(a[doubtful], _noise(a))
        return [inverses @ b]


def _by_normal_equations(a: Array, b: Array) -> Any:
    """The solution if the rank is full. They square the condition number, which DOUBLE has the digits for."""
    wide = a.T.astype(np.float64)
    r, failure = routine("potrf", wide.dtype)(routine("syrk", wide.dtype, "blas")(1.0, wide), overwrite_a=True)
    if failure or not routine("trcon", r.dtype)(r)[0] > _noise(a):
        return None
    return routine("potrs", r.dtype)(r, routine("gemm", r.dtype, "blas")(1.0, wide, b))[0]


def _noise(a: Array) -> float:
    """The relative size of the rounding errors in a factorisation of `a`."""
    return 4 * math.sqrt(max(a.shape[-2:])) * float(np.finfo(a.dtype).eps)


@dataclass(frozen=True)
class Determinant(PerMatrix):
    """The determinant, as a 1 by 1 matrix."""

    def shapes(self, *inputs: Shape) -> list[Shape]:
        return [(1, 1)]

    def one(self, *matrices: Any) -> Sequence[Any]:
        (a,) = matrices
        factors, swaps, _ = routine("getrf", a.dtype)(a.T)
        # With the exponents apart, no partial product overflows.
        fractions, exponents = np.frexp(factors.diagonal().astype(np.longdouble))
        sign = -1 if np.count_nonzero(swaps != np.arange(len(a))) % 2 else 1
        return [np.ldexp(sign * fractions.prod(), exponents.sum(dtype=np.int32)) + 0]

    def many(self, *stacks: Any) -> Sequence[Any]:
        return [np.linalg.det(stacks[0])[:, None, None]]


def _product_of_others(x: Array) -> Any:
    """For each element, the product of the rest of its row."""
    before, after = np.ones_like(x), np.ones_like(x)
    before[..., 1:], after[..., :-1] = x[..., :-1].cumprod(-1), x[..., :0:-1].cumprod(-1)[..., ::-1]
    return before * after


def _signed_svd(a: Array) -> tuple[Any, Any, Any, Any]:
    """`(det(U) * det(V), U, s, V.T)` in DOUBLE."""
    u, s, vt = np.linalg.svd(a.astype(np.float64))
    return np.sign(np.linalg.det(u) * np.linalg.det(vt))[..., None, None], u, s, vt


@dataclass(frozen=True)
class Cofactors(PerMatrix):
    """The gradient of the determinant, from A and its `Determinant`. A may be singular."""

    def shapes(self, *inputs: Shape) -> list[Shape]:
        return [inputs[0]]

    def one(self, *matrices: Any) -> Sequence[Any]:
        return [self.many(*(each[None] for each in matrices))[0][0]]

    def many(self, *stacks: Any) -> Sequence[Any]:
        a, determinants = stacks
        inverses = Inverse(check=False).compute(a).reshape(a.shape)
        cofactors = determinants * inverses.mT
        singular = (abs(determinants[:, 0, 0]) < np.finfo(a.dtype).tiny) | ~np.isfinite(inverses).all((1, 2))
        sign, u, s, vt = _signed_svd(a[singular])
        cofactors[singular] = sign * (u * _product_of_others(s)[:, None]) @ vt
        return [cofactors]


@dataclass(frozen=True)
class CofactorSlope(PerMatrix):
    """The derivative of `Cofactors` at A in the direction of the second input. It divides by nothing."""

    def one(self, *matrices: Any) -> Sequence[Any]:
        return self.many(*matrices)

    def many(self, *stacks: Any) -> Sequence[Any]:
        sign, u, s, vt = _signed_svd(stacks[0])
        direction, diagonal = u.mT @ stacks[1] @ vt.mT, np.eye(s.shape[-1], dtype=bool)
        # Element [i, j] is the product of the singular values other than those two.
        minors = np.where(diagonal, 0, _product_of_others(np.where(diagonal, 1, s[..., None, :])))
        on_diagonal = minors @ np.diagonal(direction, 0, -2, -1)[..., None]
        return [sign * u @ np.where(diagonal, on_diagonal, -minors * direction.mT) @ vt]
