"""Activation functions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from samediff.ops.along import exponentials, total
from samediff.ops.classes.scalar import LeakyReLU, RectifiedLinear, Relu6
from samediff.ops.integers import one_axis
from samediff.ops.math.functions import function
from samediff.ops.namespace import Namespace, named, op
from samediff.ops.primitives.elementwise import ABS, CHAIN, EXP, EXPM1, LOG, LOG1P, TANH

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _softmax_gradient(grad: SDVariable, y: SDVariable, x: SDVariable, dimension: int = -1) -> list[SDVariable]:
    axes = (one_axis(dimension, len(y.getShape())),)
    return [CHAIN(grad - total(CHAIN(grad, y), axes), y)]


def _clipped(x: SDVariable, low: float, high: float, below: float, inside: SDVariable, above: float) -> SDVariable:
    """`inside` on the closed range of `x`, and constants beyond it."""
    where = x.graph.owner.where
    return where(x < low, below, where(x > high, above, inside))


class Activations(Namespace):
    """Each is elementwise, but for the two softmaxes, and is stable for inputs of any size."""

    tanh = function(TANH, "The hyperbolic tangent.")

    @named
    def relu(self, x: SDVariable, cutoff: float = 0) -> SDVariable:
        """max(x, cutoff). The slope at the cutoff is 0.

        >>> sd.nn.relu([-1.0, 2.0]).eval()
        array([0., 2.])
        """
        return RectifiedLinear(self.sd, x, cutoff).outputVariable()

    @named
    def relu6(self, x: SDVariable, cutoff: float = 0) -> SDVariable:
        """min(max(x, cutoff), 6)."""
        return Relu6(self.sd, x, cutoff).outputVariable()

    @named
    def leakyRelu(self, x: SDVariable, alpha: float = 0.01) -> SDVariable:
        """x where x >= 0, else alpha * x."""
        return LeakyReLU(self.sd, x, alpha).outputVariable()

    @op("sigmoid", gradient=lambda grad, y, x: [CHAIN(grad, y * (1 - y))])
    def sigmoid(self, x: SDVariable) -> SDVariable:
        """1 / (1 + exp(-x)).

        >>> sd.nn.sigmoid([-1000.0, 0.0, 1000.0]).eval()
        array([0. , 0.5, 1. ])
        """
        small = EXP(-ABS(x))
        return self.sd.where(x >= 0, 1, small) / (1 + small)

    @op("softplus", gradient=lambda grad, y, x: [CHAIN(grad, x.graph.owner.nn.sigmoid(x))])
    def softplus(self, x: SDVariable) -> SDVariable:
        """ln(1 + exp(x))."""
        return self.relu(x) + LOG1P(EXP(-ABS(x)))

    @op("logsigmoid")
    def logSigmoid(self, x: SDVariable) -> SDVariable:
        """ln(sigmoid(x))."""
        return -self.softplus(-x)

    @op("softsign", gradient=lambda grad, y, x: [CHAIN(grad, (1 + ABS(x)) ** -2)])
    def softsign(self, x: SDVariable) -> SDVariable:
        """x / (1 + |x|)."""
        return self.sd.where(self.sd.math.isInfinite(x), self.sd.math.sign(x), x / (1 + ABS(x)))

    @op("swish")
    def swish(self, x: SDVariable) -> SDVariable:
        """x * sigmoid(x)."""
        return self._gated(x, x)

    def _gated(self, x: SDVariable, logit: SDVariable) -> SDVariable:
        """x * sigmoid(logit), with its limits at the infinities."""
        finite = self.sd.math.isFinite(logit)
        return self.sd.where(finite, x * self.sigmoid(logit), self.relu(x))

    @op("gelu")
    def gelu(self, x: SDVariable) -> SDVariable:
        """x * sigmoid(1.702 * x): the sigmoid approximation of GELU."""
        return self._gated(x, x * 1.702)

    @op("precise_gelu")
    def preciseGelu(self, x: SDVariable) -> SDVariable:
        """x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3))) / 2."""
        return self._gated(x, (x + x**3 * 0.044715) * (2 * math.sqrt(2 / math.pi)))

    @op("elu")
    def elu(self, x: SDVariable) -> SDVariable:
        """x where x > 0, else exp(x) - 1."""
        return self.sd.where(x > 0, x, EXPM1(x))

    @op("selu")
    def selu(self, x: SDVariable) -> SDVariable:
        """1.0507 * (x where x > 0, else 1.6733 * (exp(x) - 1))."""
        return self.sd.where(x > 0, x, EXPM1(x) * 1.6732632423543772) * 1.0507009873554805

    @op("hard_sigmoid")
    def hardSigmoid(self, x: SDVariable) -> SDVariable:
        """0.2 * x + 0.5, limited to 0..1. The slope is 0.2 on the closed range."""
        return _clipped(x, -2.5, 2.5, 0, x * 0.2 + 0.5, 1)

    @op("hardtanh")
    def hardTanh(self, x: SDVariable) -> SDVariable:
        """x limited to -1..1. The slope is 1 on the closed range."""
        return _clipped(x, -1, 1, -1, x, 1)

    @op("softmax", gradient=_softmax_gradient)
    def softmax(self, x: SDVariable, dimension: int = -1) -> SDVariable:
        """exp(x) / sum(exp(x)) along an axis. A slice of -inf alone gives zeros.

        >>> sd.nn.softmax([1000.0, 1000.0]).eval()
        array([0.5, 0.5])
        """
        _, powers, sums = exponentials(x, (one_axis(dimension, len(x.getShape())),))
        return powers * (1 / self.sd.where(sums.eq(0), 1, sums))

    @op("log_softmax")
    def logSoftmax(self, x: SDVariable, dimension: int = -1) -> SDVariable:
        """ln(softmax(x)) along an axis."""
        shift, _, sums = exponentials(x, (one_axis(dimension, len(x.getShape())),))
        return x - shift - LOG(self.sd.where(sums.eq(0), 1, sums))
