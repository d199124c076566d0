"""Jacobians, their products with vectors, and custom gradients. Each is one op, whatever the size of the arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from samediff.autodiff.reverse import require_floats
from samediff.core.errors import ArgumentError
from samediff.core.sizes import product
from samediff.ops.control.bodies import Variables, descriptors, gradients_or_zeros, packaged
from samediff.ops.control.custom import CustomGradient
from samediff.ops.control.scans import scan
from samediff.ops.control.tracing import blaming, fitted, listed, require_functions, variables_of
from samediff.ops.namespace import Namespace, as_variable, named
from samediff.ops.operands import Operand
from samediff.ops.primitives.elementwise import cast
from samediff.ops.primitives.movement import assume, full_like, positions, reshape, transpose
from samediff.ops.primitives.sources import Iota

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _backwards(y: SDVariable, x: SDVariable, grad: SDVariable) -> SDVariable:
    """`grad` times the Jacobian."""
    return gradients_or_zeros(y.graph, [y], [grad], [x])[0]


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
        return self._as_one_op(lambda: _forwards(y, x, self._like(tangent, x)), "jvp", name=name)

    def jacobian(self, y: SDVariable, x: SDVariable, name: str | None = None) -> SDVariable:
        """The derivative of each element of `y` by each element of `x`, in the shape `y.shape + x.shape`.

        >>> x = sd.constant([1.0, 2.0])
        >>> sd.jacobian(x**2, x).eval()
        array([[2., 0.],
               [0., 4.]])
        """
        y, x = self._pair(y, x)
        return self._as_one_op(lambda: _jacobian(y, x), "jacobian", name=name)

    def hessian(self, y: SDVariable, x: SDVariable, name: str | None = None) -> SDVariable:
        """The second derivatives, in the shape `y.shape + x.shape + x.shape`."""
        y, x = self._pair(y, x)
        return self._as_one_op(lambda: _jacobian(_jacobian(y, x), x), "hessian", name=name)

    def hvp(self, y: SDVariable, x: SDVariable, v: Operand, name: str | None = None) -> SDVariable:
        """The Hessian of `sum(y)` times `v`, at a few times the cost of one gradient."""
        y, x = self._pair(y, x)
        return self._as_one_op(
            lambda: _backwards(_backwards(y, x, full_like(y, 1)), x, self._like(v, x)), "hvp", name=name
        )

    @named
    def customGradient(self, function: Callable[..., Any], gradient: Callable[..., Any], *inputs: Any) -> Variables:
        """The list `function(sd, inputs)`, whose gradient is `gradient(sd, inputs, outputs, grads)`.

        That returns a list with one gradient for each input, or None for zeros. It is built of ops, so it
        differentiates again.

        >>> x = sd.constant(2.6)
        >>> (y,) = sd.customGradient(lambda sd, v: [sd.math.round(v[0])], lambda sd, v, out, grads: grads, x)
        >>> y.eval(), sd.gradients(y, x)[0].eval()
        (array(3.), array(1.))
        """
        require_functions("customGradient takes function, gradient, then the inputs", function, gradient)
        graph, sd = self.graph, self.sd
        given = variables_of(graph, inputs)
        body = graph.trace(lambda *own: variables_of(graph, function(sd, list(own))), given, private=False)
        split = len(given) + len(body.results)

        def rule(*values: SDVariable) -> Variables:
            own = list(values[: len(given)])
            found = listed(gradient(sd, own, list(values[len(given) : split]), list(values[split:])))
            with blaming("customGradient"):
                if len(found) != len(own):
                    raise ArgumentError(f"the gradient must be a list with one entry for each of {len(own)} inputs")
                return [
                    sd.zerosLike(x)
                    if grad is None
                    else fitted(graph, grad, x.descriptor, f"the gradient of {x.label!r}")
                    for x, grad in zip(own, found, strict=True)
                ]

        traced = graph.trace(rule, [*given, *descriptors(body.results * 2)], private=False)
        return list(CustomGradient(sd, given, body, traced).results)

    @named
    def _as_one_op(self, build: Callable[[], SDVariable], kind: str) -> SDVariable:
        return packaged(self.graph, kind, lambda: [build()])[0]
