"""Singular values and eigenvalues."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from samediff.core.dtypes import DataType
from samediff.core.errors import NotDefinedError
from samediff.ops.along import ratio
from samediff.ops.linalg.matrices import guarded, matrix_shape, offsets_of, split, square, symmetric
from samediff.ops.namespace import Namespace, named, op
from samediff.ops.precision import like, working
from samediff.ops.primitives.factorisations import Eig, Eigh, Svd
from samediff.ops.primitives.matmul import swap_last
from samediff.ops.primitives.movement import full

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _turn(vectors: SDVariable, grad: SDVariable) -> SDVariable:
    """Twice the gradient of a rotation of orthonormal columns among themselves."""
    inner = swap_last(vectors) @ grad
    return inner - swap_last(inner)


def _with_diagonal(x: SDVariable, values: SDVariable) -> SDVariable:
    return x.graph.owner.where(offsets_of(x).eq(0), values[..., None, :], x)


def _eigh_gradient(
    grads: Sequence[SDVariable], results: Sequence[SDVariable], a: SDVariable, check: bool
) -> list[SDVariable]:
    values, vectors = results
    inner = ratio(_turn(vectors, grads[1]) * 0.5, values[..., None, :] - values[..., None])
    return [guarded(vectors @ _with_diagonal(inner, grads[0]) @ swap_last(vectors), grads[0][..., None], grads[1])]


def _leading(vectors: SDVariable, grad: SDVariable, values: SDVariable) -> tuple[SDVariable, SDVariable]:
    """The columns that belong to singular values, and their gradient.

    The further columns of a full basis are arbitrary, and are taken to move no more than they must.
    """
    (own, further), (for_own, for_further) = (split(each, -1, values.getShape()[-1]) for each in (vectors, grad))
    return own, for_own - further @ (swap_last(for_further) @ own)


def _outside(vectors: SDVariable, grad: SDVariable, values: SDVariable) -> SDVariable:
    """The part of the gradient that moves the vectors out of their span, over the singular values."""
    rows, columns = vectors.getShape()[-2:]
    beyond = ratio(grad - vectors @ (swap_last(vectors) @ grad), values[..., None, :])
    # Square vectors span everything, and their rounding errors must not be divided by a tiny value.
    return vectors.graph.owner.where(full(vectors.graph, (), rows - columns, DataType.LONG) > 0, beyond, 0)


def _svd_gradient(
    grads: Sequence[SDVariable], results: Sequence[SDVariable], a: SDVariable, complete: bool
) -> list[SDVariable]:
    s = results[0]
    (u, for_u), (v, for_v) = (_leading(results[i], grads[i], s) for i in (1, 2))
    left, right, across, down = _turn(u, for_u), _turn(v, for_v), s[..., None, :], s[..., None]
    # In this form only a turn of U and V together meets the gaps, so `U @ V.T` has its gradient where they are 0.
    inner = _with_diagonal((ratio(left + right, across - down) + ratio(left - right, across + down)) * 0.5, grads[0])
    slopes = (u @ inner + _outside(u, for_u, s)) @ swap_last(v) + u @ swap_last(_outside(v, for_v, s))
    return [guarded(slopes, grads[0][..., None], *grads[1:])]


def _values_gradient(grad: SDVariable, _: SDVariable, a: SDVariable) -> list[SDVariable]:
    _, u, v = a.graph.owner.linalg._svd(a, False)
    return [guarded((u * grad[..., None, :]) @ swap_last(v), grad[..., None])]


def _no_gradient(*_: Any) -> NoReturn:
    raise NotDefinedError("eig has no gradient; eigh, for symmetric matrices, has one, and so has svd")


class Spectra(Namespace):
    """Where two values are equal their vectors have no derivative, and a turn between them counts as 0."""

    @op("svd", gradient=_svd_gradient)
    def _svd(self, a: SDVariable, complete: bool) -> list[SDVariable]:
        return Svd(vectors=True, full=complete).results(a)

    @op("svd", gradient=_values_gradient)
    def _values(self, a: SDVariable) -> SDVariable:
        return Svd().results(a)[0]

    @op("eigh", gradient=_eigh_gradient)
    def _eigh(self, a: SDVariable, check: bool) -> list[SDVariable]:
        return Eigh(check).results(a)

    @op("svd")
    def _singular_values(self, input: SDVariable) -> SDVariable:
        matrix_shape(input)
        return like(self._values(working(input)), input)

    @named
    def svd(self, input: SDVariable, fullUV: bool = False, computeUV: bool = False, switchNum: int = 16) -> SDVariable:
        """The singular values, descending: [..., m, n] gives [..., min(m, n)]. `svdFactors` gives U and V too.

        As in Java, with `computeUV` they are also results 1 and 2 of the op that makes the values.
        `switchNum` changes nothing. Equal values meet in a kink, whose effect second derivatives miss.

        >>> sd.linalg.svd([[0.0, 2.0], [3.0, 0.0]]).eval()
        array([3., 2.])
        """
        return self.svdFactors(input, fullUV)[0] if computeUV else self._singular_values(input)

    @op("svd")
    def svdFactors(self, input: SDVariable, fullUV: bool = False) -> list[SDVariable]:
        """`[s, U, V]` with `input = (U * s) @ V.T`. s descends, and U and V have orthonormal columns.

        [..., m, n] gives [..., k], [..., m, k] and [..., n, k], where k is min(m, n). With `fullUV`, U and V are
        completed to square matrices, and a gradient is right if the loss does not depend on which completion that
        is. Where singular values are equal, U and V have no derivative: the gradient leaves out what would divide by
        their difference, and is unreliable where they differ only by rounding.

        >>> s, u, v = sd.linalg.svdFactors([[1.0, 2.0], [3.0, 4.0]])
        >>> ((u * s) @ v.T).eval()
        array([[1., 2.],
               [3., 4.]])
        """
        matrix_shape(input)
        return [like(each, input) for each in self._svd(working(input), bool(fullUV))]

    @op("eigh")
    def eigh(self, input: SDVariable, *, check: bool = True) -> list[SDVariable]:
        """`[values, vectors]` of each symmetric matrix: [..., n] ascending, and [..., n, n] with one in each column.

        A matrix that is not symmetric raises `MatrixError`, or with `check=False` gives NaN. The op reads
        `(input + input.T) / 2`, so its gradient is symmetric. Where eigenvalues are equal, the vectors have no
        derivative and the values no second one, with the effects that `svdFactors` describes.

        >>> sd.linalg.eigh([[2.0, 1.0], [1.0, 2.0]])[0].eval()
        array([1., 3.])
        """
        return [like(each, input) for each in self._eigh(symmetric(input, check), bool(check))]

    @op("eig", gradient=_no_gradient)
    def eig(self, input: SDVariable) -> list[SDVariable]:
        """`[values, vectors]` of each matrix: [..., n, 2] and [..., n, n, 2], the last axis being (real, imaginary).

        Column k of the vectors has length 1 and belongs to value k. Order and phase are NumPy's. It has no gradient.

        >>> sd.linalg.eig([[0.0, -1.0], [1.0, 0.0]])[0].eval()
        array([[ 0.,  1.],
               [ 0., -1.]])
        """
        return [like(each, input) for each in Eig().results(working(square(input)))]
