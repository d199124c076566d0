"""Jacobians and their products with vectors. Each is one op, whose size does not depend on that of the arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from samediff.autodiff.reverse import pull_back, require_floats
from samediff.core.sizes import product
from samediff.ops.control.flow import packaged
from samediff.ops.control.nodes import Variables, scan
from samediff.ops.namespace import Namespace, as_variable, named
from samediff.ops.operands import Operand
from samediff.ops.primitives.elementwise import cast
from samediff.ops.primitives.movement import assume, full_like, positions, reshape, transpose
from samediff.ops.primitives.sources import Iota

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _backwards(y: SDVariable, x: SDVariable, grad: SDVariable) -> SDVariable:
    """`grad` times the Jacobian."""
    found = pull_back(y.graph, [y], [grad], [x])
    return found[x] if x in found else full_like(x, 0)


def _forwards(y: SDVariable, x: SDVariable, tangent: SDVariable) -> SDVariable:
    """The Jacobian times `tangent`. The reverse pass is linear in its seed, so reversing it again transposes it."""
    seed = y.graph.owner.zerosLike(y)
    return _backwards(_backwards(y, x, seed), seed, tangent)


def _jacobian(y: SDVariable, x: SDVariable) -> SDVariable:
    graph, rows, columns = y.graph, product(y.getShape()), product(x.getShape())
    if rows == 1:
        return reshape(_backwards(y, x, full_like(y, 1)), y.getShape() + x.getShape())
    # One pass for each element of the smaller side, all at once.
    by_column = isinstance(columns, int) and (not isinstance(rows, int) or columns < rows)
    side, count, apply = (x, columns, _forwards) if by_column else (y, rows, _backwards)

    def step(_: Variables, slices: Variables, __: Variables) -> tuple[Variables, Variables]:
        unit = positions(graph, side.getShape(), range(len(side.getShape()))).eq(slices[0])
        return [], [cast(apply(y, x, cast(unit, side.dataType())), x.dataType())]

    _, (stacked,) = scan(graph, step, [], [Iota(count).add_to(graph)], [], count, mapped=True)
    matrix = transpose(reshape(stacked, (columns, rows)), (1, 0)) if by_column else stacked
    return reshape(matrix, y.getShape() + x.getShape())


class Derivatives(Namespace):
    """Derivatives of `y` with respect to `x`, as variables that differentiate again."""

    def _pair(self, y: SDVariable, x: SDVariable) -> Variables:
        return require_floats(self.graph.find_all([y, x]))

    def _like(self, vector: Operand, x: SDVariable) -> SDVariable:
        return assume(cast(as_variable(self.graph, vector), x.dataType()), x.getShape())

    def jvp(self, y: SDVariable, x: SDVariable, tangent: Operand, name: str | None = None) -> SDVariable:
        """How `y` changes as `x` moves along `tangent`: the Jacobian times that. It has the shape of `y`.

        >>> x = sd.constant([1.0, 2.0])
        >>> sd.jvp(x**2, x, [1.0, 10.0]).eval()
        array([ 2., 40.])
        """
        y, x = self._pair(y, x)
        return self._op(lambda: _forwards(y, x, self._like(tangent, x)), "jvp", name=name)

    def jacobian(self, y: SDVariable, x: SDVariable, name: str | None = None) -> SDVariable:
        """The derivative of each element of `y` by each element of `x`, in the shape `y.shape + x.shape`.

        >>> x = sd.constant([1.0, 2.0])
        >>> sd.jacobian(x**2, x).eval()
        array([[2., 0.],
               [0., 4.]])
        """
        y, x = self._pair(y, x)
        return self._op(lambda: _jacobian(y, x), "jacobian", name=name)

    def hessian(self, y: SDVariable, x: SDVariable, name: str | None = None) -> SDVariable:
        """The second derivatives, in the shape `y.shape + x.shape + x.shape`."""
        y, x = self._pair(y, x)
        return self._op(lambda: _jacobian(_jacobian(y, x), x), "hessian", name=name)

    def hvp(self, y: SDVariable, x: SDVariable, v: Operand, name: str | None = None) -> SDVariable:
        """The Hessian of `sum(y)` times `v`, at a few times the cost of one gradient."""
        y, x = self._pair(y, x)
        return self._op(lambda: _backwards(_backwards(y, x, full_like(y, 1)), x, self._like(v, x)), "hvp", name=name)

    @named
    def _op(self, build: Callable[[], SDVariable], kind: str) -> SDVariable:
        return packaged(self.graph, kind, lambda: [build()])[0]
