"""The gated and the simple recurrent units."""

from __future__ import annotations

from typing import TYPE_CHECKING

from samediff.ops.checks import expected, of_rank
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand
from samediff.ops.precision import Precision
from samediff.ops.primitives.elementwise import TANH
from samediff.ops.primitives.matmul import swap_last
from samediff.ops.rnn.configs import GRUWeights, SRUWeights
from samediff.ops.rnn.sequences import blocks, in_layout, over_time, time_first

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def _blend(share: SDVariable, first: SDVariable, second: SDVariable) -> SDVariable:
    return share * first + (1 - share) * second


def _sru_step(
    x: SDVariable, c: SDVariable, weights: SDVariable, bias: SDVariable
) -> tuple[SDVariable, list[SDVariable]]:
    """h and the new c."""
    sigmoid, units = x.graph.owner.nn.sigmoid, x.getShape()[1]
    candidate, *sums = blocks(x @ weights, 3, units)
    f, r = (sigmoid(each + offset) for each, offset in zip(sums, blocks(bias, 2, units), strict=True))
    c = _blend(f, c, candidate)
    return _blend(r, TANH(c), x), [c]


class GatedUnits(Namespace):
    """B is the batch, T the time, and n the number of units. A first state or a bias of None is zeros."""

    @op("gru")
    def gru(
        self, x: SDVariable, hLast: Operand | None, Wx: SDVariable, Wh: SDVariable, biases: Operand | None = None
    ) -> SDVariable:
        """Every h [T, B, n] of a gated recurrent unit over x [T, B, in], from the state `hLast` [B, n].

        `Wx` [in, 3n], `Wh` [n, 3n] and `biases` [3n] have the blocks r, u, c. The gates r and u are
        sigmoid(x @ Wx + biases + h @ Wh), c = tanh(x @ Wx + biases + r * (h @ Wh)), and h = u * h + (1 - u) * c.

        >>> sd.rnn.gru(np.ones((3, 1, 1)), [[8.0]], np.zeros((1, 3)), np.zeros((1, 3))).eval().ravel()
        array([4., 2., 1.])
        """
        precision, sigmoid = Precision(self.graph, x, hLast, Wx, Wh, biases), self.sd.nn.sigmoid
        _, batch, inputs = of_rank(x, ("time", "batch", "features"), "x")
        units = of_rank(Wh, ("n", "3n"), "Wh")[0]
        Wx, Wh = precision.take(Wx, "Wx", (inputs, 3 * units)), precision.take(Wh, "Wh", (units, 3 * units))
        bias = precision.or_zeros(biases, "biases", (3 * units,))

        def step(x: SDVariable, states: list[SDVariable]) -> tuple[SDVariable, list[SDVariable]]:
            (xr, xu, xc), (hr, hu, hc) = blocks(x @ Wx + bias, 3, units), blocks(states[0] @ Wh, 3, units)
            h = _blend(sigmoid(xu + hu), states[0], TANH(xc + sigmoid(xr + hr) * hc))
            return h, [h]

        first = precision.or_zeros(hLast, "hLast", (batch, units))
        return precision.give(over_time(step, precision.take(x), [first])[0])

    @op("gruCell")
    def gruCell(self, x: SDVariable, hLast: Operand | None, weights: GRUWeights) -> list[SDVariable]:
        """One step of a gated recurrent unit, from x [B, in] and `hLast` [B, n]. Returns `[r, u, c, h]`.

        r and u are the halves of sigmoid([x, hLast] @ ruWeight + ruBias), c = tanh([x, r * hLast] @ cWeight + cBias),
        and h = u * hLast + (1 - u) * c. The reset comes before the product, where in `gru` it comes after.

        >>> weights = GRUWeights(ruWeight=np.zeros((2, 2)), cWeight=np.zeros((2, 1)))
        >>> sd.rnn.gruCell([[1.0]], [[8.0]], weights)[3].eval()
        array([[4.]])
        """
        sd, precision = self.sd, Precision(self.graph, x, hLast, *vars(expected(weights, GRUWeights)).values())
        batch, inputs = of_rank(x, ("batch", "features"), "x")
        units = of_rank(precision.take(weights.cWeight, "cWeight"), ("in + n", "n"), "cWeight")[1]
        x, h = precision.take(x), precision.or_zeros(hLast, "hLast", (batch, units))
        gates = sd.concat(1, x, h) @ precision.take(weights.ruWeight, "ruWeight", (inputs + units, 2 * units))
        r, u = blocks(sd.nn.sigmoid(gates + precision.or_zeros(weights.ruBias, "ruBias", (2 * units,))), 2, units)
        candidate = sd.concat(1, x, r * h) @ precision.take(weights.cWeight, "cWeight", (inputs + units, units))
        c = TANH(candidate + precision.or_zeros(weights.cBias, "cBias", (units,)))
        return [precision.give(each) for each in (r, u, c, _blend(u, h, c))]

    @op("sruCell")
    def sruCell(self, x: SDVariable, cLast: Operand | None, weights: SRUWeights) -> SDVariable:
        """One step of a simple recurrent unit, from x and `cLast` [B, n]. Returns h, and not c.

        With z0, z1, z2 = x @ weights [n, 3n] and b0, b1 = bias [2n]: f = sigmoid(z1 + b0), r = sigmoid(z2 + b1),
        c = f * cLast + (1 - f) * z0, and h = r * tanh(c) + (1 - r) * x.

        >>> sd.rnn.sruCell([[6.0]], [[0.0]], SRUWeights(weights=np.zeros((1, 3)))).eval()
        array([[3.]])
        """
        precision = Precision(self.graph, x, cLast, *vars(expected(weights, SRUWeights)).values())
        batch, units = of_rank(x, ("batch", "n"), "x")
        matrix = precision.take(weights.weights, "weights", (units, 3 * units))
        bias = precision.or_zeros(weights.bias, "bias", (2 * units,))
        c = precision.or_zeros(cLast, "cLast", (batch, units))
        return precision.give(_sru_step(precision.take(x), c, matrix, bias)[0])

    @op("sru")
    def sru(
        self,
        x: SDVariable,
        initialC: Operand | None,
        mask: Operand | SRUWeights | None = None,
        weights: SRUWeights | None = None,
    ) -> SDVariable:
        """Every h [B, n, T] of `sruCell` over x [B, n, T], from `initialC` [B, n].

        The weights are [3n, n], the transpose of the cell's. The mask [B, n] multiplies x at every step, and may be
        left out before the weights.

        >>> sd.rnn.sru([[[6.0, 2.0]]], [[0.0]], SRUWeights(weights=np.zeros((3, 1)))).eval()
        array([[[3., 1.]]])
        """
        if isinstance(mask, SRUWeights):
            mask, weights = None, mask
        weights = expected(weights, SRUWeights)
        precision = Precision(self.graph, x, initialC, *vars(weights).values())
        x = time_first(precision.take(x), "NST")
        _, batch, units = x.getShape()
        if mask is not None:
            x = x * precision.take(mask, "the mask", (batch, units))
        matrix = swap_last(precision.take(weights.weights, "weights", (3 * units, units)))
        bias = precision.or_zeros(weights.bias, "bias", (2 * units,))
        first = precision.or_zeros(initialC, "initialC", (batch, units))
        outputs, _ = over_time(lambda x, states: _sru_step(x, states[0], matrix, bias), x, [first])
        return precision.give(in_layout(outputs, "NST"))
