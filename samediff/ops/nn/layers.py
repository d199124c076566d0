"""The layers of dense networks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from samediff.core.dtypes import DataType
from samediff.core.errors import ArgumentError
from samediff.core.shapes import axis_of, replaced
from samediff.ops.along import average, centered, ratio, reduction_axes
from samediff.ops.integers import Integers
from samediff.ops.namespace import Namespace, op
from samediff.ops.operands import Operand, common_type, floating, is_flag, is_number, lift
from samediff.ops.primitives.elementwise import SQRT
from samediff.ops.primitives.movement import assume, full_like, reshape
from samediff.ops.primitives.sources import Training
from samediff.ops.random import unit_uniform

if TYPE_CHECKING:
    from samediff.variable import SDVariable


def per_channel(x: SDVariable, vector: Operand, first: bool) -> SDVariable:
    """A vector, shaped to broadcast along axis 1 of `x` if `first`, else along its last axis."""
    shape = x.getShape()
    axis = axis_of(1 if first else -1, len(shape))
    values = assume(lift(x.graph, vector, common_type(x, vector)), (shape[axis],))
    return reshape(values, replaced((1,) * len(shape), [axis], shape[axis]))


class Layers(Namespace):
    """Affine maps, normalisation and dropout."""

    @op("biasadd")
    def biasAdd(self, input: SDVariable, bias: SDVariable, nchw: bool = False) -> SDVariable:
        """`input` plus a vector, along axis 1 if `nchw`, else along the last axis."""
        return input + per_channel(input, bias, nchw)

    @op("xw_plus_b")
    def linear(self, input: SDVariable, weights: SDVariable, bias: SDVariable) -> SDVariable:
        """input [..., in] @ weights [in, out] + bias [out].

        >>> sd.nn.linear([[1.0, 2.0]], [[3.0], [4.0]], [0.5]).eval()
        array([[11.5]])
        """
        return input @ weights + bias

    @op("relu_layer")
    def reluLayer(self, input: SDVariable, weights: SDVariable, bias: SDVariable) -> SDVariable:
        """relu(linear(input, weights, bias))."""
        return self.sd.nn.relu(self.linear(input, weights, bias))

    @op("layer_norm")
    def layerNorm(
        self,
        input: SDVariable,
        gain: SDVariable,
        *rest: Operand | Integers | None,
        bias: Operand | None = None,
        channelsFirst: bool = False,
        epsilon: float = 0.0,
    ) -> SDVariable:
        """(input - mean) / sqrt(variance + epsilon) * gain + bias, over the axes given, or else the last.

        By position: `input, gain, [bias], [channelsFirst], *dimensions`. The gain and the bias are vectors along
        axis 1 if `channelsFirst`, else along the last axis. A constant slice gives the bias.

        >>> sd.nn.layerNorm([[1.0, 3.0]], [2.0, 2.0], 1).eval()
        array([[-2.,  2.]])
        """
        others: list[Any] = list(rest)
        followed = len(others) > 1 and not is_number(others[0])
        if others and (followed or others[0] is None or common_type(others[0]).is_float):
            bias = others.pop(0)
        if others and is_flag(others[0]):
            channelsFirst = bool(others.pop(0))
        x = floating(input)
        axes, _ = reduction_axes(x, others or [-1])
        deviations = centered(x, axes)
        spread = SQRT(average(deviations**2, axes) + epsilon)
        scaled = deviations * ratio(full_like(spread, 1), spread) * per_channel(x, gain, channelsFirst)
        return scaled if bias is None else scaled + per_channel(x, bias, channelsFirst)

    @op("dropout")
    def dropout(self, input: SDVariable, keep: Operand | None = None, *, rate: float | None = None) -> SDVariable:
        """With `training=True`, each element is kept with chance `keep` and divided by that; else it is 0.

        `rate=` gives the chance to drop instead. Outside training the op is the identity.
        """
        if (keep is None) == (rate is None):
            raise ArgumentError("give either the chance to keep, or rate=, the chance to drop")
        chance = keep if rate is None else 1 - rate
        if isinstance(chance, (int, float)) and not 0 <= chance <= 1:
            raise ArgumentError(f"a chance lies between 0 and 1; {keep if rate is None else rate} does not")
        x = floating(input)
        chance = lift(self.graph, chance, x.dataType())
        kept = unit_uniform(self.graph, x.getShape(), DataType.FLOAT) < chance
        return self.sd.where(Training().add_to(self.graph), self.sd.where(kept, x * (1 / chance), 0), x)

    dropoutInverted = dropout
